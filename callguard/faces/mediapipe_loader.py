"""Imports MediaPipe, deferring its drawing and audio modules, which dominate the import time, until they are used."""

import importlib
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from typing import Any

_DEFERRED = {f"mediapipe.tasks.python.{name}" for name in ("audio", "vision.drawing_styles", "vision.drawing_utils")}


class _LazyFinder:
    """A finder for `sys.meta_path`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _DEFERRED else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec


@cache
def import_mediapipe() -> Any:
    """Return the package `mediapipe`. A program that embeds callguard can still use all of it."""
    finder = _LazyFinder()
    sys.meta_path.insert(0, finder)
    try:
        return importlib.import_module("mediapipe")
    finally:
        sys.meta_path.remove(finder)
