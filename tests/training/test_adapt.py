"""`callguard train recalibrate` and `refit`, as a user with the plain install runs them."""

import json
import os
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from PIL import Image

from callguard.cli import main
from callguard.inference.model_set import ModelSet
from tests.analysis.synthetic_media import create_portrait, create_scene, write_green_model
from tests.inference.large_model import write_large_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("adapt")
    for label in ("real", "fake"):
        (directory / "data" / label).mkdir(parents=True)
        for index in range(6):
            image = create_scene((create_portrait(label == "fake"), 160 + index, 160, 120 + 3 * index), size=(320, 320))
            Image.fromarray(image).save(directory / "data" / label / f"{index}.png")
    for name in ("blocked", "green"):
        (directory / name).mkdir()
    for package in ("torch", "timm", "onnxscript", "sklearn", "scipy"):
        (directory / "blocked" / f"{package}.py").write_text("raise ImportError('not in the plain install')")
    # This large model sees nothing, so only a refit can make it separate the labels.
    write_large_model(
        directory / "large", write_green_model(directory / "green"), weight=0, fc_weight=(0, 0, 0), fc_bias=-1
    )
    return directory


def adapt(directory, recipe, output):
    """Run `recipe` with the `train` extra's packages unimportable, and return the standard output."""
    path = os.pathsep.join(filter(None, [str(directory / "blocked"), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "callguard", "train", recipe, "--data", "data", "--model", "large"]
    environment = os.environ | {"PYTHONPATH": path}
    result = subprocess.run([*command, "--output", output], cwd=directory, env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def test_recalibrating_keeps_the_weights_and_reports_each_threshold(directory):
    stdout = adapt(directory, "recalibrate", "recalibrated")
    start, adapted = ModelSet.open(directory / "large"), ModelSet.open(directory / "recalibrated")
    assert [model.sha256 for model in adapted.members] == [model.sha256 for model in start.members]
    assert adapted.small.directory.parent == adapted.large.directory
    assert stdout.count("from 6 real files (6 usable people or scenes) and 6 fakes") == 2
    assert len(re.findall(r"no_signs_below +(0\.\d+) -> \1", stdout)) == 2
    assert not (directory / "recalibrated" / "unfinished").exists()


def test_refitting_learns_the_fakes_and_evaluate_reports_the_overlap(directory):
    assert "Refitted the last layer" in adapt(directory, "refit", "refitted")
    arguments = ["evaluate", directory / "data", "--model", directory / "refitted", "--output", directory / "result"]
    result = CliRunner().invoke(main, [*map(str, arguments), "--conditions", "clean", "--jobs", "1"])
    evaluation = json.loads((directory / "result" / "result.json").read_text())
    overall = evaluation["figures"]["stills"]["clean"]["overall"]
    assert (overall["fakes_warned"]["count"], overall["real_accused"]["count"]) == (6, 0)
    assert "trained on 12 of these 12 files" in evaluation["overlap_warning"]
    assert evaluation["overlap_warning"] in result.stderr


def test_a_small_model_cannot_be_refitted(directory):
    arguments = ["train", "refit", "--data", directory / "data", "--model", directory / "green", "--output", "unused"]
    assert "is a small model" in CliRunner().invoke(main, list(map(str, arguments))).stderr
