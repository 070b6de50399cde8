import contextlib

from aiortc.codecs.vpx import VpxPayloadDescriptor
from hypothesis import given
from hypothesis import strategies as st

from callguard.rtc import vp8

DESCRIPTORS = st.builds(
    VpxPayloadDescriptor,
    st.integers(0, 1),
    st.integers(0, 7),
    st.none() | st.integers(0, 0x7FFF),
    st.none() | st.integers(0, 255),
    st.none() | st.tuples(st.integers(0, 3), st.integers(0, 1)),
    st.none() | st.integers(0, 31),
)


@given(DESCRIPTORS, st.binary(min_size=1), st.integers(0, 10**6))
def test_reads_and_changes_what_aiortc_writes(descriptor, data, amount):
    payload = bytes(descriptor) + data
    assert vp8.depayload(payload) == (descriptor.partition_start and not descriptor.partition_id, data)
    assert vp8.get_temporal_layer(payload) == (descriptor.tid or (0, False))
    if descriptor.picture_id is not None:
        descriptor.picture_id = (descriptor.picture_id - amount) % 0x8000
    assert vp8.decrement_picture_id(payload, amount) == bytes(descriptor) + data


def test_a_short_picture_id_wraps():
    assert vp8.decrement_picture_id(b"\x90\x80\x01data", 3) == b"\x90\x80\x7edata"


@given(st.binary(max_size=8))
def test_any_bytes_are_a_payload_or_a_value_error(payload):
    assert vp8.get_temporal_layer(payload)[0] < 4 and len(vp8.decrement_picture_id(payload, 1)) == len(payload)
    with contextlib.suppress(ValueError):
        assert payload.endswith(vp8.depayload(payload)[1])
