import pytest

from callguard.analysis.scanner import Scanner
from callguard.inference.factory import open_scorer
from callguard.inference.model import Model
from tests.analysis.synthetic_media import write_green_model
from tests.inference.large_model import write_large_model


@pytest.fixture(scope="session")
def green_model(tmp_path_factory):
    return write_green_model(tmp_path_factory.mktemp("green"))


@pytest.fixture(scope="session")
def scorer(green_model):
    with open_scorer(Model.open(green_model), "openvino") as scorer:
        yield scorer


@pytest.fixture(scope="session")
def scanner(scorer):
    with Scanner(scorer.model.card, scorer) as scanner:
        yield scanner


@pytest.fixture(scope="session")
def large_scorer(tmp_path_factory):
    """A large model that scores a blue cast as forged, which the small model does not respond to."""
    directory = write_large_model(tmp_path_factory.mktemp("large"), fc_weight=(-2, 0, 2), fc_bias=2)
    with open_scorer(Model.open(directory), "openvino") as scorer:
        yield scorer
