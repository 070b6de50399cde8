"""The evidence report of one stored call."""

import asyncio
from dataclasses import dataclass

from callguard.incidents.calls import CallRecord, ParticipantRecord, TraceSample
from callguard.incidents.incident import CaptionedJpeg, Json
from callguard.incidents.store import IncidentFilter, IncidentStore
from callguard.incidents.writer import IncidentWriter
from callguard.reports.chart import Chart, ScoreTrace, create_chart
from callguard.reports.rendering import render_template

MAX_INCIDENTS = 200
"""The limit for each group of `_INCIDENT_GROUPS`, so that a frequent type cannot displace the warnings."""
_INCIDENT_GROUPS = (
    ("warning.raised", "warning.cleared"),
    ("challenge.finished",),
    ("notice.raised", "warning.reviewed"),
    ("guard.degraded", "guard.recovered"),
)


@dataclass(frozen=True)
class CallEvidence:
    """What is stored of one call. `traces` is keyed by participant id, and `images` by incident id."""

    call: CallRecord
    participants: list[ParticipantRecord]
    traces: dict[str, list[TraceSample]]
    incidents: list[Json]
    omitted_incident_count: int
    images: dict[str, list[CaptionedJpeg]]
    audit_entries: list[Json]


def load_call_evidence(store: IncidentStore, room: str) -> CallEvidence | None:
    """Return what `store` holds of `room`, or None if it has no such call."""
    if not (stored := store.calls.get_call(room)):
        return None
    incidents = [
        incident
        for types in _INCIDENT_GROUPS
        for incident in store.read_incidents(IncidentFilter(room=room, types=types), MAX_INCIDENTS)
    ]
    return CallEvidence(
        call=stored.call,
        participants=stored.participants,
        traces={participant.id: store.calls.read_trace(room, participant.id) for participant in stored.participants},
        incidents=sorted(incidents, key=lambda incident: incident["data"]["id"]),
        omitted_incident_count=store.count_incidents(IncidentFilter(room=room)) - len(incidents),
        images={incident["data"]["id"]: store.read_images(incident["data"]["id"]) for incident in incidents},
        audit_entries=store.audit.list_entries(room),
    )


def render_call_report(evidence: CallEvidence) -> str:
    """Return the HTML page for `evidence`."""
    charts = {
        participant.id: _create_participant_chart(participant, samples)
        for participant in evidence.participants
        if (samples := evidence.traces[participant.id])
    }
    return render_template("call.html", charts=charts, **vars(evidence))


async def render_stored_report(writer: IncidentWriter, room: str) -> str | None:
    """Return the HTML page for `room`, or None if it has no stored call. It does not block the event loop."""
    evidence = await writer.read(lambda store: load_call_evidence(store, room))
    return await asyncio.to_thread(render_call_report, evidence) if evidence else None


def _create_participant_chart(participant: ParticipantRecord, samples: list[TraceSample]) -> tuple[Chart, float, float]:
    """Return the chart of `samples`, with the start and the end of its time axis."""
    trace = ScoreTrace()
    for sample in samples:
        trace.add_sample(sample)
    start_s, end_s = samples[0].time_s, max(samples[-1].time_s, participant.left_at_s or 0)
    return create_chart(trace, start_s, end_s), start_s, end_s
