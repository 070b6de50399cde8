"""Decodes a live stream, one whole encoded frame at a time."""

import math

import av

from callguard.media.bitstream import MAX_LIVE_SIZE_PX, Codec
from callguard.media.frame import Frame, is_supported_size

_TICKS_PER_S = 90_000


class Decoder:
    """One stream's decoder, on one thread so that it adds no delay."""

    def __init__(self, codec: Codec) -> None:
        self._context = av.VideoCodecContext.create(codec, "r")
        self._context.options = {"max_pixels": str(math.prod(MAX_LIVE_SIZE_PX))}
        self._context.thread_count = 1

    def decode(
        self,
        data: bytes,
        time_s: float,
        rotation_deg: int = 0,
        arrival_s: float | None = None,
        *,
        may_skip: bool = False,
    ) -> list[Frame] | None:
        """Return the frames that the encoded frame `data` completes, or None if it is corrupt or too large.

        With `may_skip`, a frame that no other refers to, such as one of VP8's top temporal layer, is not decoded.
        """
        self._context.skip_frame = "NONREF" if may_skip else "DEFAULT"
        packet = av.Packet(data)
        packet.pts = round(time_s * _TICKS_PER_S)
        try:
            decoded = [frame for frame in self._context.decode(packet) if isinstance(frame, av.VideoFrame)]
        except av.FFmpegError:
            return None
        if any(frame.is_corrupt or not is_supported_size(frame.width, frame.height) for frame in decoded):
            return None
        return [
            Frame(each, time_s if each.pts is None else each.pts / _TICKS_PER_S, rotation_deg, arrival_s=arrival_s)
            for each in decoded
        ]
