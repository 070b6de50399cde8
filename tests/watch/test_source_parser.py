import platform
from unittest.mock import Mock

import av
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from callguard.cli import main
from callguard.errors import CallguardError
from callguard.watch.source_parser import parse_source, parse_sources


@pytest.fixture
def fake_system(monkeypatch):
    """Replaces the platform and its device list, because test machines have no camera."""

    def install(name, *devices):
        monkeypatch.setattr(platform, "system", lambda: name)
        infos = [av.DeviceInfo(device, description, False, [kind]) for device, description, kind in devices]
        monkeypatch.setattr(av, "enumerate_input_devices", lambda _: infos)
        monkeypatch.setattr(av, "open", Mock(side_effect=av.FFmpegError(5, "Input/output error")))

    return install


@pytest.mark.parametrize("argument", ["1", "obs", "OBS Virtual Camera"])
@pytest.mark.parametrize(
    ("name", "devices", "expected"),
    [
        ("Linux", ("/dev/video0", "/dev/video1"), ("v4l2", "/dev/video1")),
        ("Darwin", ("0", "1"), ("avfoundation", "1")),
        ("Windows", ("@device_pnp_a", "@device_sw_b"), ("dshow", "video=@device_sw_b")),
    ],
)
def test_a_camera_by_number_or_name(fake_system, name, devices, expected, argument):
    fake_system(
        name, ("1", "OBS Audio", "audio"), (devices[0], "C310", "video"), (devices[1], "OBS Virtual Camera", "video")
    )
    source = parse_source(argument)
    assert (source.name, source.format, source.address) == ("OBS Virtual Camera", *expected)


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ([(1920, 1080, 60, 60)], {"video_size": "1920x1080", "framerate": "60.000000"}),
        (
            [(640, 480, 1, 30), (1280, 720, 15, 15), (1280, 720, 1, 29.97), (1280, 720, 60, 60), (1080, 1920, 1, 30)],
            {"video_size": "1280x720", "framerate": "29.970000"},
        ),
        ([], {"framerate": "30"}),
    ],
)
def test_a_macos_camera_is_opened_in_a_mode_that_it_offers(fake_system, monkeypatch, modes, expected):
    def reject_frame_rate(*_):
        """Log as `configure_video_device` in FFmpeg's avfoundation.m does."""
        for mode in modes:
            av.logging.log(av.logging.ERROR, "avfoundation", "  {}x{}@[{:f} {:f}]fps\n".format(*mode))
        raise av.FFmpegError(5, "Input/output error")

    fake_system("Darwin", ("0", "OBS Virtual Camera", "video"))
    monkeypatch.setattr(av, "open", reject_frame_rate)
    assert parse_source("obs").options == expected
    assert av.logging.get_level() is None


def test_streams_from_one_host_get_distinct_names():
    sources = parse_sources(["rtsp://camera.test/a", "rtsp://camera.test/b"])
    assert [source.name for source in sources] == ["rtsp://camera.test", "rtsp://camera.test (2)"]


def test_a_camera_is_never_guessed(fake_system):
    fake_system("Linux", ("/dev/video10", "Rear Camera 2", "video"), ("/dev/video0", "Front Camera", "video"))
    assert CliRunner().invoke(main, ["watch", "--list"]).output.splitlines()[1:] == [
        "0       Front Camera (/dev/video0)",
        "10      Rear Camera 2 (/dev/video10)",
    ]
    with pytest.raises(CallguardError, match="Several"):
        parse_source("camera")
    with pytest.raises(CallguardError, match="--list"):
        parse_source("2")


@given(
    st.lists(st.sampled_from(["SECRET", "4711", *"@:/?#[]%. "]), max_size=6).map("".join),
    st.sampled_from(
        [
            "rtsp://ada:{}@camera.test:554/live",
            "HTTP://camera.test/video?password={}",
            "srt://camera.test:9000?passphrase={}",
            "rtsp://camera.test/user=ada&password={}",
            "rtmp://camera.test/live/{}",
            "rtmp:/camera.test/live/{}",
            "rtsp:/ada:{}@camera.test",
            "ftp://ada:{}@camera.test",
        ]
    ),
)
def test_no_part_of_a_password_is_shown(password, template):
    try:
        displayed = repr(parse_source(template.format(password)))
    except CallguardError as error:
        displayed = str(error)
    assert "SECRET" not in displayed
    assert "4711" not in displayed


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        ([], {}, "Give a SOURCE"),
        (["nothing.mp4"], {}, "nothing.mp4 is not a file"),
        ([], {"CALLGUARD_SOURCE": "nothing.mp4"}, "nothing.mp4 is not a file"),
        ([], {"CALLGUARD_SOURCE": "screen\nno such.mp4\n", "DISPLAY": ":9"}, "no such.mp4 is not a file"),
        (["udp://127.0.0.1"], {}, "address and port"),
        (["rtsp://camera.test/a", "rtsp://camera.test/a"], {}, "given twice"),
        (["screen", "--region", "0x5+1+1"], {}, "WIDTHxHEIGHT"),
        (["0", "--region", "5x5+1+1"], {}, "use it with the source `screen`"),
        (["screen"], {"DISPLAY": None, "XDG_SESSION_TYPE": None}, "DISPLAY is not set"),
        (["screen"], {"XDG_SESSION_TYPE": "wayland"}, "Wayland"),
    ],
)
def test_bad_usage_names_its_cause(fake_system, arguments, environment, cause):
    fake_system("Linux")
    result = CliRunner().invoke(main, ["watch", *arguments], env=environment)
    assert result.exit_code == 2
    assert cause in result.output
