"""The hand-off of face crops to the large model, which answers later and possibly on another thread."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from callguard.faces.crop import CropSpec, Points, RgbImage, crop_face
from callguard.faces.interlacing import deinterlace_if_combed

NEW_FACE_PRIORITY_S = 30.0
"""A face that was never scored ranks as if it had waited this long. It is finite, so that newcomers starve nobody."""
UNDECIDED_PRIORITY_FACTOR = 3.0


@dataclass(frozen=True)
class LargeRequest:
    """One crop for the large model. Call `set_result` with its raw logit, on any thread, or drop the request."""

    crop: RgbImage
    set_result: Callable[[float], None]


class LargeScoreSlot:
    """One face's newest frame that the large model has not scored, and the result that the smoother has not read."""

    def __init__(self) -> None:
        self._candidate: tuple[RgbImage, Points] | None = None
        self._candidate_s = 0.0
        self._requested_s: float | None = None
        self._results: deque[float] = deque(maxlen=1)

    def set_candidate(self, image: RgbImage, points: Points, time_s: float) -> None:
        """Offer the face at `points` in `image`. It is cropped only if it is requested."""
        self._candidate, self._candidate_s = (image, points), time_s
        if self._requested_s is None:
            self._requested_s = time_s - NEW_FACE_PRIORITY_S

    def clear_candidate(self) -> None:
        """Release the candidate's image."""
        self._candidate = None

    def get_priority(self, *, is_undecided: bool) -> float | None:
        """Return the weighted seconds since the face's last request, or None if it has no candidate."""
        if self._candidate is None or self._requested_s is None:
            return None
        return (self._candidate_s - self._requested_s) * (UNDECIDED_PRIORITY_FACTOR if is_undecided else 1)

    def take_request(self, spec: CropSpec) -> LargeRequest | None:
        """Return the candidate, cropped by `spec`, or None if there is none."""
        if self._candidate is None:
            return None
        (image, points), self._candidate, self._requested_s = self._candidate, None, self._candidate_s
        return LargeRequest(crop_face(deinterlace_if_combed(image, points), points, spec), self._results.append)

    def take_result(self) -> float | None:
        """Return the raw logit that has arrived since the last call, or None."""
        return self._results.pop() if self._results else None
