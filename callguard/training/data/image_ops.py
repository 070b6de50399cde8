"""Operations on batches of images: count x channels x size x size, from 0 to 1. Coordinates run from -1 to 1."""

import torch
from torch import Tensor
from torch.nn import functional

from callguard.training.data.landmarks import get_rows


def resize_images(images: Tensor, size_px: int, mode: str = "bilinear") -> Tensor:
    """Return `images` resized to `size_px`, with antialiasing if they shrink."""
    shrinks = size_px < images.shape[-1]
    return functional.interpolate(images, (size_px, size_px), mode=mode, antialias=shrinks)


def blur_images(images: Tensor, sigma_px: Tensor | float, radius_px: int = 6) -> Tensor:
    """Return a Gaussian blur of `images`. `sigma_px` is one value, or one for each image."""
    count, channels, height, width = images.shape
    offsets = torch.arange(-radius_px, radius_px + 1, device=images.device)
    kernel = (-0.5 * (offsets / sigma_px) ** 2).softmax(-1).reshape(-1, 1, len(offsets))
    kernel = kernel.expand(count, channels, -1).reshape(count * channels, 1, 1, -1)
    planes = functional.pad(images, [radius_px] * 4, mode="replicate").flatten(0, 1)[None]
    planes = functional.conv2d(planes, kernel, groups=len(kernel))
    return functional.conv2d(planes, kernel.mT, groups=len(kernel)).reshape(count, channels, height, width)


def blur_at_quarter_size(images: Tensor, sigma_px: Tensor | float) -> Tensor:
    """Return a fast Gaussian blur of `images`, for a `sigma_px` of 4 to 16."""
    return resize_images(blur_images(functional.avg_pool2d(images, 4), sigma_px / 4, radius_px=8), images.shape[-1])


def get_pixel_coordinates(size_px: int, device: torch.device) -> Tensor:
    """Return 1 x 2 x size x size: each pixel's x and y."""
    steps = (torch.arange(size_px, device=device) + 0.5) * (2 / size_px) - 1
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"))[None]


def sample_pixels(images: Tensor, positions: Tensor) -> Tensor:
    """Return the values of `images` at count x 2 x size x size `positions`."""
    return functional.grid_sample(images, positions.permute(0, 2, 3, 1), "bicubic", "border", align_corners=False)


def warp_images(images: Tensor, shift: Tensor) -> Tensor:
    """Return `images` with each pixel sampled at its own position plus `shift`."""
    return sample_pixels(images, get_pixel_coordinates(images.shape[-1], images.device) + shift)


def get_vertices(landmarks: Tensor, polygon: tuple[int, ...]) -> Tensor:
    """Return count x vertices x 2: the `landmarks` whose mesh indices are in `polygon`."""
    return torch.stack([landmarks[:, row] for row in get_rows(polygon)], dim=1)


def compute_signed_distance(landmarks: Tensor, polygon: tuple[int, ...], size_px: int) -> Tensor:
    """Return count x 1 x size x size: each pixel's distance to the edge of a convex `polygon`, negative outside."""
    starts = get_vertices(landmarks, polygon)
    directions = functional.normalize(starts.roll(-1, 1) - starts, dim=2)
    normals = torch.stack([-directions[..., 1], directions[..., 0]], dim=2)
    positions = get_pixel_coordinates(48, landmarks.device).flatten(2)
    distance = (normals @ positions - (normals * starts).sum(2, keepdim=True)).amin(1)
    return resize_images(distance.reshape(-1, 1, 48, 48), size_px)


def create_soft_mask(distance: Tensor, feather: Tensor | float) -> Tensor:
    """Return 1 where `distance` is positive and 0 where it is negative, with an edge about `feather` wide."""
    return (distance * (4 / feather)).sigmoid()
