import itertools

import pytest
import torch

from callguard.recce.reasoning import GraphReasoning


def compute_per_cell(module, cells, scale_b, scale_c):
    """The paper's description, one cell and one pixel at a time."""
    scales = [
        (scale_b, 2, module.vb_embedding, module.reweight_ab, module.va_gated_b),
        (scale_c, 4, module.vc_embedding, module.reweight_ac, module.va_gated_c),
    ]
    result = torch.empty_like(cells)
    batch, _, height, width = cells.shape
    for face, y, x in itertools.product(range(batch), range(height), range(width)):
        cell = cells[face, :, y, x][None, :, None, None]
        a = module.va_embedding(cell).flatten()
        parts = []
        for pixels, tile, embedding, reweight, gate in scales:
            positions = itertools.product(range(tile * y, tile * y + tile), range(tile * x, tile * x + tile))
            embedded = [embedding(pixels[face, :, row, column]) for row, column in positions]
            weights = torch.cat([reweight(torch.cat([a, u])).relu() for u in embedded]).softmax(0)
            gathered = sum(weight * u for weight, u in zip(weights, embedded, strict=True))
            parts.append(gathered * (1 - gate(cell).flatten()))
        result[face, :, y, x] = module.reproject(torch.cat([*parts, a]).sigmoid()[None, :, None, None]).flatten()
    return result


def create_inputs(batch, height, width):
    torch.manual_seed(batch)
    module = GraphReasoning(12, 10, 6, width=8).double().eval()
    # Large inputs, so that the softmax is far from uniform and the ReLU before it matters.
    maps = [
        8 * torch.randn(batch, channels, tile * height, tile * width, dtype=torch.float64)
        for channels, tile in ((12, 1), (10, 2), (6, 4))
    ]
    return module, maps


@pytest.mark.parametrize("shape", [(1, 3, 3), (3, 2, 4), (2, 1, 1)])
def test_the_vectorised_form_equals_the_per_cell_form_and_so_do_its_gradients(shape):
    module, maps = create_inputs(*shape)
    fast, plain = module(*maps), compute_per_cell(module, *maps)
    torch.testing.assert_close(fast, plain)
    gradients = [torch.autograd.grad(result.square().sum(), list(module.parameters())) for result in (fast, plain)]
    torch.testing.assert_close(*gradients)


def test_a_pixel_reaches_only_the_cell_above_it():
    module, (cells, scale_b, scale_c) = create_inputs(1, 3, 3)
    before = module(cells, scale_b, scale_c)
    scale_c[0, :, 7, 8] += 5
    changed = (module(cells, scale_b, scale_c) - before).abs().amax(dim=(0, 1)) > 1e-12
    assert changed.nonzero().tolist() == [[1, 2]]
