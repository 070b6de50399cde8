"""Copies models to a node's cache over the worker's connection, because nodes share no file system with the caller."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from callguard.atomic_file import write_atomically
from callguard.inference.cache import get_cache_directory
from callguard.inference.model import WEIGHTS_FILE, Model
from callguard.inference.model_set import ModelSet
from callguard.workers.protocol import Connection

CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class ModelRequest:
    """From a node: asks for a chunk of a file of `ModelSet.members[model_index]`, or without `name` for a listing."""

    model_index: int
    name: str | None = None
    offset: int = 0


def answer_model_request(models: ModelSet, request: ModelRequest, *, is_local: bool) -> bytes | tuple[Path, list[str]]:
    """Return the chunk of `models` that `request` names, or the node's directory for the model and its file names.

    With `is_local`, that is the model's own directory. Otherwise it is relative to the cache, and named by content.
    """
    model = models.members[request.model_index]
    paths = {str(name): model.directory / name for name in model.list_files()} | {WEIGHTS_FILE: model.weights_path}
    if request.name:
        with paths[request.name].open("rb") as file:
            file.seek(request.offset)
            return file.read(CHUNK_BYTES)
    if is_local:
        return model.directory.absolute(), []
    metadata = b"".join(path.read_bytes() for path in paths.values() if path.suffix != ".onnx")
    return Path("transferred", hashlib.sha256(model.sha256.encode() + metadata).hexdigest()[:32]), list(paths)


def fetch_model(model: Model, model_index: int, connection: Connection) -> Model:
    """Return `model` in a directory on this node, after requesting its missing files from `connection`."""
    connection.send(ModelRequest(model_index))
    relative_directory, names = connection.receive()
    directory = get_cache_directory() / relative_directory
    for name in names:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".lock"):  # The node's other workers wait, instead of copying the file too.
            if not (directory / name).is_file():
                _fetch_file(directory / name, model_index, connection)
    return replace(model, directory=directory)


def _fetch_file(path: Path, model_index: int, connection: Connection) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        while True:
            connection.send(ModelRequest(model_index, path.name, file.tell()))
            if not file.write(connection.receive()):
                return
