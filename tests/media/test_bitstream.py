import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.media.bitstream import MediaClock, is_keyframe
from callguard.media.decoder import Decoder
from tests.analysis.synthetic_media import Encoder, create_camera_image

codecs = pytest.mark.parametrize("codec", ["vp8", "h264"])


@codecs
def test_keyframes_are_identified(codec):
    encoder = Encoder(codec)
    assert [is_keyframe(codec, encoder.encode(create_camera_image())) for _ in range(3)] == [True, False, False]


@codecs
def test_each_frame_decodes_at_once_through_a_change_of_size(codec):
    encoder, decoder = Encoder(codec), Decoder(codec)
    for index, image in enumerate(
        [create_camera_image(), create_camera_image(), create_camera_image()[:200, :300].copy()]
    ):
        (frame,) = decoder.decode(encoder.encode(image), index / 4)
        assert (frame.time_s, frame.image.shape) == (index / 4, image.shape)
        assert abs(frame.image - image.astype(int)).mean() < 6


@codecs
@given(data=st.binary(min_size=1, max_size=40))
def test_random_data_raises_nothing_and_gives_no_frame(codec, data):
    assert is_keyframe(codec, data) in (True, False)
    assert not Decoder(codec).decode(data, 0)


@given(st.lists(st.floats(0, 0.4), min_size=1))
def test_a_correct_clock_passes_unchanged_through_jitter(delays):
    clock = MediaClock()
    for index, delay in enumerate(delays):
        assert clock.get_frame_time(700 + index / 2, 50 + index / 2 + delay) == 700 + index / 2


@given(st.lists(st.floats(), min_size=1))
def test_any_clock_is_clamped_to_the_time_of_arrival(stamps):
    clock = MediaClock()
    times = [clock.get_frame_time(stamp, index / 2) for index, stamp in enumerate(stamps)]
    assert times == sorted(times)
    assert all(abs(time_s - times[0] - index / 2) <= MediaClock.MAX_SKEW_S + 1e-3 for index, time_s in enumerate(times))
