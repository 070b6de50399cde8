"""A high-pass residual as extra input. A generator's artefacts are too weak for an ImageNet encoder's first layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

GAIN = 4.0
INITIAL_WEIGHT_SCALE = 0.3


def append_residual(faces: Tensor) -> Tensor:
    """Return `faces` with three more channels: image pixel's difference from its 3 x 3 mean."""
    # Not pooling, which OpenVINO does slowly on three channels.
    box, ones = faces.new_ones(3, 1, 3, 3), faces.new_ones(1, *faces.shape[1:])
    sums, counts = (functional.conv2d(image, box, padding=1, groups=3) for image in (faces, ones))
    return torch.cat([faces, GAIN * (faces - sums / counts)], dim=1)


def widen_convolution(convolution: nn.Module) -> None:
    """Add the residual's input channels to `convolution`, initialised as a scaled copy of its RGB filters."""
    assert isinstance(convolution, nn.Conv2d)
    filters = convolution.weight.detach()
    convolution.weight = nn.Parameter(torch.cat([filters, INITIAL_WEIGHT_SCALE * filters], dim=1))
    convolution.in_channels *= 2
