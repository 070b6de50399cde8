from collections import Counter

import pytest
import torch
from torch.nn import functional

from callguard.errors import CallguardError
from callguard.inference.card import NetworkSpec
from callguard.recce.network import Recce
from callguard.recce.residual import append_residual

SMALL = "mobilenetv2_035"


@pytest.fixture(scope="module")
def paper():
    torch.manual_seed(0)
    network = Recce(NetworkSpec(encoder="xception"))
    for module in network.modules():  # Fit the batch norms, so that no part's contribution vanishes.
        module.momentum = 1.0
    with torch.no_grad():
        network(torch.rand(4, 3, 75, 75) * 2 - 1)
    return network.eval()


def test_the_papers_network_has_the_authors_entries_and_parameter_count(paper):
    def get_part_name(name):
        return name.partition(".")[0].rstrip("123456")

    parameters = Counter()
    for name, parameter in paper.named_parameters():
        parameters[get_part_name(name)] += parameter.numel()
    assert parameters == {
        "encoder": 20_806_952,
        "decoder": 496_856,
        "reasoning": 1_944_128,
        "attention": 531_524,
        "fc": 2_049,
    }
    assert parameters.total() == 23_781_509
    entries = Counter(map(get_part_name, paper.state_dict()))
    assert entries == {"encoder": 274, "decoder": 64, "reasoning": 12, "attention": 8, "fc": 2}


def compute_reference_output(weights, faces, reasoning):
    """The published network, written out from its description over a bare state dict. Reasoning has its own test."""

    def conv(x, key, **options):
        return functional.conv2d(x, weights[f"{key}.weight"], **options)

    def norm(x, key):
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{key}.{name}"] for name in names))

    def separable(x, key):
        return conv(conv(x, f"{key}.conv1", padding=1, groups=x.shape[1]), f"{key}.pointwise")

    def block(x, key, positions=(1, 4, 7)):
        y = x
        for position in positions:
            y = norm(separable(y.relu() if position else y, f"{key}.rep.{position}"), f"{key}.rep.{position + 1}")
        if len(positions) == 3:
            return x + y
        return functional.max_pool2d(y, 3, 2, 1) + norm(conv(x, f"{key}.skip", stride=2), f"{key}.skipbn")

    def blocks(x, *numbers):
        for number in numbers:
            x = block(x, f"encoder.block{number}", {1: (0, 3), 2: (1, 4), 3: (1, 4), 12: (1, 4)}.get(number, (1, 4, 7)))
        return x

    def up(x, key):
        return norm(separable(x.repeat_interleave(2, 2).repeat_interleave(2, 3), f"{key}.1"), f"{key}.2").relu()

    def resize(x, like):
        return functional.interpolate(x, like.shape[2:], mode="bilinear", align_corners=True)

    x = norm(conv(faces, "encoder.conv1", stride=2), "encoder.bn1").relu()
    e4 = blocks(norm(conv(x, "encoder.conv2"), "encoder.bn2").relu(), 1, 2, 3, 4)
    d2 = block(up(e4, "decoder1"), "decoder2")
    d4 = block(up(d2, "decoder3"), "decoder4")
    reconstruction = resize(conv(up(d4, "decoder5"), "decoder6.0").tanh(), faces)
    e7 = blocks(e4, 5, 6, 7)
    e8 = blocks(e7 + reasoning(e7, d2, d4), 8)
    error = resize((faces - reconstruction).abs(), e8)
    mask = conv(conv(error, "attention.gated.0", padding=1).relu(), "attention.gated.2").sigmoid()
    x = blocks(mask * norm(conv(e8, "attention.h.0"), "attention.h.1").relu() + e8, 9, 10, 11, 12)
    x = norm(separable(x, "encoder.conv3"), "encoder.bn3").relu()
    x = norm(separable(x, "encoder.conv4"), "encoder.bn4").relu()
    logit = functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])[:, 0]
    return logit, reconstruction, (e4, d2, d4), x


