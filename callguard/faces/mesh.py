"""MediaPipe's Face Mesh, run on OpenVINO: MediaPipe's own task accepts this model and returns invalid points."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from callguard.faces.crop import Points, RgbImage, Square, crop_square
from callguard.faces.detector import MODEL_DIRECTORY
from callguard.openvino_loader import openvino

INPUT_PX = 192
MARGIN = 1.5
_UNIT_LEVELS = np.arange(256, dtype=np.float32) / np.float32(255)


class MeshFit(NamedTuple):
    """A mesh, and the model's logit that its input showed an upright face."""

    points: Points
    confidence: float


class FaceMesh:
    """Fits 468 points to a face whose position is roughly known."""

    def __init__(self) -> None:
        # Full precision: bf16 moves the points by up to a pixel, and would make crops differ between CPUs.
        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        model = openvino.Core().compile_model(MODEL_DIRECTORY / "face_landmark.tflite", "CPU", settings)
        self._request = model.create_infer_request()
        self._input = self._request.get_input_tensor().data[0]
        self._presence, self._points = sorted((tensor.data for tensor in self._request.output_tensors), key=np.size)

    def fit(self, image: RgbImage, face: Square) -> MeshFit:
        """Return the mesh of the face in the square `face` of `image`. It is invalid if its confidence is below 0."""
        square = replace(face, side_px=face.side_px * MARGIN)
        # Finer sampling of a large face would cost more than the mesh itself, and move it by 0.03% of the face.
        cv2.LUT(crop_square(image, square, INPUT_PX, max_factor=2), _UNIT_LEVELS, self._input)
        self._request.infer(share_outputs=True)
        points: Points = self._points.reshape(-1, 3).copy()
        inverse = cv2.invertAffineTransform(square.get_crop_matrix(INPUT_PX))
        points[:, :2] = (points[:, :2] - 0.5) @ inverse[:, :2].T + inverse[:, 2]
        points[:, 2] *= square.side_px / INPUT_PX
        return MeshFit(points, self._presence.item())
