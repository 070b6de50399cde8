"""Scans labelled items on every core, and records each face's raw logits.

The workers are spawned, so a calling script needs the `if __name__ == "__main__"` guard.
"""

import os
import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from callguard.analysis.events import Event, WarningChanged
from callguard.analysis.face_state import KIND_REASONS, FaceMeasurement
from callguard.analysis.scan_result import ScanResult, get_primary_faces
from callguard.analysis.scanner import Scanner
from callguard.errors import CallguardError
from callguard.evaluation.codec_simulation import CodecSimulator
from callguard.evaluation.conditions import CLEAN, Condition, find_condition
from callguard.evaluation.item import Item
from callguard.evaluation.media_loader import open_media
from callguard.faces.crop import RgbImage, get_bounding_square
from callguard.faces.tracker import FaceTracker
from callguard.inference.cache import CacheEntry
from callguard.inference.model import Model
from callguard.inference.model_set import ModelSet
from callguard.inference.openvino.scorer import FeatureRecordingScorer
from callguard.inference.scorer import Backend
from callguard.media.frame import Frame
from callguard.media.sampler import sample_frames
from callguard.workers.scan_pool import ProgressCallback, ScanJob, ScanPool

Case: TypeAlias = tuple[Condition, Item]

_FACE_IMAGE_PX = 160


class Sample(NamedTuple):
    """One face in one sampled frame. The logits are raw, and None if that model did not score it."""

    time_s: float
    logit: float | None
    kind_logit: float | None = None
    quality_issue: str | None = None
    large_logit: float | None = None
    after_absence: bool = False


@dataclass(frozen=True)
class ItemResult:
    """The scan of one item under one condition. An unreadable item has the verdict `error`."""

    item: Item
    condition: str
    result: ScanResult
    """As `callguard scan` gives it, except that a warning names its kind regardless of the card."""
    is_image: bool = False
    faces: dict[int, list[Sample]] = field(default_factory=dict)
    """By the ids in `result.faces`. Replaying a face's samples through a `Smoother` gives its result, without cues."""
    warning_count: int = 0
    bits_per_pixel: float | None = None
    face_image: bytes | None = None
    """If requested, a JPEG of the highest-scoring crop."""
    features: dict[float, NDArray[np.float32]] = field(default_factory=dict)
    """With a `FeatureRecordingScorer`, the large model's features, by `Sample.large_logit`."""

    @property
    def samples(self) -> list[Sample]:
        """The samples of the item's most suspect face."""
        faces = get_primary_faces(self.result.faces)
        return self.faces.get(faces[0].id, []) if faces else []

    @property
    def is_named_swap(self) -> bool | None:
        """Whether the warning named a swap rather than a reenactment, or None if it named neither."""
        return next((reason == KIND_REASONS[0] for reason in self.result.reasons if reason in KIND_REASONS), None)


def scan_items(items: Iterable[Item], model: Path | None, condition: str = CLEAN) -> Iterator[ItemResult]:
    """Yield the result of each of `items` under `condition`, in order. `model` is a `--model` value."""
    return scan_cases([(find_condition(condition), item) for item in items], ModelSet.open(model))


def scan_cases(
    cases: Sequence[Case],
    models: ModelSet,
    *,
    backend: Backend = "auto",
    jobs: int | None = None,
    face_images: bool = False,
    cache_directory: Path | None = None,
) -> Iterator[ItemResult]:
    """Yield the result of each of `cases`, in order, from `jobs` processes. A codec is not applied to a still.

    Results are stored in `cache_directory`, if given, and those already there are reused.
    """
    keys = [repr((models.version, condition.name, item)) for condition, item in cases]
    entries = [CacheEntry.from_key(key, ".scan", cache_directory) if cache_directory else None for key in keys]
    cached = [entry.read() if entry else None for entry in entries]
    pending = [
        ScanJob(str(item.path), partial(_scan_item, condition, item, face_images))
        for (condition, item), content in zip(cases, cached, strict=True)
        if not content
    ]
    models = ModelSet(_enable_kind_naming(models.small), models.large and _enable_kind_naming(models.large))
    with closing(ScanPool(models, backend, processes=jobs).map(pending)) as results:
        for (condition, item), entry, content in zip(cases, entries, cached, strict=True):
            result = pickle.loads(content) if content else next(results)
            if isinstance(result, CallguardError):
                result = ItemResult(item, condition.name, ScanResult(str(item.path), "error", error=str(result)))
            elif entry and not content:
                entry.write(pickle.dumps(result))
            yield result


