"""An evaluation: the selection of its items, and its results."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Self

from callguard.errors import CallguardError
from callguard.evaluation.conditions import CLEAN, CONDITIONS
from callguard.evaluation.item import Item
from callguard.evaluation.media_loader import is_still
from callguard.evaluation.metrics import Metrics, compute_metrics
from callguard.evaluation.outcomes import ItemResult
from callguard.evaluation.replay import Replayer
from callguard.inference.model_set import ModelSet


def select_items(
    items: Sequence[Item], split: str | None = None, sources: Sequence[str] = (), only: str | None = None
) -> tuple[str, list[Item]]:
    """Return a split's name and those of its `items` that match `sources` and `only`. Default: `test`, else `all`."""
    splits = {item.split for item in items}
    split = split or ("test" if "test" in splits else "all")
    selected = [item for item in items if split in ("all", item.split)]
    if not selected:
        raise CallguardError(f"The data has no {split} split, only: {', '.join(sorted(splits))}.")
    known_sources = {item.source for item in selected}
    if unknown := [source for source in sources if source not in known_sources]:
        source_names = ", ".join(sorted(known_sources - {""})) or "none"
        raise CallguardError(f"The split {split!r} has no source {unknown[0]!r}; its sources are: {source_names}.")
    selected = [item for item in selected if not sources or item.source in sources]
    if only:
        selected = [item for item in selected if is_still(item.path) == (only == "stills")]
    if not selected:
        raise CallguardError(f"The chosen part of the data has no {only}.")
    return split, selected


@dataclass(frozen=True)
class Evaluation:
    """`results` and `metrics` are keyed by medium (`clips` or `stills`), and then by condition."""

    models: ModelSet
    data: Path
    split: str
    results: dict[str, dict[str, list[ItemResult]]]
    metrics: dict[str, dict[str, Metrics]]
    errors: list[str]
    """The errors of unreadable items, which are excluded from the metrics."""
    overlap_warning: str | None
    """Set if the models were trained or calibrated on some of the items."""

    @classmethod
    def from_results(
        cls, results: Iterable[ItemResult], models: ModelSet, data: Path, split: str, overlap_warning: str | None
    ) -> Self:
        """Return the evaluation with every metric computed from `results`."""
        media: defaultdict[str, dict[str, list[ItemResult]]] = defaultdict(dict)
        errors: dict[str, None] = {}
        for each in results:
            if error := each.result.error:
                errors[error if each.result.source in error else f"{each.result.source}: {error}"] = None
            else:
                media["stills" if each.is_image else "clips"].setdefault(each.condition, []).append(each)
        if not media:
            raise CallguardError(
                f"Nothing could be measured: {next(iter(errors), 'a codec needs clips, and there are only stills.')}"
            )
        get_scores = partial(Replayer.from_models(models).get_frame_scores, calibration=models.primary.card.calibration)
        metrics = {
            medium: {
                name: compute_metrics(subset, get_scores, () if name == CLEAN else conditions.get(CLEAN, ()))
                for name, subset in conditions.items()
            }
            for medium, conditions in sorted(media.items())
        }
        return cls(models, data, split, dict(media), metrics, list(errors), overlap_warning)

    @property
    def conditions(self) -> dict[str, str]:
        """The description of each condition that was run."""
        return {name: CONDITIONS[name].description for names in self.metrics.values() for name in names}

    def as_json(self) -> dict[str, object]:
        """Return the contents of `result.json`."""
        return {
            "format_version": 1,
            "model": self.models.version,
            "calibration": self.models.primary.card.calibration.model_dump(),
            "data": str(self.data),
            "split": self.split,
            "conditions": self.conditions,
            "figures": {
                medium: {name: asdict(each) for name, each in conditions.items()}
                for medium, conditions in self.metrics.items()
            },
            "overlap_warning": self.overlap_warning,
            "errors": self.errors,
            "items": [
                _format_item(each) for names in self.results.values() for subset in names.values() for each in subset
            ],
        }


def _format_item(each: ItemResult) -> dict[str, object]:
    fields = each.result.as_json()
    keys = ("verdict", "score", "first_warning_s", "scored_s", "duration_s", "reasons", "damage")
    labels = asdict(each.item) | {"path": str(each.item.path), "condition": each.condition}
    return labels | {key: fields[key] for key in keys}
