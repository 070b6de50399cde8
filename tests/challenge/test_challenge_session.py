"""The session's state machine and a running verification, on virtual time."""

import pytest

from callguard.challenge import verification
from callguard.challenge.challenge_session import CLOSED, NO_ANSWER, VIDEO_ENDED, ChallengeSession
from callguard.challenge.result import NO_VIDEO, Outcome
from tests.challenge.test_result import REQUESTED, get_statuses, simulate_challenge


class StubFeed:
    on_observation = None

    def observe(self, on_observation, face_id=None):
        self.on_observation = on_observation


@pytest.fixture
def feed(monkeypatch):
    monkeypatch.setattr(verification, "sample_actions", lambda: REQUESTED)
    return StubFeed()


async def test_a_guest_accepts_receives_only_prompts_and_completes_in_20_s(feed, clock):
    statuses = []
    session = ChallengeSession(feed, statuses.append, spoken=False)
    session.handle_command("start")
    assert not statuses, "a guest cannot start a challenge that the host did not request"
    session.request()
    await clock.advance(59)
    session.handle_command("start")
    for observation in simulate_challenge(*REQUESTED):
        assert session.is_active
        feed.on_observation(observation)
        await clock.advance(0.1)
    await clock.advance(0.1)

    assert [status.phase for status in statuses] == ["asked", *["running"] * 5, "finished"]
    assert tuple(status.prompt.action for status in statuses[2:5]) == REQUESTED
    assert session.status.result.outcome is Outcome.NO_SIGNS and feed.on_observation is None
    assert session.status.as_guest_json() == {"type": "challenge", "phase": "finished"}
    assert session.status.as_json(pictures=True)["result"]["strip"] and not session.status.as_json()["result"]["strip"]

    session.handle_command("stop")
    assert statuses[-1] is CLOSED and CLOSED.as_json() == {"type": "verification", "phase": "closed"}
    assert (session.last_result.outcome, session.last_result.strip) == (Outcome.NO_SIGNS, ())


@pytest.mark.parametrize(("spoken", "duration_s", "reason"), [(False, 60, NO_ANSWER), (True, 20, NO_VIDEO)])
async def test_a_challenge_times_out_without_an_answer_or_video(feed, clock, spoken, duration_s, reason):
    session = ChallengeSession(feed, lambda status: None, spoken=spoken)
    for _ in range(2):
        session.request()
        await clock.advance(duration_s - 0.2)
        session.request()  # A repeated request does not restart the timer.
        assert session.is_active
        await clock.advance(0.4)
        assert (session.status.result.outcome, session.status.result.reasons) == (Outcome.NOT_COMPLETED, (reason,))


@pytest.mark.parametrize("is_accepted", [False, True])
async def test_declining_and_stopping_publish_one_result_at_once(feed, clock, is_accepted):
    statuses = []
    session = ChallengeSession(feed, statuses.append, spoken=False)
    for end_challenge in (lambda: session.handle_command("decline"), lambda: session.stop(VIDEO_ENDED)):
        session.request()
        if is_accepted:
            session.handle_command("start")
        end_challenge()
        end_challenge()
        assert not session.is_active and feed.on_observation is None
    await clock.advance(61)
    results = [(status.result.outcome, status.result.reasons) for status in statuses if status.result]
    assert results == [(Outcome.DECLINED, ()), (Outcome.NOT_COMPLETED, (VIDEO_ENDED,))]


async def test_skip_applies_to_the_current_step_and_a_late_skip_not_to_the_next(feed, clock):
    session = ChallengeSession(feed, lambda status: None, spoken=True)
    session.handle_command("start")
    await clock.advance(3)
    session.handle_command("skip")
    session.handle_command("skip", 1)
    assert session.status.prompt.step == 2
    await clock.advance(13)
    assert get_statuses(session.status.result) == ["skipped", "not_seen", "not_seen"]
