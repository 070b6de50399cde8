"""The training loop."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from rich.progress import Progress
from timm.layers.drop import DropPath
from timm.utils.model_ema import ModelEmaV3
from torch import nn

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError
from callguard.recce.network import Recce
from callguard.training.data.batch_loader import BatchLoader
from callguard.training.data.token_cache import TokenCache
from callguard.training.distillation import Teacher
from callguard.training.losses import JointLoss, add_input_noise
from callguard.training.recipe import Optimiser, Recipe

SAVE_INTERVAL_S = 60.0
WARM_UP_FRACTION = 0.05


def fit_network(
    network: Recce,
    loader: BatchLoader | TokenCache,
    recipe: Recipe,
    state_path: Path,
    progress: Progress,
    teacher: Teacher | None = None,
) -> None:
    """Train `network` on its device, resuming from `state_path` if it exists. It ends with the averaged weights."""
    settings, device = recipe.optimiser, network.fc.weight.device
    torch.set_flush_denormal(True)  # Denormal gradients slow a CPU's step by a fifth.
    network.to(memory_format=torch.channels_last).train()
    blocks = [module for module in network.encoder.modules() if hasattr(module, "drop_path")]
    for index, block in enumerate(blocks):
        block.add_module("drop_path", DropPath(settings.drop_path * index / len(blocks)))
    joint_loss = JointLoss(recipe.losses, network, teacher).to(device)
    optimiser = _create_optimiser(network, joint_loss, settings)
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / WARM_UP_FRACTION, settings.steps - step) / max(settings.steps, 1)
    )
    weights = _get_trained_weights(network)
    average = ModelEmaV3(weights, use_warmup=True, warmup_gamma=2 / max(settings.averaged_share, 1e-9), warmup_power=1)
    parts: dict[str, Any] = {
        "weights": weights,
        "average": average,
        "loss": joint_loss,
        "optimiser": optimiser,
        "scheduler": scheduler,
    }
    if state_path.exists():
        for name, state in torch.load(state_path, map_location=device, weights_only=True).items():
            parts[name].load_state_dict(state)

    first_step = scheduler.last_epoch
    task = progress.add_task("Training", total=settings.steps, completed=first_step)
    saved_at_s = time.monotonic()
    for step, batch in enumerate(loader.load_batches(range(first_step, settings.steps)), first_step + 1):
        torch.manual_seed(recipe.seed * 2**32 + step)
        faces = batch.faces.contiguous(memory_format=torch.channels_last)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            output = network(faces, add_input_noise(faces, recipe.losses.noise), batch.tokens)
        loss = joint_loss(output, batch)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        scheduler.step()
        average.update(weights, step)

        progress.advance(task)
        should_save = step == settings.steps or time.monotonic() - saved_at_s > SAVE_INTERVAL_S
        if should_save or step % 20 == 0:  # Reading the loss synchronises the GPU.
            if not math.isfinite(loss.item()):
                raise CallguardError(f"Training diverged by step {step}: lower the recipe's learning_rate.")
            progress.update(task, description=f"Training, loss {loss.item():.3f}")
        if should_save:
            with write_atomically(state_path) as temporary_path:
                torch.save({name: part.state_dict() for name, part in parts.items()}, temporary_path)
            saved_at_s = time.monotonic()
    weights.load_state_dict(average.module.state_dict())
    network.eval()
    torch.set_flush_denormal(False)


def _get_trained_weights(network: Recce) -> nn.ParameterList:
    """Return views of the tensors that training changes, so that a frozen encoder is neither averaged nor saved."""
    tensors: list[torch.Tensor] = [parameter for parameter in network.parameters() if parameter.requires_grad]
    tensors += [buffer for buffer in network.buffers() if buffer.is_floating_point()]
    return nn.ParameterList(nn.Parameter(tensor.detach(), requires_grad=False) for tensor in tensors)


def _create_optimiser(network: Recce, joint_loss: JointLoss, settings: Optimiser) -> torch.optim.Optimizer:
    """Return AdamW with the encoder at its own learning rate, and no weight decay on biases and norms."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in [*network.named_parameters(), *joint_loss.named_parameters()]:
        if parameter.requires_grad:
            rate = settings.learning_rate * (settings.encoder_rate_ratio if name.startswith("encoder.") else 1)
            groups.setdefault((rate, settings.weight_decay if parameter.dim() > 1 else 0.0), []).append(parameter)
    options = [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
    return torch.optim.AdamW(options, fused=True)
