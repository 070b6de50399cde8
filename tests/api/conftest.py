import pytest

from callguard import Guard
from tests.analysis.conftest import green_model, scanner, scorer
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video
from tests.challenge.virtual_time import clock
from tests.relay.conftest import namespace
from tests.web.conftest import open_page

__all__ = ["clock", "green_model", "namespace", "open_page", "scanner", "scorer"]


@pytest.fixture
async def guard(green_model):
    async with Guard(green_model, "openvino") as guard:
        yield guard


@pytest.fixture(scope="session")
def partly_forged_video(tmp_path_factory):
    """A video with 2 s of a real face, then 5 s of a forged one."""
    frames = create_timed_frames((2, create_camera_image()), (5, create_camera_image(fake=True)), rate=10)
    return write_video(tmp_path_factory.mktemp("videos") / "call.mp4", frames)
