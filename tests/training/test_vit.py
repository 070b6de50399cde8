"""The vision-transformer RECCE, from a miniature download to the assembled graph."""

import numpy as np
import onnx
import pytest
import torch
from rich.progress import Progress

from callguard.faces.crop import CropSpec
from callguard.inference import assembly
from callguard.inference.card import Card, NetworkSpec
from callguard.inference.model import CARD_FILE, TRAINED_FILE, BatchProfile, Model, write_json_record
from callguard.inference.openvino.graph import compile_graph, read_graph
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.recce import checkpoint
from callguard.recce.scorer import DeployedNetwork
from callguard.recce.vit import build_vit, compute_tokens
from callguard.training.data import token_cache
from callguard.training.data.batch_loader import Batch
from callguard.training.distillation import Teacher
from callguard.training.export import export_weights
from callguard.training.recipe import Optimiser, Recipe
from callguard.training.ridge import RidgeProblem, set_last_layer
from callguard.training.trainer import fit_network
from callguard.training.weights import create_network

pytestmark = pytest.mark.slow

SPEC = NetworkSpec(encoder="test_vit", encoder_blocks=5, adapter_rank=2)
CARD = Card(name="vit", network=SPEC, crop=CropSpec(size_px=160))
CPU = torch.device("cpu")


class StripeLoader:
    """Fakes are the real images plus faint stripes."""

    def load_batches(self, indices, view=None):
        for index in indices:
            crops = generate_synthetic_crops(160, 6)[index % 3 :: 3]
            real = torch.from_numpy(crops).permute(0, 3, 1, 2) / 127.5 - 1
            faces = torch.cat([real, real + 0.2 * (torch.arange(160) % 2)])
            fake = torch.tensor([0.0, 0, 1, 1])
            yield Batch(faces, fake, fake * torch.nan, fake.view(4, 1, 1, 1).expand(4, 1, 160, 160))


@pytest.fixture
def download(monkeypatch):
    torch.manual_seed(1)
    tensors = {name: tensor.half().float().numpy() for name, tensor in build_vit(SPEC).state_dict().items()}
    monkeypatch.setattr(checkpoint, "download_encoder", lambda name: None)
    for module in (checkpoint, assembly):
        monkeypatch.setattr(module, "read_encoder_tensor", lambda path, name: tensors[name])
    return tensors


def train_network(network, loader, directory, steps=20):
    recipe = Recipe(optimiser=Optimiser(steps=steps, learning_rate=3e-3))
    fit_network(network, loader, recipe, directory / "state.pt", Progress(disable=True))


def compute_margin(network):
    (batch,) = StripeLoader().load_batches([0])
    real, fake = network(batch.faces).logit.chunk(2)
    return (fake - real).min().item()


def test_a_tuned_network_exports_without_its_download_and_reassembles_to_the_same_logits(download, tmp_path):
    network = create_network(Recipe(), CARD, None)
    train_network(network, StripeLoader(), tmp_path)
    assert compute_margin(network) > 1
    assert network.encoder.blocks[0].attn.qkv.adapter_up.abs().max() > 1e-3
    np.testing.assert_array_equal(network.encoder.blocks[0].attn.qkv.weight, download["blocks.0.attn.qkv.weight"])

    export_weights(network, 160, tmp_path)
    stored = [tensor.name for tensor in onnx.load(tmp_path / TRAINED_FILE).graph.initializer]
    assert all("norm" in name or "adapter" in name for name in stored if name.startswith("encoder."))

    crops = generate_synthetic_crops(160, 2)
    expected = DeployedNetwork(network)(torch.from_numpy(crops))["logit"].detach()
    assembly.assemble_graph(tmp_path / TRAINED_FILE, None, tmp_path / "assembled.onnx")
    actual = compile_graph(read_graph(tmp_path / "assembled.onnx", ["logit"], 160, 2)).infer(crops)[0]
    np.testing.assert_allclose(actual, expected, atol=0.03)

    write_json_record(CARD, tmp_path / CARD_FILE)
    reloaded = checkpoint.load_network(Model(tmp_path, CARD, BatchProfile())).eval()
    torch.testing.assert_close(DeployedNetwork(reloaded)(torch.from_numpy(crops))["logit"], expected, atol=0.03, rtol=0)


