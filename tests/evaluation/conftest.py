import pytest

from tests.analysis.conftest import green_model

__all__ = ["green_model"]


@pytest.fixture
def create_files(tmp_path):
    """Return a function that creates empty files under `tmp_path`."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    return make
