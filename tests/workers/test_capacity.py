import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.workers.capacity import LoadAverage, estimate_capacity


def create_load(utilisation, stream_count, duration_s=60):
    load = LoadAverage()
    for _ in range(4 * duration_s):
        load.add_interval(utilisation / 4, 1 / 4, stream_count)
    return load


@pytest.mark.parametrize(("utilisation", "expected"), [(0.2, 12), (0.4, 8), (0.8, 5)])
def test_capacity_follows_the_measured_cost_of_a_stream(utilisation, expected):
    assert estimate_capacity([create_load(utilisation, 2)] * 2, 2) == expected


def test_the_cost_of_starting_streams_does_not_refuse_a_burst():
    assert estimate_capacity([create_load(0.9, 2, duration_s=2)] * 2, 2) >= 6


def test_an_idle_pool_uses_the_prior():
    assert estimate_capacity([], 2) == estimate_capacity([create_load(0, 0)], 2) == 8


@given(st.integers(1, 100), st.integers(1, 8))
def test_saturated_workers_have_no_room_for_another_stream(stream_count, worker_count):
    loads = [create_load(1, stream_count, 30)] * worker_count
    assert 1 <= estimate_capacity(loads, worker_count) <= stream_count * worker_count
