import pytest

from callguard.incidents.calls import ParticipantRecord
from callguard.relay.auth.tokens import Role
from callguard.relay.participant_stats import ParticipantStats
from callguard.relay.rooms.earlier_warnings import find_earlier_warnings
from callguard.relay.rooms.participant import Participant
from callguard.relay.warning_history import WarningEntry


@pytest.mark.parametrize(
    ("participant_id", "name", "browser", "is_present", "verdict", "expected"),
    [
        ("new", "Oz", "same", True, None, ["browser"]),
        ("gil", "Oz", None, False, None, ["browser"]),
        ("new", "GIL", "other", True, None, ["name"]),
        ("new", "Oz", "other", False, "confirmed", ["invitation"]),
        ("new", "Oz", "other", True, None, []),
        ("gil", "Gil", "same", False, None, []),
        ("new", "Gil", "same", False, "false_positive", []),
    ],
)
def test_matches(participant_id, name, browser, is_present, verdict, expected):
    stats = ParticipantStats(ParticipantRecord("room", "gil", "Gil", browser="same"))
    stats.is_present, review = is_present, verdict and {"verdict": verdict}
    warnings = [
        WarningEntry("id", "gil", None, "camera", "Gil", "s", 1, [], time_s, review=review) for time_s in (1, 2)
    ]
    matches = find_earlier_warnings(
        Participant(participant_id, name, Role.GUEST, browser=browser), warnings, {"gil": stats}
    )
    assert list(matches) == [{"name": "Gil", "warned_at_s": 2, "match": match} for match in expected]
