"""The part of a training run that needs PyTorch: from labelled items to exported weights."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress

from callguard.errors import CallguardError
from callguard.evaluation.item import Item
from callguard.inference.card import Card
from callguard.inference.model import Model
from callguard.inference.openvino.int8 import supports_int8
from callguard.inference.scorer import Crops
from callguard.recce.checkpoint import load_network, load_pretrained_vit
from callguard.recce.network import Recce
from callguard.recce.vit import compute_tokens
from callguard.training.cross_validation import assign_folds, select_real_logits
from callguard.training.data.batch_loader import BatchLoader
from callguard.training.data.face_store import BORDER_PX, FaceStore, open_face_store
from callguard.training.data.int8_encoder import RANGE_CROP_COUNT, Int8Encoder
from callguard.training.data.priority_sampler import PrioritySampler
from callguard.training.data.token_cache import TokenCache
from callguard.training.data.track_cache import MAX_FRAMES
from callguard.training.distillation import Teacher
from callguard.training.export import export_weights
from callguard.training.quantisation import MAX_CROPS
from callguard.training.recipe import Recipe
from callguard.training.ridge import RidgeProblem, set_last_layer
from callguard.training.trainer import fit_network


def train_weights(
    recipe: Recipe,
    card: Card,
    start: Model | None,
    items: Sequence[Item],
    device_name: str,
    output_directory: Path,
    work_directory: Path,
    cache_directory: Path,
    progress: Progress,
) -> tuple[Crops, list[float]]:
    """Train the network of `card` on `items`, and export it to `output_directory`.

    Returns crops to quantise with and, for a frozen encoder, a cross-validated logit for each real person.
    """
    device = _select_device(device_name)
    teacher = Teacher(Model.open(Path(recipe.teacher)), card.crop, device) if recipe.teacher else None
    network = create_network(recipe, card, start).to(device)
    store, loader = open_data(network, card, recipe, items, work_directory, cache_directory, progress)
    fit_network(network, loader, recipe, work_directory / "state.pt", progress, teacher)
    real_logits = solve_last_layer(network, store, loader, recipe) if isinstance(loader, TokenCache) else []
    export_weights(network, card.crop.size_px, output_directory)
    return _sample_crops(store, MAX_CROPS), real_logits


def solve_last_layer(network: Recce, store: FaceStore, cache: TokenCache, recipe: Recipe) -> list[float]:
    """Solve the last layer of `network` on `cache`, and return a cross-validated logit for each real person."""
    indices, settings, sampler = range(cache.batch_count), recipe.optimiser, PrioritySampler(store, recipe.seed)
    views = [cache.load_batches(indices[:count], view) for view, count in settings.view_batches.items()]
    problem = RidgeProblem.from_batches(network, cache.load_batches(indices), views, settings.ridge_penalty)
    set_last_layer(network, problem)
    items = [store.items[item] for index in indices for item in sampler.sample(settings.couples, index)[0].flat]
    if len(set(folds := assign_folds(items))) < 2:
        return []
    return select_real_logits(items, problem.cross_validate(torch.tensor(folds)).tolist())


def _sample_crops(store: FaceStore, count: int) -> Crops:
    rows = np.unique(np.linspace(0, len(store.crops) - 1, count).astype(int))
    return store.crops[rows, BORDER_PX:-BORDER_PX, BORDER_PX:-BORDER_PX]


def create_network(recipe: Recipe, card: Card, start: Model | None) -> Recce:
    """Return the network of `card` with its initial weights: those of `start`, pretrained, or random."""
    torch.manual_seed(recipe.seed)
    if start:
        return load_network(start)
    network = Recce(card.network, pretrained=recipe.start == "imagenet")
    if network.is_vit and recipe.start == "imagenet":
        load_pretrained_vit(network)
    torch.nn.init.zeros_(network.fc.weight)  # A random last layer's first gradients would damage the encoder.
    return network


def open_data(
    network: Recce,
    card: Card,
    recipe: Recipe,
    items: Sequence[Item],
    work_directory: Path,
    cache_directory: Path,
    progress: Progress,
) -> tuple[FaceStore, BatchLoader | TokenCache]:
    """Return the faces of `items` and their batches. A vision transformer is tuned only on a GPU, and else frozen."""
    device, settings = network.fc.weight.device, recipe.optimiser
    is_frozen = network.is_vit and not (device.type == "cuda" and settings.encoder_rate_ratio)
    store = open_face_store(items, card.crop, cache_directory, progress, 1 if is_frozen else MAX_FRAMES)
    if faceless_count := len(items) - len(store.items):
        progress.console.print(f"No face was found in {faceless_count} of {len(items)} files, which are skipped.")
    loader = BatchLoader(recipe, store, device, by_priority=is_frozen)
    if not is_frozen:
        return store, loader
    encode: Callable[[torch.Tensor], torch.Tensor] = partial(compute_tokens, network.encoder.requires_grad_(False))
    if device.type == "cpu" and network.downloaded_names and supports_int8():
        encode = Int8Encoder(network, card, _sample_crops(store, RANGE_CROP_COUNT), work_directory / "encoder")
    batch_count = min(settings.cached_batches, math.ceil(len(store.crops) / (2 * settings.couples)))
    progress.console.print(f"The encoder stays frozen, and encodes {2 * settings.couples * batch_count} faces once.")
    return store, TokenCache(loader, encode, batch_count, work_directory / "tokens")


def _select_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise CallguardError("PyTorch finds no CUDA GPU on this machine: omit --device to train on the CPU.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
