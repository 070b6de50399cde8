"""The videos that a window page or the extension sends for analysis. They are not forwarded."""

import secrets
import time
from dataclasses import replace
from functools import partial

from callguard.challenge.challenge_session import ChallengeCommand
from callguard.errors import CallguardError
from callguard.incidents.calls import CallRecord, ParticipantRecord
from callguard.relay.call import Call, RelayContext
from callguard.relay.messages import EndedMessage, OutgoingMessage, Send, StatusMessage, WarningsMessage
from callguard.relay.stream_monitor import NamedFace, StreamMonitor, StreamOwner
from callguard.rtc.publication import Publication
from callguard.rtc.sdp import Offer

MAX_VIDEOS = 12
MAX_NAMED_FACES = 49
CODECS = {"video": ["vp8", "h264"]}


class Meeting(Call):
    """Outlives its socket, so that a page that reconnects receives the warnings that it missed.

    Each video is a participant in the record, and so is each face that the host names.
    """

    def __init__(self, context: RelayContext, record: CallRecord) -> None:
        super().__init__(context, record)
        self.send: Send | None = None
        self._publications: dict[int, Publication] = {}
        self._monitors: dict[int, StreamMonitor] = {}

    @property
    def is_live(self) -> bool:
        return bool(self.send and self.record.started_at_s)

    def connect(self, send: Send) -> None:
        """Replace the page's previous socket, if it is still open, with `send`."""
        self.disconnect(EndedMessage("This meeting is now guarded from another connection.", "replaced"))
        self.send = send
        if self.warnings.entries:
            self.send_warnings()

    def disconnect(self, message: EndedMessage | None = None) -> None:
        """Stop analysing, and send `message` to the page."""
        if message:
            self.send_to_hosts(message)
        self.send = None
        for video in list(self._publications):
            self.unpublish(video)

    def send_to_hosts(self, message: OutgoingMessage) -> None:
        if self.send:
            self.send(message)

    def send_warnings(self) -> None:
        """Send the warnings, with a null `name` for those about an unnamed face: the page has its own wording."""
        entries = self.warnings.entries
        self.send_to_hosts(
            WarningsMessage(
                [replace(each, name=None) if each.name == _get_default_name(each.video) else each for each in entries]
            )
        )

    async def publish(self, video: int, sdp: str, address: str) -> str:
        """Return the answer to the offer `sdp`, on the local `address`. It replaces the previous one for `video`."""
        offer, ports = Offer(sdp, "recvonly", CODECS), self.context.settings.media_ports
        if "video" not in offer.tracks:
            raise CallguardError("The offer must send a video track.")
        self.unpublish(video)
        if len(self._publications) >= MAX_VIDEOS:
            raise CallguardError(f"At most {MAX_VIDEOS} videos of a meeting are checked at once.")
        publication = Publication(offer, ports.open(address), partial(self._on_publication_change, video))
        self._publications[video] = publication
        previous = self.stats.get(participant_id := f"video-{video}")
        owner = StreamOwner(participant_id, previous.record.name if previous else _get_default_name(video), video=video)
        owner.is_named = owner.name != _get_default_name(video)
        # Even one tile is a gallery: services reuse a track for whoever speaks, and evidence must not carry over.
        self._monitors[video] = StreamMonitor(self, owner, gallery=True)
        self.start_participation(ParticipantRecord(self.id, participant_id, owner.name))
        return await publication.answer(ports.announced)

    def unpublish(self, video: int) -> None:
        if publication := self._publications.pop(video, None):
            self.close_transport(publication.transport)
            (monitor := self._monitors.pop(video)).stop()
            for face in monitor.owner.named_faces.values():
                self.end_participation(face.participant)
            self.end_participation(monitor.owner.participant)

    def set_title(self, title: str) -> None:
        self.record = replace(self.record, title=title)
        if self.record.started_at_s:
            self.update_record()

    def set_name(self, video: int, face_id: int | None, name: str) -> None:
        """Name the face `face_id` of `video` or, with None, the whole video. Open warnings take the name too."""
        if not (monitor := self._monitors.get(video)):
            raise CallguardError("That video is not being checked.")
        owner = monitor.owner
        warnings = [each for each in self.warnings.entries if each.video == video]
        if face_id is None:
            owner.name, owner.is_named = name, True
            self.start_participation(ParticipantRecord(self.id, owner.participant, name))
            warnings = [each for each in warnings if each.participant == owner.participant]
        else:
            is_new = face_id not in owner.named_faces
            if is_new and len(owner.named_faces) >= MAX_NAMED_FACES:
                raise CallguardError(f"At most {MAX_NAMED_FACES} faces of a video can be named.")
            participant_id = self._find_face_participant(name) if is_new else owner.named_faces[face_id].participant
            owner.named_faces[face_id] = NamedFace(participant_id, name)
            stats = self.start_participation(ParticipantRecord(self.id, participant_id, name))
            stream = monitor.feed and monitor.feed.name  # Face ids restart with each stream.
            warnings = [
                each for each in warnings if each.face == face_id and (each.stream == stream or not each.cleared)
            ]
            stats.record_warnings(sum(each.participant == owner.participant for each in warnings))
            for warning in warnings:
                warning.participant = participant_id
        for warning in warnings:
            warning.name = name
        if warnings:
            self.send_warnings()
        self.send_to_hosts(monitor.get_status_message())

    def verify(self, video: int, command: ChallengeCommand, step: int) -> None:
        """Pass `command` to the active challenge, or else start one for the largest face of `video`."""
        sessions = {key: monitor.challenge for key, monitor in self._monitors.items() if monitor.challenge}
        if active := next((session for session in sessions.values() if session.is_active), None):
            active.handle_command(command, step)
        elif command == "start":
            if video not in sessions:
                raise CallguardError("No video is being checked, so nobody can be verified.")
            sessions[video].request()

    def handle_status(self, monitor: StreamMonitor, message: StatusMessage) -> None:
        super().handle_status(monitor, message)
        for face in message.status.faces if message.has_frame else ():
            if face.in_sight and (named := monitor.owner.named_faces.get(face.id)):
                # A face cannot show "no signs" while the guard is degraded, as its stream cannot.
                state = "cannot_tell" if message.status.problem and face.state != "suspect" else face.state
                self.stats[named.participant].record_state(state, face.score, time.monotonic())

    def _find_face_participant(self, name: str) -> str:
        """Return the id of the named face called `name`, who may have had another face id, or else a new id."""
        known = (key for key, stats in self.stats.items() if key.startswith("face-") and stats.record.name == name)
        return next(known, f"face-{secrets.token_hex(4)}")

    def _on_publication_change(self, video: int, publication: Publication) -> None:
        if self._publications.get(video) is not publication:
            return
        if publication.transport.connected:
            self._monitors[video].start(publication)
        else:
            self.unpublish(video)


def _get_default_name(video: int | None) -> str:
    return f"Meeting video {video}"
