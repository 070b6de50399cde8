"""Low-rank adapters (LoRA, Hu et al., 2021) for the linear layers of a frozen encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class AdaptedLinear(nn.Module):
    """A linear layer whose effective weight is `weight + adapter_up @ adapter_down`. The product starts at zero."""

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.adapter_down = nn.Parameter(torch.randn(rank, linear.in_features) * linear.in_features**-0.5)
        self.adapter_up = nn.Parameter(torch.zeros(linear.out_features, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        # Separate products avoid the gradient of the full-size weight, which is a third of a training step.
        update = functional.linear(functional.linear(inputs, self.adapter_down), self.adapter_up)
        return functional.linear(inputs, self.weight, self.bias) + update


def add_adapters(module: nn.Module, rank: int) -> None:
    """Replace every linear layer under `module` with an `AdaptedLinear` of that `rank`."""
    for name, child in list(module.named_modules()):
        if isinstance(child, nn.Linear):
            module.set_submodule(name, AdaptedLinear(child, rank))


@torch.no_grad()
def merge_adapters(module: nn.Module) -> dict[str, Tensor]:
    """Fold every adapter under `module` into a plain linear layer, and return the adapters' weights by name."""
    adapters = {name: tensor for name, tensor in module.state_dict().items() if ".adapter_" in name}
    for name, child in list(module.named_modules()):
        if isinstance(child, AdaptedLinear):
            linear = nn.Linear(child.weight.shape[1], child.weight.shape[0], device="meta")
            linear.weight, linear.bias = nn.Parameter(child.weight + child.adapter_up @ child.adapter_down), child.bias
            module.set_submodule(name, linear)
    return adapters
