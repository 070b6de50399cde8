"""A training run from start to finish. An interrupted run resumes when it is given the same arguments."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from callguard.errors import CallguardError
from callguard.evaluation.conditions import find_condition
from callguard.evaluation.corpus import read_items
from callguard.evaluation.training_record import RECORD_FILE, TrainingRecord
from callguard.inference.card import Calibration, Card, Companion
from callguard.inference.factory import open_scorer
from callguard.inference.model import LARGE_MODEL, RECIPE_FILE, Model, write_json_record
from callguard.inference.model_set import ModelSet
from callguard.inference.openvino.scorer import FeatureRecordingScorer
from callguard.inference.scorer import Scorer
from callguard.training.calibration import CalibrationFit, ResultsByCondition
from callguard.training.packaging import (
    calibrate_model,
    copy_model,
    export_model,
    scan_validation,
    select_calibration_items,
)
from callguard.training.recipe import Recipe, find_recipe, read_recipe
from callguard.training.refit import fit_last_layer, require_both_labels, update_last_layer
from callguard.training.split import split_dataset

WORK_DIRECTORY = "unfinished"
"""Inside the output. It holds crops of the training faces, and is deleted when the model is complete."""


def train(
    recipe_name: str,
    data: Sequence[Path],
    output: Path,
    *,
    model: Path | None = None,
    device: str = "auto",
    cache: Path | None = None,
    on_report: Callable[[str], None] = lambda _: None,
) -> ModelSet:
    """Create a model directory at `output`, and return its models. `on_report` receives the lines of a summary."""
    recipe_path = find_recipe(recipe_name)
    recipe = read_recipe(recipe_path)
    if model and recipe.start != "model":
        raise CallguardError(f'{recipe_path} starts from {recipe.start} weights: --model needs start = "model".')
    start = _open_start_models(recipe, model)
    for condition in recipe.calibration.conditions:
        find_condition(condition)
    training, validation = split_dataset([item for path in data for item in read_items(path)], recipe.validation)
    validation = select_calibration_items(validation)
    if recipe.refit_last_layer:
        require_both_labels(validation)
    initial = start.primary if start else None
    card = _create_card(recipe, initial, output.resolve().name)
    real_logits: list[float] = []

    try:
        work = _create_work_directory(output, f"{recipe!r} {start and start.version} {training!r} {validation!r}")
        with Progress(console=Console(stderr=True)) as progress:
            if start and not recipe.needs_torch:
                models, training = start, validation if recipe.refit_last_layer else []
                staged = copy_model(replace(start.primary, card=card), work / "model")
            else:
                from callguard.training.weights import train_weights

                crops, real_logits = train_weights(
                    recipe, card, initial, training, device, work / "model", work, cache or work, progress
                )
                export_model(card, crops, work / "model")
                staged = Model.open(work / "model")
                small = start.small if start else Model.open()
                models = ModelSet(small, staged) if card.companion else ModelSet(staged)
            results = scan_validation(
                validation,
                models,
                recipe.calibration,
                progress,
                backend=_open_recording_scorer if recipe.refit_last_layer else "auto",
                cache_directory=work / "scans",
            )
        record = TrainingRecord.from_models(start.members if start else (), training, validation)
        write_json_record(record, staged.directory / RECORD_FILE)
        shutil.copyfile(recipe_path, staged.directory / RECIPE_FILE)
        report = list(_write_calibrated_models(recipe, staged, models, results, real_logits, output))
        shutil.rmtree(work)
    except OSError as error:
        raise CallguardError(f"Training stopped at {error.filename or output}: {error.strerror or error}.") from error
    for line in report:
        on_report(line)
    return ModelSet.open(output)


def _open_start_models(recipe: Recipe, name: Path | None) -> ModelSet | None:
    """Return the models that `recipe` starts from, given the `--model` value `name`, or None."""
    if recipe.start != "model":
        return None
    if not recipe.refit_last_layer:
        # By default, recalibrating covers every model in use, and fine-tuning only the small one.
        return ModelSet(Model.open()) if recipe.needs_torch and name is None else ModelSet.open(name)
    models = ModelSet.open(name or LARGE_MODEL)
    if not models.large:
        raise CallguardError(f"Only a large model's last layer can be refitted, and {name} is a small model.")
    return models


def _open_recording_scorer(model: Model) -> Scorer:
    return FeatureRecordingScorer(model) if model.card.companion else open_scorer(model, "openvino")


def _create_card(recipe: Recipe, start: Model | None, name: str) -> Card:
    if start is None:
        companion = Companion() if recipe.network.is_vit else None
        return Card(name=name, network=recipe.network, crop=recipe.crop, companion=companion, terms=recipe.terms)
    terms = f"{recipe.terms} Derived from {start.version}: {start.card.terms}".strip()
    # The companion is copied into a subdirectory of this name.
    companion = start.card.companion
    companion = companion and companion.model_copy(update={"model": Path(companion.model).name})
    return start.card.model_copy(update={"name": name, "terms": terms, "companion": companion, "results": {}})


def _create_work_directory(output: Path, run_key: str) -> Path:
    """Return the work directory of the run `run_key`. Any other contents of `output` raise CallguardError."""
    work = output / WORK_DIRECTORY
    fingerprint_path = work / "fingerprint"
    fingerprint = hashlib.sha256(run_key.encode(errors="surrogateescape")).hexdigest()
    if fingerprint_path.exists():
        if fingerprint_path.read_text() != fingerprint:
            raise CallguardError(f"{output} holds an unfinished run of another recipe or data: name another directory.")
    elif output.exists() and any(output.iterdir()):
        raise CallguardError(f"{output} is not empty: name another directory.")
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    fingerprint_path.write_text(fingerprint)
    return work


def _write_calibrated_models(
    recipe: Recipe,
    staged: Model,
    scanned: ModelSet,
    results: ResultsByCondition,
    real_logits: Sequence[float],
    output: Path,
) -> Iterator[str]:
    """Write `staged` to `output`, calibrated to the `results` of the `scanned` models. Yields the summary's lines."""
    is_adapting, small = not recipe.needs_torch, None
    if recipe.refit_last_layer:
        refit = fit_last_layer(results, scanned)
        results, losses = refit.results, f"cross-validated log loss {refit.previous_loss:.3f} -> {refit.loss:.3f}"
        if refit.update is None:
            yield f"The last layer is unchanged, since refitting did not help: {losses}."
        else:
            update_last_layer(staged, refit.update)
            yield f"Refitted the last layer: {losses}."
    if companion := staged.card.companion:
        small = scanned.small
        if is_adapting:
            small, fit = calibrate_model(small, results, recipe.calibration, adapt=True)
            yield from _describe_fit("Small model alone", fit, scanned.small.card.calibration)
        # The fused calibration holds only for this version of the small model, so the directory keeps a copy.
        copy_model(small, output / companion.model)
    calibrated, fit = calibrate_model(staged, results, recipe.calibration, small, real_logits, adapt=is_adapting)
    copy_model(calibrated, output)
    previous = staged.card.calibration if recipe.start == "model" else None
    yield from _describe_fit("Both models" if small else "Thresholds", fit, previous)


def _describe_fit(title: str, fit: CalibrationFit, previous: Calibration | None) -> Iterator[str]:
    yield (
        f"{title}, from {fit.metrics['real']} real files ({fit.real_group_count} usable people or scenes) "
        f"and {fit.metrics['fake']} fakes ({fit.fake_group_count}):"
    )
    for key in ("suspect_above", "no_signs_below"):
        old_value = f"{getattr(previous, key):.3f} -> " if previous else ""
        yield f"  {key:15} {old_value}{getattr(fit.calibration, key):.3f}"
    yield from (f"  {note}" for note in fit.notes)
