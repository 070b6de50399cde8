"""A minimal large model with a known answer: its logit is the greenness of the crop's centre. It needs no encoder."""

import shutil

import numpy as np
import onnx

from callguard.faces.crop import CropSpec
from callguard.inference.card import Calibration, Card, Companion, NetworkSpec
from callguard.inference.model import write_json_record

GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
large (uint8[N,64,64,3] crops) => (float[N] logit, float[N,3] features)
<int64[2] from = {19, 19}, int64[2] to = {45, 45}, int64[2] axes = {1, 2}, int64[1] last = {1}, float scale = {0.1}>
{
    centre = Slice(crops, from, to, axes)
    pixels = Cast<to = 1>(centre)
    mean = ReduceMean<axes = [1, 2], keepdims = 0>(pixels)
    features = Mul(mean, scale)
    column = Gemm<transB = 1>(features, "fc.weight", "fc.bias")
    logit = Squeeze(column, last)
}
"""


def write_large_model(directory, small_directory=None, *, weight=0.5, fc_weight=(-2, 2, 0), fc_bias=0, name="large"):
    """Write the model to `directory`, and return it. Its companion is a copy of `small_directory`, or `recce-live`."""
    directory.mkdir(parents=True, exist_ok=True)
    model = onnx.parser.parse_model(GRAPH)
    for tensor_name, values in ("fc.weight", [fc_weight]), ("fc.bias", [fc_bias]):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.float32), tensor_name))
    onnx.save(model, directory / "model.onnx")
    if small_directory:
        shutil.copytree(small_directory, directory / "small")
    card = Card(
        name=name,
        network=NetworkSpec(reconstruction=False),
        crop=CropSpec(size_px=64),
        calibration=Calibration(suspect_above=0.5),
        companion=Companion(model="small" if small_directory else "recce-live", weight=weight),
    )
    write_json_record(card, directory / "card.json")
    return directory
