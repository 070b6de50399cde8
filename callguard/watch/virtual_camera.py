"""Publishes the annotated video as a camera, for other programs to display."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from callguard.analysis.stream_state import StreamStatus
from callguard.errors import CallguardError
from callguard.faces.crop import RgbImage
from callguard.watch.watched_source import WatchedSource

WIDTH_PX, HEIGHT_PX = 1280, 720
FRAMES_PER_S = 15


@asynccontextmanager
async def open_virtual_camera(
    sources: Sequence[WatchedSource], on_failure: Callable[[str], None]
) -> AsyncIterator[str]:
    """Publish a grid of `sources`, and yield the device name. `on_failure` is called if publishing stops."""
    try:
        import pyvirtualcam
    except ImportError as error:
        raise CallguardError("--virtual-camera needs an extra: in a clone, pip install '.[virtual-camera]'.") from error
    try:
        camera = pyvirtualcam.Camera(WIDTH_PX, HEIGHT_PX, FRAMES_PER_S)
    except RuntimeError as error:
        raise CallguardError(
            "No virtual camera is free: on Linux load v4l2loopback, and elsewhere install OBS and stop its own camera."
        ) from error
    stop_event = asyncio.Event()

    def send_frame(statuses: list[StreamStatus]) -> None:
        camera.send(_tile_images(list(map(WatchedSource.render_image, sources, statuses))))

    async def publish_frames() -> None:
        try:
            while not stop_event.is_set():
                statuses = [source.get_status() for source in sources]
                await asyncio.gather(asyncio.to_thread(send_frame, statuses), asyncio.sleep(1 / FRAMES_PER_S))
        except RuntimeError as error:
            on_failure(f"The virtual camera has stopped ({error}). Checking continues.")

    with camera:
        for source in (watched.source for watched in sources if watched.source.kind == "camera"):
            if camera.device in (source.name, str(Path(source.address).resolve())):  # noqa: ASYNC240
                raise CallguardError(f"{source.name} cannot be both a source and the virtual camera.")
        task = asyncio.create_task(publish_frames())
        try:
            yield camera.device
        finally:
            stop_event.set()
            await task


def _tile_images(images: Sequence[RgbImage | None]) -> RgbImage:
    """Return `images` in a square grid, at the camera's fixed size."""
    column_count = math.ceil(math.sqrt(len(images)))
    width, height = WIDTH_PX // column_count, HEIGHT_PX // column_count
    canvas = Image.new("RGB", (WIDTH_PX, HEIGHT_PX))
    for index, image in enumerate(images):
        if image is not None:
            tile = ImageOps.pad(Image.fromarray(image), (width, height), Image.Resampling.BILINEAR)
            canvas.paste(tile, (index % column_count * width, index // column_count * height))
    return np.asarray(canvas)
