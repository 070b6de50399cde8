"""Answers SDP offers: one bundled connection, at most one audio and one video track, one codec each."""

import secrets
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from aiortc import RTCDtlsParameters, RTCIceGatherer, RTCIceParameters, sdp
from aiortc.rtcrtpparameters import RTCRtcpFeedback, RTCRtpCodecParameters, RTCRtpParameters

from callguard.errors import CallguardError

Direction = Literal["recvonly", "sendonly"]

ABS_SEND_TIME = "http://www.webrtc.org/experiments/rtp-hdrext/abs-send-time"
ROTATION = "urn:3gpp:video-orientation"
TRANSPORT_CC = "http://www.ietf.org/id/draft-holmer-rmcat-transport-wide-cc-extensions-01"

# A publisher estimates its bandwidth from transport-cc. A viewer estimates from abs-send-time, and reports REMB.
_VIDEO_EXTENSIONS = {"recvonly": (TRANSPORT_CC, ROTATION), "sendonly": (ABS_SEND_TIME, ROTATION)}
_FEEDBACK = [
    RTCRtcpFeedback("nack"),
    RTCRtcpFeedback("nack", "pli"),
    RTCRtcpFeedback("ccm", "fir"),
    RTCRtcpFeedback("goog-remb"),
]
MAX_OFFER_LINES = 600  # Parsing time is quadratic in lines. Chromium's offers have about 200.
_MAX_ONE_BYTE_EXTENSION_ID = 14
_CONSTRAINED_BASELINE = "42e0"
# Chromium otherwise starts at 300 kbit/s, which is too blurred to analyse for the first seconds.
_START_BITRATE = {"x-google-start-bitrate": 1200}


class BadOfferError(CallguardError):
    """The offer is invalid or unsupported, so a retry cannot succeed."""


def generate_ssrc() -> int:
    return secrets.randbits(31) + 1


@dataclass(frozen=True)
class Track:
    """The negotiated parameters of one track. `ssrc` and `rtx_ssrc` are the relay's own."""

    kind: str
    mid: str
    codec: RTCRtpCodecParameters
    rtx: RTCRtpCodecParameters | None
    extension_ids: dict[str, int]
    ssrc: int = field(default_factory=generate_ssrc)
    rtx_ssrc: int = field(default_factory=generate_ssrc)

    @property
    def codec_name(self) -> str:
        return self.codec.name.lower()

    @cached_property
    def payload_type(self) -> int:
        return self.codec.payloadType or 0

    @cached_property
    def rtx_payload_type(self) -> int | None:
        return self.rtx.payloadType if self.rtx else None


