"""Converts HDR video (PQ or HLG, with BT.2020 primaries) to the SDR that the models were trained on."""

from functools import cache

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from callguard.faces.crop import RgbImage

PQ, HLG = 16, 18
"""FFmpeg's codes for the two transfer functions."""
_BT2020_PRIMARIES = 9
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_REFERENCE_WHITE_NITS = 203
_KNEE = 0.8
"""Linear light above this fraction of reference white is compressed, and not clipped."""
_STEPS_PER_WHITE = 16384


def is_hdr(frame: av.VideoFrame) -> bool:
    """Return whether `frame` is tagged with an HDR transfer function."""
    return frame.color_trc in (PQ, HLG)


def tone_map_frame(frame: av.VideoFrame) -> RgbImage:
    """Return the HDR `frame` as 8-bit BT.709 RGB."""
    to_linear, is_wide_gamut = _get_linear_table(frame.color_trc), frame.color_primaries == _BT2020_PRIMARIES
    linear = to_linear[np.asarray(frame.to_ndarray(format="rgb48le", threads=1), np.uint16)]
    if is_wide_gamut:
        linear = np.asarray(cv2.transform(linear, _BT2020_TO_BT709), np.uint16)
    return _get_sdr_table()[linear]


@cache
def _get_linear_table(transfer: int) -> NDArray[np.uint16]:
    """Return the display light for each 16-bit code of `transfer`, in `_STEPS_PER_WHITE` (ITU-R BT.2100)."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return np.asarray(np.minimum(nits / _REFERENCE_WHITE_NITS * _STEPS_PER_WHITE, 2**16 - 1).round(), np.uint16)


@cache
def _get_sdr_table() -> NDArray[np.uint8]:
    light = np.arange(2**16) / _STEPS_PER_WHITE
    light = np.where(light < _KNEE, light, _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE)))
    return np.asarray((255 * light ** (1 / 2.4)).round(), np.uint8)
