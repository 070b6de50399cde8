"""The model card: the metadata that a model's weights cannot be used without."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from callguard.faces.crop import CropSpec

DEFAULT_NO_SIGNS_BELOW = 0.3
"""The lower threshold of a card that has none: odds of more than 2 to 1 that the face is real."""


class StrictModel(BaseModel):
    """An immutable record that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class NetworkSpec(StrictModel):
    """The RECCE architecture. Disabling components gives the paper's ablations."""

    encoder: str = "efficientnet_b0"
    last_blocks: int | None = Field(default=None, ge=1)
    """Number of blocks kept in an EfficientNet's last stage, which holds most of the weights and adds little."""
    encoder_blocks: int | None = Field(default=None, ge=1)
    """Number of leading blocks kept in a vision transformer."""
    adapter_rank: int = Field(default=0, ge=0)
    """Rank of a vision transformer's low-rank adapters; 0 for none."""
    residual_input: bool = False
    """Whether the encoder also receives the high-pass residual of the image."""
    reconstruction: bool = True
    graph_reasoning: bool = True
    guided_attention: bool = True
    kind_head: bool = False

    @property
    def is_vit(self) -> bool:
        """Whether `encoder` names a vision transformer."""
        return "vit" in self.encoder.split("_")


def _get_default_no_signs_below(fields: dict[str, Any]) -> float:
    return float(min(DEFAULT_NO_SIGNS_BELOW, fields.get("suspect_above", 1)))


class Calibration(StrictModel):
    """The map from a logit to a score, sigmoid(slope * logit + intercept), and the two thresholds on that score."""

    slope: float = Field(default=1.0, gt=0)
    intercept: float = 0.0
    suspect_above: float = Field(default=0.9, gt=0, lt=1)
    """Scores above this are evidence of a fake."""
    no_signs_below: float = Field(default_factory=_get_default_no_signs_below, gt=0, lt=1)
    """Scores below this are evidence of a real face. Scores between the thresholds are inconclusive."""
    names_kind: bool = False
    """Whether the kind head's validation accuracy is high enough for a warning to name the kind."""

    @model_validator(mode="after")
    def _validate_threshold_order(self) -> Self:
        if self.no_signs_below > self.suspect_above:
            raise ValueError("no_signs_below is above suspect_above")
        return self


class Companion(StrictModel):
    """The small model that runs beside a large one. The fused logit is the large logit + `weight` * the small one."""

    model: str = "recce-live"
    """A subdirectory of the large model's directory, or else the name of a shipped model."""
    weight: float = Field(default=0.0, ge=0)


class Card(StrictModel):
    """The contents of `card.json`. With a `companion`, `calibration` applies to the fused logit."""

    format_version: Literal[1] = 1
    name: str
    network: NetworkSpec
    crop: CropSpec
    calibration: Calibration = Calibration()
    companion: Companion | None = None
    terms: str = ""
    results: dict[str, JsonValue] = {}

    @field_validator("crop")
    @classmethod
    def _validate_crop(cls, crop: CropSpec) -> CropSpec:
        if not (32 <= crop.size_px <= 1024 and 0.5 <= crop.margin <= 3):
            raise ValueError("size_px must be from 32 to 1024, and margin from 0.5 to 3")
        return crop
