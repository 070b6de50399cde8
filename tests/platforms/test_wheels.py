import pytest

from tests.platforms.wheels import CHECKOUT, WINDOWS, run_uv

pytestmark = pytest.mark.install


@pytest.mark.parametrize("python_version", ["3.11", "3.13"])
@pytest.mark.parametrize("platform", ["x86_64-manylinux_2_28", WINDOWS, "aarch64-apple-darwin"])
def test_every_dependency_has_a_wheel_on_each_supported_platform(platform, python_version):
    requirements = run_uv(platform, python_version, "compile", CHECKOUT / "pyproject.toml", "--no-annotate").split()
    assert len([line for line in requirements if line.startswith("opencv")]) == 1
    assert not [line for line in requirements if line.startswith("torch")]
    assert ("opencv-contrib-python==4.11.0.86" in requirements) == platform.endswith("darwin")
