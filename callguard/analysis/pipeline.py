"""The one pipeline: track, crop, score, smooth.

with Pipeline("camera", model.card) as pipeline:
    for frame in sample_frames(frames):
        for event in pipeline.process_frame(frame, scorer):
            ...
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from callguard.analysis.events import Box, Event, FaceReport, FrameChecked, State, WarningChanged
from callguard.analysis.face_registry import FaceRegistry
from callguard.analysis.face_state import STATIC_REASON, FaceMeasurement, FaceState
from callguard.analysis.fusion import Fusion
from callguard.analysis.large_requests import LargeRequest
from callguard.faces.crop import crop_face
from callguard.faces.interlacing import deinterlace_if_combed
from callguard.faces.pose import get_yaw_deg
from callguard.faces.quality import QualityIssue, get_quality_issue
from callguard.faces.tracker import MAX_FACES, Face, FaceTracker
from callguard.inference.card import Card
from callguard.inference.scorer import Scorer
from callguard.media.frame import Frame

FACES_PER_FRAME = 6
"""The CPU budget. More faces are scored round-robin, so that 25 are each scored at least once a second."""
LARGE_INTERVAL_S = 1.0
"""Media time between the large model's scores, when it runs synchronously."""
MIN_TURN_DEG = 20.0
"""The yaw from which a face counts as turned."""


class FaceObserver(Protocol):
    """Measures one face in every frame, during a challenge."""

    def update(self, frame: Frame, faces: Sequence[tuple[FaceState, Face]]) -> None:
        """Receive the visible `faces` of `frame`, before they are scored."""

    def is_valid_evidence(self, measurement: FaceMeasurement) -> bool:
        """Return whether `measurement` may reach the smoother."""


@dataclass(frozen=True)
class PreparedFrame:
    """A frame that has been tracked and cropped, and awaits its scores."""

    frame: Frame
    visible: list[FaceState]
    to_score: list[FaceMeasurement]
    unscored: list[FaceMeasurement]


