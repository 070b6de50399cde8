"""Lets OpenCV and PyAV share a process on Linux, in either order.

Their wheels bundle X11 extension libraries with the same sonames, each linked to its own copy of libxcb. The wheel that
loads second gets the first one's, so PyAV's screen capture crashes or OpenCV's windows hang. Loading the system's
libxcb globally first makes both use that copy.
"""

import ctypes
import sys
from contextlib import suppress

CAPTURE_CRASHES = [name for name in list(sys.modules) if name in ("av", "cv2")] == ["cv2", "av"]
"""Whether the program imported both, in the order that crashes, before it imported callguard."""

if sys.platform == "linux":
    with suppress(OSError):  # Then OpenCV cannot load either, and its error says what to install.
        ctypes.CDLL("libxcb.so.1", ctypes.RTLD_GLOBAL)