def _enable_kind_naming(model: Model) -> Model:
    calibration = model.card.calibration.model_copy(update={"names_kind": True})
    return replace(model, card=model.card.model_copy(update={"calibration": calibration}))


def _scan_item(
    condition: Condition, item: Item, face_images: bool, scanner: Scanner, path: Path, _: ProgressCallback
) -> ItemResult:
    recorder, simulator = _SampleRecorder(), None
    with open_media(path) as recording:
        is_image, frames = recording.is_image, recording.frames()
        if condition.name == CLEAN and not path.is_dir():
            result = scanner.scan_file(path, on_measurement=recorder.add_measurement, on_event=recorder.handle_event)
        else:
            face_px = _measure_face_size(scanner.tracker, path)
            if condition.codec and not is_image:
                simulator = CodecSimulator(condition.codec, condition.bits_per_pixel, face_px)
                frames = simulator.received(frames)
            frames = sample_frames(frames)
            if (transform := condition.transform) and face_px:
                rng = np.random.default_rng(zlib.crc32(os.fsencode(item.path.name)))
                frames = (Frame(transform(frame.image, face_px, rng), frame.time_s) for frame in frames)
            result = scanner.scan_frames(
                frames,
                str(item.path),
                is_image=is_image,
                sample=False,
                on_measurement=recorder.add_measurement,
                on_event=recorder.handle_event,
            )
            result = replace(result, damage=recording.damage)
    large_scorer = scanner.large_scorer
    return ItemResult(
        item,
        condition.name,
        result,
        is_image,
        dict(recorder.faces),
        recorder.warning_count,
        simulator.bits_per_pixel if simulator else None,
        recorder.encode_face_image() if face_images else None,
        large_scorer.take_features() if isinstance(large_scorer, FeatureRecordingScorer) else {},
    )


def _measure_face_size(tracker: FaceTracker, path: Path) -> float:
    """Return the size in pixels of the largest face in the first frame of `path` that has one, or 0."""
    tracker.reset()
    with open_media(path) as recording:
        for frame in sample_frames(recording.frames()):
            if faces := tracker.update(frame.image, frame.time_s):
                return max(get_bounding_square(face.points).side_px for face in faces)
    return 0.0


class _SampleRecorder:
    """Collects the callbacks of one scan."""

    def __init__(self) -> None:
        self.faces: defaultdict[int, list[Sample]] = defaultdict(list)
        self.warning_count = 0
        self._highest: tuple[float, RgbImage] | None = None

    def add_measurement(self, measurement: FaceMeasurement) -> None:
        self.faces[measurement.face_id].append(Sample(*(getattr(measurement, name) for name in Sample._fields)))
        if measurement.logit is not None and (self._highest is None or measurement.logit > self._highest[0]):
            self._highest = measurement.logit, measurement.crop

    def handle_event(self, event: Event) -> None:
        self.warning_count += isinstance(event, WarningChanged) and event.change == "raised"

    def encode_face_image(self) -> bytes | None:
        if self._highest is None:
            return None
        image = cv2.resize(self._highest[1], (_FACE_IMAGE_PX, _FACE_IMAGE_PX), interpolation=cv2.INTER_AREA)
        return cv2.imencode(".jpg", image[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
