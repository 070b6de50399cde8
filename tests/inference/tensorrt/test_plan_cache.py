"""Real compiles, with TensorRT-RTX, which needs no GPU for them."""

import dataclasses
import subprocess
import sys
import threading

import pytest
from click.testing import CliRunner

from callguard.cli import main
from callguard.inference.model import BatchProfile, Model
from callguard.inference.tensorrt.plan_cache import build_plan, get_cache_entry
from callguard.inference.tensorrt.runtime import Gpu, GpuError, load_tensorrt
from tests.training.traced_graphs import reuse_traced_graphs

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("require_tensorrt")]


def run_engine_build(*arguments):
    return CliRunner().invoke(main, ["engine", "build", *map(str, arguments)])


@pytest.mark.parametrize("fixture", ["live_model", "xception_model"])
def test_both_models_compile_to_a_plan_that_holds_fp16_weights(fixture, request, tmp_path):
    model = request.getfixturevalue(fixture)
    result = run_engine_build("--model", model.directory, "--output", tmp_path / "new" / "model.plan")
    assert result.exit_code == 0, result.output
    assert 0.8 < (tmp_path / "new" / "model.plan").stat().st_size / model.weights_path.stat().st_size < 1.8


def test_with_no_output_the_plan_goes_to_the_cache(tiny_model, cache_directory):
    result = run_engine_build("--model", tiny_model.directory)
    (plan,) = cache_directory.rglob("*.plan")
    assert str(plan) in result.output


def test_an_architecture_with_no_weights_compiles_only_when_asked(model_copy, tmp_path):
    model_copy.weights_path.unlink()
    arguments = ["--model", model_copy.directory, "--output", tmp_path / "plan"]
    assert "holds no weights" in run_engine_build(*arguments).output
    with reuse_traced_graphs():
        assert "untrained" in run_engine_build(*arguments, "--untrained").output
    assert (tmp_path / "plan").stat().st_size > 1e5


def test_turing_which_the_portable_plan_leaves_out_gets_a_plan_of_its_own(tiny_model):
    if not load_tensorrt().is_rtx:
        pytest.skip("only TensorRT-RTX compiles for a GPU that is absent")
    assert len(build_plan(tiny_model, Gpu(None, None, "RTX 2060", (7, 5)))) > 1e5


def test_the_cache_distinguishes_weights_profiles_runtimes_and_gpus(tiny_model, live_model, monkeypatch):
    gpu = Gpu(None, None, "RTX 4070", (8, 9))
    entries = [
        get_cache_entry(tiny_model, gpu),
        get_cache_entry(dataclasses.replace(tiny_model, directory=live_model.directory), gpu),
        get_cache_entry(dataclasses.replace(tiny_model, profile=BatchProfile(max_batch=9)), gpu),
        get_cache_entry(tiny_model, dataclasses.replace(gpu, name="RTX 4090")),
    ]
    assert get_cache_entry(Model.open(tiny_model.directory), gpu) == entries[0]
    monkeypatch.setattr(load_tensorrt(), "version", "TensorRT 99")
    assert len({*entries, get_cache_entry(tiny_model, gpu)}) == 5


def test_a_damaged_model_raises_a_clear_error_and_no_file(model_copy, tmp_path):
    model_copy.weights_path.write_text("not a model")
    result = run_engine_build("--model", model_copy.directory, "--output", tmp_path / "plan")
    assert (result.exit_code, result.output.count("\n")) == (2, 1)
    assert "corrupt" in result.output
    assert not (tmp_path / "plan").exists()


def test_a_build_can_be_cancelled(tiny_model):
    (cancel := threading.Event()).set()
    with pytest.raises(GpuError, match="cancelled"):
        build_plan(tiny_model, None, cancel)


def test_the_compiler_exits_when_its_parent_does(tiny_model, tmp_path):
    command = [sys.executable, "-m", "callguard.inference.tensorrt.compiler", tiny_model.directory, tmp_path / "plan"]
    assert subprocess.run(command, input=b"").returncode == 2  # The pipe closes, as it does when the parent is killed.
    assert not (tmp_path / "plan").exists()
