"""Passes frames through a real encoder and decoder, with a call's settings."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice
from typing import cast

import av

from callguard.errors import CallguardError
from callguard.media.bitstream import Codec
from callguard.media.decoder import Decoder
from callguard.media.frame import Frame

CALL_PIXELS = 1280 * 720

WARM_UP_FRAMES = 25
"""The clip's first frames are encoded in reverse beforehand, so that rate control has converged, as in a call."""

_ENCODERS: dict[Codec, tuple[str, dict[str, str]]] = {
    # A negative cpu-used fixes the speed, where a positive one would make the quality depend on the machine's load.
    "vp8": ("libvpx", {"deadline": "realtime", "cpu-used": "-6", "lag-in-frames": "0", "qmin": "2", "qmax": "63"}),
    "h264": ("libx264", {"preset": "veryfast", "tune": "zerolatency", "profile": "baseline"}),
}


def get_effective_pixel_count(frame_pixels: int, face_px: float) -> float:
    """Return the pixel count that sets the bitrate for a frame of `frame_pixels` with a face of `face_px`.

    A call's background is static and cheap, so a window 1.8 faces wide gets about three times the bits of its area:
    that gives its face the PSNR that it has in a whole 720p frame. A whole scene gets the bits of its own area.
    """
    return max(frame_pixels, min(3 * frame_pixels, 3 * (1.8 * face_px) ** 2, CALL_PIXELS))


class CodecSimulator:
    """Transcodes one clip as a call would: constant bitrate, one keyframe, no lookahead."""

    def __init__(self, codec: Codec, bits_per_pixel: float, face_px: float) -> None:
        self._codec, self._target_bits_per_pixel, self._face_px = codec, bits_per_pixel, face_px
        self._bits = self._pixels = 0.0

    @property
    def bits_per_pixel(self) -> float | None:
        """The bits actually used per effective pixel."""
        return self._bits / self._pixels if self._pixels else None

    def received(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Yield each of `frames` as the receiver decodes it, with its original timestamp."""
        frames = iter(frames)
        first_frames = list(islice(frames, WARM_UP_FRAMES + 1))
        if not first_frames:
            return
        encoder, decoder = self._open_encoder(first_frames), Decoder(self._codec)
        warm_up = first_frames[:0:-1]
        for index, frame in enumerate(chain(warm_up, first_frames, frames)):
            source = frame.source
            image = source if isinstance(source, av.VideoFrame) else av.VideoFrame.from_ndarray(source, "rgb24")
            image = image.reformat(encoder.width, encoder.height, "yuv420p", threads=1)
            image.pts, image.time_base = index, encoder.time_base
            image.pict_type = av.video.frame.PictureType.NONE  # Otherwise the file's own keyframes would be kept.
            data = b"".join(map(bytes, encoder.encode(image)))
            decoded = decoder.decode(data, frame.time_s) if data else []
            if decoded is None:
                raise CallguardError(f"Frames of {encoder.width} x {encoder.height} are too large to send as a call.")
            if index >= len(warm_up):
                self._bits += 8 * len(data)
                self._pixels += get_effective_pixel_count(encoder.width * encoder.height, self._face_px)
                yield from (replace(frame, source=decoded_frame.source) for decoded_frame in decoded)

    def _open_encoder(self, first_frames: list[Frame]) -> av.VideoCodecContext:
        source, duration_s = first_frames[0].source, first_frames[-1].time_s - first_frames[0].time_s
        height, width = (source.height, source.width) if isinstance(source, av.VideoFrame) else source.shape[:2]
        rate = max(1, round((len(first_frames) - 1) / duration_s)) if duration_s > 0 else 30
        name, options = _ENCODERS[self._codec]
        encoder = cast(av.VideoCodecContext, av.CodecContext.create(name, "w"))
        encoder.width, encoder.height, encoder.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        encoder.framerate, encoder.time_base = Fraction(rate), Fraction(1, rate)
        encoder.bit_rate = bits_per_s = max(
            1000, round(self._target_bits_per_pixel * get_effective_pixel_count(width * height, self._face_px) * rate)
        )
        encoder.gop_size, encoder.thread_count = 3000, 1
        encoder.options = options | dict.fromkeys(("minrate", "maxrate", "bufsize"), str(bits_per_s))
        return encoder
