"""What a report shows of each face, collected in bounded memory whatever the recording's length."""

import io
from dataclasses import dataclass, field

from PIL import Image

from callguard.analysis.events import Box, Event, FrameChecked, State, WarningChanged
from callguard.analysis.face_state import FaceMeasurement
from callguard.analysis.fusion import Fusion
from callguard.analysis.smoother import get_calibrated_score
from callguard.faces.crop import RgbImage
from callguard.incidents.calls import TraceSample
from callguard.inference.card import Card
from callguard.media.frame import Frame
from callguard.reports.chart import ScoreTrace

MAX_FACES = 100
MAX_WARNING_CHANGES = 40
MAX_CROPS = 3
MIN_CROP_INTERVAL_S = 1.0
MAX_OVERVIEWS = 4
OVERVIEW_SIDE_PX = 1024


@dataclass(frozen=True)
class RankedCrop:
    """One frame's crop of a face."""

    time_s: float
    is_good_quality: bool
    is_fused: bool
    """Whether `score` is that of both models."""
    score: float
    crop: RgbImage

    @property
    def rank(self) -> tuple[bool, bool, float]:
        return self.is_good_quality, self.is_fused, self.score


@dataclass(frozen=True)
class Overview:
    """A full frame as a JPEG, with the box of each visible face by id."""

    time_s: float
    jpeg: bytes
    boxes: dict[int, Box]


@dataclass
class FaceHistory:
    """One face's score trace, warnings and highest-ranked crops."""

    trace: ScoreTrace = field(default_factory=ScoreTrace)
    warning_changes: list[WarningChanged] = field(default_factory=list)
    crops: list[RankedCrop] = field(default_factory=list)

    def add_crop(self, crop: RankedCrop) -> None:
        """Keep `crop` if it is among the highest ranked, and no higher-ranked crop is close to it in time."""
        candidates, self.crops = sorted([*self.crops, crop], key=lambda each: each.rank, reverse=True), []
        for candidate in candidates:
            if all(abs(candidate.time_s - kept.time_s) >= MIN_CROP_INTERVAL_S for kept in self.crops):
                self.crops.append(candidate)
        del self.crops[MAX_CROPS:]


class ScanHistory:
    """Receives a scan's callbacks. Beyond `MAX_FACES` it drops the least suspect face."""

    def __init__(self, card: Card, large_card: Card | None = None) -> None:
        self.faces: dict[int, FaceHistory] = {}
        self.overviews: list[Overview] = []
        self._calibration, self._fusion = card.calibration, Fusion.from_card(large_card)

    def add_measurement(self, measurement: FaceMeasurement) -> None:
        if (logit := measurement.logit) is None:
            return
        calibration, is_fused = self._calibration, False
        if self._fusion and measurement.large_logit is not None:
            calibration, is_fused = self._fusion.calibration, True
            logit = self._fusion.fuse_logits(logit, measurement.large_logit)
        score = get_calibrated_score(calibration, logit)
        crop = RankedCrop(measurement.time_s, not measurement.quality_issue, is_fused, score, measurement.crop)
        self._get_face(measurement.face_id).add_crop(crop)

    def handle_event(self, event: Event) -> None:
        if isinstance(event, WarningChanged):
            changes = self._get_face(event.face.id).warning_changes
            if len(changes) < MAX_WARNING_CHANGES:
                changes.append(event)
        elif isinstance(event, FrameChecked):
            for face in event.faces:
                is_scored = face.in_sight and (face.state is not State.CANNOT_TELL or face.inconclusive)
                sample = TraceSample(event.time_s, face.score if is_scored else None, face.state)
                self._get_face(face.id).trace.add_sample(sample)
            while len(self.faces) > MAX_FACES:
                del self.faces[min(self.faces.keys() - {face.id for face in event.faces}, key=self._get_priority)]

    def add_frame(self, frame: Frame, event: FrameChecked) -> None:
        """Keep `frame` as an overview if it shows a face that no kept overview does.

        Beyond `MAX_OVERVIEWS` that face must be suspect, and beyond twice as many no frame is kept.
        """
        faces = [face for face in event.faces if face.in_sight]
        shown_ids = {face_id for overview in self.overviews for face_id in overview.boxes}
        if not (new_faces := [face for face in faces if face.id not in shown_ids]):
            return
        boxes = {face.id: face.box for face in faces}
        others = [overview for overview in self.overviews if not overview.boxes.keys() <= boxes.keys()]
        if len(others) < MAX_OVERVIEWS * (2 if any(face.state is State.SUSPECT for face in new_faces) else 1):
            self.overviews = [*others, Overview(event.time_s, encode_jpeg(frame.image, quality=80), boxes)]

    def _get_face(self, face_id: int) -> FaceHistory:
        return self.faces.setdefault(face_id, FaceHistory())

    def _get_priority(self, face_id: int) -> tuple[bool, list[tuple[bool, bool, float]]]:
        face = self.faces[face_id]
        return bool(face.warning_changes), [crop.rank for crop in face.crops]


def encode_jpeg(pixels: RgbImage, quality: int = 92) -> bytes:
    """Return `pixels` as a JPEG, scaled down to at most `OVERVIEW_SIDE_PX` a side."""
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((OVERVIEW_SIDE_PX, OVERVIEW_SIDE_PX))
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
