"""Turns exported weights into a complete model directory: quantises, scans, calibrates, and writes the cards."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from callguard.errors import CallguardError
from callguard.evaluation.conditions import CLEAN, find_condition
from callguard.evaluation.item import Item
from callguard.evaluation.media_loader import is_still
from callguard.evaluation.outcomes import ItemResult, scan_cases
from callguard.evaluation.replay import Replayer
from callguard.evaluation.training_record import RECORD_FILE
from callguard.inference.card import Calibration, Card
from callguard.inference.model import CARD_FILE, PROFILE_FILE, BatchProfile, Model, write_json_record
from callguard.inference.model_set import ModelSet
from callguard.inference.openvino import int8
from callguard.inference.scorer import Backend, Crops
from callguard.training.calibration import (
    MIN_REAL_GROUPS,
    CalibrationFit,
    ResultsByCondition,
    fit_calibration,
    fit_fusion_weight,
)
from callguard.training.cross_validation import estimate_tail_logit
from callguard.training.quantisation import MIN_CROPS, calibrate_int8
from callguard.training.recipe import CalibrationSettings


def export_model(card: Card, crops: Crops, directory: Path) -> None:
    """Add the uncalibrated `card` to the weights in `directory`, and int8 ranges measured on `crops`."""
    write_json_record(BatchProfile(), directory / PROFILE_FILE)
    write_json_record(card, directory / CARD_FILE)
    if len(crops) >= MIN_CROPS and int8.supports_int8():
        calibrate_int8(Model.open(directory), crops)


def copy_model(model: Model, directory: Path) -> Model:
    """Return a copy of `model` in `directory`, with its card as it is in memory. The card is written last."""
    directory.mkdir(parents=True, exist_ok=True)
    for name in {*model.list_files(), Path(RECORD_FILE)} - {Path(CARD_FILE)}:
        if (model.directory / name).is_file():
            shutil.copyfile(model.directory / name, directory / name)
    write_json_record(model.card, directory / CARD_FILE)
    return replace(model, directory=directory)


def select_calibration_items(validation: Sequence[Item]) -> list[Item]:
    """Return the videos in `validation`, since a call is a video, or all of it if they show too few real people."""
    for items in [item for item in validation if not is_still(item.path)], list(validation):
        group_count = len({item.group for item in items if not item.fake})
        if group_count >= MIN_REAL_GROUPS:
            return items
    raise CallguardError(
        f"Calibrating needs {MIN_REAL_GROUPS} real people or scenes in validation, which has {group_count}: "
        "add real videos, or raise the recipe's validation share."
    )


def scan_validation(
    items: Sequence[Item],
    models: ModelSet,
    settings: CalibrationSettings,
    progress: Progress,
    *,
    backend: Backend = "auto",
    jobs: int | None = None,
    cache_directory: Path | None = None,
) -> dict[str, list[ItemResult]]:
    """Return the scans of `items` by condition: all of them clean, and the real ones under `settings.conditions`."""
    results: dict[str, list[ItemResult]] = {name: [] for name in (CLEAN, *settings.conditions)}
    cases = [(find_condition(name), item) for name in results for item in items if name == CLEAN or not item.fake]
    scans = scan_cases(cases, models, backend=backend, jobs=jobs, cache_directory=cache_directory)
    for scan in progress.track(scans, len(cases), description="Scanning to calibrate"):
        if scan.result.error:
            raise CallguardError(scan.result.error)
        results[scan.condition].append(scan)
    return results


def calibrate_model(
    model: Model,
    results: ResultsByCondition,
    settings: CalibrationSettings,
    small: Model | None = None,
    real_logits: Sequence[float] = (),
    *,
    adapt: bool = False,
) -> tuple[Model, CalibrationFit]:
    """Return `model` with its card calibrated to `results`, and the fit. No file is written.

    A large `model` needs its calibrated companion as `small`. With `adapt`, an existing calibration keeps its scale
    and its fusion weight, and only its thresholds move. `real_logits` are the large model's cross-validated logits of
    the real people in its training data.
    """
    card, replayer = model.card, Replayer()
    previous = card.calibration if adapt and card.calibration != Calibration() else None
    if (companion := card.companion) and small:
        if not previous:
            companion = companion.model_copy(update={"weight": fit_fusion_weight(results[CLEAN])})
        replayer = Replayer(small.card.calibration, companion.weight)
    tail_logit = estimate_tail_logit(real_logits, results[CLEAN], replayer.weight, settings.accused_share)
    fit = fit_calibration(results, replayer, settings, previous, tail_logit)
    changes = {"calibration": fit.calibration, "companion": companion, "results": {"validation": fit.metrics}}
    return replace(model, card=card.model_copy(update=changes)), fit
