"""A recipe: every setting of a training run except the data."""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from callguard.errors import CallguardError
from callguard.faces.crop import CropSpec
from callguard.inference.card import NetworkSpec, StrictModel
from callguard.inference.model import get_models_directory

RECIPES_DIRECTORY = Path(__file__).parent / "recipes"

Fraction = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
View = Literal["beautified", "compressed", "dim"]
"""A degradation of a face that should not change its logit."""


def matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    """Return whether `name` matches any of the shell-style `patterns`, ignoring letter case."""
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


class Pool(StrictModel):
    """Sources that supply the fraction `share` of each batch's pairs of one real and one fake face."""

    share: float = Field(gt=0)
    sources: tuple[str, ...] = ("*",)
    without: tuple[str, ...] = ()
    families: tuple[str, ...] = ("*",)
    """The families of fakes to sample."""
    forge: bool = False
    """Sample only real faces, and pair each with a self-blend of itself."""


class Validation(StrictModel):
    """The held-out data: the fraction `share` of the groups, and every group with a fake by one of `generators`."""

    share: Fraction = 0.2
    generators: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    """Sources that are never validated on, because their people recur under other groups."""


class Optimiser(StrictModel):
    """AdamW with a linear warm-up and decay. The exported weights are a moving average."""

    steps: int = Field(default=2000, ge=0)
    couples: int = Field(default=16, ge=1, le=4096)
    learning_rate: float = Field(default=1e-3, gt=0)
    encoder_rate_ratio: Weight = 1.0
    """The encoder's learning rate over `learning_rate`."""
    cached_batches: int = Field(default=200, ge=1)
    """How many augmented batches a frozen vision transformer encodes. Training cycles through them."""
    view_batches: dict[View, PositiveInt] = Field(default={"beautified": 8, "compressed": 12, "dim": 8})
    """How many of those are also encoded under each degradation, which the last layer is solved to ignore."""
    ridge_penalty: float = Field(default=0.3, gt=0)
    """The L2 strength with which a frozen vision transformer's last layer is solved after training."""
    weight_decay: Weight = 0.05
    drop_path: float = Field(default=0, ge=0, lt=1)
    """The stochastic depth probability at the encoder's last block. It rises from zero at the first."""
    averaged_share: Fraction = 0.2
    """The fraction of the run that the moving average spans."""


class Losses(StrictModel):
    """The weights of the joint loss's terms. The paper has `flood`, `reconstruction` and `metric` alone."""

    flood: Weight = 0.04
    reconstruction: Weight = 0.1
    metric: Weight = 0.1
    couple: Weight = 0.5
    location: Weight = 0.5
    kind: Weight = 0.2
    teacher_logit: Weight = 0.5
    teacher_features: Weight = 2.0
    noise: Weight = 0.01
    """The deviation of the noise that the decoder must remove, where pixels run from -1 to 1."""


class CalibrationSettings(StrictModel):
    """The threshold is the lowest whose false-positive rate, by person in a long call, is at most `accused_share`."""

    accused_share: float = Field(default=0.02, gt=0, lt=0.5)
    conditions: tuple[str, ...] = ("vp8-poor", "dim", "beautified")
    """Conditions of `callguard evaluate`. Under each, the false-positive rate may be 1.5 times `accused_share`."""
    passed_share: float = Field(default=0.15, gt=0, lt=0.5)
    """The fraction of fakes that the lower threshold may pass as `no_signs`."""


class Recipe(StrictModel):
    """The contents of a recipe's TOML file."""

    format_version: Literal[1] = 1
    seed: int = Field(default=0, ge=0)
    start: Literal["imagenet", "random", "model"] = "imagenet"
    """With `model`, the weights, network and crop are those of the model given to `--model`."""
    refit_last_layer: bool = False
    """Refit a large model's last layer to the validation data, with cross-validation."""
    teacher: str | None = None
    """The name or directory of a model to distil."""
    terms: str = ""
    network: NetworkSpec = NetworkSpec()
    crop: CropSpec = CropSpec()
    augment: Literal["flip", "camera", "camera_and_filters"] = "camera_and_filters"
    light_share: Fraction = 0.75
    """The fraction of batches with only light augmentation, which preserves a forgery's weak artefacts."""
    pools: tuple[Pool, ...] = Field(default=(Pool(share=0.7), Pool(share=0.3, forge=True)), min_length=1)
    validation: Validation = Validation()
    optimiser: Optimiser = Optimiser()
    losses: Losses = Losses()
    calibration: CalibrationSettings = CalibrationSettings()

    @property
    def needs_torch(self) -> bool:
        """Whether the run trains weights by gradient descent, or creates new ones."""
        return self.start != "model" or self.optimiser.steps > 0

    @model_validator(mode="after")
    def _validate_refit(self) -> Self:
        if self.refit_last_layer and self.needs_torch:
            raise ValueError('refit_last_layer needs start = "model" and optimiser.steps = 0')
        return self


def find_recipe(name: str) -> Path:
    """Return the file at the path `name`, or else the built-in recipe of that name."""
    built_in = {path.stem: path for path in sorted(RECIPES_DIRECTORY.glob("*.toml"))}
    built_in |= {path.parent.name: path for path in sorted(get_models_directory().glob("*/recipe.toml"))}
    if Path(name).is_file():
        return Path(name)
    if name not in built_in:
        raise CallguardError(f"{name} is neither a file nor a built-in recipe ({', '.join(built_in)}).")
    return built_in[name]


def read_recipe(path: Path) -> Recipe:
    """Return the validated recipe in the TOML file at `path`."""
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise CallguardError(f"{path} is not TOML in UTF-8: {error}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "combination of keys"
        raise CallguardError(f"{path} has an invalid {key}: {first['msg']}.") from error
