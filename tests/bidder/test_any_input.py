import json
from functools import reduce
from operator import getitem

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.bidder import fuzz_targets
from tests.bidder.fuzz_targets import RICH_REQUEST, post

BODY = json.dumps(RICH_REQUEST).encode()
SCALARS = st.one_of(
    st.sampled_from([None, True, 0, -1, 2**63, 10**30, 1e308, 5e-324, "nan", "inf", "", "\ud800", "%s"]),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(max_size=4),
)


def paths(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from paths(value[key], (*path, key))


@pytest.fixture(scope="module")
def worker():
    return fuzz_targets.new_worker()


@settings(max_examples=400)
@given(st.sampled_from(list(paths(RICH_REQUEST))), SCALARS | st.lists(SCALARS, max_size=2) | st.just({}))
def test_any_value_in_any_field_gets_an_answer_or_400(worker, path, value):
    body = json.loads(BODY)
    reduce(getitem, path[:-1], body)[path[-1]] = value
    fuzz_targets.bid_request(worker, json.dumps(body).encode())


@settings(max_examples=200)
@given(st.integers(0, 90), st.binary(max_size=20), st.integers(0, 10), st.integers(1, len(BODY)))
def test_damaged_http_gets_no_5xx_however_it_is_split(worker, place, damage, cut, split):
    whole = post(BODY)
    stream = whole + whole[:place] + damage + whole[place + cut :]
    assert fuzz_targets.http(worker, stream[:split], stream[split:]).startswith(b"HTTP/1.1 200 ")


@given(st.integers(0, 90), st.binary(max_size=20), st.integers(0, 10), st.integers(1, 200))
def test_a_damaged_answer_ends_the_exchanges_call_once(worker, place, damage, cut, split):
    whole = fuzz_targets.http(worker, post(BODY))
    stream = whole[:place] + damage + whole[place + cut :]
    fuzz_targets.http_answer(stream[:split], stream[split:])


@settings(max_examples=200)
@given(st.just(0) | st.integers(0, 160), st.binary(max_size=12) | st.floats().map(lambda x: b"%a" % x))
def test_no_notice_charges_more_than_the_bid(worker, cut, tail):
    fuzz_targets.notice(worker, bytes([cut]) + tail)
