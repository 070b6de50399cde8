from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from callguard.analysis.engine import Engine
from callguard.analysis.events import WarningChanged
from callguard.inference.model_set import ModelSet
from callguard.media.decoder import Decoder
from callguard.workers import stream_worker
from callguard.workers.protocol import EventReply, FrameRequest, FramesDropped, OpenRequest
from tests.analysis.synthetic_media import Encoder, create_camera_image


def test_a_worker_that_falls_behind_skips_every_stream_to_a_keyframe(green_model, monkeypatch):
    requests, replies = [], []
    for key, keyframe_index in ((1, 25), (2, None)):
        requests.append(OpenRequest(key, "h264", False, (), 1))
        encoder = Encoder("h264")
        encoder.encode(create_camera_image())  # The initial keyframe is not part of the backlog.
        for index in range(30):
            if index == keyframe_index:
                encoder.request_keyframe()
            requests.append(FrameRequest(key, encoder.encode(create_camera_image()), index / 10, 0, index / 10))
    connection = SimpleNamespace(send=replies.append, receive_pending=lambda timeout_s: requests)
    with closing(Engine(ModelSet.open(green_model), "openvino")) as engine:
        worker = stream_worker.StreamWorker(engine, connection, pictures=False)
        for decode_budget_s in (0, 60):  # At first, as on a machine with far too many streams.
            monkeypatch.setattr(stream_worker, "DECODE_BUDGET_S", decode_budget_s)
            worker.run_round()
            requests.clear()
    dropped = [reply for reply in replies if isinstance(reply, FramesDropped)]
    assert dropped == [FramesDropped(1, 25, needs_keyframe=False), FramesDropped(2, 30, needs_keyframe=True)]
    (analysed,) = [reply for reply in replies if isinstance(reply, EventReply)]
    assert analysed.key == 1 and analysed.event.time_s >= 2.5


def encode_layered_frames(is_fake_by_frame):
    """Return a frame of a moving face for each of `is_fake_by_frame`."""
    encoder = Encoder("vp8", has_layers=True)
    images = (np.roll(create_camera_image(fake), index // 4 % 3, axis=1) for index, fake in enumerate(is_fake_by_frame))
    return list(map(encoder.encode, images))


def test_skipping_the_top_layer_leaves_the_other_frames_unchanged():
    complete, skipping = Decoder("vp8"), Decoder("vp8")
    for index, data in enumerate(encode_layered_frames([False, True, True] * 4)):
        (expected,), actual = complete.decode(data, index), skipping.decode(data, index, may_skip=True)
        assert [np.array_equal(frame.image, expected.image) for frame in actual] == ([] if index % 2 else [True])


@pytest.mark.slow
def test_only_a_settled_stream_skips_frames_and_a_fake_in_those_frames_still_warns(green_model, monkeypatch):
    real_count, is_decoded, decode = 14 * 15, [], Decoder.decode
    # Each fake frame is skippable and is displayed until the next sample, and the real ones last an instant.
    is_fake = [False] * real_count + [False, True] * 70
    times_s = np.cumsum([0, *[1 / 15] * real_count, *[0.001, 0.3] * 70]).tolist()

    def record_decode(*arguments, **options):
        is_decoded.append(bool(frames := decode(*arguments, **options)))
        return frames

    monkeypatch.setattr(Decoder, "decode", record_decode)
    requests, replies = [OpenRequest(1, "vp8", False, (), 1)], []
    connection = SimpleNamespace(send=replies.append, receive_pending=lambda timeout_s: requests)
    with closing(Engine(ModelSet.open(green_model), "openvino")) as engine:
        worker = stream_worker.StreamWorker(engine, connection, pictures=False)
        for data, time_s in zip(encode_layered_frames(is_fake), times_s, strict=False):
            requests.append(FrameRequest(1, data, time_s, 0, time_s))
            worker.run_round()
            requests.clear()
    assert all(is_decoded[: 9 * 15])
    assert not all(is_decoded[11 * 15 : real_count])
    assert all(is_decoded[-10:])
    events = [reply.event for reply in replies if isinstance(reply, EventReply)]
    assert [event.change for event in events if isinstance(event, WarningChanged)] == ["raised"]
