"""Encoders, each split at the layers where RECCE's parts attach."""

from dataclasses import dataclass
from typing import Any

import timm
from torch import nn

from callguard.errors import CallguardError
from callguard.recce.vit import NECK_CHANNELS, TokenNeck


@dataclass(frozen=True)
class Widths:
    """Channel counts of the parts around an encoder."""

    decoder: tuple[int, int, int]
    decoder_units: int
    reasoning: int


@dataclass(frozen=True)
class Stages:
    """An encoder as four sequences of layers. The three maps between them have the same size."""

    to_decoder: list[nn.Module]
    to_reasoning: list[nn.Module]
    to_attention: list[nn.Module]
    to_head: list[nn.Module]
    joint_channels: int
    head_channels: int
    widths: Widths


def split_neck(neck: TokenNeck) -> Stages:
    """Return the stages of a vision transformer's `neck`."""
    widths = Widths(decoder=(48, 32, 16), decoder_units=1, reasoning=64)
    return Stages(
        [neck.projection], [neck.blocks[0]], [neck.blocks[1]], [neck.head], NECK_CHANNELS, NECK_CHANNELS, widths
    )


def build_encoder(name: str, last_blocks: int | None, *, pretrained: bool) -> tuple[nn.Module, Stages]:
    """Return the convolutional encoder `name`, which is `xception` or of timm's EfficientNet family, and its stages."""
    timm_name = "legacy_xception" if name == "xception" else name
    if not timm.is_model(timm_name):
        raise CallguardError(f"There is no encoder named {name!r} in timm.")
    # Symmetric padding, even for weights ported from TensorFlow: its "same" padding exports as extra nodes.
    options: dict[str, Any] = {"pad_type": ""} if name.startswith("tf_") else {}
    encoder = timm.create_model(timm_name, pretrained=pretrained, num_classes=0, **options)
    if name == "xception":
        if last_blocks:
            raise CallguardError("Xception cannot be shortened: omit last_blocks.")
        return encoder, _split_xception(encoder)
    if not isinstance(encoder, timm.models.EfficientNet):
        raise CallguardError(f"The encoder {name!r} is neither Xception nor of timm's EfficientNet family.")
    encoder.blocks[-1] = nn.Sequential(*list(encoder.blocks[-1].children())[:last_blocks])
    return encoder, _split_efficientnet(encoder)


def _split_xception(encoder: Any) -> Stages:
    blocks = [getattr(encoder, f"block{number}") for number in range(1, 13)]
    return Stages(
        to_decoder=[encoder.conv1, encoder.bn1, encoder.act1, encoder.conv2, encoder.bn2, encoder.act2, *blocks[:4]],
        to_reasoning=blocks[4:7],
        to_attention=blocks[7:8],
        to_head=[*blocks[8:], encoder.conv3, encoder.bn3, encoder.act3, encoder.conv4, encoder.bn4, encoder.act4],
        joint_channels=728,
        head_channels=encoder.num_features,
        widths=Widths(decoder=(256, 128, 64), decoder_units=3, reasoning=256),
    )


def _split_efficientnet(encoder: Any) -> Stages:
    joint = next(info for info in encoder.feature_info if info["reduction"] == 16)
    index = int(joint["module"].removeprefix("blocks."))
    middle = list(encoder.blocks[index])
    if len(middle) < 2:
        raise CallguardError("That encoder is too shallow: RECCE needs two blocks at a sixteenth of the input's size.")
    return Stages(
        to_decoder=[encoder.conv_stem, encoder.bn1, *encoder.blocks[:index], middle[0]],
        to_reasoning=middle[1:-1],
        to_attention=middle[-1:],
        to_head=[*encoder.blocks[index + 1 :], encoder.conv_head, encoder.bn2],
        joint_channels=joint["num_chs"],
        head_channels=encoder.num_features,
        widths=Widths(decoder=(48, 32, 16), decoder_units=1, reasoning=32),
    )
