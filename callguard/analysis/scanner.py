"""The default pipeline over a whole recording.

with open_scorer(model) as scorer, Scanner(model.card, scorer) as scanner:
    measurements = []
    result = scanner.scan_file(path, on_measurement=measurements.append)
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self, TypeAlias

from callguard.analysis.events import Event, FrameChecked, State, apply_cues, get_worst_state
from callguard.analysis.face_state import FaceMeasurement, FaceState
from callguard.analysis.fusion import Fusion
from callguard.analysis.pipeline import Pipeline
from callguard.analysis.scan_result import FaceResult, ScanResult, Verdict, get_primary_faces
from callguard.analysis.smoother import (
    INCONCLUSIVE_REASON,
    INSUFFICIENT_COVERAGE_REASON,
    MAX_SAMPLE_SPAN_S,
    classify_image,
)
from callguard.errors import CallguardError
from callguard.faces.tracker import FaceTracker
from callguard.inference.card import Card
from callguard.inference.scorer import Scorer
from callguard.media.file_reader import Recording, open_recording
from callguard.media.frame import Frame
from callguard.media.sampler import sample_frames

OnMeasurement: TypeAlias = Callable[[FaceMeasurement], None] | None
OnEvent: TypeAlias = Callable[[Event], None] | None

INCOMPLETE_FILE_REASON = "part of the file could not be read"


class Scanner:
    """Scans recordings one after another, with one tracker. `card` and `scorer` are the small model's.

    As a context manager it closes its tracker, which it creates unless `tracker` is given.

    `on_measurement` receives each face's raw logits, quality issue and crop whenever it is measured. Replaying one
    face's measurements through a `Smoother` gives that face's result exactly, except for its cues.
    """

    def __init__(
        self, card: Card, scorer: Scorer, large_scorer: Scorer | None = None, tracker: FaceTracker | None = None
    ) -> None:
        self.card, self._scorer, self.large_scorer = card, scorer, large_scorer
        self.large_card = large_scorer.model.card if large_scorer else None
        self.tracker = tracker or FaceTracker()
        """Free for other uses between scans."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.tracker.close()

    def scan_file(
        self,
        path: Path | str,
        *,
        threads: int = 1,
        on_measurement: OnMeasurement = None,
        on_event: OnEvent = None,
        wrap_frames: Callable[[Recording], Iterable[Frame]] = lambda recording: recording.frames(),
    ) -> ScanResult:
        """Return the result of the image, or of every video track, at `path`. Raise `CallguardError` if unreadable.

        `threads` is the decoder's thread count. `wrap_frames` is called for each track, and returns its frames.
        """
        accumulator = ScanAccumulator(self, on_measurement, on_event)
        track_index, track_count = 0, 1
        while track_index < track_count:
            try:
                with open_recording(Path(path), threads=threads, track_index=track_index) as recording:
                    track_count = recording.track_count
                    self._scan_track(sample_frames(wrap_frames(recording)), str(path), recording.is_image, accumulator)
                accumulator.add_damage(recording.damage, is_incomplete=recording.is_incomplete)
            except CallguardError:
                if not track_index:
                    raise
                accumulator.add_damage("one of the file's video tracks could not be read", is_incomplete=True)
            track_index += 1
        return accumulator.create_result(str(path))

    def scan_frames(
        self,
        frames: Iterable[Frame],
        source: str = "",
        *,
        is_image: bool = False,
        sample: bool = True,
        on_measurement: OnMeasurement = None,
        on_event: OnEvent = None,
    ) -> ScanResult:
        """Return the result of `frames`, which are in order of time. Unset `sample` if they are sampled already."""
        accumulator = ScanAccumulator(self, on_measurement, on_event)
        self._scan_track(sample_frames(frames) if sample else frames, source, is_image, accumulator)
        return accumulator.create_result(source)

    def _scan_track(
        self, samples: Iterable[Frame], source: str, is_image: bool, accumulator: "ScanAccumulator"
    ) -> None:
        with Pipeline(
            source,
            self.card,
            large_card=self.large_card,
            gallery=True,
            first_id=accumulator.start_track(is_image=is_image),
            is_image=is_image,
            tracker=self.tracker,
            on_measurement=accumulator.add_measurement,
            on_face_removed=accumulator.add_face,
        ) as pipeline:
            for frame in samples:
                for event in pipeline.process_frame(frame, self._scorer, self.large_scorer):
                    accumulator.handle_event(event)


