"""A frozen vision transformer in int8 on OpenVINO, which fills the token cache faster than PyTorch on a CPU."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from callguard.inference.assembly import assemble_graph
from callguard.inference.card import Card
from callguard.inference.encoder import download_encoder
from callguard.inference.model import TRAINED_FILE, WEIGHTS_FILE, BatchProfile, Model
from callguard.inference.openvino import int8
from callguard.inference.openvino.graph import compile_graph, has_bf16, read_graph
from callguard.inference.scorer import Crops
from callguard.recce.network import Recce
from callguard.recce.scorer import TOKENS
from callguard.training.export import export_weights
from callguard.training.quantisation import measure_ranges

RANGE_CROP_COUNT = 24


class Int8Encoder:
    """The encoder of `network`, quantised with ranges measured on `crops`. Its graph is kept in `directory`."""

    def __init__(self, network: Recce, card: Card, crops: Crops, directory: Path) -> None:
        if not (directory / WEIGHTS_FILE).exists():
            export_weights(network, card.crop.size_px, directory)
            assemble_graph(directory / TRAINED_FILE, download_encoder(card.network.encoder), directory / WEIGHTS_FILE)
        (directory / TRAINED_FILE).unlink(missing_ok=True)
        model, thread_count = Model(directory, card, BatchProfile()), torch.get_num_threads()
        if (ranges := int8.read_ranges(model)) is None:
            int8.write_ranges(model, ranges := measure_ranges(model, crops, thread_count))
        graph = read_graph(model.weights_path, [TOKENS], card.crop.size_px)
        int8.quantise(graph, ranges)
        self._request = compile_graph(graph, bf16=has_bf16(), threads=thread_count)

    def __call__(self, faces: Tensor) -> Tensor:
        """Return the tokens of `faces`, which run from -1 to 1."""
        crops = ((faces + 1) * 127.5).round().byte().permute(0, 2, 3, 1).contiguous().numpy()
        return torch.from_numpy(np.concatenate([self._request.infer(crop[None])[0] for crop in crops]))
