"""The quality gate: whether a crop is good enough for its score to be evidence."""

from enum import StrEnum

import cv2
import numpy as np

from callguard.faces.crop import Points, RgbImage, get_bounding_square

MIN_FACE_PX = 72
MIN_CONTRAST = 12
"""Gray levels between the inner face's 5th and 95th percentiles. Unlike brightness, it is alike across skin tones."""
MAX_SHADOW = 225
"""The gray level of the 5th percentile."""
DIM_HIGHLIGHT = 40
"""Below this 95th percentile, a lack of detail is reported as darkness. It selects the text, and rejects nothing."""
MIN_SHARPNESS = 0.205
"""Fine detail over coarse detail, so that skin tone and exposure cancel out. About one real training clip in thirty is
below it, and nearly all are when blurred by 1.5% of the face."""

_MEASURE_PX = 128


class QualityIssue(StrEnum):
    """Why a crop's score is no evidence. The value is the text shown to the user."""

    TOO_SMALL = "the face is too small: enlarge this person, or ask them to come closer"
    TOO_DARK = "the face is too dark: ask for more light"
    OVEREXPOSED = "the face is washed out: ask for less light"
    BLURRED = "the picture is too blurred: ask them to hold still, or for a better connection"
    OCCLUDED = "part of the face is hidden: ask them to uncover it, and to face the camera"


def get_quality_issue(crop: RgbImage, points: Points) -> QualityIssue | None:
    """Return what is wrong with the size, exposure or sharpness of `crop`, whose mesh is `points`, or None."""
    if get_bounding_square(points).side_px < MIN_FACE_PX:
        return QualityIssue.TOO_SMALL
    gray = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), (_MEASURE_PX, _MEASURE_PX), interpolation=cv2.INTER_AREA)
    inner = gray[12:-12, 24:-24].astype(np.float32)
    shadow, highlight = _get_percentiles(inner[::2, ::2], 5, 95)
    if shadow > MAX_SHADOW:
        return QualityIssue.OVEREXPOSED
    if highlight - shadow < MIN_CONTRAST:
        return QualityIssue.TOO_DARK if highlight < 128 else QualityIssue.OVEREXPOSED
    if _measure_sharpness(inner) < MIN_SHARPNESS:
        return QualityIssue.TOO_DARK if highlight < DIM_HIGHLIGHT else QualityIssue.BLURRED
    return None


def _measure_sharpness(gray: cv2.typing.MatLike) -> float:
    fine, medium, coarse = (cv2.GaussianBlur(gray, (0, 0), sigma) for sigma in (0.8, 1.6, 4.0))
    # Edges are sparse and strong, and noise is dense and weak. Subtracting the median response keeps noise that was
    # added to a blurred image from counting as detail.
    median, edges = _get_percentiles(np.abs(fine - medium), 50, 98)
    (coarse_detail,) = _get_percentiles(np.abs(medium - coarse)[::2, ::2], 98)
    return (edges - 2.8 * median) / (coarse_detail + 0.01)


def _get_percentiles(values: cv2.typing.MatLike, *ranks: int) -> list[float]:
    """Return `np.percentile(values, ranks)` for `ranks` below 100, without its overhead, which doubled the cost."""
    ordered = np.sort(values, axis=None)
    positions = (divmod(rank * (len(ordered) - 1), 100) for rank in ranks)
    return [float(ordered[i] + (ordered[i + 1] - ordered[i]) * (percent / 100)) for i, percent in positions]
