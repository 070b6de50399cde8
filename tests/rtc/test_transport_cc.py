import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.rtc.transport_cc import TransportCcFeedback


def parse_feedback(report):
    """Return the arrival time of each sequence number in `report`, or None for a loss."""
    _, kind, words, _, _, first, count, reference = struct.unpack_from("!BBHLLHHL", report)
    assert (kind, len(report)) == (205, 4 * words + 4)
    position, symbols = 20, []
    while len(symbols) < count:
        chunk, position = int.from_bytes(report[position : position + 2]), position + 2
        assert chunk >> 14 == 3
        symbols += [chunk >> shift & 3 for shift in range(12, -1, -2)]
    time_s, times = (reference >> 8) * 0.064, {}
    for offset, size in enumerate(symbols[:count]):
        time_s += int.from_bytes(report[position : position + size], signed=size == 2) / 4000
        position += size
        times[first + offset & 0xFFFF] = time_s if size else None
    return times


@given(st.integers(0, 0xFFFF), st.dictionaries(st.integers(0, 300), st.floats(100, 102), min_size=1))
def test_a_report_holds_every_arrival_and_every_gap(base, arrived):
    feedback = TransportCcFeedback()
    for offset, time_s in arrived.items():
        feedback.add(base + offset & 0xFFFF, time_s)
    expected = {base + offset & 0xFFFF: arrived.get(offset) for offset in range(min(arrived), max(arrived) + 1)}
    assert parse_feedback(feedback.build_packet(1, 2)) == pytest.approx(expected, abs=0.0003)
    assert feedback.build_packet(1, 2) == b""


def test_a_loss_between_reports_is_reported():
    feedback = TransportCcFeedback()
    feedback.add(65535, 1.0)
    feedback.build_packet(1, 2)
    feedback.add(1, 1.1)
    assert parse_feedback(feedback.build_packet(1, 2)) == pytest.approx({0: None, 1: 1.1}, abs=0.0003)
