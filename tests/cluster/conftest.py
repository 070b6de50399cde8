"""Ray runs only in a network namespace, where test_ray.py starts the files named netns_*.py."""

import os
from pathlib import Path

import pytest

from tests.analysis.synthetic_media import write_green_model
from tests.relay.conftest import callguard, namespace  # noqa: F401

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def private_directory(tmp_path_factory):
    """A directory that the nodes cannot see."""
    return tmp_path_factory.mktemp("private")


@pytest.fixture(scope="session")
def model(private_directory):
    (directory := private_directory / "green").mkdir()
    return write_green_model(directory)


@pytest.fixture(scope="module")
def nodes(private_directory):
    """Two nodes of one core each. The second declares a GPU, which Ray does not verify."""
    assert os.environ.get("CALLGUARD_TEST_NAMESPACE") == str(Path("/proc/self/ns/net").readlink()), "run test_ray.py"
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "scripts")
        patch.setenv("PYTHONPATH", str(ROOT))
        from support.cluster import two_nodes

        with two_nodes(far_options=["--num-gpus=1"], hidden=private_directory) as nodes:
            yield nodes
