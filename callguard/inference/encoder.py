"""Pretrained encoders: their download, their verification, and their tensors under timm's names."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from callguard.errors import CallguardError
from callguard.inference.cache import get_cache_directory, hash_file, lock_path


@dataclass(frozen=True)
class EncoderSource:
    """An OpenCLIP checkpoint on the Hugging Face Hub, pinned by its hash."""

    repository: str
    filename: str
    sha256: str
    size_bytes: int

    @property
    def cache_path(self) -> Path:
        """The path of callguard's own copy."""
        return get_cache_directory() / "encoders" / f"{self.sha256[:16]}.safetensors"


ENCODER_SOURCES = {
    "vit_large_patch14_clip_224": EncoderSource(
        "timm/vit_large_patch14_clip_224.openai",
        "open_clip_model.safetensors",
        "9ce2e8a8ebfff3793d7d375ad6d3c35cb9aebf3de7ace0fc7308accab7cd207e",
        1_710_517_724,
    )
}
"""By `NetworkSpec.encoder`."""

_OPEN_CLIP_NAMES = {
    "cls_token": "class_embedding",
    "pos_embed": "positional_embedding",
    "patch_embed.proj.": "conv1.",
    "norm_pre.": "ln_pre.",
    "blocks.": "transformer.resblocks.",
    "norm1.": "ln_1.",
    "norm2.": "ln_2.",
    "norm.": "ln_post.",
    "attn.qkv.": "attn.in_proj_",
    "attn.proj.": "attn.out_proj.",
    "mlp.fc1.": "mlp.c_fc.",
    "mlp.fc2.": "mlp.c_proj.",
}


def get_open_clip_key(timm_key: str) -> str:
    """Return the OpenCLIP checkpoint's key for the tensor that timm's state dict calls `timm_key`."""
    for timm_name, open_clip_name in _OPEN_CLIP_NAMES.items():
        timm_key = timm_key.replace(timm_name, open_clip_name)
    return f"visual.{timm_key}"


def read_encoder_tensor(path: Path, timm_key: str) -> NDArray[np.float32]:
    """Return the tensor `timm_key`, in timm's shape, from the OpenCLIP checkpoint at `path`."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as checkpoint:
            tensor = np.asarray(checkpoint.get_tensor(get_open_clip_key(timm_key)), np.float32)
    except SafetensorError as error:
        raise CallguardError(f"The encoder tensor {timm_key} cannot be read from {path}: {error}.") from error
    return tensor.reshape(1, -1, tensor.shape[-1]) if timm_key in ("cls_token", "pos_embed") else tensor


def get_encoder_source(name: str) -> EncoderSource:
    """Return the source of the encoder called `name`."""
    if name not in ENCODER_SOURCES:
        raise CallguardError(f"There is no pretrained encoder named {name}, only: {', '.join(ENCODER_SOURCES)}.")
    return ENCODER_SOURCES[name]


def find_encoder(name: str) -> Path | None:
    """Return a verified copy of the encoder `name` from callguard's cache or Hugging Face's, or None. No network."""
    from huggingface_hub import try_to_load_from_cache

    source = get_encoder_source(name)
    for path in source.cache_path, try_to_load_from_cache(source.repository, source.filename):
        if isinstance(path, str | Path) and os.access(path, os.R_OK) and hash_file(Path(path)) == source.sha256:
            return Path(path)
    return None


def download_encoder(name: str) -> Path:
    """Return a verified copy of the encoder `name`, downloading it if there is none. A partial download resumes."""
    source = get_encoder_source(name)
    with lock_path(source.cache_path):
        if path := find_encoder(name):
            return path
        partial_path = source.cache_path.with_suffix(".partial")
        _download_remainder(source, partial_path)
        if (actual_sha256 := hash_file(partial_path)) != source.sha256:
            partial_path.unlink()
            raise CallguardError(
                f"{source.filename} of {source.repository} has the SHA-256 {actual_sha256}, not {source.sha256}: "
                "the download was discarded."
            )
        return partial_path.replace(source.cache_path)


def _download_remainder(source: EncoderSource, path: Path) -> None:
    # `hf_hub_download` discards a partial file on exit, and sends the user's token and a description of the machine.
    from huggingface_hub import hf_hub_url
    from huggingface_hub.file_download import http_get

    logging.getLogger("huggingface_hub.file_download").setLevel(logging.ERROR)  # It logs every retry.
    url = hf_hub_url(source.repository, source.filename)
    try:
        with path.open("ab") as file:
            if file.tell() < source.size_bytes:
                http_get(
                    url,
                    file,
                    resume_size=file.tell(),
                    expected_size=source.size_bytes,
                    displayed_filename=source.filename,
                )
    except Exception as error:  # The Hub client raises its HTTP library's exceptions, which differ by release.
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise CallguardError(f"{url} could not be downloaded: {cause}. The same command resumes it.") from error
