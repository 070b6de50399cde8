"""Per-frame measurements of the person who is being verified."""

from dataclasses import dataclass, field

from callguard.analysis.events import Cue

MAX_FRONTAL_YAW_DEG = 25.0
MAX_CLEAR_OCCLUSION = 0.25


@dataclass(frozen=True)
class Pose:
    """Measurements of a face mesh."""

    yaw_deg: float
    """Positive when the person turns to their own left, in an image that is not mirrored."""
    size: float
    """Face width divided by image width."""
    mouth_opening: float
    """Distance between the lips divided by face width."""


@dataclass(frozen=True)
class Observation:
    """One frame's measurements. `pose` is None if the face was not found."""

    time_s: float
    pose: Pose | None
    occlusion: float = 0.0
    """0 to 1: one minus the face's correlation with a recent unoccluded view."""
    is_scene_stable: bool = True
    """Whether the region above the face is unchanged. False after a cut, or while the lens is covered."""
    margin: float | None = None
    """Calibrated logits above the warning threshold, or None if the face was not scored."""
    quality_issue: str | None = None
    has_warning: bool = False
    cues: tuple[Cue, ...] = ()
    """The cues detected in this frame."""
    jpeg: bytes = field(default=b"", repr=False)

    @property
    def is_clear(self) -> bool:
        """Whether the face is frontal and unoccluded. Scores of other views are not evidence."""
        is_frontal = self.pose is not None and abs(self.pose.yaw_deg) < MAX_FRONTAL_YAW_DEG
        return is_frontal and self.occlusion < MAX_CLEAR_OCCLUSION
