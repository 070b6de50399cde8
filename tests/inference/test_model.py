import json
from pathlib import Path

import pytest

from callguard.errors import CallguardError
from callguard.inference.factory import open_scorer
from callguard.inference.model import Model

pytestmark = pytest.mark.slow


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_shipped_model_opens_by_default_and_by_name_and_is_small(live_model):
    assert live_model.card.name == "recce-live"
    assert Model.open(Path("recce-live")) == live_model
    assert sum(path.stat().st_size for path in live_model.directory.iterdir()) <= 25e6


def test_the_version_follows_the_weights(model_copy, tiny_model):
    assert Model.open(model_copy.directory).version == tiny_model.version
    with model_copy.weights_path.open("ab") as file:
        file.write(b"\0")
    assert Model.open(model_copy.directory).version != tiny_model.version


def test_a_card_saved_on_windows_reads_the_same(model_copy):
    path = model_copy.directory / "card.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Model.open(model_copy.directory).card == model_copy.card


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda directory: (directory / "card.json").unlink(), "not a model directory"),
        (lambda directory: (directory / "model.onnx").unlink(), "holds no weights"),
        (lambda directory: (directory / "card.json").write_text("{"), "card.json is not valid"),
        (lambda directory: (directory / "card.json").write_bytes(b"\xff\xfe\xff"), "card.json cannot be read"),
        (lambda directory: update_json(directory / "card.json", format_version=2, novel=1), "format version 2"),
        (lambda directory: update_json(directory / "card.json", calibration={"slope": -1}), "calibration.slope"),
        (lambda directory: update_json(directory / "card.json", crop={"size_px": 96}), "crop size"),
        (lambda directory: update_json(directory / "card.json", crop={"size_px": -1}), "crop"),
        (lambda directory: update_json(directory / "card.json", crop={"size_px": 64, "margin": 0}), "crop"),
        (lambda directory: update_json(directory / "tensorrt.json", usual_batch=99), "above max_batch"),
        (lambda directory: (directory / "model.onnx").write_text("version https://git-lfs"), "corrupt"),
        (lambda directory: (directory / "model.onnx").write_text(""), "model.onnx"),
    ],
)
def test_an_invalid_directory_raises_a_one_line_error(model_copy, corrupt, cause):
    corrupt(model_copy.directory)
    with pytest.raises(CallguardError, match=cause) as caught:
        open_scorer(Model.open(model_copy.directory), "openvino")
    assert "\n" not in str(caught.value)
