"""The models in use: the small one, alone or with a large one."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from callguard.errors import CallguardError
from callguard.inference.cache import get_cache_directory
from callguard.inference.model import DEFAULT_MODEL, LARGE_MODEL, Model, get_models_directory

_SMALL_MODEL_LIMIT = f"Using {DEFAULT_MODEL} alone, which misses most reenactment and lip-sync"
PULL_HINT = f"{_SMALL_MODEL_LIMIT}: run `callguard models pull {LARGE_MODEL}` (1.7 GB) to add the large model."


def get_pulled_marker_path() -> Path:
    """Return the file that records the pull of the large model. It outlasts an upgrade of the weights."""
    return get_cache_directory() / f"{LARGE_MODEL}.pulled"


@dataclass(frozen=True)
class ModelSet:
    """A small model that scores every check, and optionally a large one whose logit is fused with it."""

    small: Model
    large: Model | None = None
    hint: str | None = field(default=None, compare=False)
    """One line for the user at start-up, if the default set lacks the large model."""

    @classmethod
    def open(cls, name: Path | str | None = None) -> Self:
        """Return the models that `--model name` selects: that model, and its companion if it has one.

        The default is both shipped models once the large one has been pulled, and else the small one.
        """
        if name is None:
            return cls._open_default()
        model = Model.open(name)
        if (companion := model.card.companion) is None:
            return cls(model)
        own_copy = model.directory / companion.model
        small = Model.open(own_copy if own_copy.is_dir() else get_models_directory() / companion.model)
        if small.card.companion:
            raise CallguardError(f"The companion of {model.directory}, {companion.model}, is itself a large model.")
        return cls(small, model)

    @classmethod
    def _open_default(cls) -> Self:
        if not os.path.exists(get_pulled_marker_path()):  # noqa: PTH110 (Path.exists raises if the cache is unreadable.)
            return cls(Model.open(), hint=PULL_HINT)
        try:
            return cls.open(get_models_directory() / LARGE_MODEL)
        except CallguardError as error:
            return cls(Model.open(), hint=f"{_SMALL_MODEL_LIMIT}. {error}")

    @property
    def primary(self) -> Model:
        """The model whose calibration decides verdicts. Opening its directory gives this set again."""
        return self.large or self.small

    @property
    def members(self) -> tuple[Model, ...]:
        """The models, small first."""
        return (self.small, self.large) if self.large else (self.small,)

    @property
    def version(self) -> str:
        """The members' versions, joined with `+`."""
        return "+".join(model.version for model in self.members)
