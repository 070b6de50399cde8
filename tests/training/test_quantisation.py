import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from callguard.cli import main
from callguard.errors import CallguardError
from callguard.inference.model import Model
from callguard.inference.openvino import int8
from callguard.inference.openvino.scorer import get_precisions
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.training import quantisation
from callguard.training.quantisation import BLOCK_SIZE, calibrate_int8, extract_crops

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not int8.supports_int8(), reason="needs an x86 CPU")]


@pytest.fixture
def model(tmp_path):
    """The shipped model, before it was quantised."""
    directory = shutil.copytree(
        Model.open().directory, tmp_path / "model", ignore=shutil.ignore_patterns(int8.RANGES_FILE)
    )
    return Model.open(Path(directory))


@pytest.fixture
def stills(corpus):
    with (corpus / "manifest.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train" and row["path"].startswith("stills")]
    return [corpus / row["path"] for row in rows[::50]]


def test_real_faces_give_ranges_that_are_kept_and_then_used(model, stills):
    result = CliRunner().invoke(main, ["engine", "quantise", "--model", str(model.directory), *map(str, stills)])
    assert result.exit_code == 0, result.output
    assert get_precisions(model)[0] == "int8"


def test_an_early_layer_that_int8_would_degrade_is_skipped(model, stills, monkeypatch):
    crops = extract_crops(stills, model.card.crop)
    ranges = quantisation.measure_ranges(model, crops, 1)
    names = list(ranges)
    ranges[names[3]] *= 1000  # Every input now rounds to zero.
    monkeypatch.setattr(quantisation, "measure_ranges", lambda *_: ranges)
    assert calibrate_int8(model, crops).is_accepted
    assert list(int8.read_ranges(model)) == names[6:]


def test_ranges_that_change_the_scores_are_not_kept(model):
    crops = generate_synthetic_crops(model.card.crop.size_px, 64)
    crops[:BLOCK_SIZE] = crops[2 * BLOCK_SIZE : 3 * BLOCK_SIZE] = 128  # The ranges are measured on these alone.
    assert not calibrate_int8(model, crops).is_accepted
    assert "int8" not in get_precisions(model)


def test_too_few_faces_are_rejected(model):
    with pytest.raises(CallguardError, match="only 0 were found"):
        calibrate_int8(model, np.array([], np.uint8))
