import sys

import pytest

from callguard.inference.tensorrt.runtime import GpuError, TensorRt, find_runtime_name

pytestmark = pytest.mark.usefixtures("require_tensorrt")


@pytest.fixture
def install_tensorrt(tmp_path, monkeypatch):
    """Return a function that puts a `tensorrt` distribution of some version, without a runtime config, on the path."""

    def install(version):
        (tmp_path / "tensorrt.py").write_text(f"__version__ = {version!r}\nclass ICudaEngine: pass\n")
        (metadata := tmp_path / f"tensorrt_cu12-{version}.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: tensorrt_cu12\nVersion: {version}\n")
        (metadata / "top_level.txt").write_text("tensorrt\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("tensorrt", None)


@pytest.mark.parametrize(("version", "expected"), [("10.9.0.34", "tensorrt_rtx"), ("10.11.0.33", "tensorrt")])
def test_tensorrt_is_preferred_only_if_it_is_recent_enough(install_tensorrt, version, expected):
    install_tensorrt(version)
    assert find_runtime_name() == expected


def test_an_old_tensorrt_names_the_minimum_version(install_tensorrt):
    install_tensorrt("8.6.1")
    with pytest.raises(GpuError, match=r"8\.6\.1 is too old: install tensorrt 10\.11"):
        TensorRt("tensorrt")
