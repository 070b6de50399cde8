"""The whole network. Attribute names are those of the authors' checkpoints."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from callguard.errors import CallguardError
from callguard.inference.card import NetworkSpec
from callguard.recce.adapters import add_adapters
from callguard.recce.attention import GuidedAttention
from callguard.recce.blocks import DROPOUT, ResidualBlock, SeparableConv, create_pointwise_conv
from callguard.recce.encoders import build_encoder, split_neck
from callguard.recce.reasoning import GraphReasoning
from callguard.recce.residual import append_residual, widen_convolution
from callguard.recce.vit import TokenNeck, build_vit, compute_tokens


class Output(NamedTuple):
    """One row per face. The outputs of a disabled part are None or empty."""

    logit: Tensor
    """Positive for a fake."""
    kind_logit: Tensor | None
    """Positive for a reenactment, and negative for a swap."""
    reconstruction: Tensor | None
    metric_maps: tuple[Tensor, ...]
    """For training: the encoder's and the decoder's maps that the metric loss compares."""
    features: Tensor
    """For training: the last map, before pooling."""
    embedding: Tensor
    """The input of the last layer."""
    tokens: Tensor | None
    """A vision transformer's output."""


def _create_upsampling_block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Upsample(scale_factor=2), SeparableConv(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def _apply_layers(layers: list[nn.Module], features: Tensor) -> Tensor:
    for layer in layers:
        features = layer(features)
    return features


class Recce(nn.Module):
    """A classifier beside a decoder that learns to reconstruct real faces only.

    Faces are batch x 3 x height x width, RGB, from -1 to 1.
    """

    def __init__(self, spec: NetworkSpec, pretrained: bool = False) -> None:
        super().__init__()
        if not spec.reconstruction and (spec.graph_reasoning or spec.guided_attention):
            raise CallguardError("Graph reasoning and guided attention both need reconstruction to be on.")
        self.spec = spec
        self.is_vit = spec.is_vit
        self.downloaded_names: frozenset[str] = frozenset()
        """The weights that `load_pretrained_vit` filled. They are frozen, and are not exported."""
        if self.is_vit:
            self.encoder = build_vit(spec)
            if spec.adapter_rank:
                add_adapters(self.encoder, spec.adapter_rank)
            self.neck = TokenNeck(self.encoder)
            self.stages = split_neck(self.neck)
        else:
            self.encoder, self.stages = build_encoder(spec.encoder, spec.last_blocks, pretrained=pretrained)
        if spec.residual_input:
            widen_convolution(self.stages.to_decoder[0])
        embedding_channels = self.stages.head_channels + (self.neck.summary_channels if self.is_vit else 0)
        joint, widths = self.stages.joint_channels, self.stages.widths
        wide, middle, narrow = widths.decoder
        self.dropout = nn.Dropout(DROPOUT)
        self.fc = nn.Linear(embedding_channels, 1)
        if spec.kind_head:
            self.kind = nn.Linear(embedding_channels, 1)
        if spec.reconstruction:
            self.decoder1 = _create_upsampling_block(joint, wide)
            self.decoder2 = ResidualBlock(wide, widths.decoder_units)
            self.decoder3 = _create_upsampling_block(wide, middle)
            self.decoder4 = ResidualBlock(middle, widths.decoder_units)
            self.decoder5 = _create_upsampling_block(middle, narrow)
            self.decoder6 = nn.Sequential(create_pointwise_conv(narrow, 3), nn.Tanh())
        if spec.graph_reasoning:
            self.reasoning = GraphReasoning(joint, wide, middle, widths.reasoning)
        if spec.guided_attention:
            self.attention = GuidedAttention(joint)

    def forward(self, faces: Tensor, noisy: Tensor | None = None, tokens: Tensor | None = None) -> Output:
        """In training the encoder reads `noisy`, and the decoder reconstructs `faces`. `tokens` replace a ViT's."""
        features = faces if noisy is None else noisy
        if self.is_vit:
            tokens = compute_tokens(self.encoder, features) if tokens is None else tokens
            features, summary = self.neck(tokens)
        elif self.spec.residual_input:
            features = append_residual(features)
        features = _apply_layers(self.stages.to_decoder, features)
        reconstruction = None
        metric_maps: tuple[Tensor, ...] = ()
        if self.spec.reconstruction:
            scale_b = self.decoder2(self.decoder1(self.dropout(features)))
            scale_c = self.decoder4(self.decoder3(scale_b))
            small = self.decoder6(self.decoder5(scale_c))
            reconstruction = functional.interpolate(small, faces.shape[-2:], mode="bilinear", align_corners=True)
            metric_maps = (features, scale_b, scale_c)
        features = _apply_layers(self.stages.to_reasoning, features)
        if self.spec.graph_reasoning:
            features = features + self.reasoning(features, scale_b, scale_c)
        features = _apply_layers(self.stages.to_attention, features)
        if self.spec.guided_attention:
            features = self.attention(faces, small, reconstruction, features)
        features = _apply_layers(self.stages.to_head, features)
        embedding = features.mean(dim=(2, 3))
        if self.is_vit:
            embedding = torch.cat([embedding, summary], dim=1)
        pooled = self.dropout(embedding)
        kind_logit = self.kind(pooled)[:, 0] if self.spec.kind_head else None
        return Output(self.fc(pooled)[:, 0], kind_logit, reconstruction, metric_maps, features, embedding, tokens)
