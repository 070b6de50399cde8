"""Forwarding of one track, from the publisher's packets to the viewer's packets and the assembled frames."""

import math
from dataclasses import replace

import pytest
from aiortc.codecs.vpx import VpxPayloadDescriptor
from aiortc.rtcrtpparameters import RTCRtpCodecParameters
from hypothesis import given
from hypothesis import strategies as st

from callguard.rtc.frame_assembler import FrameAssembler
from callguard.rtc.inbound_track import InboundTrack
from callguard.rtc.layer_filter import TemporalLayerFilter
from callguard.rtc.outbound_track import RETRANSMIT_BURST_PACKETS, OutboundTrack
from callguard.rtc.rtp import Packet, parse_packet
from callguard.rtc.sdp import ABS_SEND_TIME, ROTATION, Track


def make_track(payload_type, extension_ids):
    vp8 = RTCRtpCodecParameters("video/VP8", 90000, payloadType=payload_type)
    return Track("video", "0", vp8, replace(vp8, mimeType="video/rtx", payloadType=payload_type + 1), extension_ids)


class Harness:
    def __init__(self):
        self.frames, self.sent, self.losses = [], [], 0
        self.outbound = OutboundTrack(
            make_track(100, {ABS_SEND_TIME: 2, ROTATION: 3}),
            "c",
            lambda data: self.sent.append(parse_packet(data)),
            print,
        )
        self.inbound = InboundTrack(make_track(96, {ROTATION: 13}))
        self.inbound.viewers.append(self.outbound)
        self.inbound.assembler = FrameAssembler("vp8", self)

    def feed(self, data, time_s, rotation_deg=0):
        self.frames.append((data, round(time_s * 30), rotation_deg))

    def lost(self):
        self.losses += 1

    def receive(self, packets):
        for packet in packets:
            self.inbound.receive(replace(packet), 1.0)


def make_video_packets(frames):
    """Return three packets a frame. Sequence numbers and timestamps both wrap early."""
    return [
        Packet(
            payload_type=96,
            marker=n % 3 == 2,
            sequence=65530 + n & 0xFFFF,
            timestamp=2**32 - 4000 + n // 3 * 3000 & 0xFFFFFFFF,
            ssrc=5,
            payload=bytes([0 if n % 3 else 0x10, n & 0xFF]),
            extensions={13: b"\x01"},
        )
        for n in range(3 * frames)
    ]


def get_expected_frame(number):
    return bytes(range(3 * number, 3 * number + 3)), number, 90


@given(st.permutations(2 * list(range(1, 15))))
def test_any_order_with_duplicates_gives_the_same_frames_and_packets(order):
    harness, packets = Harness(), make_video_packets(5)
    harness.receive(packets[index] for index in [0, *order])
    assert (harness.frames, harness.losses) == ([get_expected_frame(n) for n in range(5)], 0)
    sent = sorted(harness.sent, key=lambda packet: packet.sequence)
    assert [packet.sequence for packet in sent] == list(range(1, 16))
    assert [(p.payload, p.timestamp, p.marker) for p in sent] == [(p.payload, p.timestamp, p.marker) for p in packets]
    assert {(p.payload_type, p.ssrc, p.extensions[3]) for p in sent} == {(100, harness.outbound.track.ssrc, b"\x01")}


def test_a_retransmission_from_the_publisher_fills_its_gap():
    harness, packets = Harness(), make_video_packets(2)
    lost = packets.pop(1)
    harness.receive(packets)
    assert harness.frames == []
    harness.receive(
        [replace(lost, payload_type=97, ssrc=6, sequence=9, payload=lost.sequence.to_bytes(2) + lost.payload)]
    )
    assert harness.frames == [get_expected_frame(0), get_expected_frame(1)]
    assert (harness.sent[-1].sequence, harness.sent[-1].payload) == (2, lost.payload)


@pytest.mark.parametrize("missing", [3, 4, 5])
def test_a_frame_with_a_missing_packet_is_reported_lost_and_never_fed(missing):
    harness, packets = Harness(), make_video_packets(3)
    late = packets.pop(missing)
    harness.receive(packets)
    harness.inbound.nack_tracker.collect_nacks(5.0)
    harness.inbound.assembler.flush(harness.inbound.nack_tracker.missing)
    harness.receive([late])
    assert (harness.frames, harness.losses) == ([get_expected_frame(0), get_expected_frame(2)], 1)
    assert len(harness.sent) == 8, "a packet too late for analysis must not reach the viewer either"


def test_neither_a_second_source_nor_a_paused_camera_reaches_anyone():
    harness, packets = Harness(), make_video_packets(3)
    harness.receive(packets[:3])
    harness.receive(replace(packet, ssrc=99) for packet in packets[3:])
    harness.inbound.pause(True)
    harness.receive(packets[3:6])
    harness.inbound.pause(False)
    harness.receive(packets[6:])
    assert (harness.frames, harness.losses) == ([get_expected_frame(0), get_expected_frame(2)], 0)
    assert [packet.sequence for packet in harness.sent] == [1, 2, 3, 4, 5, 6]


def test_retransmissions_to_a_viewer_are_limited():
    harness = Harness()
    harness.receive(make_video_packets(100))
    original, harness.sent = harness.sent[6], []
    harness.outbound.retransmit([7, 7, 5000], 2.0)
    assert [(p.payload_type, p.payload) for p in harness.sent] == [(101, b"\x00\x07" + original.payload)]
    assert harness.outbound.retransmit(list(range(1, 301)), 3.0), "packets NACKed once may only have been reordered"
    assert len(harness.sent) == pytest.approx(RETRANSMIT_BURST_PACKETS / 2, abs=1)
    assert not harness.outbound.retransmit(list(range(1, 301)), 3.1)
    assert len(harness.sent) == RETRANSMIT_BURST_PACKETS