@torch.no_grad()
def test_the_papers_network_computes_what_the_paper_describes(paper):
    faces = torch.rand(2, 3, 75, 75) * 2 - 1
    output = paper(faces)
    expected = compute_reference_output(paper.state_dict(), faces, paper.reasoning)
    assert (output.logit[0] - output.logit[1]).abs() > 1e-3
    actual = (output.logit, output.reconstruction, output.metric_maps, output.features)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


@torch.no_grad()
def test_the_maps_have_the_papers_sizes_at_299_px(paper):
    output = paper(torch.zeros(1, 3, 299, 299))
    assert [tuple(each.shape[1:]) for each in output.metric_maps] == [(728, 19, 19), (256, 38, 38), (128, 76, 76)]
    assert output.reconstruction.shape == (1, 3, 299, 299)
    assert output.logit.shape == (1,)


@pytest.mark.parametrize("encoder", [SMALL, "efficientnet_b0", "tf_efficientnetv2_b0"])
def test_every_parameter_of_a_small_network_learns(encoder):
    torch.manual_seed(0)
    network = Recce(NetworkSpec(encoder=encoder, kind_head=True))
    output = network(torch.rand(3, 3, 64, 64) * 2 - 1)
    (output.logit.sum() + output.kind_logit.sum()).backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize(
    ("disabled", "absent"),
    [
        (["graph_reasoning"], {"reasoning"}),
        (["guided_attention"], {"attention"}),
        (["graph_reasoning", "guided_attention", "reconstruction"], {"reasoning", "attention", "decoder1"}),
    ],
)
def test_an_ablation_drops_its_part(disabled, absent):
    network = Recce(NetworkSpec(encoder=SMALL, **dict.fromkeys(disabled, False)))
    assert {"reasoning", "attention", "decoder1"} - dict(network.named_children()).keys() == absent
    output = network(torch.zeros(2, 3, 64, 64))
    assert output.logit.shape == (2,)
    assert (output.reconstruction is None) == ("reconstruction" in disabled)


def test_the_decoder_sees_only_the_noisy_faces():
    network = Recce(NetworkSpec(encoder=SMALL))
    clean, noisy = torch.rand(2, 2, 3, 64, 64)
    network.dropout.eval()
    reconstruction = network(clean, noisy).reconstruction
    torch.testing.assert_close(reconstruction, network(noisy).reconstruction)
    assert not torch.allclose(reconstruction, network(clean).reconstruction)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (NetworkSpec(encoder="no_such_net"), "no encoder named"),
        (NetworkSpec(encoder="resnet18"), "neither Xception nor"),
        (NetworkSpec(encoder="test_efficientnet"), "too shallow"),
        (NetworkSpec(encoder=SMALL, reconstruction=False), "need reconstruction"),
    ],
)
def test_an_impossible_network_is_refused(spec, cause):
    with pytest.raises(CallguardError, match=cause):
        Recce(spec)


def test_a_shortened_encoder_keeps_the_first_blocks_of_its_last_stage():
    full, short = (Recce(NetworkSpec(encoder="tf_efficientnetv2_b0", last_blocks=count)) for count in (None, 2))
    dropped = {name.split(".")[3] for name in full.state_dict().keys() - short.state_dict().keys()}
    assert dropped == set("234567")
    assert short(torch.zeros(2, 3, 64, 64)).logit.shape == (2,)
    with pytest.raises(CallguardError, match="Xception cannot be shortened"):
        Recce(NetworkSpec(encoder="xception", last_blocks=2))


def test_the_residual_is_the_fine_detail_alone_and_reaches_the_score():
    faces = torch.full((2, 3, 64, 64), 0.5)
    faces[1, :, 30, 30] = 0
    residual = append_residual(faces)[:, 3:]
    assert residual[0].abs().max() < 1e-6
    assert (residual[1, 0].abs() > 1e-6).sum() == 9
    network = Recce(NetworkSpec(encoder=SMALL, residual_input=True))
    network(faces).logit[0].backward()
    assert network.encoder.conv_stem.weight.grad[:, 3:].abs().sum() > 0
