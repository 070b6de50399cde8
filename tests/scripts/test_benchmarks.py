"""Runs each benchmark at its smallest size, and checks that its figures are plausible."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_green_model, write_video

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Runs a benchmark with a model that loads at once, and returns its report."""
    model = write_green_model(tmp_path_factory.mktemp("green"))
    home = {f"XDG_{kind}_HOME": str(model / kind) for kind in ("CONFIG", "DATA", "STATE")}  # The relay keeps a key.

    def run(name, *arguments):
        command = [sys.executable, SCRIPTS / f"bench_{name}.py", "--json", "--model", model, *arguments]
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=120, env=os.environ | home
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def namespace():
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs unshare and ip to make a network namespace")
    if subprocess.run(["unshare", "--net", "--map-root-user", "true"]).returncode:
        pytest.skip("this system does not allow a network namespace to be made")


@pytest.mark.slow
def test_the_pipeline_is_timed_stage_by_stage(bench, tmp_path):
    plot = tmp_path / "stages.svg"
    report = bench("pipeline", "--height", 360, "--faces", 4, "--seconds", 0.5, "--no-paper", "--plot", plot)
    rows = {row["stage"]: row for row in report["rows"]}
    # The stages are timed separately from the whole check, so a missed or doubly counted stage changes the ratio.
    measured_ms = [rows[stage]["mean_ms"] for stage in ("track", "cues", "score")]
    assert min(measured_ms) > 0 and 0.3 < sum(measured_ms) / rows["whole check"]["mean_ms"] < 1
    assert rows["track"]["tracked"] == rows["score"]["scored"] == 4
    assert rows["arrival to score"]["p50_ms"] > 0
    assert "arrival to score" in plot.read_text()


@pytest.mark.slow
def test_video_is_timed_through_each_server(bench, namespace):
    beside = ["stock", *(["janus"] if shutil.which("janus") else [])]
    report = bench("relay", "--beside", *beside, "--streams", 1, "--seconds", 1)
    assert len(report["rows"]) == len(beside) + 1
    assert all(row["p50_ms"] > 0 and row["relay_cpu"] > 0 for row in report["rows"])
    assert report["rows"][-1]["checks_per_s"] > 0


@pytest.mark.slow
def test_a_warning_is_timed_to_the_banner(bench, namespace, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    real, fake = (
        write_video(tmp_path / f"{fake}.mp4", create_timed_frames((0.2, create_camera_image(fake))))
        for fake in (False, True)
    )
    report = bench("warning", "--video", real, "--fake", fake, "--trials", 1, "--real-seconds", 0.5)
    assert [row["samples"] for row in report["rows"]] == [1, 1]
    assert all(row["p50_ms"] > 1000 for row in report["rows"])  # A warning needs more than 1 s of evidence.


@pytest.mark.slow
def test_starting_is_timed(bench):
    report = bench("start", "--repeats", 1)
    assert len(report["rows"]) == 4
    assert all(row["p50_ms"] > 0 for row in report["rows"])


def test_frames_are_matched_across_shifted_timestamps(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    from support.peers import get_delays_ms

    sent_s = {3000 * count + count**2 % 89: float(count) for count in range(30)}
    shift = 2**32 - 20_000
    arrived_s = {(stamp + shift) % 2**32: at_s + 0.25 for stamp, at_s in sent_s.items() if at_s not in (0, 1, 12, 29)}
    assert get_delays_ms(sent_s, arrived_s, 10, 14) == [250, 250, None, 250]
    assert get_delays_ms(sent_s, {}, 10, 12) == [None, None]


@pytest.mark.slow
def test_a_scan_is_timed_beside_decoding(bench):
    rows = bench("scan", "--seconds", 0.5)["rows"]
    assert [row["cores"] for row in rows] == [1, len(os.sched_getaffinity(0))]
    assert all(row["cpu_s"] > row["decode_cpu_s"] > 0 for row in rows)
