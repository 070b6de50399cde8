"""Creates model directories from weights that were not trained here."""

import dataclasses
import shutil
from pathlib import Path

import torch
from torch import nn

from callguard.errors import CallguardError
from callguard.faces.crop import CropSpec
from callguard.inference.card import Calibration, Card
from callguard.inference.model import CARD_FILE, PROFILE_FILE, WEIGHTS_FILE, Model, write_json_record
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.recce.checkpoint import apply_checkpoint, read_checkpoint
from callguard.recce.network import Recce
from callguard.recce.scorer import DeployedNetwork
from callguard.training.export import export_weights

DEEPFAKEBENCH_CROP = CropSpec(size_px=256, margin=1.6, level_eyes=True, lift=0.1)
"""DeepfakeBench's scale of 1.3 applies to an ArcFace five-point template, which gives this square around the mesh."""


def import_checkpoint(path: Path, directory: Path, *, size_px: int | None = None, margin: float | None = None) -> Model:
    """Return a new model in `directory`, from the checkpoint at `path`. The checkpoint's layout decides the crop."""
    if (directory / WEIGHTS_FILE).exists():
        raise CallguardError(f"{directory} already holds a model: name another directory.")
    template = Model.open_metadata(Path("recce-xception"))
    checkpoint = read_checkpoint(path)
    network = Recce(template.card.network)
    apply_checkpoint(network, checkpoint, path)

    crop = DEEPFAKEBENCH_CROP if checkpoint.layout == "deepfakebench" else template.card.crop
    crop = dataclasses.replace(crop, size_px=size_px or crop.size_px, margin=margin or crop.margin)
    terms = f"Imported from {path.name}, whose terms apply. Not calibrated."
    return _write_model(network, template.card.model_copy(update={"crop": crop, "terms": terms}), template, directory)


def export_untrained_model(template: Model, directory: Path) -> Model:
    """Return a model in `directory` with the network of `template` and random weights, to compile or benchmark."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = Recce(template.card.network).eval()
    # Fitted batch norms keep each layer's values in a trained network's range, rather than decaying to zero.
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    with torch.no_grad():
        DeployedNetwork(network)(torch.from_numpy(generate_synthetic_crops(template.card.crop.size_px, 5)))
    changes = {"name": f"{template.card.name}-untrained", "calibration": Calibration(), "terms": "", "results": {}}
    return _write_model(network, template.card.model_copy(update=changes), template, directory)


def _write_model(network: Recce, card: Card, template: Model, directory: Path) -> Model:
    try:
        export_weights(network, card.crop.size_px, directory)
        write_json_record(card, directory / CARD_FILE)
        write_json_record(template.profile, directory / PROFILE_FILE)
        for recipe in template.directory.glob("recipe.toml"):
            if not (directory / recipe.name).exists():
                shutil.copyfile(recipe, directory / recipe.name)
    except OSError as error:
        raise CallguardError(f"{directory} cannot be written: {error.strerror}.") from error
    return Model.open(directory)
