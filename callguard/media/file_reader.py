"""The one reader of video and image files.

with open_recording(path) as recording:
    for frame in sample_frames(recording.frames()):
        frame.image, frame.time_s
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from pillow_heif import register_heif_opener

from callguard.errors import CallguardError
from callguard.media.frame import MAX_PIXELS, SIZE_LIMIT_TEXT, Frame, is_supported_size
from callguard.media.prefetch import prefetch_frames

MAX_VIDEO_TRACKS = 16
MAX_CORRUPT_FRACTION = 0.1
"""A file with more undecodable frames than this fraction is incomplete."""
MIN_HELD_FRAME_S = 0.5
"""A last frame that is displayed for longer is repeated at its end, so that its time on screen counts."""
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_COVER_ART_CODECS = ("mjpeg", "png", "webp", "bmp", "gif", "tiff")
_TOO_LARGE = f"has frames larger than the limit of {SIZE_LIMIT_TEXT}"

register_heif_opener()


class Recording(ABC):
    """An open image file, or one track of an open video file."""

    is_image = False
    """Whether it is a single image."""
    track_index = 0
    track_count = 1
    duration_s: float | None = None
    """The length that the file declares, if any."""
    damage: str | None = None
    """Set once the frames have been read: text for the user that says why some could not be."""
    is_incomplete = False
    """Set with `damage`, if the file is truncated or much of it is corrupt."""

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Yield every frame, on a monotonic clock that starts at zero. Call it once."""

    def _mark_truncated(self, time_s: float) -> None:
        self.damage, self.is_incomplete = f"the file is cut short, and was judged as far as {time_s:.1f} s", True


@contextmanager
def open_recording(path: Path, *, threads: int = 1, track_index: int = 0) -> Iterator[Recording]:
    """Open the video or image at `path`. Any fault in it, now or when it is read, raises `CallguardError`.

    With more than one of `threads`, a video is decoded ahead of its reader. `track_index` selects a video track; the
    main one is 0.
    """
    try:
        if path.is_dir():
            any(path.iterdir())  # If it cannot be listed, that is the cause to report.
            raise CallguardError(f"{path} is a directory with no video or image to read.")
        if not path.is_file():
            raise CallguardError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
        if not path.stat().st_size:
            raise CallguardError(f"{path} is empty.")
        image = _open_image(path)
    except OSError as error:
        raise CallguardError(f"{path} cannot be read: {error.strerror or error}.") from error
    if image is not None:
        with image:
            yield _ImageRecording(path, image)
    else:
        with (
            open_container(path) as container,
            closing(_VideoRecording(path, container, threads, track_index)) as recording,
        ):
            yield recording


@contextmanager
def open_video(path: Path, *, threads: int = 1) -> Iterator[Recording]:
    """Open `path` as `open_recording` does, but reject a single image, which is too brief to raise a warning."""
    with open_recording(path, threads=threads) as recording:
        if recording.is_image:
            raise CallguardError(f"{path} is an image, not a video: check it with `callguard scan`.")
        yield recording


def open_container(path: Path) -> InputContainer:
    """Return the local file at `path` opened with FFmpeg, which may not follow a playlist in it to the network."""
    options = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS), "pattern_type": "none"}
    try:
        return av.open(f"file:{path.absolute()}", "r", options=options, metadata_errors="ignore")
    except av.FFmpegError as error:
        cause = "is not a video or image that callguard can read"
        if path.suffix.lower() in (".mp4", ".m4v", ".mov"):
            cause += ", or was cut short before its index was written"
        raise CallguardError(f"{path} {cause}.") from error


def _open_image(path: Path) -> Image.Image | None:
    if path.suffix.lower() in (".mjpeg", ".mjpg"):  # Pillow would read only the first frame.
        return None
    try:
        return Image.open(path, formats=_IMAGE_FORMATS)
    except UnidentifiedImageError:
        return None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise CallguardError(f"{path} {_TOO_LARGE}.") from error


def _validate_size(path: Path, width_px: float, height_px: float) -> None:
    if not is_supported_size(width_px, height_px):
        raise CallguardError(f"{path} {_TOO_LARGE}: {width_px:.0f} x {height_px:.0f}.")


class _ImageRecording(Recording):
    def __init__(self, path: Path, image: Image.Image) -> None:
        _validate_size(path, *image.size)
        self._path, self._image = path, image
        # The further frames of a phone's photo or of a TIFF are previews, depth maps and pages.
        self.is_image = image.format in ("MPO", "HEIF", "TIFF") or not getattr(image, "is_animated", False)

    def frames(self) -> Iterator[Frame]:
        time_s = 0.0
        try:
            for image in [self._image] if self.is_image else ImageSequence.Iterator(self._image):
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I;16"):  # Pillow would clip it to white.
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                yield (frame := Frame(np.array(upright.convert("RGB")), time_s))
                time_s += (image.info.get("duration") or 100) / 1000
            if not self.is_image and time_s - frame.time_s > MIN_HELD_FRAME_S:
                yield replace(frame, time_s=time_s)
        except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
            if not time_s:
                raise CallguardError(f"{self._path} is a damaged image: {' '.join(str(error).split())}.") from error
            self._mark_truncated(time_s)


