"""Measures one face in every frame that a pipeline analyses."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2

from callguard.analysis.face_state import FaceMeasurement, FaceState
from callguard.challenge.observation import MAX_FRONTAL_YAW_DEG, Observation, Pose
from callguard.challenge.occlusion import OcclusionEstimator
from callguard.faces.crop import Points, RgbImage, Square, crop_square, get_bounding_square
from callguard.faces.pose import get_head_width_px, get_yaw_deg
from callguard.faces.tracker import Face
from callguard.media.frame import Frame

EVERY_FRAME = 1000.0
"""The `Sampler` rate while an observer is attached."""
SNAPSHOT_PX = 192
_INNER_LIPS = (13, 14)


def measure_pose(points: Points, image: RgbImage) -> Pose:
    """Return the pose of the mesh `points` in `image`."""
    width_px, yaw_deg = get_head_width_px(points), get_yaw_deg(points)
    return Pose(yaw_deg, width_px / image.shape[1], math.dist(*points[list(_INNER_LIPS)].tolist()) / width_px)


def encode_head(image: RgbImage, face: Square, size_px: int) -> bytes:
    """Return a JPEG of `size_px` of the head around `face`, which excludes most of the room and other people."""
    head = crop_square(image, Square(face.x_px, face.y_px, face.side_px * 1.7), size_px)
    return cv2.imencode(".jpg", cv2.cvtColor(head, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


class Observer:
    """Follows the face with `face_id`, or else the largest. Assign it to `Pipeline.observer`.

    The tracker may assign a new id after a turn or an occlusion, so the face is also matched by position.
    """

    def __init__(self, face_id: int | None = None) -> None:
        self._face_id = face_id
        self._square: Square | None = None
        """In image widths, so that it is independent of the resolution."""
        self._face_state: FaceState | None = None
        self._occlusion_estimator = OcclusionEstimator()
        self._observation = Observation(0.0, None)

    def update(self, frame: Frame, faces: Sequence[tuple[FaceState, Face]]) -> None:
        """Measure the followed face among the `faces` of `frame`, and give it priority for scoring."""
        image, width_px = frame.image, frame.image.shape[1]
        squares = [_scale_square(get_bounding_square(face.points), 1 / width_px) for _, face in faces]
        self._face_state = pose = points = None
        if (index := self._select_face([state.id for state, _ in faces], squares)) is not None:
            (self._face_state, face), self._square = faces[index], squares[index]
            self._face_id = self._face_state.id
            self._face_state.turn, points, pose = -1, face.points, measure_pose(face.points, image)
        if self._square is None:
            self._observation = Observation(frame.time_s, None)
            return
        is_frontal = pose is not None and abs(pose.yaw_deg) < MAX_FRONTAL_YAW_DEG
        occlusion, is_stable = self._occlusion_estimator.update(image, frame.time_s, points, is_frontal=is_frontal)
        jpeg = encode_head(image, _scale_square(self._square, width_px), SNAPSHOT_PX)
        self._observation = Observation(frame.time_s, pose, occlusion, is_stable, jpeg=jpeg)

    def is_valid_evidence(self, measurement: FaceMeasurement) -> bool:
        """Record `measurement`, and return whether it counts: a requested action must not raise a warning."""
        if self._face_state is None or measurement.face_id != self._face_state.id:
            return True
        logit, quality_issue = measurement.logit, measurement.quality_issue
        if logit is not None and math.isfinite(logit) and not quality_issue:
            self._observation = replace(self._observation, margin=self._face_state.smoother.get_suspect_margin(logit))
        self._observation = replace(self._observation, quality_issue=quality_issue)
        return self._observation.is_clear

    @property
    def observation(self) -> Observation:
        """The observation of the last analysed frame."""
        if (state := self._face_state) is None:
            return self._observation
        return replace(self._observation, has_warning=state.smoother.has_warning, cues=state.cue_detector.frame_cues)

    def _select_face(self, face_ids: list[int], squares: list[Square]) -> int | None:
        """Return the index of the followed face in `face_ids` and `squares`, or None."""
        if self._face_id in face_ids:
            return face_ids.index(self._face_id)
        if (last := self._square) is None:
            largest = max(range(len(squares)), key=lambda index: squares[index].side_px, default=None)
            return largest if self._face_id is None else None
        distances = [
            math.hypot(square.x_px - last.x_px, square.y_px - last.y_px) / max(square.side_px, last.side_px)
            for square in squares
        ]
        return distances.index(min(distances)) if distances and min(distances) < 1 else None


def _scale_square(square: Square, factor: float) -> Square:
    return Square(square.x_px * factor, square.y_px * factor, square.side_px * factor, square.angle_rad)
