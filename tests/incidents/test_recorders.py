"""From events to incidents, timelines and the stored call of `watch`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard import Cue, FaceReport, FrameChecked, GuardStatus, Outcome, State, VerificationResult, WarningChanged
from callguard.incidents.call_recorder import RecordingSettings, open_call_recorder
from callguard.incidents.incident import format_reason
from callguard.incidents.signing import parse_webhook_secret
from callguard.incidents.store import open_store
from callguard.incidents.stream_recorder import IncidentDetector
from callguard.incidents.timeline import StateTimeline
from callguard.inference.model_set import ModelSet
from tests.incidents.receiver import SECRET, Receiver
from tests.public.surface import MODEL_DIRECTORY


def create_face(score=0.95, cues=()):
    return FaceReport(1, (0, 0, 1, 1), State.SUSPECT, score, ("forged", *(cue.reason for cue in cues)), cues=cues)


def test_a_warning_has_the_last_minute_of_its_face():
    detector = IncidentDetector()
    for time_s in range(100):
        assert detector.handle_event(FrameChecked("", time_s, (create_face(time_s / 100),)), time_s) is None
    draft = detector.handle_event(WarningChanged("", 100, create_face(1.0), "raised"), 100)
    assert (draft.type, draft.trace[0], draft.trace[-1]) == ("warning.raised", (-60, 0.4), (0, 1))


def test_a_notice_has_only_its_own_reason():
    detector = IncidentDetector()
    for cues in ((Cue.FLICKER,), (Cue.FLICKER, Cue.LOOPED)):
        draft = detector.handle_event(FrameChecked("", 1, (create_face(cues=cues),)), 1)
        assert format_reason(draft._asdict()) == cues[-1].reason


def test_a_degraded_episode_is_one_incident_whatever_its_causes():
    detector = IncidentDetector()
    drafts = [detector.handle_event(GuardStatus("", problem), 0) for problem in ("a", "b", None, None, "c")]
    assert [draft and draft.type for draft in drafts] == [
        "guard.degraded",
        None,
        "guard.recovered",
        None,
        "guard.degraded",
    ]


@given(st.lists(st.tuples(st.sampled_from(State), st.integers(0, 40)), min_size=1))
def test_a_timeline_accounts_for_all_time_and_credits_no_long_gap(updates):
    timeline, now_s = StateTimeline({"no_signs": 100}), 0
    for state, tenths in updates:
        timeline.update(state, 0.5, now_s)
        now_s += tenths / 10
    timeline.stop(now_s)
    timeline.stop(now_s + 50)
    assert sum(timeline.seconds.values()) == pytest.approx(100 + now_s)
    assert timeline.seconds["not_checked"] == pytest.approx(sum(max(tenths - 15, 0) for _, tenths in updates) / 10)
    assert {sample.state for sample in timeline.take_samples()} == {state for state, _ in updates}
    assert timeline.take_samples() == []


async def test_a_watched_source_is_stored_and_its_webhooks_are_sent_before_exit(log_path):
    async with Receiver() as receiver:
        settings = RecordingSettings(log_path, 30, (receiver.url,), parse_webhook_secret(SECRET))
        models = ModelSet.open(MODEL_DIRECTORY)
        async with open_call_recorder(settings, kind="watch", title="Lobby", models=models) as recorder:
            await recorder.handle_event(FrameChecked("camera", 1, (create_face(),)))
            await recorder.handle_event(WarningChanged("camera", 1, create_face(), "raised"))
            await recorder.record_verification("camera", VerificationResult(Outcome.DECLINED))
    assert {body["type"] for body in receiver.accepted} == {"warning.raised", "challenge.finished"}
    with open_store(log_path) as store:
        [(call, [source])] = store.calls.search_calls("lobby")
        assert (call.kind, call.model, source.name, source.warning_count) == ("watch", models.version, "camera", 1)
        assert call.ended_at_s == source.left_at_s >= call.started_at_s
        assert store.calls.read_trace(call.room, source.id)[0][1:] == (0.95, "suspect")
