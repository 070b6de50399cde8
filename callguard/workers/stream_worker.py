"""The loop of a live worker: decode the frames of its streams, and analyse the newest sample of each."""

import time
from collections import Counter, defaultdict, deque
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import cv2

from callguard.analysis.engine import Engine
from callguard.analysis.events import Box, Event, FrameChecked, WarningChanged
from callguard.analysis.large_requests import LargeRequest
from callguard.analysis.pipeline import Pipeline
from callguard.challenge.observer import EVERY_FRAME, Observer, encode_head
from callguard.faces.crop import RgbImage, Square
from callguard.media.bitstream import Codec, is_keyframe
from callguard.media.decoder import Decoder
from callguard.media.frame import Frame
from callguard.media.sampler import Sampler
from callguard.workers.gpu_worker import SharedGpuScorer
from callguard.workers.protocol import (
    HEARTBEAT_INTERVAL_S,
    CloseRequest,
    CropReply,
    CropRequest,
    DecodeFailed,
    EventReply,
    FrameRequest,
    FramesDropped,
    Heartbeat,
    LogitRequest,
    ObservationReply,
    ObserveRequest,
    OpenRequest,
    PollableConnection,
    WorkerRequest,
    WorkerSetup,
)
from callguard.workers.watchdog import WatchdogConnection

STREAMS_PER_BATCH = 8
DECODE_BUDGET_S = 0.2
"""The longest that one round decodes before it analyses."""
MAX_LAG_S = 1.0
"""A stream whose backlog is still longer than this after decoding skips to a keyframe."""
WARNING_IMAGE_PX = 384


@dataclass
class WorkerStream:
    """The worker's state for one stream."""

    codec: Codec
    decoder: Decoder
    pipeline: Pipeline
    sampler: Sampler = field(default_factory=Sampler)
    observer: Observer | None = None
    backlog: deque[FrameRequest] = field(default_factory=deque)
    needs_keyframe: bool = False
    sample: Frame | None = None
    large_request: LargeRequest | None = None


def serve(setup: WorkerSetup, connection: PollableConnection) -> None:
    """Load the models of `setup`, then analyse the streams from `connection` on one core."""
    cv2.setNumThreads(1)
    backend = partial(SharedGpuScorer, setup.gpu_address) if setup.gpu_address else setup.backend
    with closing(Engine(setup.models, backend)) as engine:
        worker = StreamWorker(engine, WatchdogConnection(connection), setup.pictures)
        while True:
            worker.run_round()


