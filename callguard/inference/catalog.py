"""The shipped models: their state, and the preparation of those that need a download."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError
from callguard.inference.model import CARD_FILE, LARGE_MODEL, Model, get_models_directory
from callguard.inference.model_set import ModelSet, get_pulled_marker_path


@dataclass(frozen=True)
class CatalogEntry:
    """The state of one shipped model."""

    name: str
    state: Literal["ready", "not_pulled", "no_weights"]
    detail: str


def list_models() -> list[CatalogEntry]:
    """Return an entry for each shipped model, in order of name."""
    default_directories = {model.directory for model in ModelSet.open().members}
    entries = []
    for card_path in sorted(get_models_directory().glob(f"*/{CARD_FILE}")):
        model, name = Model.open_metadata(card_path.parent), card_path.parent.name
        if not model.stored_graph_path.is_file():
            entry = CatalogEntry(name, "no_weights", "an architecture for `callguard train` or `engine import`")
        elif model.card.companion and model.directory not in default_directories:
            entry = CatalogEntry(name, "not_pulled", f"run `callguard models pull {name}`")
        else:
            entry = CatalogEntry(name, "ready", model.version)
        entries.append(entry)
    return entries


def pull_model(name: str, on_status: Callable[[str], None]) -> Model:
    """Return the model `name`, downloaded, assembled and compiled as needed. `on_status` gets a line for each step."""
    from callguard.inference.assembly import assemble_model
    from callguard.inference.encoder import download_encoder, get_encoder_source
    from callguard.inference.openvino.scorer import OpenVinoScorer

    try:
        model = Model.open_metadata(name)
    except CallguardError as error:
        raise CallguardError(f"{error} `callguard models list` shows the shipped models.") from error
    if model.stored_graph_path.is_file() and not model.weights_path.is_file():
        source = get_encoder_source(model.card.network.encoder)
        on_status(f"Fetching the encoder {source.repository} ({source.size_bytes / 1e9:.1f} GB), unless it is cached.")
        encoder_path = download_encoder(model.card.network.encoder)
        on_status(f"Building {model.weights_path}.")
        assemble_model(model, encoder_path)
        OpenVinoScorer(model).close()  # Validates the graph, and fills the compiled-model cache.
    model = Model.open(name)
    if model.directory.resolve() == get_models_directory() / LARGE_MODEL and not get_pulled_marker_path().exists():
        with write_atomically(get_pulled_marker_path(), create_parents=True) as temporary_path:
            temporary_path.touch()
    return model
