"""What the pipeline stores about one face."""

from dataclasses import dataclass

import numpy as np

from callguard.analysis.cues.detector import CueDetector
from callguard.analysis.events import Box, FaceReport, State, apply_cues
from callguard.analysis.fusion import Fusion
from callguard.analysis.large_requests import LargeScoreSlot
from callguard.analysis.smoother import Smoother, get_calibrated_score
from callguard.faces.crop import Points, RgbImage
from callguard.faces.occlusion import OcclusionGate
from callguard.faces.quality import QualityIssue
from callguard.inference.card import Calibration

FORGERY_REASON = "the face looks generated or altered"
KIND_REASONS = ("it looks most like a face swap", "it looks most like an animated portrait or lip-sync")
NOT_VISIBLE_REASON = "the face is now out of sight"
STATIC_REASON = "the face is not moving while another is, as with a picture on a wall"


@dataclass(frozen=True)
class FaceMeasurement:
    """One face in one frame, before smoothing. The logits are raw, and None if the crop was not scored."""

    face_id: int
    time_s: float
    """The frame's `display_time_s`."""
    logit: float | None
    kind_logit: float | None
    quality_issue: str | None
    crop: RgbImage
    points: Points
    large_logit: float | None = None
    """The large model's logit, if one arrived since the face's previous measurement."""
    after_absence: bool = False
    """Whether the face left the view since its previous measurement."""


def get_bounding_box(points: Points, image: RgbImage) -> Box:
    """Return the part of `image` that the mesh `points` cover."""
    size = np.array(image.shape[1::-1])
    left, top = np.clip(points[:, :2].min(axis=0) / size, 0, 1).tolist()
    right, bottom = np.clip(points[:, :2].max(axis=0) / size, 0, 1).tolist()
    return left, top, right - left, bottom - top


class FaceState:
    """One tracked face: its position, its evidence and its cues."""

    def __init__(
        self, face_id: int, box: Box, calibration: Calibration, fusion: Fusion | None, *, has_warning: bool = False
    ) -> None:
        self.id = face_id
        self.box = box
        self.smoother = Smoother(calibration, fusion, has_warning=has_warning)
        self.cue_detector = CueDetector()
        self.occlusion_gate = OcclusionGate()
        self.large_slot = LargeScoreSlot()
        self.first_seen_s: float | None = None
        self.last_seen_s = 0.0
        self.turn = 0
        """The sequence number of its latest measurement. The face with the lowest is measured next."""
        self.was_absent = False
        """Whether its samples were interrupted since the latest one."""
        self.is_static = False
        """Whether it has stayed motionless beside a moving face. Its scores are then no evidence."""
        self.is_background = False
        """Whether it is static, and too small to be the subject of the video."""
        self._calibration, self._fusion = calibration, fusion
        self._kind_sum = 0.0

    def update_position(self, box: Box, time_s: float) -> None:
        """Record that the face is at `box` at `time_s`."""
        self.box, self.last_seen_s = box, time_s
        if self.first_seen_s is None:
            self.first_seen_s = time_s

    def add_measurement(self, measurement: FaceMeasurement) -> None:
        """Add `measurement` to the evidence."""
        if self.is_static and self.smoother.first_warning_s is not None and not self.cue_detector.motion.has_moved:
            self.smoother = Smoother(self._calibration, self._fusion)  # A poster that was in view before the speaker.
        logit, kind_logit, issue = measurement.logit, measurement.kind_logit, measurement.quality_issue
        self.smoother.observe(measurement.time_s, logit, issue, measurement.large_logit, measurement.after_absence)
        self.was_absent = False
        if logit is None or kind_logit is None or issue:
            return
        # The kind head's output is meaningless for a face that the small model scores as real.
        if get_calibrated_score(self._calibration, logit) > self._calibration.suspect_above:
            self._kind_sum = 0.95 * self._kind_sum + kind_logit

    @property
    def warning_reasons(self) -> tuple[str, ...]:
        """The text that explains a warning."""
        if self._calibration.names_kind and self._kind_sum:
            return FORGERY_REASON, KIND_REASONS[self._kind_sum > 0]
        return (FORGERY_REASON,)

    def create_report(self, *, is_visible: bool = True) -> FaceReport:
        """Return the face's current state."""
        smoother = self.smoother
        cues = self.cue_detector.active_cues if is_visible else ()
        state = apply_cues(cues, smoother.state)
        reason = smoother.reason if is_visible else NOT_VISIBLE_REASON
        warning_reasons = self.warning_reasons if state is State.SUSPECT else ()
        return FaceReport(
            self.id,
            self.box,
            state,
            smoother.score,
            reasons=(*warning_reasons, *(cue.reason for cue in cues), *([reason] if reason else [])),
            in_sight=is_visible,
            cues=cues,
            inconclusive=smoother.is_inconclusive,
            too_small=reason == QualityIssue.TOO_SMALL,
            background=self.is_background and state is not State.SUSPECT,
        )

    def create_expiry_report(self) -> FaceReport:
        """Return the last report of a face that is no longer tracked."""
        return FaceReport(self.id, self.box, State.CANNOT_TELL, self.smoother.score, (NOT_VISIBLE_REASON,), False)
