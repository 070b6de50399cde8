"""Multi-scale graph reasoning: each encoder cell gathers from the decoder pixels that lie under it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from callguard.recce.blocks import DROPOUT, create_pointwise_conv


def _create_embedding(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width, bias=False), nn.ReLU(), nn.Linear(width, width, bias=False))


def _apply_per_pixel(weight: Tensor, features: Tensor) -> Tensor:
    """Return the linear layer `weight` applied at every pixel of `features`."""
    return functional.conv2d(features, weight[:, :, None, None])


class GraphReasoning(nn.Module):
    """Scale `a` is the encoder's cells; `b` and `c` are decoder maps with 2 x 2 and 4 x 4 pixels to a cell."""

    def __init__(self, a_channels: int, b_channels: int, c_channels: int, width: int) -> None:
        super().__init__()
        self.va_embedding = nn.Sequential(
            create_pointwise_conv(a_channels, width), nn.ReLU(), create_pointwise_conv(width, width)
        )
        self.vb_embedding = _create_embedding(b_channels, width)
        self.vc_embedding = _create_embedding(c_channels, width)
        self.reweight_ab = nn.Sequential(nn.Linear(2 * width, 1, bias=False))
        self.reweight_ac = nn.Sequential(nn.Linear(2 * width, 1, bias=False))
        self.va_gated_b = nn.Sequential(create_pointwise_conv(a_channels, width), nn.Sigmoid())
        self.va_gated_c = nn.Sequential(create_pointwise_conv(a_channels, width), nn.Sigmoid())
        self.reproject = nn.Sequential(
            create_pointwise_conv(3 * width, a_channels),
            nn.ReLU(),
            create_pointwise_conv(a_channels, a_channels),
            nn.Dropout(DROPOUT),
        )

    def forward(self, cells: Tensor, scale_b: Tensor, scale_c: Tensor) -> Tensor:
        embedded = self.va_embedding(cells)
        from_b = self._gather(embedded, scale_b, self.vb_embedding, self.reweight_ab, tile=2)
        from_c = self._gather(embedded, scale_c, self.vc_embedding, self.reweight_ac, tile=4)
        joined = [from_b * (1 - self.va_gated_b(cells)), from_c * (1 - self.va_gated_c(cells)), embedded]
        result: Tensor = self.reproject(torch.cat(joined, dim=1).sigmoid())
        return result

    @staticmethod
    def _gather(cells: Tensor, pixels: Tensor, embedding: nn.Module, reweight: nn.Module, tile: int) -> Tensor:
        """Return each cell's softmax-weighted sum of its tile's embedded pixels, for all cells at once."""
        hidden = _apply_per_pixel(embedding.get_parameter("0.weight"), pixels).relu()
        second = embedding.get_parameter("2.weight")
        row, width = reweight.get_parameter("0.weight"), len(second)
        cell_row, pixel_row = row[:, :width], row[:, width:]  # Slices, since exporters cannot fold a `chunk`.
        # The embedding's second map is linear, so it commutes with the scoring row and with the weighted sum:
        # it need run only once a cell, rather than once a pixel.
        pixel_scores = functional.pixel_unshuffle(_apply_per_pixel(pixel_row @ second, hidden), tile)
        weights = (pixel_scores + _apply_per_pixel(cell_row, cells)).relu().softmax(dim=1)
        summed = functional.avg_pool2d(hidden * functional.pixel_shuffle(weights * tile**2, tile), tile)
        return _apply_per_pixel(second, summed)
