"""The PyTorch back end: the reference that the others are tested and timed against."""

import torch
from torch import Tensor, nn

from callguard.inference.model import FEATURES, KIND_LOGIT, LOGIT, RECONSTRUCTION, Model
from callguard.inference.scorer import Crops, Logits, Scorer
from callguard.recce.checkpoint import load_network
from callguard.recce.network import Recce

TOKENS = "tokens"
"""The graph output that holds a vision transformer's tokens."""


class DeployedNetwork(nn.Module):
    """A network as it is deployed: uint8 crops in, and named outputs out."""

    def __init__(self, network: Recce) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor, *, scores_only: bool = False) -> dict[str, Tensor]:
        output = self.network(crops.to(self.network.fc.weight.dtype).permute(0, 3, 1, 2) * (1 / 127.5) - 1)
        named = {LOGIT: output.logit}
        if output.kind_logit is not None:
            named[KIND_LOGIT] = output.kind_logit
        if not scores_only and output.tokens is not None:
            named |= {FEATURES: output.embedding, TOKENS: output.tokens}
        if not scores_only and output.reconstruction is not None:
            named[RECONSTRUCTION] = (output.reconstruction * 127.5 + 128).permute(0, 2, 3, 1).to(torch.uint8)
        return named


class TorchScorer(Scorer):
    """Runs the network eagerly, on as many threads as PyTorch is set to use."""

    def __init__(self, model: Model, device: str = "cpu", dtype: torch.dtype = torch.float32) -> None:
        super().__init__(model)
        self._device, self._dtype = device, dtype
        self._deployed = DeployedNetwork(load_network(model)).to(device, dtype).eval()

    @property
    def description(self) -> str:
        return f"PyTorch {str(self._dtype).removeprefix('torch.')} on {self._device}"

    @torch.inference_mode()
    def _run(self, crops: Crops) -> Logits:
        batches = torch.split(torch.from_numpy(crops), self.model.profile.max_batch)
        outputs = [self._deployed(batch.to(self._device), scores_only=True) for batch in batches]
        return torch.cat([torch.stack(list(named.values())) for named in outputs], dim=1).float().cpu().numpy()

    def close(self) -> None:
        del self._deployed