class Offer:
    """A parsed SDP offer. `codecs` maps each accepted track kind to its codec names, in order of preference."""

    def __init__(self, text: str, direction: Direction, codecs: dict[str, list[str]]) -> None:
        if len(text.splitlines()) > MAX_OFFER_LINES:
            raise BadOfferError(f"An offer may have at most {MAX_OFFER_LINES} lines.")
        try:
            self._sections = sdp.SessionDescription.parse(text).media
        except ValueError as error:
            raise BadOfferError("The offer is not valid SDP.") from error
        kinds = sorted(section.kind for section in self._sections)
        if kinds not in (["audio"], ["video"], ["audio", "video"]):
            raise BadOfferError("An offer must hold one audio track, one video track, or one of each.")
        ice, dtls = self._sections[0].ice, self._sections[0].dtls
        if not (ice and ice.usernameFragment and ice.password and dtls and dtls.fingerprints):
            raise BadOfferError("The offer lacks ICE credentials or a DTLS fingerprint.")
        self.ice: RTCIceParameters = ice
        self.dtls: RTCDtlsParameters = dtls
        self.has_loopback_candidate = any(
            each.ip == "::1" or each.ip.startswith("127.") for each in self._sections[0].ice_candidates
        )
        self._direction = direction
        self._tracks = [self._negotiate_track(section, codecs.get(section.kind)) for section in self._sections]
        peer_directions = (None, "sendrecv", "sendonly" if direction == "recvonly" else "recvonly")
        self.tracks = {
            track.kind: track
            for section, track in zip(self._sections, self._tracks, strict=True)
            if track.kind in codecs and section.direction in peer_directions
        }
        if not self.tracks:
            raise BadOfferError(f"The offer {'sends' if direction == 'recvonly' else 'receives'} no track.")

    def answer(self, gatherer: RTCIceGatherer, dtls: RTCDtlsParameters, stream_id: str, announced: str | None) -> str:
        candidates = [replace(each, ip=announced or each.ip) for each in gatherer.getLocalCandidates()]
        answer = sdp.SessionDescription()
        answer.origin = f"- {secrets.randbits(62)} 1 IN IP4 0.0.0.0"
        answer.group = [sdp.GroupDescription("BUNDLE", [track.mid for track in self._tracks])]
        answer.msid_semantic = [sdp.GroupDescription("WMS", ["*"])]
        for track in self._tracks:
            section = self._build_media_section(track, stream_id)
            section.ice, section.dtls = gatherer.getLocalParameters(), dtls
            section.ice_candidates, section.ice_candidates_complete = candidates, True
            answer.media.append(section)
        return str(answer)

    def _build_media_section(self, track: Track, stream_id: str) -> sdp.MediaDescription:
        codecs = [track.codec, track.rtx] if track.rtx else [track.codec]
        section = sdp.MediaDescription(track.kind, 9, "UDP/TLS/RTP/SAVPF", [codec.payloadType for codec in codecs])
        section.host, section.rtcp_port, section.rtcp_mux = "0.0.0.0", 9, True
        section.direction = self._direction if track.kind in self.tracks else "inactive"
        section.rtp = RTCRtpParameters(codecs=codecs, muxId=track.mid)
        section.extmap = [sdp.ExtmapDescription(number, uri) for uri, number in track.extension_ids.items()]
        if section.direction == "sendonly":
            # A shared stream id and CNAME make the browser synchronise audio and video.
            section.msid = f"{stream_id} {stream_id}-{track.kind}"
            section.ssrc = [sdp.SsrcDescription(track.ssrc, cname=stream_id)]
            if track.rtx:
                section.ssrc.append(sdp.SsrcDescription(track.rtx_ssrc, cname=stream_id))
                section.ssrc_group = [sdp.GroupDescription("FID", [track.ssrc, track.rtx_ssrc])]
        return section

    def _negotiate_track(self, section: sdp.MediaDescription, names: list[str] | None) -> Track:
        names = names or (["opus"] if section.kind == "audio" else ["vp8", "h264"])
        candidates = [codec for codec in section.rtp.codecs if codec.name.lower() in names]
        if not candidates:
            raise BadOfferError(f"The {section.kind} codec must be {' or '.join(map(str.upper, names))}.")
        codec = min(candidates, key=lambda codec: (names.index(codec.name.lower()), _rank_h264_codec(codec)))
        if section.kind == "audio":
            return Track("audio", section.rtp.muxId, replace(codec, rtcpFeedback=[]), None, {})

        is_receiving = self._direction == "recvonly"
        feedback = [*_FEEDBACK, RTCRtcpFeedback("transport-cc")] if is_receiving else _FEEDBACK
        codec = replace(
            codec,
            rtcpFeedback=[entry for entry in feedback if entry in codec.rtcpFeedback],
            parameters={**codec.parameters, **(_START_BITRATE if is_receiving else {})},
        )
        rtx = next((other for other in section.rtp.codecs if other.parameters.get("apt") == codec.payloadType), None)
        extension_ids = {
            extension.uri: extension.id
            for extension in section.extmap
            if extension.uri in _VIDEO_EXTENSIONS[self._direction] and extension.id <= _MAX_ONE_BYTE_EXTENSION_ID
        }
        return Track("video", section.rtp.muxId, codec, rtx, extension_ids)


def _rank_h264_codec(codec: RTCRtpCodecParameters) -> tuple[bool, bool]:
    """Return a sort key that puts packetization mode 1 and constrained baseline first: every browser decodes them."""
    profile = str(codec.parameters.get("profile-level-id", "")).lower()
    return str(codec.parameters.get("packetization-mode")) != "1", not profile.startswith(_CONSTRAINED_BASELINE)
