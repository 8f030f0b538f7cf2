import logging

import polars as pl
import pytest

from bidder.arms import CampaignArms
from bidder.history import History
from bidder.plan import Arm, Campaign
from bidder.strategies.registry import find_strategy
from exchange.openrtb.errors import InputError
from exchange.openrtb.money import NO_BID, UNLIMITED_NANOS
from replay.api import backtest
from tests.replay.backtest.markets import START_MS, even_day, play_alone

CHOOSY = """
def bid(pctr, state, least=0.01, price=60):
    state.memory[0] += 1
    if pctr < least:
        return None
    return price * state.pace + state.memory[0] % 3
"""


@pytest.fixture
def write(tmp_path):
    def write(source, compiled=False):
        path = tmp_path / f"own-{compiled}.py"
        path.write_text(("import numba\n@numba.njit" if compiled else "\n") + source)
        return f"{path}:bid"

    return write


def test_plain_and_compiled_agree_and_take_settings(write):
    day = even_day()
    plain, compiled = (play_alone(day, write(CHOOSY, mode), 500, least=0.03)[1] for mode in (False, True))
    assert plain == compiled
    assert 0.9 * (day.pctr >= 0.03).sum() < plain.bids <= (day.pctr >= 0.03).sum()


def test_an_edit_to_the_file_counts_from_the_next_run_and_parameters_are_optional(write):
    for price in (60, 70):
        name = write(f"\ndef bid(_pctr, state): return {price}", compiled=True)
        assert play_alone(even_day(), name, None)[0].bids_micros.max() == 60_000_000
    rows = pl.DataFrame({"clicked": [0], "price": [1]})
    assert backtest(rows, name, budget="none").records["bid_micros"].item() == 70_000_000
    assert not find_strategy(name).needs_pctr


def test_keyword_defaults_and_ranges_become_parameters(write):
    source = """
from typing import Annotated
from bidder.strategies.strategy import Range
def bid(pctr, state, boost=2, cap: Annotated[float, Range(0, 300, search=(50, 250))] = 100): return cap
"""
    strategy = find_strategy(write(source))
    assert [each.search for each in strategy.parameters.values()] == [(0.5, 8), (50, 250)]
    with pytest.raises(InputError, match=r"cap .* from 0 to 300"):
        strategy.resolve({"cap": 301})


def test_a_file_may_import_its_neighbour(write, tmp_path):
    (tmp_path / "neighbouring_prices.py").write_text("PRICE = 33")
    name = write("from neighbouring_prices import PRICE\ndef bid(pctr, state): return PRICE")
    assert play_alone(even_day(), name, None)[0].bids_micros.max() == 33_000_000


def test_an_entry_point_is_found(tmp_path, monkeypatch):
    (tmp_path / "acme_bids.py").write_text("def flat(pctr, state, price=12): return price")
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[bidlab.strategies]\nacme-flat = acme_bids:flat\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert play_alone(even_day(), "acme-flat", None)[0].bids_micros.max() == 12_000_000


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def bid(pctr, state) return 1", "SyntaxError"),
        ("import no_such_module", "ModuleNotFoundError on line 2"),
        ("def other(pctr, state): return 1", "no function 'bid'"),
        ("bid = 5", "not a function"),
        ("def bid(pctr): return 1", "write it as"),
        ("def bid(pctr, state, **rest): return 1", "write it as"),
        ("def bid(pctr, state, mode='x'): return 1", "mode .* finite number"),
        ("def bid(pctr, state): return state.pase", "AttributeError on line 2"),
        ("def bid(pctr, state): return '50'", "returned '50'"),
    ],
)
def test_a_wrong_file_is_refused_before_any_auction(write, source, message):
    with pytest.raises(InputError, match=message):
        find_strategy(write(source))


def test_code_that_numba_cannot_compile_is_refused_in_one_line(write):
    with pytest.raises(InputError, match=r"^numba cannot compile [^\n]*$"):
        play_alone(even_day(), write("\ndef bid(pctr, state): return len(vars(type(state)))", True), 30)


FAULTS = [
    ("math.nan", "returned nan"),
    ("math.inf", "returned inf"),
    ("1 / (state.number - 7)", "ZeroDivision"),
]


def faulty(write, bid, compiled):
    return write(
        f"\ndef bid(pctr, state): return {bid} if state.number == 7 else 50.0\nimport math", compiled
    )


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("bid", "message"), FAULTS)
def test_a_fault_stops_a_backtest(write, bid, message, compiled):
    with pytest.raises(InputError, match=f"auction 7: .*{message}"):
        play_alone(even_day(), faulty(write, bid, compiled), 30)


@pytest.mark.parametrize(("bid", "message"), FAULTS)
def test_a_fault_costs_a_live_bidder_that_auction_and_one_log_line(write, caplog, bid, message):
    arms = CampaignArms(Campaign(arms=(Arm(strategy=faulty(write, bid, False)),)), History(), 0)
    runner = arms.arm_for(START_MS, 0)
    with caplog.at_level(logging.ERROR):
        bids = [runner.price(START_MS, number, 0.001, 0, UNLIMITED_NANOS) for number in (7, 7, 8)]
    assert (bids, runner.faults) == ([NO_BID, NO_BID, 50_000_000], 2)
    [line] = caplog.messages
    assert message in line


def test_a_negative_price_is_no_bid(write):
    assert play_alone(even_day(), write("def bid(pctr, state): return -5"), 30)[1].bids == 0
