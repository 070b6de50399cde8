import pytest

from callguard import CallguardError, FrameChecked, Outcome
from tests.analysis.synthetic_media import create_camera_image


async def test_every_frame_is_analysed_during_a_verification_and_only_then(guard, clock):
    feed, prompts = guard.feed(), []
    verification = feed.verify(prompts.append)
    with pytest.raises(CallguardError, match="already running"):
        feed.verify(print)
    for _ in range(4):  # Faster than the sampler's default rate.
        feed.put(create_camera_image())
        assert isinstance(await anext(feed), FrameChecked)
        await clock.advance(0.05)
    verification.decline()
    result = await verification.result
    assert (result.outcome, result.strip, prompts[0].step) == (Outcome.DECLINED, (), 0)
    for _ in range(5):
        feed.put(create_camera_image())
        clock.time_s += 0.02
    assert feed.dropped_frames == 0


async def test_a_verification_ends_without_video(guard, clock):
    verification = guard.feed().verify(lambda prompt: None)
    await clock.advance(20.1)
    result = verification.result.result()
    assert result.outcome == Outcome.NOT_COMPLETED
    assert "video stopped" in result.reasons[0]
