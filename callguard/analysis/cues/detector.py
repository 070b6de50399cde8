"""All the cues of one face."""

from callguard.analysis.cues.fixed_window import FixedWindowCropper
from callguard.analysis.cues.flicker import FlickerDetector
from callguard.analysis.cues.loop import LoopDetector
from callguard.analysis.cues.patches import extract_gray_patches, has_same_geometry
from callguard.analysis.cues.regions import FINE, MARGIN
from callguard.analysis.cues.still_image import StillImageDetector
from callguard.analysis.events import Cue
from callguard.faces.crop import Points, Square, get_bounding_square
from callguard.media.frame import Frame

MIN_FACE_PX = 64
"""A smaller face gets no cue, because a codec may omit its motion altogether."""
NOTICE_DURATION_S = {Cue.FLICKER: 15.0, Cue.LOOPED: 15.0, Cue.STILL_PICTURE: 0.0}
"""How long a notice stays active after its last evidence."""


class CueDetector:
    """Call `update` with each sampled frame in which the face is visible."""

    def __init__(self) -> None:
        self._cropper, self._flicker, self._loop = FixedWindowCropper(), FlickerDetector(), LoopDetector()
        self.motion = StillImageDetector()
        self._detected_s: dict[Cue, float] = {}
        self._time_s: float | None = None

    @property
    def active_cues(self) -> tuple[Cue, ...]:
        """The cues to display now."""
        time_s = self._time_s or 0
        return tuple(cue for cue in self.detected_cues if time_s - self._detected_s[cue] <= NOTICE_DURATION_S[cue])

    @property
    def detected_cues(self) -> tuple[Cue, ...]:
        """The cues detected at any time."""
        return tuple(cue for cue in Cue if cue in self._detected_s)

    @property
    def frame_cues(self) -> tuple[Cue, ...]:
        """The cues that the last frame gave evidence of."""
        return tuple(cue for cue in self.detected_cues if self._detected_s[cue] == self._time_s)

    def inherit_history(self, other: "CueDetector") -> None:
        """Copy the loop history of `other`: a loop restarts with a cut, after which the tracker may assign a new id."""
        self._loop.copy_history(other._loop)

    def update(self, frame: Frame, points: Points) -> None:
        """Analyse the face at `points` in `frame` and its preceding frames, unless `frame` is not the latest."""
        if self._time_s is not None and frame.time_s <= self._time_s:
            return
        self._time_s, face = frame.time_s, get_bounding_square(points)
        crop = self._cropper.crop_window(frame, face)
        is_still_image = self.motion.observe(crop)
        if face.side_px < MIN_FACE_PX:
            return
        is_detected = {
            Cue.FLICKER: self._detect_flicker([*frame.preceding_frames, frame], face),
            Cue.LOOPED: self._loop.observe(crop),
            Cue.STILL_PICTURE: is_still_image,
        }
        self._detected_s |= {cue: frame.time_s for cue in Cue if is_detected[cue]}

    def _detect_flicker(self, frames: list[Frame], face: Square) -> bool:
        if len(frames) < 2 or not all(has_same_geometry(each, frames[-1]) for each in frames):
            return False
        square = Square(face.x_px, face.y_px, face.side_px * MARGIN, face.angle_rad)
        patches = extract_gray_patches(frames, square, FINE.size_px)
        return self._flicker.observe([each.time_s for each in frames], patches)
