import itertools

import numpy as np
import pytest

from callguard.media.frame import Frame
from callguard.media.sampler import Sampler, sample_frames


def create_frames(times):
    return [Frame(np.zeros((2, 2, 3), np.uint8), time_s) for time_s in times]


def get_times(samples):
    return [frame.time_s for frame in samples if frame]


@pytest.mark.parametrize(("rate", "expected"), [(1, 1), (10, 5), (15, 5), (24, 5), (30, 5), (240, 5)])
def test_about_five_frames_a_second_are_sampled(rate, expected):
    assert len(list(sample_frames(create_frames(n / rate for n in range(100 * rate))))) / 100 == pytest.approx(
        expected, rel=0.05
    )


def test_a_recording_is_sampled_alike_each_time_and_a_call_is_not():
    stream = create_frames(n / 30 for n in range(900))
    assert get_times(sample_frames(stream)) == get_times(sample_frames(stream))
    assert get_times(map(Sampler().offer, stream)) != get_times(map(Sampler().offer, stream))


def test_real_frames_on_a_grid_are_not_favoured():
    samples = [round(frame.time_s * 30) % 6 for frame in sample_frames(create_frames(n / 30 for n in range(9000)))]
    assert max(samples.count(phase) for phase in range(6)) / len(samples) < 0.22


@pytest.mark.parametrize("gaps", [(0.06, 0.001), (0.033, 0.033, 0.001), (0.2, 0.001, 0.001)])
def test_decoys_shown_for_an_instant_are_seldom_sampled(gaps):
    lengths = gaps * 1000
    stream = create_frames(itertools.accumulate(lengths[:-1], initial=0))
    durations_s = dict(zip(get_times(stream), lengths, strict=True))
    samples = [durations_s[frame.time_s] for frame in sample_frames(stream)]
    assert samples.count(0.001) / len(samples) < 0.1


@pytest.mark.parametrize("gaps", [(1 / 30,), (1 / 60,), (0.06, 0.001)])
def test_the_preceding_frames_hold_every_step_from_frame_to_frame_once(gaps):
    stream = create_frames(itertools.accumulate(gaps * 300, initial=0))
    samples = list(sample_frames(stream))
    steps = [step for frame in samples for step in itertools.pairwise(get_times([*frame.preceding_frames, frame]))]
    assert steps == list(itertools.pairwise(time_s for time_s in get_times(stream) if time_s <= samples[-1].time_s))
    assert not any(earlier.preceding_frames for frame in samples for earlier in frame.preceding_frames)


def test_few_huge_frames_are_kept():
    huge = np.broadcast_to(np.uint8(0), (8192, 8192, 3))
    assert max(len(frame.preceding_frames) for frame in sample_frames(Frame(huge, n / 30) for n in range(60))) == 1