class StreamWorker:
    """Each round analyses at most one frame per stream, so overload slows all streams equally."""

    def __init__(self, engine: Engine, connection: PollableConnection, pictures: bool) -> None:
        self._engine, self._connection, self._pictures = engine, connection, pictures
        self._streams: dict[int, WorkerStream] = {}
        self._consumed_frames: Counter[int] = Counter()
        self._stage_durations_s: defaultdict[str, list[float]] = defaultdict(list)
        self._heartbeat_s, self._idle_s = time.monotonic(), 0.0
        connection.send(Heartbeat())

    def run_round(self) -> None:
        """Handle the pending requests, decode, and analyse."""
        self._send_heartbeat()
        has_backlog = any(stream.backlog for stream in self._streams.values())
        start_s = time.monotonic()
        requests = self._connection.receive_pending(0 if has_backlog else HEARTBEAT_INTERVAL_S)
        self._idle_s += time.monotonic() - start_s
        for request in requests:
            self._handle_request(request)
            self._send_heartbeat()
        deadline_s = time.monotonic() + DECODE_BUDGET_S
        while time.monotonic() < deadline_s and (streams := [each for each in self._streams.values() if each.backlog]):
            for stream in streams:
                self._decode_frame(stream)
                self._send_heartbeat()
        for stream in self._streams.values():
            if stream.backlog and stream.backlog[-1].arrival_s - stream.backlog[0].arrival_s > MAX_LAG_S:
                self._drop_backlog(stream)
        frames = [(stream.pipeline, stream.sample) for stream in self._streams.values() if stream.sample]
        for start in range(0, len(frames), STREAMS_PER_BATCH):
            self._analyse_batch(frames[start : start + STREAMS_PER_BATCH])
            self._send_heartbeat()

    def _handle_request(self, request: WorkerRequest) -> None:
        match request:
            case OpenRequest(key, codec, gallery, warned_faces, first_face_id):
                pipeline = self._engine.open_pipeline(str(key), gallery, warned_faces, first_face_id)
                self._streams[key] = WorkerStream(codec, Decoder(codec), pipeline)
            case FrameRequest(key, data):
                stream = self._streams[key]
                stream.needs_keyframe = stream.needs_keyframe and not is_keyframe(stream.codec, data)
                if stream.needs_keyframe:
                    self._report_dropped(key, 1)
                else:
                    stream.backlog.append(request)
            case ObserveRequest(key, is_enabled, face_id):
                stream = self._streams[key]
                stream.pipeline.observer = stream.observer = Observer(face_id) if is_enabled else None
                stream.sampler = Sampler(samples_per_s=EVERY_FRAME) if is_enabled else Sampler()
            case CropRequest(key):
                stream = self._streams[key]
                stream.large_request = stream.pipeline.take_large_request()
                crop = stream.large_request.crop.tobytes() if stream.large_request else b""
                self._connection.send(CropReply(key, crop, stream.pipeline.get_large_priority()))
            case LogitRequest(key, logit) if large_request := self._streams[key].large_request:
                large_request.set_result(logit)
            case CloseRequest(key):
                self._streams.pop(key).pipeline.close()

    def _decode_frame(self, stream: WorkerStream) -> None:
        request = stream.backlog.popleft()
        self._consumed_frames[request.key] += 1
        start_s = time.perf_counter()
        may_skip = not stream.pipeline.needs_every_frame and stream.sampler.may_skip(request.arrival_s)
        frames = stream.decoder.decode(
            request.data, request.time_s, request.rotation_deg, request.arrival_s, may_skip=may_skip
        )
        self._stage_durations_s["decode"].append(time.perf_counter() - start_s)
        if frames is None:
            self._connection.send(DecodeFailed(request.key))
        for frame in frames or []:
            stream.sample = stream.sampler.offer(frame) or stream.sample

    def _drop_backlog(self, stream: WorkerStream) -> None:
        """Drop the backlog of `stream` up to its newest keyframe, or all of it if it has none."""
        requests = list(stream.backlog)
        keyframe_indices = [index for index, each in enumerate(requests) if is_keyframe(stream.codec, each.data)]
        start = max(keyframe_indices, default=len(requests))
        stream.backlog, stream.needs_keyframe = deque(requests[start:]), not keyframe_indices
        self._report_dropped(requests[0].key, start)

    def _report_dropped(self, key: int, frame_count: int) -> None:
        self._consumed_frames[key] += frame_count
        self._connection.send(FramesDropped(key, frame_count, self._streams[key].needs_keyframe))

    def _analyse_batch(self, frames: list[tuple[Pipeline, Frame]]) -> None:
        events = self._engine.process_batch(frames)
        for stage, duration_s in self._engine.stage_durations_s.items():
            self._stage_durations_s[stage] += [duration_s / len(frames)] * len(frames)
        for event in events:
            self._send_event(event)
        for pipeline, _ in frames:
            stream = self._streams[key := int(pipeline.name)]
            stream.sample = None
            if stream.observer:
                self._connection.send(ObservationReply(key, stream.observer.observation))

    def _send_event(self, event: Event) -> None:
        stream = self._streams[key := int(event.stream)]
        assert stream.sample
        if isinstance(event, FrameChecked):
            priority = stream.pipeline.get_large_priority()
            self._connection.send(EventReply(key, event, stream.sample.arrival_s, large_priority=priority))
        elif isinstance(event, WarningChanged):
            has_image = self._pictures and event.change == "raised"
            jpeg = _encode_face(stream.sample.image, event.face.box) if has_image else b""
            self._connection.send(EventReply(key, event, jpeg=jpeg))

    def _send_heartbeat(self) -> None:
        """Send a heartbeat with the statistics, if one is due."""
        if (elapsed_s := time.monotonic() - self._heartbeat_s) >= HEARTBEAT_INTERVAL_S:
            statistics = dict(self._consumed_frames), dict(self._stage_durations_s)
            self._connection.send(Heartbeat(*statistics, elapsed_s, elapsed_s - self._idle_s))
            self._heartbeat_s, self._idle_s = self._heartbeat_s + elapsed_s, 0.0
            self._consumed_frames.clear()
            self._stage_durations_s.clear()


def _encode_face(image: RgbImage, box: Box) -> bytes:
    (height_px, width_px), (left, top, width, height) = image.shape[:2], box
    side_px = max(width * width_px, height * height_px)
    square = Square((left + width / 2) * width_px, (top + height / 2) * height_px, side_px)
    return encode_head(image, square, WARNING_IMAGE_PX)
