"""Deterministic crops for comparing two implementations of a model."""

import cv2
import numpy as np

from callguard.inference.scorer import Crops


def generate_synthetic_crops(size_px: int, count: int) -> Crops:
    """Return `count` crops of `size_px`. They are low-pass noise, as white noise drives activations out of range."""
    rng = np.random.default_rng(0)
    crops = np.full((count, size_px, size_px, 3), (150, 115, 100), np.float32)
    for crop in crops:
        for grid_size, amplitude in ((3, 35), (8, 20), (24, 8), (size_px // 2, 2)):
            noise = rng.normal(size=(grid_size, grid_size, 1)) + 0.2 * rng.normal(size=(grid_size, grid_size, 3))
            crop += amplitude * cv2.resize(noise, (size_px, size_px), interpolation=cv2.INTER_CUBIC)
    return crops.clip(0, 255).astype(np.uint8)
