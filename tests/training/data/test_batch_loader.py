from dataclasses import replace
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
import pytest
import torch
from rich.progress import Progress

from callguard.errors import CallguardError
from callguard.evaluation.item import Item
from callguard.faces.crop import CropSpec, crop_face
from callguard.faces.tracker import FaceTracker
from callguard.training.data.batch_loader import BatchLoader, convert_crops
from callguard.training.data.face_store import BORDER_PX, FaceStore, open_face_store
from callguard.training.data.image_ops import compute_signed_distance, get_vertices
from callguard.training.data.landmarks import BROWS_TO_CHIN, EYES, HEAD, LOWER_FACE, MOUTH
from callguard.training.data.pair_sampler import PairSampler
from callguard.training.data.rng import BatchRng
from callguard.training.data.self_blend import create_self_blends
from callguard.training.recipe import Optimiser, Pool, Recipe, View
from tests.analysis.synthetic_media import create_portrait

CPU = torch.device("cpu")
CROP = CropSpec(size_px=96)


def create_tilted_portrait():
    return cv2.warpAffine(create_portrait(), cv2.getRotationMatrix2D((265, 225), 20, 1), (512, 440))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("store")
    cv2.imwrite(str(directory / "real.png"), create_tilted_portrait()[..., ::-1])
    cv2.imwrite(str(directory / "blank.png"), np.zeros((64, 64, 3), np.uint8))
    items = [Item(directory / "real.png", fake, "a", family="swap") for fake in (False, True)]
    return open_face_store([*items, Item(directory / "blank.png", False, "b")], CROP, directory, Progress(disable=True))


def test_training_uses_the_same_crop_as_a_call(store):
    with FaceTracker() as tracker:
        live = crop_face(create_tilted_portrait(), tracker.update(create_tilted_portrait(), 0)[0].points, CROP)
    assert len(store.items) == 2
    assert np.abs(store.crops[0, BORDER_PX:-BORDER_PX, BORDER_PX:-BORDER_PX].astype(int) - live).max() <= 1


def test_landmarks_are_levelled_with_the_crop_and_the_regions_nest(store):
    landmarks = torch.from_numpy(store.landmarks[:1])
    (left_x, left_y), (right_x, right_y) = get_vertices(landmarks, EYES)[0]
    assert left_x < 0 < right_x
    assert abs(left_y - right_y) < 0.04
    regions = (MOUTH, LOWER_FACE, BROWS_TO_CHIN, HEAD)
    areas = [(compute_signed_distance(landmarks, region, 48) > 0).float().mean() for region in regions]
    assert 0.02 < areas[0] < areas[1] < areas[2] < areas[3] < 0.7


def test_a_self_blend_changes_only_the_masked_region(store):
    faces = convert_crops(torch.from_numpy(store.crops[[0] * 16]))
    forged, masks = create_self_blends(faces, torch.from_numpy(store.landmarks[[0] * 16]), BatchRng((0,), CPU))
    change = (forged - faces).abs().amax(1, keepdim=True)
    assert change[masks < 0.002].max() < 0.005
    assert ((change * masks).sum((1, 2, 3)) / masks.sum((1, 2, 3)) > 0.005).all()


def test_a_batch_depends_only_on_its_seed_and_step(store):
    def load_batches(seed, first):
        return list(
            BatchLoader(Recipe(seed=seed, optimiser=Optimiser(couples=4)), store, CPU).load_batches(range(first, 3))
        )

    assert torch.equal(load_batches(0, 0)[2].faces, load_batches(0, 2)[0].faces)
    assert not torch.equal(load_batches(0, 2)[0].faces, load_batches(1, 2)[0].faces)


def load_first_batch(store, light_share):
    recipe = Recipe(pools=(Pool(share=1),), optimiser=Optimiser(couples=32), light_share=light_share)
    (batch,) = BatchLoader(recipe, store, CPU).load_batches(range(0, 1))
    return batch


def test_a_light_batch_keeps_more_detail(store):
    heavy, light = (load_first_batch(store, share).faces.diff().abs().mean(dim=(1, 2, 3)) for share in (0, 1))
    assert light.quantile(0.2) > 1.1 * heavy.quantile(0.2)


@pytest.mark.parametrize("light_share", [0, 1])
def test_augmentation_treats_both_labels_alike(store, light_share):
    batch = load_first_batch(store, light_share)
    reals, fakes = batch.faces.chunk(2)
    assert batch.fake.tolist() == [0] * 32 + [1] * 32
    assert (reals - fakes).abs().mean() < 0.2 * (reals - reals.roll(1, 0)).abs().mean()


def test_pools_get_their_shares_and_a_fake_usually_its_own_original():
    items = [Item(Path(), fake, str(group), source="pairs") for group in range(50) for fake in (False, True)]
    items.append(replace(items[0], source="portraits"))
    store = FaceStore(items, np.arange(102) * 3, np.empty(0), np.empty(0))
    pools = [Pool(share=3, sources=("pairs",)), Pool(share=1, without=("pairs",), forge=True)]
    item_indices, rows = PairSampler(pools, store).sample(400, np.random.default_rng(0))
    assert (rows // 3 == item_indices).all()
    assert (item_indices == 100).all(axis=0).sum() == 100
    assert 180 < (item_indices[0] + 1 == item_indices[1]).sum() < 250
    with pytest.raises(CallguardError, match="portraits has no fake face"):
        PairSampler([Pool(share=1, sources=("portraits",))], store)


def test_a_lifted_crop_matches_the_live_crop_and_moves_the_landmarks_down(store, tmp_path):
    crop = replace(CROP, lift=0.1)
    lifted = open_face_store(store.items[:1], crop, tmp_path, Progress(disable=True))
    with FaceTracker() as tracker:
        live = crop_face(create_tilted_portrait(), tracker.update(create_tilted_portrait(), 0)[0].points, crop)
    assert np.abs(lifted.crops[0, BORDER_PX:-BORDER_PX, BORDER_PX:-BORDER_PX].astype(int) - live).max() <= 1
    shift_px = (lifted.landmarks[0] - store.landmarks[0]).mean(axis=0) * lifted.crops.shape[1] / 2
    assert shift_px == pytest.approx([0, 0.1 * CROP.size_px], abs=0.01)


@pytest.mark.parametrize("view", get_args(View))
def test_a_view_degrades_each_face_of_the_same_batch(store, view):
    loader = BatchLoader(Recipe(augment="flip", optimiser=Optimiser(couples=8)), store, CPU, by_priority=True)
    (original,), (degraded,) = loader.load_batches([0]), loader.load_batches([0], view)
    for before, after in zip(original.faces, degraded.faces, strict=True):
        assert (before - after).abs().mean() > 0.004
        assert torch.corrcoef(torch.stack([before.flatten(), after.flatten()]))[0, 1] > 0.85
