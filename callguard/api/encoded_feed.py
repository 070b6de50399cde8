"""A live stream of encoded frames, decoded and analysed in a worker process."""

import asyncio
import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from callguard.analysis.events import FaceReport, FrameChecked, GuardStatus, HealthCode
from callguard.analysis.health import BUSY_CODES
from callguard.api.base_feed import BaseFeed
from callguard.challenge.observation import Observation
from callguard.inference.model_set import ModelSet
from callguard.media.bitstream import Codec, is_keyframe
from callguard.workers.large_scheduler import LargeCrop
from callguard.workers.protocol import (
    CropReply,
    CropRequest,
    DecodeFailed,
    EventReply,
    FrameRequest,
    FramesDropped,
    LogitRequest,
    ObservationReply,
    ObserveRequest,
    OpenRequest,
    StreamReply,
)
from callguard.workers.stream_assignment import MAX_BYTES_IN_FLIGHT, StreamAssignment

KEYFRAME_REQUEST_INTERVAL_S = 1.0
"""Keyframes cost the call bandwidth, so requests are rate-limited."""
MAX_KEYFRAME_REQUESTS = 5
"""A sender that ignores this many requests is the cause of the gap, whatever made a keyframe necessary."""


class EncodedFeed(BaseFeed):
    """Created by `GuardPool.encoded`. Call its methods on the event loop."""

    def __init__(
        self,
        name: str,
        models: ModelSet,
        codec: Codec,
        request_keyframe: Callable[[], None],
        *,
        gallery: bool,
        warned_faces: Iterable[FaceReport],
        on_stage: Callable[[str, float], None],
        on_close: Callable[["EncodedFeed"], None],
    ) -> None:
        super().__init__(name, models, warned_faces)
        self.pictures: dict[int, bytes] = {}
        """In a pool with `pictures`: a JPEG of each warned face when its warning was raised, by face id."""
        self.assignment = StreamAssignment(self)
        self._codec: Codec = codec
        self._request_keyframe, self._gallery = request_keyframe, gallery
        self._on_stage, self._on_close = on_stage, on_close
        self._needs_keyframe = True
        self._keyframe_request_count = 0
        self._is_damaged = True
        """Whether the video caused the need for a keyframe, as opposed to a backlog or a reassignment."""
        self._keyframe_request_s = -math.inf
        self._pending_crop: asyncio.Future[bytes] | None = None
        self._last_face_id = max((face.id for face in self.warned_faces), default=0)

    def feed(self, data: bytes, time_s: float, rotation_deg: int = 0) -> None:
        """Submit `data`, one complete encoded frame, with its media time and its clockwise rotation for display."""
        if self.closed or not data:
            return
        now_s, assignment = self._loop.time(), self.assignment
        time_s = self._clock.get_frame_time(time_s, now_s)
        self._health.record_frame(now_s)
        if len(data) > MAX_BYTES_IN_FLIGHT:
            self.dropped_frames += 1
            self.lost()
        elif assignment.worker is None or not assignment.can_send(len(data)):
            self._record_dropped(1, needs_keyframe=True)
        elif self._needs_keyframe and not is_keyframe(self._codec, data):
            self.dropped_frames += 1
            if now_s - self._keyframe_request_s >= KEYFRAME_REQUEST_INTERVAL_S:
                self._keyframe_request_s = now_s
                self._loop.call_soon(self._request_keyframe)
                self._keyframe_request_count += 1
                self._is_damaged |= self._keyframe_request_count > MAX_KEYFRAME_REQUESTS
                if self._is_damaged:
                    self._health.record_damage(now_s)
        else:
            self._needs_keyframe, self._is_damaged, self._keyframe_request_count = False, False, 0
            assignment.in_flight_sizes.append(len(data))
            assignment.worker.send(FrameRequest(assignment.key, bytes(data), time_s, rotation_deg, now_s))

    def lost(self) -> None:
        """Report that a frame was lost, so that decoding must wait for a keyframe."""
        self._needs_keyframe = self._is_damaged = True
        self._health.record_damage(self._loop.time())

    def observe(self, on_observation: Callable[[Observation], None] | None, face_id: int | None = None) -> None:
        """Implement `Observable`. Observations end on reassignment, because another worker cannot identify the face."""
        super().observe(on_observation)
        if worker := self.assignment.worker:
            worker.send(ObserveRequest(self.assignment.key, on_observation is not None, face_id))

    def close(self) -> None:
        """End the stream, and discard the frames that have not been analysed."""
        if not self.closed:
            self.closed = True
            self.assignment.assign(None)
            self._end_events()
            self._on_close(self)

    # The remaining public members implement `CropSource` and `AssignedFeed`.

    async def take_large_crop(self) -> LargeCrop | None:
        if (worker := self.assignment.worker) is None:
            return None
        key = self.assignment.key

        def set_logit(logit: float) -> None:
            if self.assignment.key == key:
                worker.send(LogitRequest(key, logit))

        self._pending_crop = self._loop.create_future()
        worker.send(CropRequest(key))
        return LargeCrop(data, set_logit) if (data := await self._pending_crop) else None

    def handle_detach(self) -> None:
        self._resolve_crop(b"", None)

    @property
    def is_overloaded(self) -> bool:
        return self._status.code in BUSY_CODES

    def restart_stream(self, key: int) -> OpenRequest:
        self._needs_keyframe, self._keyframe_request_s = True, -math.inf
        return OpenRequest(key, self._codec, self._gallery, self.warned_faces, self._last_face_id + 1)

    def handle_reply(self, reply: StreamReply) -> None:
        match reply:
            case EventReply(_, event, arrival_s, jpeg, large_priority):
                if isinstance(event, FrameChecked):
                    self.large_priority = large_priority
                    face_ids = {face.id for face in event.faces}
                    self._last_face_id = max({self._last_face_id, *face_ids})
                    self.pictures = {key: image for key, image in self.pictures.items() if key in face_ids}
                elif jpeg:
                    self.pictures[event.face.id] = jpeg
                else:
                    self.pictures.pop(event.face.id, None)
                if arrival_s is not None:
                    self._on_stage("total", self._loop.time() - arrival_s)
                self._publish_event(replace(event, stream=self.name))
            case ObservationReply(_, observation) if self._on_observation:
                self._on_observation(observation)
            case CropReply(_, crop, large_priority):
                self._resolve_crop(crop, large_priority)
            case DecodeFailed():
                self.lost()
            case FramesDropped(_, frame_count, needs_keyframe):
                self._record_dropped(frame_count, needs_keyframe=needs_keyframe)

    def _resolve_crop(self, crop: bytes, large_priority: float | None) -> None:
        self.large_priority = large_priority
        if self._pending_crop and not self._pending_crop.done():
            self._pending_crop.set_result(crop)

    def _record_dropped(self, frame_count: int, *, needs_keyframe: bool) -> None:
        self.dropped_frames += frame_count
        self._needs_keyframe |= needs_keyframe
        self._health.record_backlog(self._loop.time())

    def _get_status(self, now_s: float) -> GuardStatus:
        if self.closed:
            return self._status
        is_restarting = self._status.code is HealthCode.RESTARTING and self._needs_keyframe and not self._is_damaged
        if self.assignment.worker is None or is_restarting:
            self._health.record_interruption(now_s)
        if self.assignment.is_quarantined:
            return GuardStatus.from_code(self.name, HealthCode.QUARANTINED)
        return super()._get_status(now_s)
