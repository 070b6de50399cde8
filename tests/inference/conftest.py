import dataclasses
import shutil
from pathlib import Path

import pytest

from callguard.inference.model import Model
from callguard.inference.tensorrt.runtime import find_runtime_name


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache" / name)
    return tmp_path / "cache" / "callguard"


@pytest.fixture(scope="session")
def live_model():
    return Model.open()


@pytest.fixture(scope="session")
def xception_model(tmp_path_factory):
    from callguard.training.checkpoint_import import export_untrained_model

    return export_untrained_model(Model.open_metadata(Path("recce-xception")), tmp_path_factory.mktemp("xception"))


@pytest.fixture
def model_copy(tiny_model, tmp_path):
    """A copy of the tiny model that a test may modify."""
    return dataclasses.replace(tiny_model, directory=Path(shutil.copytree(tiny_model.directory, tmp_path / "model")))


@pytest.fixture
def require_tensorrt():
    if find_runtime_name() is None:
        pytest.skip("needs the `tensorrt` extra")
