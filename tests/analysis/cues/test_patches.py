from fractions import Fraction

import av
import numpy as np
import pytest

from callguard.analysis.cues.patches import extract_gray_patches
from callguard.faces.crop import Square, crop_square
from callguard.media.frame import Frame
from tests.analysis.cues.cue_fixtures import create_face_image


@pytest.mark.parametrize("pixels", ["yuv420p", "nv12", "bgra", "rgb24", "yuyv422", "uyvy422", "yuv420p10le"])
@pytest.mark.parametrize(("rotation_deg", "aspect"), [(0, 1), (90, 1), (180, 1.33), (-90, 0.75)])
def test_a_patch_shows_what_the_image_shows_there(pixels, rotation_deg, aspect):
    source = av.VideoFrame.from_ndarray(np.ascontiguousarray(create_face_image()[:, :186])).reformat(format=pixels)
    frame, square = Frame(source, 0, rotation_deg, aspect), Square(80, 70, 90, 0.2)
    expected = crop_square(frame.image, square, 40).mean(axis=2)
    assert np.corrcoef(extract_gray_patches([frame], square, 40).ravel(), expected.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("pixels", ["yuv420p", "bgr24"])
def test_a_frame_stored_bottom_up_is_read_as_it_is_shown(pixels):
    source = av.VideoFrame.from_ndarray(create_face_image()).reformat(format=pixels)
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(width=192, height=176, format=pixels, time_base=Fraction(1, 30)),
        graph.add("vflip"),
        graph.add("buffersink"),
    ).configure()
    graph.push(source)
    flipped, square = graph.pull(), Square(80, 70, 90)
    assert flipped.planes[0].line_size < 0
    expected = crop_square(np.ascontiguousarray(create_face_image()[::-1]), square, 40).mean(axis=2)
    assert np.corrcoef(extract_gray_patches([Frame(flipped, 0)], square, 40).ravel(), expected.ravel())[0, 1] > 0.97
