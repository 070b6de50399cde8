import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from callguard.inference.card import NetworkSpec
from callguard.recce.network import Recce
from callguard.training.data.batch_loader import Batch
from callguard.training.distillation import FeatureLoss, compute_logit_loss
from callguard.training.losses import (
    JointLoss,
    add_input_noise,
    classification_loss,
    metric_loss,
    pairwise_ranking_loss,
    reconstruction_loss,
)
from callguard.training.recipe import Losses


@given(st.lists(st.booleans(), min_size=1, max_size=6))
def test_the_metric_loss_equals_the_papers_sum_over_pairs(labels):
    torch.manual_seed(len(labels))
    features = torch.randn(len(labels), 5, 3, 3)
    real_similarities, mixed_similarities = [], []
    for one, other in itertools.combinations(range(len(labels)), 2):
        cosine = torch.cosine_similarity(features[one].mean((1, 2)), features[other].mean((1, 2)), dim=0)
        if not (labels[one] and labels[other]):
            (mixed_similarities if labels[one] or labels[other] else real_similarities).append((1 + cosine.item()) / 2)
    expected = (
        1
        - sum(real_similarities) / max(len(real_similarities), 1)
        + sum(mixed_similarities) / max(len(mixed_similarities), 1)
    )
    assert metric_loss(features, torch.tensor(labels).float()).item() == pytest.approx(expected, abs=1e-4)


def test_only_real_faces_contribute_to_the_reconstruction_loss():
    faces = torch.zeros(3, 3, 4, 4)
    reconstruction = faces + torch.tensor([0.2, -0.4, 9]).view(3, 1, 1, 1)
    assert reconstruction_loss(reconstruction, faces, torch.tensor([0.0, 0, 1])).item() == pytest.approx(0.3, abs=1e-5)
    assert reconstruction_loss(reconstruction, faces, torch.ones(3)) == 0


@pytest.mark.parametrize(("logit", "expected"), [(0.0, math.log(2)), (30.0, 0.08)])
def test_the_classification_loss_is_reflected_about_its_floor(logit, expected):
    assert classification_loss(torch.tensor([logit]), torch.ones(1), 0.04).item() == pytest.approx(expected)


def test_about_half_the_faces_get_noise_and_stay_in_range():
    torch.manual_seed(0)
    noisy = add_input_noise(torch.ones(200, 3, 4, 4), 0.1)
    assert 70 < (noisy != 1).flatten(1).any(1).sum() < 130
    assert noisy.max() == 1


def test_the_joint_loss_is_the_papers_sum_and_falls_with_training():
    torch.manual_seed(0)
    network = Recce(NetworkSpec(encoder="mobilenetv2_035"))
    weights = Losses(flood=0.04, reconstruction=0.1, metric=0.1, couple=0, location=0, kind=0)
    joint = JointLoss(weights, network)
    faces, fake = torch.rand(4, 3, 64, 64) * 2 - 1, torch.tensor([0.0, 0, 1, 1])
    batch = Batch(faces, fake, kind=fake * torch.nan, location=torch.zeros(4, 1, 64, 64))

    output = network(faces)
    first = joint(output, batch)
    expected = (
        classification_loss(output.logit, fake, 0.04)
        + 0.1 * reconstruction_loss(output.reconstruction, faces, fake)
        + 0.1 * sum(metric_loss(features, fake) for features in output.metric_maps)
    )
    assert len(output.metric_maps) == 3
    torch.testing.assert_close(first, expected)

    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(10):
        optimiser.zero_grad()
        (loss := joint(network(faces), batch)).backward()
        optimiser.step()
    assert loss < first / 2


@given(st.floats(-5, 5), st.floats(-5, 5))
def test_the_ranking_loss_depends_only_on_the_logit_difference_within_each_pair(first, second):
    shared = torch.tensor([first, second]).repeat(2)
    ranked = torch.tensor([0.0, 0.0, 2.0, 2.0])
    assert pairwise_ranking_loss(ranked + shared) == pytest.approx(math.log1p(math.exp(-2)), abs=1e-4)
    assert pairwise_ranking_loss(shared - ranked) > 2


def test_the_distillation_losses_are_lowest_where_the_student_matches_the_teacher():
    torch.manual_seed(0)
    teacher_logit = torch.tensor([-3.0, 0.5, 4.0])
    student_logit = teacher_logit.clone().requires_grad_()
    compute_logit_loss(student_logit, teacher_logit).backward()
    assert student_logit.grad.abs().max() < 1e-6
    assert compute_logit_loss(-teacher_logit, teacher_logit) > compute_logit_loss(teacher_logit, teacher_logit)

    feature_loss, embedding = FeatureLoss(5, 5), torch.randn(8, 5)
    feature_loss.projection = torch.nn.Identity()
    centred = embedding - embedding.mean(0)
    assert feature_loss(centred, embedding + 7).item() == pytest.approx(0, abs=1e-5)
    assert feature_loss(-centred, embedding).item() == pytest.approx(2, abs=1e-5)
