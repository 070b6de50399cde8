import re
import shutil

from callguard.incidents.calls import CallRecord, ParticipantRecord, TraceSample
from callguard.incidents.publisher import IncidentPublisher
from callguard.incidents.review import Review
from callguard.incidents.store import open_store
from callguard.reports import call_report
from callguard.reports.call_report import load_call_evidence, render_call_report, render_stored_report
from tests.incidents.conftest import record_warning
from tests.public.surface import RELEASED_DIRECTORY

MARKUP = '<script>"{{ 1 }}</script>'


def get_text(page):
    """Return the text of `page`, without its tags and with single spaces."""
    return " ".join(re.sub("<[^>]*>", "", page).split())


async def test_a_call_without_warnings_shows_that_it_was_checked():
    results = {"test": {"real": 150, "fake": 300, "false_positive_rate": 0.02, "auc": 0.8812}, "other": 1}
    async with IncidentPublisher(None, 30, [], b"") as publisher:
        publisher.save_call(CallRecord("one", "Backend", started_at_s=1e9, model="m@1", model_results=results))
        publisher.save_participant(ParticipantRecord("one", "h", "Hana", role="host"))
        guest = ParticipantRecord("one", "p", "Gil", seconds={"no_signs": 125, "not_checked": 4})
        publisher.save_participant(guest, [TraceSample(1e9 + index, 0.1, "no_signs") for index in range(125)])
        publisher.audit("admitted", "Hana", "one", "p")
        page = await render_stored_report(publisher.writer, "one")
        assert await render_stored_report(publisher.writer, "two") is None
    expected_texts = [
        *("Evidence report: Backend", "No signs Gil No warnings.", "No signs 2 min 5 s", "Not checked 4 s"),
        *("Hana took part as a host", "Admitted Gil", "Model: m@1", "(false positives) 2.0%", "chance) 0.88"),
        "Forged clips with a warning not measured",
    ]
    assert [text for text in expected_texts if text not in get_text(page)] == []
    assert page.count("<svg") == 1 and "<img" not in page


async def test_user_text_is_escaped_and_frequent_incidents_do_not_displace_a_warning(monkeypatch):
    monkeypatch.setattr(call_report, "MAX_INCIDENTS", 2)
    async with IncidentPublisher(None, 30, [], b"") as publisher:
        publisher.save_call(CallRecord("one", MARKUP, operator=MARKUP))
        publisher.save_participant(ParticipantRecord("one", "p", MARKUP, ("<b>",), earlier=({"name": MARKUP},)))
        for _ in range(5):
            data = {"room": "one", "participant": "p", "name": MARKUP, "model": "m@1", "problem": MARKUP}
            publisher.record("guard.degraded", data, [])
        warning = await record_warning(publisher, MARKUP, images=[(MARKUP, b"jpeg")])
        await publisher.review("one", warning.id, Review(verdict="false_positive", note=MARKUP), MARKUP)
        page = await render_stored_report(publisher.writer, "one")
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;&#34;{{ 1 }}" in page
    expected_texts = ["1 warning, 1 marked as a false positive", "Odd (score 0.90)", "3 later incidents are not shown"]
    assert [text for text in expected_texts if text not in get_text(page)] == []


def test_a_call_of_a_version_1_log_has_its_warnings_verification_and_images(tmp_path):
    shutil.copy(RELEASED_DIRECTORY / "incidents.sqlite3", log_path := tmp_path / "log")
    with open_store(log_path) as store:
        page = render_call_report(load_call_evidence(store, "interview"))
    expected_texts = ["SUSPECT Zoë Ångström 1 warning.", "Signs of a face swap", "The face slipped", "Turn left: done"]
    assert [text for text in expected_texts if text not in get_text(page)] == []
    assert page.count('src="') == page.count('src="data:image/jpeg') == 2
