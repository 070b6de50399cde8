"""Images, videos and a model with known expected results, so that these tests need no corpus and no training.

The portrait is the public-domain one that Matplotlib ships. Its "forgery" has a green patch, and the model, a real ONNX
graph on the real back end, scores how green a crop is.
"""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
import onnx
from matplotlib import cbook
from PIL import Image

from callguard.faces.crop import CropSpec
from callguard.inference.card import Calibration, Card, NetworkSpec
from callguard.inference.model import write_json_record
from callguard.media.frame import Frame

GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
green (uint8[N,192,192,3] crops) => (float[N] logit, float[N] kind_logit, uint8[N,192,192,3] reconstruction)
<float[3] weights = {-0.2, 0.2, 0.0}, int64[1] back = {-1}, int64[1] last = {3}, int64[1] end = {-4},
 int64[2] from = {56, 56}, int64[2] to = {136, 136}, int64[2] axes = {1, 2}, float low = {-3}, float high = {3}>
{
    middle = Slice(crops, from, to, axes)
    pixels = Cast<to = 1>(middle)
    weighted = Mul(pixels, weights)
    summed = ReduceSum<keepdims = 0>(weighted, last)
    mean = ReduceMean<axes = [1, 2], keepdims = 0>(summed)
    logit = Clip(mean, low, high)
    kind_logit = Neg(logit)
    reconstruction = Slice(crops, back, end, last, back)
}
"""
FACE_PX = 205
"""The face's size in the portrait."""


def write_green_model(directory):
    onnx.save(onnx.parser.parse_model(GRAPH), directory / "model.onnx")
    calibration = Calibration(suspect_above=0.5, no_signs_below=0.4, names_kind=True)
    card = Card(name="green", network=NetworkSpec(kind_head=True), crop=CropSpec(), calibration=calibration)
    write_json_record(card, directory / "card.json")
    return directory


@cache
def create_portrait(fake=False, person=0):
    """Return the portrait. Each other `person` is the same face in light of another colour."""
    image = np.array(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))[:440]
    face = cv2.ellipse(np.zeros(image.shape[:2], np.uint8), (265, 225), (58, 62), 0, 0, 360, 1, -1) > 0
    if person:
        image[..., 2] = [20, 220, 255 - image[..., 2]][person - 1]
    if fake:
        image[face] = image[face][:, [1, 0, 2]]
    return image


def create_scene(*faces, size=(640, 360)):
    """Return a gray image with a portrait for each (portrait, x, y, face_px), centred at x, y."""
    canvas = Image.new("RGB", size, (90, 90, 90))
    for image, x, y, face_px in faces:
        scale = face_px / FACE_PX
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        canvas.paste(Image.fromarray(small), (round(x - 265 * scale), round(y - 225 * scale)))
    return np.array(canvas)


@cache
def create_camera_image(fake=False, person=0):
    return create_scene((create_portrait(fake, person), 320, 180, 150))


def create_timed_frames(*segments, rate=5):
    """Return frames at `rate` for consecutive (seconds, image) `segments`."""
    images = [image for seconds, image in segments for _ in range(round(seconds * rate))]
    return [Frame(image, index / rate) for index, image in enumerate(images)]


def write_video(path, frames):
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", 10, {"preset": "ultrafast", "crf": "18"})
        stream.height, stream.width = frames[0].image.shape[:2]
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame.image)))
        output.mux(stream.encode(None))
    return path


class Encoder:
    """A live sender's encoder."""

    def __init__(self, codec, *, has_layers=False):
        """With `has_layers`, VP8 has three temporal layers, and no frame refers to an odd one."""
        layers = "ts_number_layers=3:ts_target_bitrate=900,1200,1500:ts_layering_mode=3"
        self._options = {"ts-parameters": layers, "error-resilient": "default"} if has_layers else {}
        self._name = {"vp8": "libvpx", "h264": "libx264"}[codec]
        self._context = None
        self.keyframe_request_count = 0

    def request_keyframe(self):
        self.keyframe_request_count += 1
        self._context = None

    def encode(self, image):
        if self._context is None or (self._context.height, self._context.width) != image.shape[:2]:
            self._context = context = av.CodecContext.create(self._name, "w")
            context.height, context.width = image.shape[:2]
            context.pix_fmt, context.time_base, context.gop_size = "yuv420p", Fraction(1, 15), 10_000
            context.bit_rate, context.thread_count = 1_500_000, 1
            fast = {"libvpx": {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"}}
            context.options = fast.get(self._name, {"preset": "ultrafast", "tune": "zerolatency"}) | self._options
        return b"".join(bytes(packet) for packet in self._context.encode(av.VideoFrame.from_ndarray(image)))


def create_moving_scenes(duration_s, moving_face, *static_faces, rate=5):
    """Return frames of `create_scene` in which only `moving_face` moves, along a trajectory that does not repeat."""
    image, x, y, face_px = moving_face
    offsets = np.random.default_rng(0).integers(-4, 5, (round(duration_s * rate), 2))
    return [
        Frame(create_scene((image, x + dx, y + dy, face_px), *static_faces), index / rate)
        for index, (dx, dy) in enumerate(offsets)
    ]
