import os
import tempfile
from pathlib import Path

import platformdirs
import pytest
from hypothesis import settings

SLOW_FIXTURES = {"corpus", "namespace", "require_tensorrt", "tiny_model"}
"""A test that uses one of these is marked `slow`."""

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def corpus():
    """The corpus, which is stored beside the checkout because it may not be redistributed."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    if not directory.is_dir():
        pytest.skip("needs the corpus at ../shared/corpus")
    return directory


def pytest_configure(config):
    """Redirect the user's directories, so that no test sees a pulled model or touches the user's keys and log."""
    home = tempfile.TemporaryDirectory(prefix="callguard-tests-", ignore_cleanup_errors=True)
    config.add_cleanup(home.cleanup)
    os.environ.setdefault("PIP_CACHE_DIR", platformdirs.user_cache_dir("pip"))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "HF_HUB_CACHE"):
        os.environ[name] = str(Path(home.name, name.lower()))


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, rather than skip, tests that need a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from callguard.inference.tensorrt.runtime import GpuError, get_first_gpu

        try:
            get_first_gpu()
        except GpuError as error:
            (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(f"needs a GPU: {error}")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A whole RECCE with random weights, on 64 px crops: quick to run, and it detects nothing."""
    from callguard.faces.crop import CropSpec
    from callguard.inference.card import Card, NetworkSpec
    from callguard.inference.model import BatchProfile, Model
    from callguard.training.checkpoint_import import export_untrained_model
    from tests.training.traced_graphs import reuse_traced_graphs

    directory = tmp_path_factory.mktemp("tiny")
    card = Card(name="tiny", network=NetworkSpec(encoder="mobilenetv2_035", kind_head=True), crop=CropSpec(size_px=64))
    with reuse_traced_graphs():
        return export_untrained_model(Model(directory, card, BatchProfile(max_batch=4)), directory)