class ScanAccumulator:
    """Builds one recording's result from the output of its tracks' pipelines, which it forwards to the callbacks."""

    def __init__(self, scanner: Scanner, on_measurement: OnMeasurement, on_event: OnEvent) -> None:
        self._calibration, self._fusion = scanner.card.calibration, Fusion.from_card(scanner.large_card)
        self._on_measurement, self._on_event = on_measurement, on_event
        self._faces: list[FaceResult] = []
        self._image_measurements: dict[int, FaceMeasurement] = {}
        self._damage: str | None = None
        self._is_image = self._is_incomplete = self._was_frame_scored = False
        self._is_frame_scored: bool | None = None
        """None until the current frame has a measurement. A settled face is measured in every other frame."""
        self._time_s: float | None = None
        self._duration_s = self._seen_s = self._scored_s = self._track_scored_s = 0.0

    def start_track(self, *, is_image: bool) -> int:
        """Begin the next track, and return the first unused face id."""
        self._is_image, self._time_s, self._track_scored_s = is_image, None, 0.0
        return max((face.id for face in self._faces), default=0) + 1

    def add_damage(self, damage: str | None, *, is_incomplete: bool) -> None:
        """Record a track's `damage`. With `is_incomplete`, the verdict is `suspect` or `cannot_tell`."""
        self._damage = self._damage or damage
        self._is_incomplete |= is_incomplete

    def add_measurement(self, measurement: FaceMeasurement) -> None:
        """Record one face's `measurement`."""
        self._is_frame_scored = self._is_frame_scored or not measurement.quality_issue
        if self._is_image:
            self._image_measurements[measurement.face_id] = measurement
        if self._on_measurement:
            self._on_measurement(measurement)

    def handle_event(self, event: Event) -> None:
        """Advance the recording's clocks if `event` ends a frame."""
        if isinstance(event, FrameChecked):
            span_s = 0.0 if self._time_s is None else min(event.time_s - self._time_s, MAX_SAMPLE_SPAN_S)
            self._seen_s += span_s * any(face.in_sight and not face.background for face in event.faces)
            if self._is_frame_scored is None:
                self._is_frame_scored = self._was_frame_scored and any(face.in_sight for face in event.faces)
            self._track_scored_s += span_s * self._is_frame_scored
            self._scored_s = max(self._scored_s, self._track_scored_s)
            self._duration_s = max(self._duration_s, event.time_s)
            self._time_s, self._was_frame_scored, self._is_frame_scored = event.time_s, self._is_frame_scored, None
        if self._on_event:
            self._on_event(event)

    def add_face(self, face: FaceState) -> None:
        """Record the final state of `face`."""
        smoother, cues = face.smoother, face.cue_detector.detected_cues
        verdict, reason, first_warning_s = smoother.verdict, smoother.verdict_reason, smoother.first_warning_s
        if (measurement := self._image_measurements.get(face.id)) and measurement.logit is not None:
            calibration, logit = self._calibration, measurement.logit
            if self._fusion and measurement.large_logit is not None:
                calibration, logit = self._fusion.calibration, self._fusion.fuse_logits(logit, measurement.large_logit)
            verdict = classify_image(calibration, logit, measurement.quality_issue)
            reason = measurement.quality_issue or (INCONCLUSIVE_REASON if verdict is State.CANNOT_TELL else None)
            first_warning_s = 0.0 if verdict is State.SUSPECT else None
        reasons = face.warning_reasons if verdict is State.SUSPECT else (reason,) if reason else ()
        self._faces.append(
            FaceResult(
                id=face.id,
                verdict=apply_cues(cues, verdict),
                score=smoother.overall_score,
                first_warning_s=first_warning_s,
                first_seen_s=face.first_seen_s or 0.0,
                last_seen_s=face.last_seen_s,
                seen_s=smoother.seen_s,
                scored_s=smoother.scored_s,
                reasons=reasons + tuple(cue.reason for cue in cues),
                cues=cues,
                background=face.is_background and verdict is State.CANNOT_TELL,
            )
        )

    def create_result(self, source: str) -> ScanResult:
        """Return the result, in which the worst primary face sets the verdict."""
        faces = tuple(sorted(self._faces, key=lambda face: face.id))
        primary = get_primary_faces(faces)
        verdict: Verdict = get_worst_state(face.verdict for face in primary).value if faces else "no_face"  # type: ignore[assignment]
        reasons = [reason for face in primary if face.verdict == verdict for reason in face.reasons]
        if verdict != "suspect" and self._is_incomplete:
            verdict, reasons = "cannot_tell", [*reasons, INCOMPLETE_FILE_REASON]
        elif verdict == "no_signs" and sum(face.scored_s for face in primary) < self._seen_s / 2:
            verdict, reasons = "cannot_tell", [INSUFFICIENT_COVERAGE_REASON]  # Brief tracks fill most of the time.
        warning_times_s = [face.first_warning_s for face in faces if face.first_warning_s is not None]
        return ScanResult(
            source=source,
            verdict=verdict,
            score=max((face.score for face in primary if face.score is not None), default=None),
            first_warning_s=min(warning_times_s, default=None),
            scored_s=self._scored_s,
            faces=faces,
            duration_s=self._duration_s,
            reasons=tuple(dict.fromkeys(reasons)),
            damage=self._damage,
        )
