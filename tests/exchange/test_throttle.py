from itertools import cycle
from types import SimpleNamespace

import pytest

from exchange.throttle import WITHOUT_KEEP_ALIVE, Throttle

TMAX = 0.1


def settled(latency_at, connections_per_auction=0):
    """The auctions in flight and their latency, after a while against a seat with this response to load."""
    pool = SimpleNamespace(opened=0)
    throttle = Throttle([SimpleNamespace(routes=[SimpleNamespace(pool=pool)], live=True)], 64, TMAX)
    throttle.observe([latency_at(1)])
    for _ in range(3000):
        pool.opened += connections_per_auction
        throttle.observe([latency_at(throttle.in_flight)])
    return throttle.in_flight, latency_at(throttle.in_flight)


def test_a_distant_seat_that_does_not_queue_gets_the_most():
    assert settled(lambda in_flight: 0.08) == (64, 0.08)


def test_quick_no_bids_do_not_make_slow_bids_look_queued():
    latencies = cycle([0.0002, *[0.045] * 9])
    assert settled(lambda in_flight: next(latencies))[0] == 64


@pytest.mark.parametrize("seconds_each", [0.002, 0.005, 0.02, 0.03])
def test_a_seat_that_serves_one_at_a_time_stays_in_time(seconds_each):
    _, latency = settled(lambda in_flight: in_flight * seconds_each)
    assert latency < 0.7 * TMAX


def test_a_seat_without_keep_alive_stays_within_a_small_listen_queue():
    assert settled(lambda in_flight: 0.001, connections_per_auction=1)[0] == WITHOUT_KEEP_ALIVE
