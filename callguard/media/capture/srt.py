"""SRT, which PyAV's wheels lack. The system's FFmpeg receives it and remuxes the video without decoding it."""

import atexit
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE
from typing import IO

from callguard.errors import CallguardError

_PROBE_DURATION_US = "500000"


def _require_ffmpeg() -> None:
    with suppress(OSError):
        result = subprocess.run(["ffmpeg", "-protocols"], stdin=DEVNULL, capture_output=True)
        if b"srt" in result.stdout.split():
            return
    raise CallguardError("SRT needs the program `ffmpeg`, built with libsrt, on the PATH: install FFmpeg.")


def _format_playlist(url: str, read_timeout_s: float) -> bytes:
    """Return a concat playlist of `url`. On the command line, other users could read its passphrase."""
    quoted = url.replace("'", r"'\''").replace("\n", "%0A").replace("\r", "%0D")
    options = f"option rw_timeout {round(read_timeout_s * 1e6)}\noption analyzeduration {_PROBE_DURATION_US}\n"
    return os.fsencode(f"file '{quoted}'\n{options}")


@contextmanager
def open_receiver(url: str, read_timeout_s: float) -> Iterator[IO[bytes]]:
    """Yield a pipe of the video at `url` as MPEG-TS. It ends on disconnection, or after `read_timeout_s` of silence."""
    _require_ffmpeg()
    command = [
        *("ffmpeg", "-nostdin", "-protocol_whitelist", "pipe,srt", "-analyzeduration", _PROBE_DURATION_US),
        *("-f", "concat", "-safe", "0", "-i", "pipe:0", "-map", "0:v:0", "-c", "copy"),
        "-copyinkf",  # Otherwise the wait for a keyframe would count as a stall.
        *("-flush_packets", "1", "-omit_video_pes_length", "0", "-f", "mpegts", "pipe:1"),
    ]
    # Its log messages contain the URL with the passphrase.
    with subprocess.Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as ffmpeg:
        assert ffmpeg.stdin and ffmpeg.stdout
        atexit.register(ffmpeg.kill)  # The reader thread may still be blocked when the command exits.
        try:
            with suppress(BrokenPipeError), ffmpeg.stdin:
                ffmpeg.stdin.write(_format_playlist(url, read_timeout_s))
            yield ffmpeg.stdout
        finally:
            ffmpeg.kill()
            atexit.unregister(ffmpeg.kill)
