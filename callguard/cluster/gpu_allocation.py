"""Computes the GPU fraction that a worker requests from Ray."""

import math
from collections.abc import Iterable, Mapping

_RESOURCE_UNITS = 10_000  # Ray's fixed-point resolution for resources.


def get_gpu_fraction(nodes: Iterable[Mapping[str, float]], free_gpus: float, actor_count: int, backend: str) -> float:
    """Return the fraction for a new worker, given the resources of `nodes` and the `actor_count` that requested one.

    A worker saturates a core but not a GPU, so each core of a GPU node gets a fraction. When those are all in use, the
    `backend` `auto` returns 0, which allows the other nodes.
    """
    gpu_nodes = [(node["GPU"], node["CPU"]) for node in nodes if node.get("GPU") and node.get("CPU")]
    if backend == "openvino" or not gpu_nodes:
        return 0.0
    fraction = (_RESOURCE_UNITS // max(math.ceil(cores / gpus) for gpus, cores in gpu_nodes)) / _RESOURCE_UNITS
    is_available = free_gpus >= fraction and actor_count < sum(cores for _, cores in gpu_nodes)
    return fraction if is_available or backend == "tensorrt" else 0.0
