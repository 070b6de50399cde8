"""Refits a large model's last layer to recorded features, without PyTorch.

The update is a penalised logistic regression on top of the existing logit, so with little data it stays near zero.
Cross-validation over groups selects the penalty, and supplies held-out logits for the thresholds.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import numpy_helper

from callguard.errors import CallguardError
from callguard.evaluation.conditions import CLEAN
from callguard.evaluation.item import Item
from callguard.evaluation.outcomes import ItemResult, Sample
from callguard.evaluation.replay import Replayer
from callguard.evaluation.statistics import Floats
from callguard.inference.assembly import load_onnx
from callguard.inference.model import Model
from callguard.inference.model_set import ModelSet
from callguard.inference.openvino import int8
from callguard.training.calibration import ResultsByCondition
from callguard.training.estimators import compute_balanced_weights, compute_log_loss, fit_logistic_regression

FOLD_COUNT = 5
PENALTIES = (1.0, 0.1, 0.01, 0.001)
"""For features scaled to a mean squared norm of 1."""
MAX_COMPONENTS = 256
"""Principal components of the features that the update may use."""


@dataclass(frozen=True)
class Refit:
    """The update of the last layer, which is None if no update lowered the cross-validated loss."""

    update: Floats | None
    """The change of each weight, and last that of the bias."""
    results: ResultsByCondition
    """The scans, with each large logit replaced by its value under the fold that held out its group."""
    previous_loss: float
    loss: float


def require_both_labels(items: Iterable[Item]) -> None:
    """Raise CallguardError unless `items` has enough groups of each label to cross-validate."""
    labels = [is_fake for is_fake, _ in {(item.fake, item.group) for item in items}]
    if min(labels.count(False), labels.count(True)) < FOLD_COUNT:
        raise CallguardError(
            f"Refitting needs usable real and fake videos of {FOLD_COUNT} people each, and found "
            f"{labels.count(False)} and {labels.count(True)}. `callguard train recalibrate` needs only real ones."
        )


def fit_last_layer(results: ResultsByCondition, models: ModelSet) -> Refit:
    """Return the refit of the large model of `models` to `results`, which were scanned with its features."""
    replayer, calibration = Replayer.from_models(models), models.primary.card.calibration
    clean = [result for result in results[CLEAN] if replayer.get_mean_logit(result) is not None]
    require_both_labels(result.item for result in clean)
    labels, groups = np.array([result.item.fake for result in clean]), [result.item.group for result in clean]
    weights = compute_balanced_weights(labels, groups)
    offsets = calibration.slope * np.array(list(map(replayer.get_mean_logit, clean))) + calibration.intercept

    features = np.array([_get_mean_features(result) for result in clean])
    mean = features.mean(axis=0)
    _, singular_values, components = np.linalg.svd(features - mean, full_matrices=False)
    basis = components[:MAX_COMPONENTS].T / max(np.linalg.norm(singular_values) / np.sqrt(len(clean)), 1e-9)
    design = np.column_stack([(features - mean) @ basis, np.ones(len(clean))])

    def fit(rows: Floats, penalty: float) -> Floats:
        return fit_logistic_regression(design, labels, weights * rows, penalty, offsets)

    def to_update(coefficients: Floats) -> Floats:
        weight_change = basis @ coefficients[:-1]
        return np.asarray(np.append(weight_change, coefficients[-1] - weight_change @ mean) / calibration.slope)

    # Groups with fakes come first, so that every fold has some.
    ordered_groups = dict.fromkeys(group for _, group in sorted(zip(~labels, groups, strict=True)))
    fold_by_group = {group: index % FOLD_COUNT for index, group in enumerate(ordered_groups)}
    folds = np.array([fold_by_group[group] for group in groups])
    fits = {penalty: np.array([fit(folds != fold, penalty) for fold in range(FOLD_COUNT)]) for penalty in PENALTIES}
    losses = {
        penalty: compute_log_loss(offsets + (design * by_fold[folds]).sum(axis=1), labels, weights) / weights.sum()
        for penalty, by_fold in fits.items()
    }
    best_penalty = min(losses, key=losses.__getitem__)
    previous_loss = compute_log_loss(offsets, labels, weights) / weights.sum()
    if losses[best_penalty] >= previous_loss:
        return Refit(None, results, previous_loss, losses[best_penalty])

    fold_updates = list(map(to_update, fits[best_penalty]))
    held_out = {  # A group with no usable clean item is in no fold's training data.
        name: [_rescore(result, fold_updates[fold_by_group.get(result.item.group, 0)]) for result in subset]
        for name, subset in results.items()
    }
    return Refit(to_update(fit(np.ones(len(clean)), best_penalty)), held_out, previous_loss, losses[best_penalty])


def _get_mean_features(result: ItemResult) -> Floats:
    logits = [sample.large_logit for sample in result.samples if not sample.quality_issue]
    return np.asarray(np.mean([result.features[logit] for logit in logits if logit is not None], 0, np.float64))


def _rescore(result: ItemResult, update: Floats) -> ItemResult:
    """Return `result` with the large logits that the last layer would give after `update`."""

    def rescore_sample(sample: Sample) -> Sample:
        if (logit := sample.large_logit) is None:
            return sample
        return sample._replace(large_logit=float(logit + result.features[logit] @ update[:-1] + update[-1]))

    faces = {face_id: list(map(rescore_sample, samples)) for face_id, samples in result.faces.items()}
    return replace(result, faces=faces, features={})


def update_last_layer(model: Model, update: Floats) -> None:
    """Add `update` to the last layer in the directory of `model`, and keep its int8 ranges valid."""
    ranges, graph = int8.read_ranges(model), load_onnx(model.stored_graph_path)
    tensors = {tensor.name: tensor for tensor in graph.graph.initializer}
    for name, change in ("fc.weight", update[None, :-1]), ("fc.bias", update[-1:]):
        if name not in tensors or tuple(tensors[name].dims) != change.shape:
            raise CallguardError(f"{model.stored_graph_path} has no {name} of shape {change.shape}.")
        values = numpy_helper.to_array(tensors[name]) + change
        tensors[name].CopyFrom(numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(graph, model.stored_graph_path)
    if ranges:
        int8.write_ranges(Model.open_metadata(model.directory), ranges)