def _list_video_tracks(path: Path, container: InputContainer) -> list[av.VideoStream]:
    """Return the video tracks of `container`, the main one first: decodable, not likely cover art, and largest."""
    tracks = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
    if container.format.name == "tty":  # FFmpeg plays text files as terminal animations.
        raise CallguardError(f"{path} is text, not a video or image.")
    if container.metadata.get("major_brand") in ("heic", "heix", "mif1"):  # FFmpeg would give one tile of it.
        raise CallguardError(f"{path} is a damaged image, or a kind of HEIC that callguard cannot read.")
    if not tracks:
        raise CallguardError(f"{path} holds {'only sound, and ' if container.streams.audio else ''}no video.")
    if len(tracks) > MAX_VIDEO_TRACKS:
        raise CallguardError(f"{path} has {len(tracks)} video tracks, and the limit is {MAX_VIDEO_TRACKS}.")

    def get_rank(track: av.VideoStream) -> tuple[bool, int]:
        decoder = track.codec_context
        return (decoder.name not in _COVER_ART_CODECS, decoder.width * decoder.height) if decoder else (False, -1)

    return sorted(tracks, key=get_rank, reverse=True)


class _VideoRecording(Recording):
    def __init__(self, path: Path, container: InputContainer, threads: int, track_index: int) -> None:
        tracks = _list_video_tracks(path, container)
        self._path, self._container, self._stream = path, container, tracks[track_index]
        self.track_index, self.track_count = track_index, len(tracks)
        if (decoder := self._stream.codec_context) is None:
            raise CallguardError(f"{path} holds video in a codec that callguard cannot decode.")
        _validate_size(path, decoder.width, decoder.height)
        decoder.options = {"max_pixels": str(MAX_PIXELS)}
        decoder.thread_type, decoder.thread_count = "AUTO", threads
        self._start_s = (container.start_time or 0) / av.time_base
        self._declared_s = (container.duration or 0) / av.time_base
        if "matroska" in container.format.name:  # It declares its end time, not its duration.
            self._declared_s -= self._start_s
        self.duration_s = self._declared_s if self._declared_s > 0 else None
        self._read_s = 0.0
        self._packet_count = self._error_count = 0
        self._has_corrupt_end = False
        self._stack, self._decoded_frames = ExitStack(), self._decode_frames()
        if threads > 1:
            self._decoded_frames = self._stack.enter_context(prefetch_frames(self._decoded_frames))

    def close(self) -> None:
        """Stop decoding. Call it before the container is closed."""
        self._stack.close()

    def frames(self) -> Iterator[Frame]:
        step_s = 1 / float(self._stream.guessed_rate or 25)
        aspect = float(self._stream.sample_aspect_ratio or 1)
        aspect = aspect if 0.25 <= aspect <= 4 else 1.0
        frame: Frame | None = None
        origin_s = held_s = 0.0
        for decoded in self._decoded_frames:
            _validate_size(self._path, decoded.width * max(aspect, 1), decoded.height)
            expected_s = frame.time_s + step_s if frame else 0.0
            timestamp_s = origin_s + expected_s if decoded.time is None else decoded.time
            if frame is None or timestamp_s - origin_s <= frame.time_s:  # The start, or a join of two recordings.
                origin_s = timestamp_s - expected_s
            held_s = float(decoded.duration * (self._stream.time_base or 0))
            yield (frame := Frame(decoded, timestamp_s - origin_s, -decoded.rotation, aspect))
        if frame is None:
            raise CallguardError(f"{self._path} holds no frame that can be decoded: it is damaged, or {_TOO_LARGE}.")
        if held_s > MIN_HELD_FRAME_S:
            yield replace(frame, time_s=frame.time_s + held_s)
        if self._has_corrupt_end or self._read_s < self._declared_s - max(0.5, 2 * step_s):
            self._mark_truncated(frame.time_s)
        elif self._error_count:
            self.damage = "the file is damaged, and some frames could not be read"
            self.is_incomplete = self._error_count > MAX_CORRUPT_FRACTION * self._packet_count

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        """Yield the decodable frames. Every stream is demuxed, because the longest sets the declared duration."""
        try:
            for packet in self._container.demux():
                if packet.pts is not None:
                    end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._read_s = max(self._read_s, end_s - self._start_s)
                if packet.size and packet.stream.index == self._stream.index:
                    self._has_corrupt_end = packet.is_corrupt
                    self._packet_count += 1
                    yield from self._decode_packet(packet)
        except (av.FFmpegError, IndexError):  # PyAV raises IndexError for a stream that appears midway.
            self._has_corrupt_end = True
        yield from self._decode_packet(None)

    def _decode_packet(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        try:
            frames = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            self._error_count += 1
            return []
        for frame in frames:
            frame.time_base = self._stream.time_base
            self._error_count += frame.is_corrupt
        return frames
