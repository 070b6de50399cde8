"""Augmentations that imitate cameras and call software. Both images of a pair get the same, so none leaks the label.

`pairs` is 2 x count x 3 x size x size: the real images, then the fakes. `landmarks` is 2 x count x points x 2.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from callguard.training.data.image_ops import (
    blur_at_quarter_size,
    blur_images,
    compute_signed_distance,
    create_soft_mask,
    get_pixel_coordinates,
    get_vertices,
    sample_pixels,
    warp_images,
)
from callguard.training.data.landmarks import EYES, HEAD
from callguard.training.data.rng import BatchRng, PairedRng

Augmentation = Callable[[Tensor, Tensor, PairedRng], Tensor]


def jitter_crops(pairs: Tensor, landmarks: Tensor, size_px: int, batch_rng: BatchRng) -> tuple[Tensor, Tensor]:
    """Return `pairs` and `landmarks` cropped to `size_px`, with a tracker's errors in position, scale and angle."""
    rng = PairedRng(batch_rng, pairs.shape[1])
    angle = rng(-0.1, 0.1)
    rotation = torch.cat([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).reshape(-1, 2, 2)
    zoom = (size_px / pairs.shape[-1] * rng(0.9, 1.08) * rng(0.98, 1.02, channels=2))[..., 0]
    shift = rng(-0.06, 0.06, channels=2)[..., 0]
    positions = zoom * (rotation @ get_pixel_coordinates(size_px, pairs.device).flatten(2)) + shift
    faces = sample_pixels(pairs.flatten(0, 1), positions.reshape(-1, 2, size_px, size_px)).clamp(0, 1)
    moved = (landmarks.flatten(0, 1) - shift.mT) / zoom.mT @ rotation
    return torch.unflatten(faces, 0, (2, -1)), torch.unflatten(moved, 0, (2, -1))


def apply_augmentations(
    augmentations: dict[Augmentation, float], pairs: Tensor, landmarks: Tensor, rng: BatchRng
) -> None:
    """Apply each of `augmentations` to a random subset of `pairs`, in place and in order."""
    for augmentation, probability in augmentations.items():
        indices = rng.sample_indices(pairs.shape[1], probability)
        if len(indices):
            faces = augmentation(
                pairs[:, indices].flatten(0, 1), landmarks[:, indices].flatten(0, 1), PairedRng(rng, len(indices))
            )
            pairs[:, indices] = torch.unflatten(faces.clamp(0, 1), 0, (2, -1))


def _apply_guided_filter(faces: Tensor, sigma_px: Tensor, contrast: Tensor) -> Tensor:
    """Return `faces` with detail below `contrast` smoothed, and edges preserved."""
    mean = blur_images(faces, sigma_px)
    variance = blur_images((faces - mean).square().mean(1, keepdim=True), sigma_px)
    return torch.lerp(mean, faces, variance / (variance + contrast**2))


def _beautify(faces: Tensor, landmarks: Tensor, rng: PairedRng) -> Tensor:
    size_px = faces.shape[-1]
    skin = create_soft_mask(compute_signed_distance(landmarks, HEAD, size_px) + rng(-0.05, 0.3), rng(0.1, 0.3))
    smooth = _apply_guided_filter(faces, rng(1.5, 4), rng(0.02, 0.08)).clamp(min=0) ** rng(0.75, 1)
    return torch.lerp(faces, smooth, skin * rng(0.5, 1))


def smooth_faces(faces: Tensor, _: Tensor, rng: PairedRng) -> Tensor:
    """Return `faces` under a strong beauty filter that has no skin mask."""
    smooth = _apply_guided_filter(faces, rng(2, 4), rng(0.05, 0.1))
    return torch.lerp(faces, smooth, rng(0.7, 1)).clamp(min=0) ** rng(0.8, 1)


def _reshape(faces: Tensor, landmarks: Tensor, rng: PairedRng) -> Tensor:
    """Return `faces` with larger eyes and a narrower jaw."""
    positions = get_pixel_coordinates(faces.shape[-1], faces.device)
    slimming = torch.cat([positions[:, :1] * positions[:, 1:].clamp(min=0), torch.zeros_like(positions[:, 1:])], dim=1)
    shift, growth = slimming * rng(0, 0.12), rng(0, 0.2)
    for eye in get_vertices(landmarks, EYES).unbind(1):
        offset = positions - eye[..., None, None]
        shift = shift - growth * offset * (-offset.square().sum(1, keepdim=True) / 0.05).exp()
    return warp_images(faces, shift)


def _replace_background(faces: Tensor, landmarks: Tensor, rng: PairedRng) -> Tensor:
    size_px = faces.shape[-1]
    distance = (
        compute_signed_distance(landmarks, HEAD, size_px) + rng(0.02, 0.25) + 0.03 * rng.sample_field(1, 8, size_px)
    )
    scene = rng(0.1, 0.9) + rng(-0.15, 0.15, channels=3) + 0.1 * rng.sample_field(3, 5, size_px)
    background = torch.where(rng(0, 1) < 0.5, blur_at_quarter_size(faces, rng(4, 10)), scene)
    return torch.lerp(background, faces, create_soft_mask(distance, rng(0.02, 0.1)))


def _occlude(faces: Tensor, _: Tensor, rng: PairedRng) -> Tensor:
    """Return `faces` behind a random blob, such as a microphone, so that the network relies on no one region."""
    offset = (get_pixel_coordinates(faces.shape[-1], faces.device) - rng(-1, 1, channels=2)) / rng(
        0.1, 0.45, channels=2
    )
    mask = create_soft_mask(1 - (offset.abs() ** rng(2, 8)).sum(1, keepdim=True), 0.3)
    return torch.lerp(
        faces, rng(0, 0.9) + rng(-0.1, 0.1, channels=3) + 0.05 * rng.sample_field(1, 16, faces.shape[-1]), mask
    )


def _denoise(faces: Tensor, _: Tensor, rng: PairedRng) -> Tensor:
    return _apply_guided_filter(faces, rng(0.8, 2), rng(0.01, 0.05))


def _sharpen(faces: Tensor, _: Tensor, rng: PairedRng) -> Tensor:
    return faces + rng(0.3, 1.8) * (faces - blur_images(faces, rng(0.7, 2.5)))


def _recolour(faces: Tensor, _: Tensor, rng: PairedRng) -> Tensor:
    faces = torch.lerp(faces.mean(1, keepdim=True), faces, rng(0.4, 1.4) * (rng(0, 1) > 0.05))
    faces = faces.clamp(min=0) ** rng(-0.35, 0.35).exp() * rng(0.9, 1.1, channels=3)
    light = 1 + rng(0, 0.12) * rng.sample_field(1, 3, faces.shape[-1])
    return ((faces - 0.45) * rng(0.7, 1.2) + rng(0.37, 0.52)) * light


def _defocus(faces: Tensor, _: Tensor, rng: PairedRng) -> Tensor:
    return blur_images(faces, rng(0.4, 2.2))


def _add_motion_blur(faces: Tensor, _: Tensor, rng: PairedRng) -> Tensor:
    displacement = rng(-0.03, 0.03, channels=2)
    return torch.stack([warp_images(faces, displacement * fraction) for fraction in (-1, -0.5, 0, 0.5, 1)]).mean(0)


def _add_noise(faces: Tensor, _: Tensor, rng: PairedRng) -> Tensor:
    count, height, width = len(faces), *faces.shape[2:]
    noise = rng.batch_rng.normal(count, 1, height, width) + rng(0, 1) * rng.batch_rng.normal(count, 3, height, width)
    sigma_px = rng(0.25, 0.9)
    return faces + blur_images(noise, sigma_px, radius_px=2) * (3.5 * sigma_px) * rng(0.002, 0.025)


def dim_faces(faces: Tensor, landmarks: Tensor, rng: PairedRng) -> Tensor:
    """Return `faces` underexposed, with sensor noise."""
    return _add_noise(faces * rng(0.25, 0.7), landmarks, rng)


LIGHT: dict[Augmentation, float] = {_recolour: 0.6, _occlude: 0.08, _sharpen: 0.08, _add_noise: 0.08}
"""The probability of each augmentation in a lightly augmented batch."""

FILTERS: dict[Augmentation, float] = {
    _beautify: 0.15,
    _reshape: 0.08,
    _replace_background: 0.1,
    _denoise: 0.1,
    _sharpen: 0.2,
}
"""Video filters that cause false positives."""

CAMERA: dict[Augmentation, float] = {
    _occlude: 0.2,
    _recolour: 0.8,
    _defocus: 0.12,
    _add_motion_blur: 0.05,
    dim_faces: 0.1,
    _add_noise: 0.15,
}
