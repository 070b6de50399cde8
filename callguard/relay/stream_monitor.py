"""Connects one participant's video to the analysis, and its events to the incident log and then to the hosts."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from callguard.analysis.stream_state import StreamState, StreamStatus
from callguard.api import EncodedFeed, Event, FrameChecked, WarningChanged
from callguard.challenge.challenge_session import VIDEO_ENDED, ChallengeSession, ChallengeStatus
from callguard.incidents.incident import Incident, Json
from callguard.incidents.stream_recorder import StreamRecorder
from callguard.relay.call import Call
from callguard.relay.messages import StatusMessage, VerificationMessage
from callguard.relay.warning_history import Source
from callguard.rtc.publication import Publication

REFRESH_INTERVAL_S = 0.5


class NamedFace(NamedTuple):
    participant: str
    name: str


@dataclass
class StreamOwner:
    participant: str
    name: str
    source: Source = "camera"
    video: int | None = None
    """The number that a meeting's page gave the video."""
    is_named: bool = True
    """False while `name` is a placeholder."""
    named_faces: dict[int, NamedFace] = field(default_factory=dict)
    """By face id. The incidents of such a face are attributed to its name."""


class StreamMonitor:
    """Outlives each publication that it analyses, so that open warnings carry over a reconnection.

    Images are stored only with `store_images`. With `spoken`, the host reads Verify now prompts aloud.
    """

    def __init__(
        self, call: Call, owner: StreamOwner, *, gallery: bool = False, spoken: bool = True, store_images: bool = False
    ) -> None:
        self.owner = owner
        self.feed: EncodedFeed | None = None
        self.challenge: ChallengeSession | None = None
        self._call, self._gallery, self._spoken, self._store_images = call, gallery, spoken, store_images
        self._state = StreamState()
        self._last_status: StreamStatus | None = None
        for face in call.warnings.get_open_faces(
            (owner.participant if owner.video is None else owner.video, owner.source)
        ):
            self._state.handle_event(WarningChanged("", 0, face, "raised"), time.monotonic())

    def get_status_message(self, *, has_frame: bool = False) -> StatusMessage:
        owner, status = self.owner, self._state.get_status(time.monotonic())
        stream, names = (
            self.feed.name if self.feed else None,
            {key: each.name for key, each in owner.named_faces.items()},
        )
        name = owner.name if owner.is_named else None
        return StatusMessage(has_frame, owner.participant, owner.video, owner.source, name, stream, status, names)

    def start(self, publication: Publication) -> None:
        """Start analysing the video of `publication`."""
        self._video = publication.tracks["video"]
        self.feed = feed = self._call.context.pool.encoded(
            publication.id,
            "vp8" if self._video.track.codec_name == "vp8" else "h264",
            publication.request_keyframe,
            gallery=self._gallery,
            warned_faces=self._state.open_warnings,
        )
        publication.attach_sink(feed)
        self.recorder = recorder = StreamRecorder(self._call.context.publisher, {})
        self.challenge = ChallengeSession(feed, lambda status: self._on_challenge(feed, status), spoken=self._spoken)
        self._call.context.active_monitors.add(self)
        self._call.start_task(self._read_events(feed, recorder))
        self._state.start_video(time.monotonic())
        self._refresh_status()

    def stop(self) -> None:
        """Stop analysing. Warnings that the feed has already queued are still delivered."""
        if self.feed and self.challenge:
            self.challenge.stop(VIDEO_ENDED)
            self._timer.cancel()
            self._call.context.active_monitors.remove(self)
            self.feed.close()
            self._video.assembler = self.feed = self.challenge = None
            self._state.stop_video()
            self.send_status()

    def set_camera(self, is_on: bool) -> None:
        if not is_on:
            self._state.stop_video(camera_off=True)
            if self.feed:
                self.feed.pause()
        elif self.feed:
            self._state.start_video(time.monotonic())
        else:
            self._state.stop_video()
        self.send_status()

    def send_status(self, *, has_frame: bool = False) -> None:
        """Pass the status to the call, if a frame was analysed or the status has changed."""
        message = self.get_status_message(has_frame=has_frame)
        if has_frame or message.status != self._last_status:
            self._last_status = message.status
            self._call.handle_status(self, message)

    def _refresh_status(self) -> None:
        """A result becomes stale without any event, so the status is also polled."""
        self._timer: asyncio.TimerHandle = asyncio.get_running_loop().call_later(
            REFRESH_INTERVAL_S, self._refresh_status
        )
        self.send_status()

    async def _read_events(self, feed: EncodedFeed, recorder: StreamRecorder) -> None:
        async for event in feed:
            self._call.context.checked_frame_count += isinstance(event, FrameChecked)
            face_id = event.face.id if isinstance(event, WarningChanged) else None
            image = feed.pictures.pop(face_id, None) if face_id is not None and self._store_images else None
            recorder.identity = self._get_identity(face_id)
            # The incident is committed before any host sees it, so that a crash cannot lose a warning that was shown.
            incident = await recorder.handle_event(event, model=feed.model, image=image)
            # In a callback of its own, so that an exception in a listener does not end this task.
            asyncio.get_running_loop().call_soon(self._handle_event, feed, event, incident)

    def _handle_event(self, feed: EncodedFeed, event: Event, incident: Incident | None) -> None:
        if incident and isinstance(event, WarningChanged):
            self._call.handle_warning(incident.data)
        elif feed is not self.feed:
            return
        self._state.handle_event(event, time.monotonic())
        self.send_status(has_frame=isinstance(event, FrameChecked))
        name = incident.data["name"] if incident else self.owner.name
        self._call.context.on_event(f"{name}'s screen" if self.owner.source == "screen" else name, event)

    def _on_challenge(self, feed: EncodedFeed, status: ChallengeStatus) -> None:
        message, recorder = VerificationMessage(status, self.owner.participant, self.owner.name), self.recorder

        async def record_result() -> None:
            assert status.result
            recorder.identity = self._get_identity()
            await recorder.record_verification(
                status.result, stream=feed.name, model=feed.model, store_images=self._store_images
            )
            self._call.handle_verification(self, message)

        if status.result:
            self._call.start_task(record_result())
        else:
            self._call.handle_verification(self, message)

    def _get_identity(self, face_id: int | None = None) -> Json:
        """Return the incident keys that say whose video, or whose face `face_id`, an event is about."""
        owner = self.owner
        subject = owner if face_id is None else owner.named_faces.get(face_id, owner)
        identity: Json = {"room": self._call.id, "participant": subject.participant, "name": subject.name}
        return identity | {"source": owner.source} | ({} if owner.video is None else {"video": owner.video})
