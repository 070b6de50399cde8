"""`callguard evaluate`, as its user runs it, with a model whose outputs are known."""

import json
import re
import shutil

import pytest
from click.testing import CliRunner
from PIL import Image

from callguard.cli import main
from callguard.evaluation.conditions import CONDITIONS
from callguard.evaluation.corpus import read_items
from callguard.evaluation.outcomes import scan_cases
from callguard.evaluation.replay import Replayer
from callguard.inference.model_set import ModelSet
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video
from tests.inference.large_model import write_large_model

pytestmark = pytest.mark.slow

MARKUP = "<img src=x>[/red]$^$"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    write_video(directory / "real.mp4", create_timed_frames((3, create_camera_image()), rate=10))
    write_video(directory / "fake.mp4", create_timed_frames((3, create_camera_image(fake=True)), rate=10))
    Image.fromarray(create_camera_image()).save(directory / "real.png")
    (directory / "broken.mp4").write_text("not a video")
    (directory / "manifest.csv").write_text(
        "path,label,split,family,source,people\n"
        f"real.mp4,real,test,,web,\nfake.mp4,fake,test,swap,web,\nreal.png,real,test,,{MARKUP},{MARKUP}\n"
        "broken.mp4,fake,train,,,\n"
    )
    return directory


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def evaluated(data, green_model, tmp_path_factory):
    output = tmp_path_factory.mktemp("output")
    result = run_cli("evaluate", data, "--model", green_model, "--output", output, "--pictures", "--jobs", 2)
    assert result.exit_code == 0
    return result.stdout, json.loads((output / "result.json").read_text()), (output / "report.html").read_text()


def test_every_condition_is_measured_with_clips_and_stills_apart(evaluated):
    metrics = evaluated[1]["figures"]
    assert list(metrics["clips"]) == list(CONDITIONS)
    assert list(metrics["stills"]) == ["clean", "dim", "blurred", "beautified", "tiny"]
    for entry in metrics["clips"].values():
        assert (entry["overall"]["per_item"]["auc"]["value"], entry["overall"]["per_frame"]["auc"]["value"]) == (1, 1)
    clean = metrics["clips"]["clean"]
    assert (clean["overall"]["fakes_warned"]["count"], clean["overall"]["real_accused"]["count"]) == (1, 0)
    assert clean["product"]["kind_right"]["count"] == 1
    assert 2 <= clean["product"]["median_delay_s"]["value"] < 3


def test_clean_results_equal_those_of_scan(evaluated, green_model):
    rows = [row for row in evaluated[1]["items"] if row["condition"] == "clean"]
    scanned = run_cli("scan", "--json", "--jobs", 1, "--model", green_model, *(row["path"] for row in rows))
    for row, line in zip(rows, scanned.stdout.splitlines(), strict=True):
        assert all(row[key] == json.loads(line)[key] for key in ("verdict", "score", "first_warning_s", "scored_s"))


def test_the_report_is_self_contained_and_escapes_labels(evaluated):
    summary, _, report = evaluated
    assert set(re.findall(r'(?:src|href)="([^;"]*)', report)) == {"data:image/svg+xml", "data:image/jpeg"}
    assert "<img src=x>" not in report
    assert "&lt;img src=x&gt;" in report
    assert MARKUP in summary


def test_an_unreadable_file_is_named_and_faces_are_stored_only_if_asked(data, green_model, tmp_path):
    result = run_cli(
        "evaluate", data, "--model", green_model, "--output", tmp_path, "--split", "all", "--conditions", "Clean"
    )
    assert result.exit_code == 2
    assert "broken.mp4 is not a video" in result.stderr
    clips = json.loads((tmp_path / "result.json").read_text())["figures"]["clips"]
    assert [entry["overall"]["fakes_warned"]["of"] for entry in clips.values()] == [1]
    assert "image/jpeg" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--split", "val"), "no val split, only: test, train"),
        (("--conditions", "clean,foggy"), "no condition named 'foggy'"),
        (("--source", "tv"), "no source 'tv'"),
        (("--source", "web", "--only", "stills"), "has no stills"),
        (("--only", "stills", "--conditions", "vp8-poor"), "a codec needs clips"),
    ],
)
def test_an_empty_selection_is_rejected(data, green_model, tmp_path, options, message):
    result = run_cli("evaluate", data, "--model", green_model, "--output", tmp_path, *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_help_names_every_condition():
    text = re.sub(r"\s", "", run_cli("evaluate", "--help").stdout)
    assert ",".join(CONDITIONS) in text


def test_a_replay_of_both_models_gives_the_scans_result_and_a_cached_scan_is_reused(data, green_model, tmp_path):
    models = ModelSet.open(write_large_model(tmp_path / "large", green_model))
    shutil.copytree(data, tmp_path / "data")
    cases = [(CONDITIONS["h264-poor"], item) for item in read_items(tmp_path / "data")[:3]]
    results = list(scan_cases(cases, models, jobs=1, cache_directory=tmp_path / "scans"))
    replayer, calibration = Replayer.from_models(models), models.large.card.calibration
    verdicts = [replayer.get_verdict(result, calibration) for result in results]
    assert verdicts == [result.result.verdict for result in results] == ["no_signs", "suspect", "no_signs"]
    assert 2 <= sum(sample.large_logit is not None for sample in results[1].samples) <= 4
    assert replayer.get_frame_scores(results[2], calibration) == [pytest.approx(results[2].result.score)]

    shutil.rmtree(tmp_path / "data")
    assert list(scan_cases(cases, models, cache_directory=tmp_path / "scans")) == results
