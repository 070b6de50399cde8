"""Reconstruction-guided attention: features are weighted by the local reconstruction error."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from callguard.recce.blocks import DROPOUT, create_pointwise_conv


class GuidedAttention(nn.Module):
    """Adds a transform of the features, masked by the reconstruction's error."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gated = nn.Sequential(
            nn.Conv2d(3, 3, 3, padding=1, bias=False), nn.ReLU(), create_pointwise_conv(3, 1), nn.Sigmoid()
        )
        self.h = nn.Sequential(create_pointwise_conv(channels, channels), nn.BatchNorm2d(channels), nn.ReLU())
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, faces: Tensor, decoded: Tensor, reconstruction: Tensor, features: Tensor) -> Tensor:
        """`reconstruction` is `decoded`, resized to the size of the faces."""
        if torch.compiler.is_exporting():
            error = compute_sampled_error(faces, decoded, features.shape[-2:])
        else:
            # No antialiasing, as in the paper: area pooling would not suit the authors' weights.
            error = (faces - reconstruction).abs()
            error = functional.interpolate(error, features.shape[-2:], mode="bilinear", align_corners=True)
        result: Tensor = self.gated(error) * self.h(features) + self.dropout(features)
        return result


def compute_sampled_error(faces: Tensor, decoded: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Return the error downsampled to `grid`, computed only at the rows and columns that downsampling reads.

    That is under 2% of the pixels, and saves a deployed graph the full-size reconstruction: a tenth of its time.
    """

    def build_matrices(axis: int) -> list[Tensor]:
        downsample = _build_resize_matrix(faces.shape[axis], grid[axis])
        used = downsample.any(axis=0)
        select, upsample = (
            np.eye(faces.shape[axis])[used],
            _build_resize_matrix(decoded.shape[axis], faces.shape[axis])[used],
        )
        return [faces.new_tensor(matrix) for matrix in (select, upsample, downsample[:, used])]

    (select_y, upsample_y, downsample_y), (select_x, upsample_x, downsample_x) = build_matrices(-2), build_matrices(-1)
    error = (select_y @ (faces @ select_x.T) - upsample_y @ (decoded @ upsample_x.T)).abs()
    return downsample_y @ (error @ downsample_x.T)


def _build_resize_matrix(source: int, target: int) -> NDArray[np.float64]:
    """Return the target x source matrix of a linear resize with corners aligned."""
    distance = np.linspace(0, source - 1, target)[:, None] - np.arange(source)
    return np.asarray(1 - np.abs(distance)).clip(min=0)
