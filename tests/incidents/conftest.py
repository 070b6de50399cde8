import pytest

from callguard.incidents.publisher import IncidentPublisher
from callguard.incidents.signing import parse_webhook_secret
from callguard.incidents.store import IncidentFilter, open_store
from tests.incidents.receiver import SECRET


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "state" / "incidents.sqlite3"


@pytest.fixture
def create_publisher(log_path):
    def create(*receivers, days=30):
        return IncidentPublisher(log_path, days, [each.url for each in receivers], parse_webhook_secret(SECRET))

    return create


def record_warning(publisher, name="Gil", room="one", images=(), participant="p"):
    identity = {"room": room, "participant": participant, "name": name, "model": "m@1"}
    face = {"score": 0.9, "reasons": ["odd"]}
    return publisher.record("warning.raised", identity | {"face": face}, [(-0.2, 0.8), (0.0, 0.9)], images)


def read_names(log_path):
    """Return the participant's name in each incident stored at `log_path`."""
    with open_store(log_path) as store:
        return [incident["data"]["name"] for incident in store.read_incidents(IncidentFilter())]


def is_on_disk(log_path, content):
    """Return whether the bytes `content` occur in any of the log's files."""
    return any(content in file.read_bytes() for file in log_path.parent.iterdir())
