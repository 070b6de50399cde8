"""A model directory: the weights and their metadata."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from callguard.errors import CallguardError
from callguard.inference.cache import get_cache_directory, hash_file
from callguard.inference.card import Card, StrictModel

CARD_FILE = "card.json"
WEIGHTS_FILE = "model.onnx"
TRAINED_FILE = "trained.onnx"
"""A graph without its pretrained encoder's tensors. `assembly` completes it in the cache."""
RANGES_FILE = "int8.npz"
PROFILE_FILE = "tensorrt.json"
RECIPE_FILE = "recipe.toml"
DEFAULT_MODEL = "recce-live"
LARGE_MODEL = "recce-large"

CROPS, LOGIT, KIND_LOGIT, RECONSTRUCTION, FEATURES = "crops", "logit", "kind_logit", "reconstruction", "features"
"""The names of the graph's input and outputs."""
SCORES = "scores"
"""The name of a TensorRT plan's only output."""

Record = TypeVar("Record", bound=StrictModel)


class BatchProfile(StrictModel):
    """The contents of `tensorrt.json`: a TensorRT plan's optimal and maximum batch sizes."""

    format_version: Literal[1] = 1
    usual_batch: int = Field(default=1, ge=1)
    max_batch: int = Field(default=16, ge=1, le=256)

    @model_validator(mode="after")
    def _validate_batch_order(self) -> Self:
        if self.usual_batch > self.max_batch:
            raise ValueError("usual_batch is above max_batch")
        return self


def get_models_directory() -> Path:
    """Return the directory of the shipped models: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "engines" if (package / "engines").is_dir() else package.parent / "engines"


@dataclass(frozen=True)
class Model:
    """An opened model directory."""

    directory: Path
    card: Card
    profile: BatchProfile

    @classmethod
    def open(cls, directory: Path | str | None = None) -> Self:
        """Return the model in `directory`, or the shipped one of that name; by default `recce-live`.

        A graph that needs a pretrained encoder is assembled on first use. Nothing is downloaded.
        """
        model = cls.open_metadata(directory)
        if not model.stored_graph_path.is_file():
            raise CallguardError(
                f"{model.directory} holds no weights ({WEIGHTS_FILE}): create them with `callguard train` "
                "or `callguard engine import`."
            )
        if not model.weights_path.is_file():
            from callguard.inference.assembly import assemble_model

            assemble_model(model)
        return model

    @classmethod
    def open_metadata(cls, directory: Path | str | None = None) -> Self:
        """Return the model as `open` does, without requiring its weights."""
        directory = get_models_directory() / DEFAULT_MODEL if directory is None else Path(directory)
        if not directory.exists() and (get_models_directory() / directory).is_dir():
            directory = get_models_directory() / directory
        if not (directory / CARD_FILE).is_file():
            raise CallguardError(f"{directory} is not a model directory: it holds no {CARD_FILE}.")
        card, profile_path = read_json_record(Card, directory / CARD_FILE), directory / PROFILE_FILE
        profile = read_json_record(BatchProfile, profile_path) if profile_path.is_file() else BatchProfile()
        return cls(directory, card, profile)

    @property
    def stored_graph_path(self) -> Path:
        """The ONNX file in the directory that holds the trained weights."""
        trained_path = self.directory / TRAINED_FILE
        return trained_path if trained_path.is_file() else self.directory / WEIGHTS_FILE

    @property
    def weights_path(self) -> Path:
        """The complete ONNX graph, which the back ends run."""
        path = self.directory / WEIGHTS_FILE
        return path if path.is_file() or path == self.stored_graph_path else self.cache_directory / WEIGHTS_FILE

    @property
    def cache_directory(self) -> Path:
        """The cache directory for files derived from these weights."""
        return get_cache_directory() / "models" / self.sha256[:16]

    def list_files(self) -> list[Path]:
        """Return the names of the files that define the model. The card is last, as it marks a copy complete."""
        names = (self.stored_graph_path.name, RANGES_FILE, PROFILE_FILE, RECIPE_FILE, CARD_FILE)
        return [Path(name) for name in names if (self.directory / name).is_file()]

    @property
    def score_outputs(self) -> list[str]:
        """The graph outputs that scoring needs."""
        return [LOGIT, KIND_LOGIT] if self.card.network.kind_head else [LOGIT]

    @cached_property
    def sha256(self) -> str:
        """The hash of the file at `stored_graph_path`."""
        return hash_file(self.stored_graph_path)

    @property
    def version(self) -> str:
        """The identifier of these weights in logs and reports, as in `recce-live@3fa9c01b22d7`."""
        return f"{self.card.name}@{self.sha256[:12]}"


def read_json_record(record_type: type[Record], path: Path) -> Record:
    """Return the JSON file at `path`, validated as a `record_type`."""
    try:
        return record_type.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise CallguardError(f"{path} cannot be read: {error}.") from error
    except ValidationError as error:
        details = {".".join(map(str, detail["loc"])): detail for detail in error.errors()}
        if "format_version" in details:
            version = details["format_version"]["input"]
            raise CallguardError(
                f"{path} has format version {version!r}, and this callguard reads only 1: upgrade callguard."
            ) from error
        key, detail = next(iter(details.items()))
        raise CallguardError(f"{path} is not valid: {key + ': ' if key else ''}{detail['msg']}.") from error


def write_json_record(record: StrictModel, path: Path) -> None:
    """Write `record` to `path` as JSON."""
    path.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
