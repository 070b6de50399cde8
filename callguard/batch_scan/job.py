"""Scans one file in a worker: with progress, and on request a history, incidents and an annotated video."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from callguard.analysis.events import Event, FrameChecked, State, WarningChanged
from callguard.analysis.scan_result import ScanResult
from callguard.errors import CallguardError

if TYPE_CHECKING:
    from callguard.analysis.scanner import Scanner
    from callguard.batch_scan.history import ScanHistory
    from callguard.incidents.stream_recorder import IncidentDraft
    from callguard.media.file_reader import Recording
    from callguard.media.frame import Frame
    from callguard.workers.scan_pool import ProgressCallback


@dataclass(frozen=True)
class ScanOptions:
    """What to produce in addition to the result."""

    collect_history: bool = False
    collect_incidents: bool = False
    annotated_path: Path | None = None
    decoder_thread_count: int = 1


@dataclass(frozen=True)
class FileScan:
    """The output of `scan_file`. `history` and `media_format` are set with `collect_history`."""

    result: ScanResult
    history: ScanHistory | None = None
    media_format: str | None = None
    incidents: list[IncidentDraft] = field(default_factory=list)


def scan_file(options: ScanOptions, scanner: Scanner, path: Path, on_progress: ProgressCallback) -> FileScan:
    """Return the scan of `path`, made in one pass. `on_progress` receives the completed fraction."""
    # Only the worker needs these, so importing them here shortens the start of the parent process.
    from callguard.batch_scan.annotated_video import AnnotatedVideo
    from callguard.batch_scan.file_info import read_media_format
    from callguard.batch_scan.history import ScanHistory

    history = ScanHistory(scanner.card, scanner.large_card) if options.collect_history else None
    detector = None
    if options.collect_incidents:
        from callguard.incidents.stream_recorder import IncidentDetector  # It loads aiohttp.

        detector = IncidentDetector()
    incidents: list[IncidentDraft] = []
    recent_frames: deque[Frame] = deque(maxlen=2)  # The sampler selects the newest frame or its predecessor.
    last_check = FrameChecked("", 0.0, ())

    def handle_event(event: Event) -> None:
        nonlocal last_check
        if isinstance(event, FrameChecked):
            last_check = event
            if history:
                history.add_frame(min(recent_frames, key=lambda frame: abs(frame.time_s - last_check.time_s)), event)
        if history:
            history.handle_event(event)
        if detector and (draft := detector.handle_event(event, getattr(event, "time_s", last_check.time_s))):
            incidents.append(draft)

    def read_frames(recording: Recording) -> Iterator[Frame]:
        with ExitStack() as stack:
            video = None
            if options.annotated_path and recording.track_index == 0:
                if recording.is_image:
                    raise CallguardError(f"{path} is an image, and --annotate needs a video: use --report.")
                video = stack.enter_context(AnnotatedVideo(options.annotated_path, path))
            for frame in recording.frames():
                recent_frames.append(frame)
                yield frame
                if video:  # If the frame was sampled, it has been analysed by now.
                    video.write_frame(frame, last_check.faces)
                fraction = min(frame.time_s / recording.duration_s, 1) if recording.duration_s else 0
                on_progress((recording.track_index + fraction) / recording.track_count)

    result = scanner.scan_file(
        path,
        threads=options.decoder_thread_count,
        on_measurement=history.add_measurement if history else None,
        on_event=handle_event,
        wrap_frames=read_frames,
    )
    if not result.duration_s:  # An image is classified after its only frame, with no event.
        faces = {face.id: face for face in last_check.faces}
        for face in (face for face in result.faces if face.verdict is State.SUSPECT and face.id in faces):
            report = replace(faces[face.id], state=face.verdict, score=face.score, reasons=face.reasons)
            handle_event(WarningChanged(last_check.stream, 0.0, report, "raised"))
    return FileScan(result, history, read_media_format(path) if history else None, incidents)
