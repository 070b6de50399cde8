"""Traces each architecture once in a test process. Tracing takes 20 s, and the graph does not depend on the weights."""

import copy
from unittest import mock

from callguard.training import export

_graphs, _trace_graph = {}, export._trace_graph


def _trace_once(deployed, crops, outputs):
    if (key := (repr(deployed.network.spec), crops.shape)) not in _graphs:
        _graphs[key] = _trace_graph(deployed, crops, outputs)
    return copy.deepcopy(_graphs[key])


def reuse_traced_graphs():
    """Return a context in which exports share their traced graphs."""
    return mock.patch.object(export, "_trace_graph", _trace_once)
