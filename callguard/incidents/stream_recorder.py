"""Turns the events of one video stream into incidents."""

import time
from collections import deque
from typing import NamedTuple

from callguard.analysis.notice_filter import NoticeFilter
from callguard.api import Event, FrameChecked, GuardStatus, VerificationResult, as_json
from callguard.api.event_queue import FORMAT_VERSION
from callguard.incidents.incident import Incident, IncidentType, Json, Trace
from callguard.incidents.publisher import IncidentPublisher

TRACE_DURATION_S = 60.0
RATE_WINDOW_S = 5.0


class IncidentDraft(NamedTuple):
    """An incident that has no id, room or participant yet."""

    type: IncidentType
    data: Json
    trace: Trace


class IncidentDetector:
    """Selects the events that are incidents. Pure logic on a clock that the caller supplies."""

    def __init__(self) -> None:
        self._notices = NoticeFilter()
        self._is_degraded = False
        self._frames: deque[tuple[float, dict[int, float]]] = deque()
        """The time of each recently checked frame, with the score of each face by id."""

    def handle_event(self, event: Event, now_s: float) -> IncidentDraft | None:
        """Return the incident that `event`, received at `now_s`, constitutes, or None."""
        if isinstance(event, GuardStatus):
            if self._is_degraded == bool(event.problem):  # A change of cause continues the same episode.
                return None
            self._is_degraded = bool(event.problem)
            status_type: IncidentType = "guard.degraded" if event.problem else "guard.recovered"
            return IncidentDraft(status_type, as_json(event), self.get_trace(now_s))
        if isinstance(event, FrameChecked):
            scores = {face.id: face.score for face in event.faces if face.in_sight and face.score is not None}
            self._frames.append((now_s, scores))
            while not 0 <= now_s - self._frames[0][0] <= TRACE_DURATION_S:
                self._frames.popleft()
            if not (notices := self._notices.get_new_notices(event)):
                return None
            data = as_json(event) | {"cues": list(dict.fromkeys(cue for _, cue in notices))}
            return IncidentDraft("notice.raised", data, self.get_trace(now_s, notices[0][0].id))
        face = event.face
        trace = self.get_trace(now_s, face.id) + ([] if face.score is None else [(0.0, round(face.score, 3))])
        return IncidentDraft("warning.raised" if event.change == "raised" else "warning.cleared", as_json(event), trace)

    def get_trace(self, now_s: float, face_id: int | None = None) -> Trace:
        """Return the last minute's scores of `face_id`, or with None the highest score of each frame."""
        return [
            (round(time_s - now_s, 2), round(max(scores.values()) if face_id is None else scores[face_id], 3))
            for time_s, scores in self._frames
            if now_s - time_s <= TRACE_DURATION_S and (scores if face_id is None else face_id in scores)
        ]

    def count_frames(self, since_s: float) -> int:
        """Return the number of frames checked after `since_s`, which must be within the last minute."""
        return sum(time_s > since_s for time_s, _ in self._frames)


class StreamRecorder:
    """Records the incidents of one live stream. `identity` has its `room`, `participant`, `name` and any other keys."""

    def __init__(self, publisher: IncidentPublisher, identity: Json) -> None:
        self.identity = identity
        self._publisher, self._detector = publisher, IncidentDetector()
        self._started_s = time.monotonic()

    @property
    def checks_per_s(self) -> float:
        now_s = time.monotonic()
        return self._detector.count_frames(now_s - RATE_WINDOW_S) / min(RATE_WINDOW_S, max(now_s - self._started_s, 1))

    async def handle_event(self, event: Event, *, model: str, image: bytes | None = None) -> Incident | None:
        """Return the incident for `event` once it is stored and may be shown, or None. `image` is a warning's JPEG."""
        incident, context = None, self.identity | {"model": model}
        if draft := self._detector.handle_event(event, time.monotonic()):
            images = [("Warning", image)] if image else []
            incident = await self._publisher.record(draft.type, draft.data | context, draft.trace, images)
        if isinstance(event, FrameChecked) and self._publisher.has_frame_subscribers(context["room"]):
            self._publisher.publish("frame.checked", as_json(event) | context)
        return incident

    async def record_verification(
        self, result: VerificationResult, *, stream: str, model: str, store_images: bool = False
    ) -> Incident:
        """Return the incident for a Verify now `result` once it is stored and may be shown."""
        summary = {key: value for key, value in result.as_json().items() if key != "strip"}
        data = {"format_version": FORMAT_VERSION, "type": "verification", "stream": stream, "result": summary}
        trace = [] if result.outcome == "declined" else self._detector.get_trace(time.monotonic())
        images = [(snapshot.caption, snapshot.jpeg) for snapshot in result.strip if store_images]
        return await self._publisher.record(
            "challenge.finished", data | self.identity | {"model": model}, trace, images
        )
