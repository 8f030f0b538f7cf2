import numpy as np
import pytest

from bidder.history import History
from bidder.plan import Arm
from bidder.tuning.estimates import window_levels
from bidder.tuning.problem import define_problem
from bidder.tuning.proxy import Proxy
from bidder.tuning.settings import Length, TuneSettings
from bidder.tuning.state import Tally
from exchange.openrtb.errors import InputError


def test_the_proxy_stops_trusting_a_model_that_clicks_contradict():
    # Every win is clicked at 0.1%, but the model rates the picky arm's wins four times the other's.
    picky = Tally(wins=100_000, clicks=100, expected_clicks=400)
    broad = Tally(wins=200_000, clicks=200, expected_clicks=200)
    proxy = Proxy.fit([picky, broad])
    assert (proxy.clicks(picky), proxy.clicks(broad)) == pytest.approx((100, 200), rel=0.15)


def test_the_proxy_keeps_trusting_a_model_that_is_only_off_in_level():
    picky = Tally(wins=100_000, clicks=200, expected_clicks=400)
    broad = Tally(wins=200_000, clicks=100, expected_clicks=200)
    proxy = Proxy.fit([picky, broad])
    assert (proxy.level, proxy.trust) == pytest.approx((0.5, 1), rel=0.03)


def test_the_control_reveals_a_windows_level_unless_it_has_too_few_events():
    exposures = np.array([[0.5, 0.5], [0.5, 0], [0, 0.5]])
    values = np.array([[1.0, 3], [5, 0], [0, 5]])
    assert window_levels(values * 1e4, values * 1e4, exposures) == pytest.approx([0.5, 1.5], rel=0.01)
    assert window_levels(values, values, exposures) == pytest.approx([1, 1], rel=0.1)


@pytest.mark.parametrize(
    ("text", "length"),
    [("1d", Length(ms=86_400_000)), ("6h", Length(ms=21_600_000)), (500, Length(auctions=500))],
)
def test_window_lengths(text, length):
    assert Length.parse(text) == length


@pytest.mark.parametrize(
    "wrong",
    [
        *({"window": text} for text in ("0", "0d", "-5", "nan", "1w", "9999d", "5", "1e99")),
        *({"constraints": (text,)} for text in ("cpc < 4", "fun >= 1", "spend <= nan", "spend <= 0")),
        *({"search": {"base_bid": ends}} for ends in ((5, 5), (1, float("nan")), (-5, 5))),
        {"search": {"base_bit": (1, 2)}},
    ],
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(InputError):
        define_problem(TuneSettings(**wrong), Arm(), History(), budget_cpm=14, trials=1, seed=0)


@pytest.mark.parametrize(
    ("mean_price", "budget_cpm", "bids"), [(70, 14, (20, 100)), (7, 1.4, (2, 10)), (70, 3.5, (10, 50))]
)
def test_default_ranges_follow_prices_and_budget(mean_price, budget_cpm, bids):
    history = History(mean_price=mean_price)
    problem = define_problem(TuneSettings(), Arm(), history, budget_cpm=budget_cpm, trials=1, seed=0)
    assert problem.search["base_bid"] == bids
