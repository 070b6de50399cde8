"""The download, from a local server, and the mapping of OpenCLIP's keys."""

import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import save_file

from callguard.errors import CallguardError
from callguard.inference.encoder import (
    ENCODER_SOURCES,
    EncoderSource,
    download_encoder,
    find_encoder,
    read_encoder_tensor,
)

CONTENT = bytes(range(32, 127)) * 40
SOURCE = EncoderSource("owner/encoder", "weights.safetensors", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


class RangeHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.send_response(self.server.error_status or (206 if start else 200))
        self.send_header("Content-Length", str(len(CONTENT) - start))
        self.end_headers()
        self.wfile.write(CONTENT[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), RangeHandler) as server:
        server.requests, server.error_status = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: f"http://127.0.0.1:{server.server_port}/file")
        monkeypatch.setenv("HF_TOKEN", "secret")
        monkeypatch.setitem(ENCODER_SOURCES, "tiny", SOURCE)
        yield server
        server.shutdown()


def test_an_encoder_is_downloaded_once_and_anonymously(hub):
    assert find_encoder("tiny") is None
    assert download_encoder("tiny") == download_encoder("tiny") == find_encoder("tiny")
    assert find_encoder("tiny").read_bytes() == CONTENT
    (headers,) = hub.requests
    assert "Authorization" not in headers
    assert "python/" not in headers["User-Agent"]


def test_a_partial_download_survives_an_error_and_resumes(hub):
    SOURCE.cache_path.parent.mkdir(parents=True)
    SOURCE.cache_path.with_suffix(".partial").write_bytes(CONTENT[:1000])
    hub.error_status = 503
    with pytest.raises(CallguardError, match=r"could not be downloaded: .*503") as caught:
        download_encoder("tiny")
    assert "\n" not in str(caught.value)
    hub.error_status = None
    assert download_encoder("tiny").read_bytes() == CONTENT
    assert hub.requests[-1]["Range"] == "bytes=1000-"


def test_a_file_with_another_hash_is_discarded(hub, monkeypatch, cache_directory):
    monkeypatch.setitem(ENCODER_SOURCES, "tiny", replace(SOURCE, sha256="0" * 64))
    with pytest.raises(CallguardError, match="was discarded"):
        download_encoder("tiny")
    assert not [path for path in cache_directory.rglob("*.*") if path.suffix != ".lock"]


def test_a_corrupted_copy_is_replaced(hub):
    download_encoder("tiny").write_bytes(b"corrupt")
    assert find_encoder("tiny") is None
    assert download_encoder("tiny").read_bytes() == CONTENT


@pytest.mark.slow
def test_every_tensor_equals_that_of_timms_own_conversion(tmp_path):
    import torch
    from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn

    shapes = {"class_embedding": [8], "positional_embedding": [5, 8], "conv1.weight": [8, 3, 4, 4]}
    block = "transformer.resblocks.0."
    layers = {"attn.in_proj_": [24, 8], "attn.out_proj.": [8, 8], "mlp.c_fc.": [32, 8], "mlp.c_proj.": [8, 32]}
    layers = {block + name: shape for name, shape in layers.items()}
    layers |= {name: [8] for name in ("ln_pre.", "ln_post.", f"{block}ln_1.", f"{block}ln_2.")}
    for name, shape in layers.items():
        shapes |= {f"{name}weight": shape, f"{name}bias": shape[:1]}
    rng = np.random.default_rng(0)
    checkpoint = {f"visual.{name}": rng.random(shape, np.float32) for name, shape in shapes.items()}
    save_file(checkpoint, tmp_path / "clip.safetensors")

    encoder = VisionTransformer(8, 4, num_classes=0, embed_dim=8, depth=1, num_heads=2, pre_norm=True)
    expected = checkpoint_filter_fn({name: torch.tensor(array) for name, array in checkpoint.items()}, encoder)
    assert expected.keys() == encoder.state_dict().keys()
    for name, tensor in expected.items():
        np.testing.assert_array_equal(read_encoder_tensor(tmp_path / "clip.safetensors", name), tensor, strict=True)
