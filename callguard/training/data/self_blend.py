"""Self-blended images: fakes made from real faces, by blending a distorted copy of the face through a mask."""

import torch
from torch import Tensor

from callguard.training.data.image_ops import (
    compute_signed_distance,
    create_soft_mask,
    get_pixel_coordinates,
    resize_images,
    warp_images,
)
from callguard.training.data.landmarks import BROWS_TO_CHIN, HEAD, INNER_FACE, LOWER_FACE, MOUTH
from callguard.training.data.rng import BatchRng

REGIONS = (HEAD, BROWS_TO_CHIN, INNER_FACE, LOWER_FACE, MOUTH)
REGION_PROBABILITIES = (0.25, 0.3, 0.2, 0.15, 0.1)


def create_self_blends(faces: Tensor, landmarks: Tensor, rng: BatchRng) -> tuple[Tensor, Tensor]:
    """Return a self-blend of each of `faces`, and its blending mask."""
    masks = _sample_masks(landmarks, faces.shape[-1], rng)
    return torch.lerp(faces, _distort_faces(faces, rng), masks).clamp(0, 1), masks


def _sample_masks(landmarks: Tensor, size_px: int, rng: BatchRng) -> Tensor:
    count = len(landmarks)
    distance = torch.empty(count, 1, size_px, size_px, device=landmarks.device)
    parts = torch.split(rng.sample_indices(count, 1), rng.host.multinomial(count, REGION_PROBABILITIES).tolist())
    for region, part in zip(REGIONS, parts, strict=True):
        if len(part):
            distance[part] = compute_signed_distance(landmarks[part], region, size_px)
    distance += rng.uniform(count, -0.08, 0.06) + 0.025 * rng.sample_field(count, 1, 6, size_px)
    return create_soft_mask(distance, rng.uniform(count, 0.03, 0.25)) * rng.uniform(count, 0.6, 1.6).clamp(max=1)


def _distort_faces(faces: Tensor, rng: BatchRng) -> Tensor:
    """Return a copy of `faces` with small errors in colour, sharpness and position."""
    count, size_px = len(faces), faces.shape[-1]
    shrunk = resize_images(resize_images(faces, int(size_px / rng.host.uniform(1.5, 4))), size_px, "bicubic")
    faces = torch.lerp(faces, shrunk, rng.uniform(count, -0.8, 2).clamp(max=1))
    faces = faces * rng.uniform(count, 0.87, 1.13) + rng.uniform(count, -0.04, 0.04, channels=3)
    zoom = rng.uniform(count, -0.05, 0.05, channels=2) * get_pixel_coordinates(size_px, faces.device)
    shift = rng.uniform(count, -0.06, 0.06, channels=2) + 0.012 * rng.sample_field(count, 2, 6, size_px)
    return warp_images(faces, zoom + shift)