def test_after_a_suspension_a_reordered_keyframe_is_sent_whole():
    harness, packets = Harness(), make_video_packets(3)
    packets[6].payload = b"\x10\x10\x00\x00\x9d\x01\x2a"
    harness.receive(packets[:3])
    harness.outbound.suspend(until_s=0.5)
    harness.receive(packets[index] for index in (3, 4, 8, 7, 6, 5))
    assert [(p.sequence, p.payload) for p in harness.sent[3:]] == [
        (index - 2, packets[index].payload) for index in (6, 7, 8)
    ]


# Chromium's three layers: each frame's layer, whether it needs layer 0 alone, and how far back its references are.
PATTERN = [
    (0, 0, [4]),
    (2, 1, [1]),
    (1, 1, [2]),
    (2, 0, [1, 3]),
    (0, 0, [4]),
    (2, 0, [1, 3]),
    (1, 0, [2, 4]),
    (2, 0, [1, 3]),
]
FIRST_PICTURE_ID = 0x7FF0


def make_layered_packets(frames):
    """At 30 frames a second this is about 0.8 Mbit/s, a quarter of it in layer 0. A frame's data is its number."""
    packets = make_video_packets(frames)
    for n, packet in enumerate(packets):
        layer, sync, _ = PATTERN[n // 3 % 8]
        descriptor = VpxPayloadDescriptor(n % 3 == 0, 0, FIRST_PICTURE_ID + n // 3 & 0x7FFF, n // 12, (layer, sync))
        packet.payload = bytes(descriptor) + (n // 3).to_bytes(2) * 520
    return packets


def receive_with_limit(harness, packets, limit_bps):
    harness.outbound.layer_filter = harness.outbound.layer_filter or TemporalLayerFilter()
    harness.outbound.layer_filter.limit_bps = limit_bps
    for packet in packets:
        harness.inbound.receive(replace(packet), 1 + (packet.sequence - 65530) % 2**16 / 90)


def get_decodable_frame_numbers(harness):
    """Return the numbers of the frames that the viewer received, asserting that each is complete and decodable."""
    sent = sorted(harness.sent, key=lambda packet: packet.sequence)
    assert [packet.sequence for packet in sent] == list(range(1, len(sent) + 1))
    numbers = [int.from_bytes(packet.payload[-2:]) for packet in sent if packet.payload]
    assert numbers[::3] == numbers[1::3] == numbers[2::3] == sorted(set(numbers))
    assert all(n - back in numbers for n in numbers for back in PATTERN[n % 8][2] if n)
    assert [int.from_bytes(data[:2]) for data, *_ in harness.frames] == numbers[::3], (
        "analysis received different frames"
    )
    return numbers[::3]


@pytest.mark.parametrize(
    ("limit_bps", "min_count", "max_count"), [(0, 60, 61), (400e3, 100, 130), (650e3, 150, 205), (1e6, 240, 240)]
)
def test_a_limited_viewer_gets_the_frames_that_fit_with_no_sequence_gap(limit_bps, min_count, max_count):
    harness, packets = Harness(), make_layered_packets(264)
    receive_with_limit(harness, packets[:720], limit_bps)
    assert min_count <= len(get_decodable_frame_numbers(harness)) <= max_count and set(range(0, 240, 4)) <= set(
        get_decodable_frame_numbers(harness)
    )
    receive_with_limit(harness, packets[720:], math.inf)
    assert get_decodable_frame_numbers(harness)[-8:] == list(range(256, 264))
    ids = [VpxPayloadDescriptor.parse(packet.payload)[0].picture_id for packet in harness.sent[::3]]
    assert ids == [FIRST_PICTURE_ID + n & 0x7FFF for n in range(len(ids))]


@given(st.lists(st.integers(0, 14), min_size=143, max_size=143), st.sampled_from([0, 300e3, 500e3]))
def test_layer_filtering_tolerates_reordering(delays, limit_bps):
    harness, packets = Harness(), make_layered_packets(48)
    order = sorted(range(1, 144), key=lambda index: index + delays[index - 1])
    receive_with_limit(harness, [packets[index] for index in [0, *order]], limit_bps)
    assert set(range(0, 48, 4)) <= set(get_decodable_frame_numbers(harness)) and harness.losses == 0


def test_analysis_gets_the_frames_of_a_limited_host_not_of_an_unlimited_guest():
    harness, sent = Harness(), []
    harness.inbound.remove_viewer(harness.outbound, 0)
    harness.inbound.add_viewer(harness.outbound, 0, host=True)
    harness.inbound.add_viewer(OutboundTrack(harness.outbound.track, "c", sent.append, print), 0)
    receive_with_limit(harness, make_layered_packets(24), 0)
    assert (len(get_decodable_frame_numbers(harness)), len(sent)) == (6, 72)


def test_with_no_host_analysis_gets_the_frames_of_the_fastest_viewer():
    harness, packets, sent = Harness(), make_layered_packets(24), []
    receive_with_limit(harness, packets[:24], 0)
    harness.inbound.add_viewer(OutboundTrack(harness.outbound.track, "c", sent.append, print), 1.3)
    assert harness.losses == 1, "the frames that follow may depend on some that it was not given"
    harness.frames.clear()
    receive_with_limit(harness, packets[24:], 0)
    assert (len(harness.frames), len(sent), len(harness.sent)) == (16, 48, 18)