def test_a_frozen_encoder_runs_once_per_cached_batch_also_after_a_restart(download, tmp_path):
    calls, encoder = [], create_network(Recipe(), CARD, None).encoder

    def encode(faces):
        calls.append(len(faces))
        return compute_tokens(encoder, faces)

    for steps in (2, 20):
        network = create_network(Recipe(), CARD, None)
        network.encoder.requires_grad_(False)
        cache = token_cache.TokenCache(StripeLoader(), encode, 3, tmp_path / "tokens")
        train_network(network, cache, tmp_path, steps)
    assert len(calls) == 3
    assert compute_margin(network) > 1


def test_a_teacher_sees_the_students_crop_at_its_own_size_and_margin(download, monkeypatch):
    network, inputs = create_network(Recipe(), CARD, None), []
    network.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    monkeypatch.setattr("callguard.training.distillation.load_network", lambda model: network)
    card = CARD.model_copy(update={"crop": CropSpec(size_px=160, margin=2)})
    faces = torch.zeros(1, 3, 40, 40)
    faces[..., 10:30, 10:30] = 1
    output = Teacher(Model(None, card, BatchProfile()), CropSpec(size_px=40), CPU).predict(faces)
    assert inputs[0].shape == (1, 3, 160, 160)
    assert inputs[0].mean() == pytest.approx(1 / 16, rel=0.01)
    assert not output.logit.requires_grad


def test_the_encoder_gets_clips_own_normalisation():
    encoder, inputs = build_vit(SPEC), []
    encoder.patch_embed.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    compute_tokens(encoder, torch.ones(1, 3, 160, 160))
    assert inputs[0][0, :, 0, 0].tolist() == pytest.approx([1.9303, 2.0749, 2.1459], abs=1e-3)


def test_the_solved_last_layer_separates_its_training_faces_about_zero(download):
    network = create_network(Recipe(), CARD, None).eval()
    set_last_layer(network, RidgeProblem.from_batches(network, StripeLoader().load_batches(range(3)), [], 1e-3))
    (batch,) = StripeLoader().load_batches([0])
    assert network(batch.faces).logit.tolist() == pytest.approx([-4, -4, 4, 4], abs=0.5)


def test_the_solved_last_layer_ignores_a_feature_that_a_beauty_filter_also_changes():
    generator = torch.Generator().manual_seed(0)
    labels = (torch.arange(400) % 2).float()
    embeddings = labels[:, None] + 0.5 * torch.randn(400, 2, generator=generator)
    filtered = embeddings[:50] + torch.tensor([0, 10])
    plain, _ = RidgeProblem(embeddings, labels, [], torch.ones(2), penalty=1).solve()
    invariant, _ = RidgeProblem(embeddings, labels, [filtered], torch.ones(2), penalty=1).solve()
    assert plain[1] > 0.5 * plain[0]
    assert abs(invariant[1]) < 0.05 * invariant[0]


def test_cross_validated_logits_do_not_reflect_memorised_labels():
    labels = (torch.arange(100) % 2).float()
    embeddings = torch.randn(100, 300, generator=torch.Generator().manual_seed(0))
    problem = RidgeProblem(embeddings, labels, [embeddings[:10] + 0.1], torch.ones(300), penalty=0.01)
    weight, bias = problem.solve()
    assert ((embeddings.double() @ weight + bias > 0) == labels).all()
    assert 0.3 < ((problem.cross_validate(torch.arange(100) // 20) > 0) == labels).float().mean() < 0.7
