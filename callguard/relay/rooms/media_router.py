"""A room's publications and subscriptions, and the monitors that analyse guests' publications."""

from collections.abc import Callable, Mapping
from functools import partial

from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role
from callguard.relay.call import Call
from callguard.relay.messages import EndedMessage
from callguard.relay.rooms.participant import Participant
from callguard.relay.stream_monitor import StreamMonitor, StreamOwner
from callguard.relay.warning_history import Source, StreamKey
from callguard.rtc.publication import Publication
from callguard.rtc.sdp import BadOfferError, Offer
from callguard.rtc.subscription import Subscription


class MediaRouter:
    """Calls `on_change` when a stream starts or ends, and `disconnect` for a sender that exceeds a media limit."""

    def __init__(
        self,
        call: Call,
        participants: Mapping[str, Participant],
        on_change: Callable[[], None],
        disconnect: Callable[[Participant, EndedMessage], None],
    ) -> None:
        self.monitors: dict[StreamKey, StreamMonitor] = {}
        self._call, self._participants, self._on_change, self._disconnect = call, participants, on_change, disconnect
        self._settings = call.context.settings
        self._ports = self._settings.media_ports

    def add_participant(self, participant: Participant) -> None:
        """Create or reuse the camera's monitor, for a role that is checked."""
        for key in [key for key in self.monitors if key[0] not in self._call.stats]:
            del self.monitors[key]
        if monitor := self._get_monitor(participant, "camera"):
            monitor.set_camera(True)
            self._call.send_to_hosts(monitor.get_status_message())

    def remove_participant(self, participant: Participant) -> None:
        for source in list(participant.publications):
            self.unpublish(participant, source)
        for subscription in participant.subscriptions.values():
            self._call.close_transport(subscription.transport)

    async def publish(self, participant: Participant, source: Source, sdp: str, address: str) -> str:
        """Return the answer to the offer `sdp`, on the local `address`. It replaces the previous one for `source`."""
        codecs = {"video": [self._settings.codec, "h264" if self._settings.codec == "vp8" else "vp8"]}
        offer = Offer(sdp, "recvonly", codecs | ({"audio": ["opus"]} if source == "camera" else {}))
        if source == "screen" and "video" not in offer.tracks:
            raise BadOfferError("The offer must send a video track.")
        on_change = partial(self._on_publication_change, participant, source)
        publication = Publication(offer, self._ports.open(address), on_change)
        answer = await publication.answer(self._ports.announced)
        if self._participants.get(participant.id) is not participant:
            self._call.close_transport(publication.transport)
            raise CallguardError("You are no longer in this call.")
        self.unpublish(participant, source)
        participant.publications[source] = publication
        return answer

    def unpublish(self, participant: Participant, source: Source) -> None:
        if not (publication := participant.publications.pop(source, None)):
            return
        self._call.close_transport(publication.transport)
        if monitor := self.monitors.get((participant.id, source)):
            monitor.stop()
        for viewer in self._participants.values():
            if subscription := viewer.subscriptions.pop(publication.id, None):
                self._call.close_transport(subscription.transport)
        self._on_change()

    async def subscribe(self, participant: Participant, stream: str, sdp: str, address: str) -> str:
        """Return the answer to the offer `sdp` to receive `stream`. It replaces the previous subscription to it."""
        if not (publication := self._find_publication(stream)):
            raise CallguardError("That stream has ended.")
        codecs = {kind: [inbound.track.codec_name] for kind, inbound in publication.tracks.items()}
        offer = Offer(sdp, "sendonly", codecs)
        subscription = Subscription(offer, self._ports.open(address), publication, host=participant.role is Role.HOST)
        answer = await subscription.answer(self._ports.announced)
        if not (self._participants.get(participant.id) is participant and self._find_publication(stream)):
            self._call.close_transport(subscription.transport)
            raise CallguardError("That stream has ended.")
        if previous := participant.subscriptions.get(stream):
            self._call.close_transport(previous.transport)
        participant.subscriptions[stream] = subscription
        return answer

    def set_devices(self, participant: Participant, microphone: bool, camera: bool) -> None:
        camera_changed = camera != participant.camera
        participant.microphone, participant.camera = microphone, camera
        if camera_changed:
            self._apply_camera(participant)
        self._on_change()

    def _get_monitor(self, participant: Participant, source: Source) -> StreamMonitor | None:
        """Return the monitor of `participant`'s `source`, created on first use, or None for an unchecked role."""
        if participant.role not in (Role.GUEST, Role.SENDER):
            return None
        if (key := (participant.id, source)) not in self.monitors:
            has_page = participant.role is Role.GUEST  # Only a page can show prompts, and say that images are stored.
            self.monitors[key] = StreamMonitor(
                self._call,
                StreamOwner(participant.id, participant.name, source),
                gallery=source == "screen",
                spoken=not has_page,
                store_images=has_page and self._settings.incident_pictures,
            )
        self.monitors[key].owner.name = participant.name
        return self.monitors[key]

    def _find_publication(self, stream: str) -> Publication | None:
        publications = (each for other in self._participants.values() for each in other.publications.values())
        return next((publication for publication in publications if publication.id == stream), None)

    def _on_publication_change(self, participant: Participant, source: Source, publication: Publication) -> None:
        if participant.publications.get(source) is not publication:
            return
        if publication.transport.violation:
            self._disconnect(participant, EndedMessage(publication.transport.violation))
        elif not publication.transport.connected:
            self.unpublish(participant, source)
        else:
            self._on_change()
            if publication.video and (monitor := self._get_monitor(participant, source)):
                monitor.start(publication)
            if source == "camera" and not participant.camera:
                self._apply_camera(participant)

    def _apply_camera(self, participant: Participant) -> None:
        """Video that arrives while the camera is declared off is not forwarded: viewers would see it unchecked."""
        if (publication := participant.publications.get("camera")) and publication.video:
            publication.video.pause(not participant.camera)
            if participant.camera:
                publication.request_keyframe()
        if monitor := self.monitors.get((participant.id, "camera")):
            monitor.set_camera(participant.camera)
