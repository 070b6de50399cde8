"""Xception's building blocks, under the names that the authors' checkpoints use."""

from torch import Tensor, nn

DROPOUT = 0.2


class SeparableConv(nn.Module):
    """A 3 x 3 depthwise convolution, then a 1 x 1 convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False)
        self.pointwise = nn.Conv2d(inputs, outputs, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.pointwise(self.conv1(features))
        return result


class ResidualBlock(nn.Module):
    """Units of ReLU, separable convolution and batch norm, beside an identity shortcut."""

    def __init__(self, channels: int, units: int) -> None:
        super().__init__()
        self.rep = nn.Sequential()
        for _ in range(units):
            self.rep.extend([nn.ReLU(), SeparableConv(channels, channels), nn.BatchNorm2d(channels)])

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = features + self.rep(features)
        return result


def create_pointwise_conv(inputs: int, outputs: int) -> nn.Conv2d:
    """Return a 1 x 1 convolution with no bias."""
    return nn.Conv2d(inputs, outputs, 1, bias=False)
