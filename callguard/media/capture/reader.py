"""Opens a live source and decodes its frames in real time."""

import time
import zlib
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import av
from av.container import InputContainer

from callguard.errors import CallguardError
from callguard.media.capture import srt
from callguard.media.capture.pacing import LagLimiter, RealTimePacer
from callguard.media.capture.source import Region, Source
from callguard.media.file_reader import open_video
from callguard.media.frame import MAX_PIXELS, Frame
from callguard.xcb import CAPTURE_CRASHES

Packets: TypeAlias = Iterator["av.Packet[Any]"]

OPEN_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 5.0
X11_REOPEN_FRAME_COUNT = 20
"""After its server exits, x11grab repeats the last frame without an error. Only reopening it detects that."""
MAX_PLAYLIST_PACKETS = 4096
"""FFmpeg joins a live playlist three segments from its end. This covers three 20 s segments at 60 frames a second."""
_SEGMENTED_FORMATS = ("hls", "dash")
_LIVE_ONLY_SCHEMES = ("rtmp", "rtmps", "srt", "udp")
_LISTENER_SCHEMES = ("srt", "udp")


class SourceReader:
    """Reads `source`, which may be reopened any number of times without repeating video."""

    def __init__(self, source: Source) -> None:
        self.is_live = False
        """Whether the source has been opened as a live source, and not as a recording."""
        self._source = source
        self._packet_ids: deque[tuple[int | None, int]] = deque(maxlen=MAX_PLAYLIST_PACKETS)

    def read_frames(self) -> Generator[Frame, None, None]:
        """Open the source and yield its frames, until a recording or a playlist is complete.

        Raises `CallguardError` if the frames stop for any other reason.
        """
        source = self._source
        if source.kind == "file":
            with open_video(Path(source.address)) as recording:
                yield from _pace_frames(recording.frames())
            if recording.damage:
                raise CallguardError(f"{source.name}: {recording.damage}.")
        elif source.format == "x11grab":
            if CAPTURE_CRASHES:
                raise CallguardError("The screen cannot be captured: import callguard before OpenCV and PyAV.")
            while True:
                with closing(self._read_input(source.address)) as frames:
                    yield from islice(frames, X11_REOPEN_FRAME_COUNT)
        elif source.scheme == "srt":
            with srt.open_receiver(source.address, READ_TIMEOUT_S) as pipe:
                yield from self._read_input(pipe)
        else:
            yield from self._read_input(source.address)

    def _read_input(self, file: str | IO[bytes]) -> Generator[Frame, None, None]:
        source = self._source
        options = source.options | {"max_pixels": str(MAX_PIXELS)}
        timeouts_s = None if source.scheme in _LISTENER_SCHEMES else OPEN_TIMEOUT_S, READ_TIMEOUT_S
        try:
            with av.open(file, "r", source.format, options, timeout=timeouts_s, metadata_errors="ignore") as container:
                yield from self._read_container(container)
        except av.FFmpegError as error:  # Not chained, because its message contains the address.
            raise CallguardError(f"{source.name} cannot be read: {_format_cause(source, error)}.") from None

    def _read_container(self, container: InputContainer) -> Iterator[Frame]:
        source, stream = self._source, container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise CallguardError(f"{source.name} contains no video that callguard can decode.")
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        stream.codec_context.thread_type = "SLICE"  # Frame threading adds one frame of latency per thread.
        is_segmented = container.format.name in _SEGMENTED_FORMATS
        is_complete = source.scheme not in (None, *_LIVE_ONLY_SCHEMES) and (container.duration or 0) > 0
        if is_complete and is_segmented and self.is_live:  # The live playlist now has its end tag.
            return
        self.is_live = not is_complete
        packets = _demux_packets(container, stream)
        if is_segmented or is_complete:
            yield from _pace_frames(_decode_packets(self._skip_repeats(packets) if self.is_live else packets, stream))
        else:
            for frame in _decode_packets(_limit_lag(packets) if source.kind == "stream" else packets, stream):
                yield _crop_frame(frame, source.crop) if source.crop else frame
        if self.is_live:
            raise CallguardError(f"{source.name} has stopped sending video.")

    def _skip_repeats(self, packets: Packets) -> Packets:
        """Skip the leading `packets` that were read before: a stalled playlist still lists its last segments."""
        previous_ids = set(self._packet_ids)
        for packet in dropwhile(lambda packet: _get_packet_id(packet) in previous_ids, packets):
            self._packet_ids.append(_get_packet_id(packet))
            yield packet


def _get_packet_id(packet: "av.Packet[Any]") -> tuple[int | None, int]:
    return packet.pts, zlib.crc32(bytes(packet))


def _demux_packets(container: InputContainer, stream: av.VideoStream) -> Packets:
    while True:
        try:
            yield from container.demux(stream)
            return
        except av.BlockingIOError:  # The device has no frame yet.
            time.sleep(0.005)
        except IndexError:  # PyAV raises this for a stream that is added after opening.
            return


def _limit_lag(packets: Packets) -> Packets:
    limiter = LagLimiter()
    start_s, start_cpu_s = time.monotonic(), time.thread_time()
    for packet in packets:
        now_s = time.monotonic()
        blocked_s = now_s - start_s - (time.thread_time() - start_cpu_s)
        if now_s - start_s >= READ_TIMEOUT_S:  # On a timeout FFmpeg flushes the stale packet in its parser.
            return
        if packet.dts is None or not limiter.should_drop(
            float(packet.dts * packet.time_base), now_s, blocked_s, is_keyframe=packet.is_keyframe
        ):
            yield packet
        start_s, start_cpu_s = time.monotonic(), time.thread_time()


def _decode_packets(packets: Packets, stream: av.VideoStream) -> Iterator[Frame]:
    aspect = float(stream.sample_aspect_ratio or 1)
    for packet in packets:
        with suppress(av.InvalidDataError):
            for decoded in stream.decode(packet):
                if not decoded.is_corrupt:  # Error concealment can resemble forgery artefacts.
                    yield Frame(decoded, decoded.time or 0.0, -decoded.rotation, aspect if 0.25 <= aspect <= 4 else 1)


def _pace_frames(frames: Iterator[Frame]) -> Iterator[Frame]:
    pacer = RealTimePacer()
    for frame in frames:
        time.sleep(pacer.get_delay_s(frame.time_s, time.monotonic()))
        yield frame


def _crop_frame(frame: Frame, region: Region) -> Frame:
    width, height, left, top = region
    image = frame.image[top : top + height, left : left + width]
    if min(left, top) < 0 or image.shape[:2] != (height, width):
        raise CallguardError("The region extends outside the screen.")
    return replace(frame, source=image)


def _format_cause(source: Source, error: av.FFmpegError) -> str:
    match error:
        case av.EOFError() | av.InvalidDataError() if source.scheme == "srt":
            return "it does not respond, sends no video, or refused the stream id or passphrase"
        case av.HTTPUnauthorizedError() | av.HTTPForbiddenError():
            return "the server refused the user name or password"
        case av.ExitError():
            return "it timed out"
        case av.ArgumentError() if source.kind == "screen":
            return "the region extends outside the screen"
    cause = error.strerror or "unknown error"
    return cause[0].lower() + cause[1:]
