"""Every public name of the released version still exists. Additions are allowed."""

import pytest

import callguard
from callguard.evaluation.corpus import read_items
from callguard.evaluation.outcomes import scan_items
from tests.public.surface import COLLECTORS, MODEL_DIRECTORY, RELEASED_DIRECTORY, write_video

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("area", COLLECTORS)
def test_no_released_name_is_missing(area):
    expected = (RELEASED_DIRECTORY / f"{area}.txt").read_text().splitlines()
    assert expected
    assert sorted(set(expected) - set(COLLECTORS[area]())) == []


async def test_documented_instance_attributes_exist():
    async with callguard.Guard(MODEL_DIRECTORY) as guard:
        feed = guard.feed("Ada")
        assert (feed.dropped_frames, feed.dropped_events) == (0, 0)
        verification = feed.verify(lambda prompt: None)
        verification.decline()
        result = await verification.result
    assert (result.outcome, result.steps, result.strip) == (callguard.Outcome.DECLINED, (), ())


def test_the_documented_evaluation_example_runs(tmp_path):
    video_path = write_video(tmp_path / "real/a.mp4")
    (tmp_path / "fake").mkdir()
    [outcome] = scan_items(read_items(tmp_path), MODEL_DIRECTORY, "vp8-poor")
    [samples] = outcome.faces.values()
    assert outcome.item.path == video_path
    assert samples[0].time_s < samples[-1].time_s and isinstance(samples[0].logit, float)
