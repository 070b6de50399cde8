import contextlib

from aiortc.rtp import RtpPacket, pack_header_extensions
from hypothesis import given
from hypothesis import strategies as st

from callguard.rtc.rtp import parse_packet, unwrap_counter


@given(st.integers(0, 127), st.booleans(), st.integers(0, 0xFFFF), st.binary(), st.integers(0, 15), st.integers(0, 255))
def test_reads_what_aiortc_writes(payload_type, marker, sequence, payload, sources, padding):
    written = RtpPacket(payload_type, marker, sequence, timestamp=2**32 - 1, ssrc=7, payload=payload)
    written.csrc, written.padding_size = [1] * sources, padding
    read = parse_packet(written.serialize())
    assert (read.payload_type, read.marker, read.sequence, read.payload) == (payload_type, marker, sequence, payload)
    assert (read.timestamp, read.ssrc) == (2**32 - 1, 7)


@given(st.dictionaries(st.integers(1, 14), st.binary(min_size=1, max_size=16), min_size=1))
def test_reads_the_extensions_that_aiortc_writes(extensions):
    profile, body = pack_header_extensions(list(extensions.items()))
    read = parse_packet(b"\x90" + bytes(11) + profile.to_bytes(2) + (len(body) // 4).to_bytes(2) + body + b"data")
    assert (read.extensions, read.payload) == (extensions, b"data")


@given(st.binary(max_size=60))
def test_any_bytes_are_a_packet_or_a_value_error(data):
    with contextlib.suppress(ValueError):
        assert parse_packet(data).payload in data


@given(st.integers(0, 2**40), st.integers(-(2**15), 2**15 - 1))
def test_unwrap_undoes_wrapping(reference, step):
    assert unwrap_counter((reference + step) & 0xFFFF, reference, 16) == reference + step