class Pipeline:
    """Analyses one stream. Give it the frames that a `Sampler` selects.

    `card` is the small model's, and `large_card` the large model's, if that is in use.

    A stream is one participant's camera unless `gallery` is set. On a camera a warning stays open while the face is
    not visible, and a lost face's evidence passes to the next to appear, so that leaving the view clears nothing. In a
    gallery (a screen, a recording) an unknown face is another person, with no evidence; a warned face that leaves is
    reported as not visible until its track expires, and its warning is then cleared.

    `warned` and `first_id` resume a stream that another pipeline began. With `is_image`, both models score every face
    of the one frame. A `tracker` that is passed in is reset, and is not closed. `on_measurement` receives each face's
    raw result, and makes low-quality crops be scored too. `on_face_removed` receives each face's final state.
    """

    def __init__(
        self,
        name: str,
        card: Card,
        *,
        large_card: Card | None = None,
        gallery: bool = False,
        warned: Sequence[FaceReport] = (),
        first_id: int = 1,
        faces_per_frame: int = FACES_PER_FRAME,
        is_image: bool = False,
        tracker: FaceTracker | None = None,
        on_measurement: Callable[[FaceMeasurement], None] | None = None,
        on_face_removed: Callable[[FaceState], None] = lambda _: None,
    ) -> None:
        self.name = name
        self.observer: FaceObserver | None = None
        """Set while a face is being verified."""
        self._is_any_face_turned = False
        self._card, self._large_card, self._is_image = card, large_card, is_image
        self._on_measurement, self._on_face_removed = on_measurement, on_face_removed
        self._faces_per_frame = MAX_FACES if is_image else faces_per_frame
        self._owns_tracker = tracker is None
        self._tracker = tracker or FaceTracker()
        self._tracker.reset()
        self._registry = FaceRegistry(self._tracker, self._create_face, gallery, warned, first_id)
        self._turns = itertools.count(1)
        self._large_due_s = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the stream, and remove every face."""
        for face in self._registry.remove_all_faces():
            self._on_face_removed(face)
        if self._owns_tracker:
            self._tracker.close()

    def process_frame(self, frame: Frame, scorer: Scorer, large_scorer: Scorer | None = None) -> list[Event]:
        """Return the events of `frame`, the last of which is its `FrameChecked`.

        `large_scorer` runs synchronously, on one face per `LARGE_INTERVAL_S`, so the result is deterministic.
        """
        return process_batch([(self, frame)], scorer, large_scorer)

    @property
    def needs_every_frame(self) -> bool:
        """Whether a face is unsettled, turned, absent or being verified. A swap flickers during turns and occlusion."""
        is_any_unsettled = any(face.was_absent or not face.smoother.is_settled for face in self._registry.faces)
        return is_any_unsettled or self._is_any_face_turned or self.observer is not None

    def get_large_priority(self) -> float | None:
        """Return the priority of the face that `take_large_request` would choose, or None. Higher goes first."""
        return max((priority for priority, _ in self._rank_large_candidates()), default=None)

    def take_large_request(self) -> LargeRequest | None:
        """Return a crop of the face that most needs the large model, or None if no face has a new usable frame."""
        best = max(self._rank_large_candidates(), key=lambda ranked: ranked[0], default=None)
        return best[1].large_slot.take_request(self._large_card.crop) if best and self._large_card else None

    def _rank_large_candidates(self) -> Iterator[tuple[float, FaceState]]:
        for face in self._registry.faces:
            is_undecided = face.smoother.state in (State.CHECKING, State.CANNOT_TELL)
            if (priority := face.large_slot.get_priority(is_undecided=is_undecided)) is not None:
                yield priority, face

    def _create_face(self, face_id: int, box: Box, has_warning: bool) -> FaceState:
        fusion = Fusion.from_card(self._large_card)
        return FaceState(face_id, box, self._card.calibration, fusion, has_warning=has_warning)

    def _prepare_frame(self, frame: Frame) -> PreparedFrame:
        visible = self._registry.track_faces(frame, reuse_meshes=not self.observer)
        self._is_any_face_turned = any(abs(get_yaw_deg(face.points)) > MIN_TURN_DEG for _, face in visible)
        if self.observer:
            self.observer.update(frame, visible)
        prepared = PreparedFrame(frame, [state for state, _ in visible], [], [])
        for state, face in sorted(visible, key=lambda pair: pair[0].turn):
            if len(prepared.to_score) == self._faces_per_frame:
                break
            if not (self.observer or state.was_absent or state.smoother.needs_sample(frame.display_time_s)):
                continue
            image = deinterlace_if_combed(frame.image, face.points)
            crop = crop_face(image, face.points, self._card.crop)
            issue = STATIC_REASON if state.is_static else get_quality_issue(crop, face.points)
            # A challenge asks for occlusion and profiles, and its observer has its own rule for them.
            if not issue and not self.observer and state.occlusion_gate.check_face(image, face, frame.display_time_s):
                issue = QualityIssue.OCCLUDED
            # A low-quality crop's score is only reported, so it must not use the budget of the usable faces.
            is_reported = self._on_measurement and (len(visible) <= self._faces_per_frame or not state.turn)
            queue = prepared.to_score if not issue or is_reported else prepared.unscored
            queue.append(FaceMeasurement(state.id, frame.display_time_s, None, None, issue, crop, face.points))
            state.turn = next(self._turns)
        return prepared

    def _update_face_states(
        self, prepared: PreparedFrame, scored: list[FaceMeasurement], large_scorer: Scorer | None
    ) -> Iterator[Event]:
        time_s, visible = prepared.frame.time_s, {face.id: face for face in prepared.visible}
        accepted = []
        for measurement in scored + prepared.unscored:
            face = visible[measurement.face_id]
            if self.observer and not self.observer.is_valid_evidence(measurement):
                face.was_absent = True
                continue
            accepted.append((face, measurement))
            if self._large_card and not measurement.quality_issue:
                face.large_slot.set_candidate(prepared.frame.image, measurement.points, measurement.time_s)
        if large_scorer:
            self._run_large_model(large_scorer, time_s)
        for face, measurement in accepted:
            measurement = replace(measurement, large_logit=face.large_slot.take_result(), after_absence=face.was_absent)
            had_warning = face.smoother.has_warning
            face.add_measurement(measurement)
            if self._on_measurement:
                self._on_measurement(measurement)
            if face.smoother.has_warning != had_warning:
                yield WarningChanged(self.name, time_s, face.create_report(), "cleared" if had_warning else "raised")
        for face in self._registry.remove_expired_faces(time_s):
            self._on_face_removed(face)
            if face.smoother.has_warning:
                yield WarningChanged(self.name, time_s, face.create_expiry_report(), "cleared")
        hidden = [face for face in self._registry.faces if face.id not in visible and face.smoother.has_warning]
        reports = [face.create_report(is_visible=face.id in visible) for face in prepared.visible + hidden]
        yield FrameChecked(self.name, time_s, tuple(reports), self._get_model_names(prepared.frame.display_time_s))

    def _run_large_model(self, large_scorer: Scorer, time_s: float) -> None:
        if time_s >= self._large_due_s and (
            requests := take_large_requests([self], MAX_FACES if self._is_image else 1)
        ):
            is_late = time_s - self._large_due_s > LARGE_INTERVAL_S / 2
            self._large_due_s = (time_s if is_late else self._large_due_s) + LARGE_INTERVAL_S
            logits = large_scorer.score(np.stack([request.crop for request in requests])).logits
            for request, logit in zip(requests, logits.tolist(), strict=True):
                request.set_result(logit)

    def _get_model_names(self, time_s: float) -> tuple[str, ...]:
        if self._large_card and any(face.smoother.fuser.has_large_logit(time_s) for face in self._registry.faces):
            return self._card.name, self._large_card.name
        return (self._card.name,)


def process_batch(
    frames: Sequence[tuple[Pipeline, Frame]], scorer: Scorer, large_scorer: Scorer | None = None
) -> list[Event]:
    """Return the events of one frame of each pipeline. `scorer` scores the faces of all `frames` as one batch."""
    batch = [(pipeline, pipeline._prepare_frame(frame)) for pipeline, frame in frames]
    logits: Iterator[tuple[float, float | None]] = iter(())
    if crops := [measurement.crop for _, prepared in batch for measurement in prepared.to_score]:
        scores = scorer.score(np.stack(crops))
        kind_logits = [None] * len(crops) if scores.kind_logits is None else scores.kind_logits.tolist()
        logits = zip(scores.logits.tolist(), kind_logits, strict=True)
    events: list[Event] = []
    for pipeline, prepared in batch:
        pairs = zip(prepared.to_score, logits, strict=False)
        scored = [replace(each, logit=logit, kind_logit=kind_logit) for each, (logit, kind_logit) in pairs]
        events += pipeline._update_face_states(prepared, scored, large_scorer)
    return events


def take_large_requests(pipelines: Iterable[Pipeline], max_count: int = 1) -> list[LargeRequest]:
    """Return crops of the `max_count` faces, across `pipelines`, that most need the large model."""
    ranked = [(priority, each) for each in pipelines for priority, _ in each._rank_large_candidates()]
    ranked.sort(key=lambda pair: pair[0], reverse=True)
    return [request for _, pipeline in ranked[:max_count] if (request := pipeline.take_large_request())]
