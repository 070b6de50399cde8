"""A pretrained vision transformer as RECCE's encoder, and the layers that read its tokens."""

from typing import Any

import timm
import torch
from timm.data.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from torch import Tensor, nn
from torch.nn import functional

from callguard.errors import CallguardError
from callguard.inference.card import NetworkSpec
from callguard.recce.blocks import ResidualBlock, create_pointwise_conv

OUTPUT_BLOCKS = (-5, -3, -1)
"""The blocks whose tokens are read, counted from the last one kept. Of CLIP's first 16, blocks 12 to 16 separate
forged faces from real ones, and blocks 4 to 8 hardly do."""
NECK_CHANNELS = 192
SUMMARY_NORM = 8.0
"""The expected length of the summary vector. At unit variance, one optimiser step would move the logit by tens."""


def build_vit(spec: NetworkSpec) -> nn.Module:
    """Return the first `encoder_blocks` blocks of the timm model in `spec`, with random weights and no final norm."""
    name, block_count = spec.encoder, spec.encoder_blocks
    if not timm.is_model(name):
        raise CallguardError(f"There is no encoder named {name!r} in timm.")
    if spec.residual_input or spec.last_blocks:
        raise CallguardError(f"The vision transformer {name!r} takes neither residual_input nor last_blocks.")
    if block_count and block_count < -OUTPUT_BLOCKS[0]:
        raise CallguardError(f"encoder_blocks is {block_count}, and must be at least {-OUTPUT_BLOCKS[0]}.")
    options: dict[str, Any] = {"depth": block_count} if block_count else {}
    # OpenAI's CLIP weights need QuickGELU.
    return timm.create_model(name, num_classes=0, final_norm=False, act_layer="quick_gelu", **options)


def compute_tokens(encoder: Any, faces: Tensor) -> Tensor:
    """Return batch x tokens x channels for `faces` in -1 to 1: the normalised tokens of `OUTPUT_BLOCKS`, joined."""
    # Not `pretrained_cfg`, which describes timm's default weights for the architecture rather than OpenAI's.
    mean, deviation = (faces.new_tensor(values).reshape(3, 1, 1) for values in (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD))
    outputs = encoder.forward_intermediates(
        (faces * 0.5 + (0.5 - mean)) / deviation,
        list(OUTPUT_BLOCKS),
        return_prefix_tokens=True,
        output_fmt="NLC",
        intermediates_only=True,
    )
    blocks = [torch.cat([class_token, patches], dim=1) for patches, class_token in outputs]
    return torch.cat([functional.layer_norm(tokens, tokens.shape[-1:]) for tokens in blocks], dim=2)


class TokenNeck(nn.Module):
    """Turns tokens into a feature map for RECCE's parts, and a summary vector that goes straight to the last layer."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.token_channels = token_channels = len(OUTPUT_BLOCKS) * encoder.embed_dim
        self.grid_size: tuple[int, int] = encoder.patch_embed.grid_size
        self.summary_channels = 3 * token_channels
        self.summary_norm = nn.BatchNorm1d(self.summary_channels, affine=False)
        self.projection = nn.Sequential(
            create_pointwise_conv(token_channels, NECK_CHANNELS), nn.BatchNorm2d(NECK_CHANNELS)
        )
        self.blocks = nn.ModuleList(ResidualBlock(NECK_CHANNELS, 1) for _ in range(2))
        self.head = nn.Sequential(nn.BatchNorm2d(NECK_CHANNELS), nn.ReLU())

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the patch tokens as a map, and the standardised class token, patch mean and mean around the mouth.

        The class token alone misses most reenactments that alter only the expression, such as Face2Face.
        """
        patches, (row_count, column_count) = tokens[:, 1:], self.grid_size
        grid = patches.mT.reshape(-1, patches.shape[2], row_count, column_count)
        mouth = grid[..., row_count // 2 :, column_count // 4 : column_count - column_count // 4]
        summary = self.summary_norm(torch.cat([tokens[:, 0], patches.mean(dim=1), mouth.mean(dim=(2, 3))], dim=1))
        return grid, summary * (SUMMARY_NORM * self.summary_channels**-0.5)
