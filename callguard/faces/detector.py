"""MediaPipe's face detector, which gives the mesh its initial position."""

import math
from pathlib import Path

import numpy as np

from callguard.errors import CallguardError, format_error
from callguard.faces.crop import RgbImage, Square
from callguard.faces.mediapipe_loader import import_mediapipe
from callguard.faces.stderr_filter import suppress_startup_log

MODEL_DIRECTORY = Path(__file__).parent / "models"


class FaceDetector:
    """Finds faces from about a fifteenth of the image's longer side up to most of it."""

    def __init__(self) -> None:
        weights = (MODEL_DIRECTORY / "face_detection_full_range_sparse.tflite").read_bytes()
        try:
            self._mediapipe = import_mediapipe()
            tasks = self._mediapipe.tasks
            model = tasks.BaseOptions(model_asset_buffer=weights)
            options = tasks.vision.FaceDetectorOptions(model, min_detection_confidence=0.4)
            with suppress_startup_log():
                self._task = tasks.vision.FaceDetector.create_from_options(options)
                self.detect(np.zeros((8, 8, 3), np.uint8))  # Waits for its thread to start and log.
        except (ImportError, OSError) as error:
            raise CallguardError(format_error(error)) from error

    def detect(self, image: RgbImage) -> list[Square]:
        """Return a square about the size of each face in `image`, rotated with its eyes."""
        height, width = image.shape[:2]
        wrapped = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, np.ascontiguousarray(image))
        squares = []
        for detection in self._task.detect(wrapped).detections:
            box, (right_eye, left_eye) = detection.bounding_box, detection.keypoints[:2]
            angle = math.atan2((left_eye.y - right_eye.y) * height, (left_eye.x - right_eye.x) * width)
            side = max(box.width, box.height, 1)
            squares.append(Square(box.origin_x + box.width / 2, box.origin_y + box.height / 2, side, angle))
        return squares

    def close(self) -> None:
        """Release the task, which otherwise prints a traceback when the interpreter exits."""
        self._task.close()
