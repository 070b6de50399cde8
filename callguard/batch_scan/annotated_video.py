"""Writes a copy of a recording with the overlay drawn on it, and with its audio."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from PIL import Image, ImageOps

from callguard.analysis.events import FaceReport
from callguard.batch_scan.outputs import SIGNATURE
from callguard.display.overlay import draw_overlay
from callguard.media.file_reader import open_container
from callguard.media.frame import Frame

_TIME_BASE = Fraction(1, 90_000)
_MAX_SIDE_PX = 3840


class AnnotatedVideo:
    """An H.264 MP4 with the first frame's size and each frame's timestamp. Frames of another size are letterboxed."""

    def __init__(self, path: Path, audio_path: Path | None = None) -> None:
        self._path, self._audio_path = path, audio_path
        self._stack = ExitStack()
        self._video: av.VideoStream | None = None
        self._audio: av.AudioStream | None = None
        self._audio_frames: Iterator[av.AudioFrame] = iter(())
        self._audio_time_s = 0.0
        self._pts = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._stack:
            for stream in (self._video, self._audio):
                if stream and not error:
                    self._output.mux(stream.encode(None))

    def write_frame(self, frame: Frame, faces: tuple[FaceReport, ...]) -> None:
        """Encode `frame` with `faces` drawn on it, and the audio up to its time."""
        video = self._video or self._open_streams(frame)
        image = draw_overlay(frame.image, faces)
        size = video.codec_context.width, video.codec_context.height
        if image.shape[1::-1] != size:
            image = np.asarray(ImageOps.pad(Image.fromarray(image), size))
        yuv_frame = av.VideoFrame.from_ndarray(image, format="rgb24").reformat(
            format="yuv420p", dst_colorspace="ITU709"
        )
        self._pts = max(self._pts + 1, round(frame.time_s / _TIME_BASE))
        yuv_frame.pts, yuv_frame.time_base = self._pts, _TIME_BASE
        self._output.mux(video.encode(yuv_frame))
        while self._audio and self._audio_time_s <= frame.time_s and (audio_frame := next(self._audio_frames, None)):
            self._audio_time_s = audio_frame.time or 0.0
            self._output.mux(self._audio.encode(audio_frame))

    def _open_streams(self, first_frame: Frame) -> av.VideoStream:
        # Fragmented, so that its index does not grow in memory and its signature is in the header.
        options = {"movflags": "frag_keyframe+delay_moov+default_base_moof+global_sidx"}
        self._output = self._stack.enter_context(av.open(f"file:{self._path.absolute()}", "w", "mp4", options))
        self._output.metadata["comment"] = SIGNATURE
        self._video = video = self._output.add_stream("libx264", 30, {"preset": "veryfast", "crf": "20"})
        height, width = first_frame.image.shape[:2]
        scale = min(1, _MAX_SIDE_PX / max(height, width))
        encoder = video.codec_context
        encoder.width, encoder.height = (max(2, round(side * scale) // 2 * 2) for side in (width, height))
        encoder.pix_fmt, encoder.time_base = "yuv420p", _TIME_BASE
        encoder.colorspace = 1  # BT.709
        if self._audio_path and isinstance(first_frame.source, av.VideoFrame):
            source = self._stack.enter_context(open_container(self._audio_path))
            if source.streams.audio and source.streams.audio[0].codec_context is not None:
                self._audio = self._output.add_stream("aac", 48_000)
                self._audio_frames = _decode_audio(source, first_frame.source.time or 0.0)
        return video


def _decode_audio(source: av.container.InputContainer, start_s: float) -> Iterator[av.AudioFrame]:
    """Yield the audio of `source` with timestamps relative to `start_s`, up to the first decoding error."""
    last_pts = -1
    resampler = av.AudioResampler("fltp", "stereo", 48_000)
    with suppress(av.FFmpegError, ValueError, IndexError):
        for decoded in source.decode(audio=0):
            for frame in resampler.resample(decoded):
                if frame.pts is not None and frame.time_base:
                    frame.pts -= round(start_s / frame.time_base)
                    if frame.pts > last_pts:
                        last_pts = frame.pts
                        yield frame
