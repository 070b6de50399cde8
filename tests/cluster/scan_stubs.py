"""Scan functions that the nodes import."""

import os
from dataclasses import replace
from pathlib import Path

from ray.util import get_node_ip_address


def scan_with_node_info(source, scanner, path, on_progress):
    """Return the result, and the node's address, its GPU, and whether it can see the caller's `source`."""
    on_progress(0.5)
    node_info = get_node_ip_address(), os.environ.get("CUDA_VISIBLE_DEVICES"), Path(source).exists()
    return replace(scanner.scan_file(path), source=source), node_info


def crash_on_bitmap(scanner, path, on_progress):
    if path.suffix == ".bmp":
        os._exit(1)
    return scanner.scan_file(path)
