import pytest

from bidder.no_bids import NoBid
from bidder.plan import Arm, Campaign, Creative, Window
from tests.bidder.one_worker import NOON_MS, OneWorker, constant, loss_url, plan_of, request, win_url


def test_a_win_and_its_click_are_booked_once_by_get_or_post():
    worker = OneWorker()
    bid = worker.bid()
    for url in (win_url(bid, 42.5), bid["ext"]["click_url"], loss_url(bid)):
        assert [worker.notify(url, method) for method in (b"POST", b"GET")] == [204, 204]
    assert worker.spend() == 0.0425
    assert [(row.wins, row.clicks) for row in worker.bank.totals()] == [(1, 1)]
    assert worker.counted("win") == worker.counted("click") == {"booked": 1, "repeated": 1}


@pytest.mark.parametrize(
    ("price", "status", "spend"),
    [
        ("100", 204, 0.1),
        ("0", 204, 0),
        ("42%2E5", 204, 0.0425),
        ("42.5&cachebuster=7", 204, 0.0425),
        ("%24%7BAUCTION_PRICE%7D", 204, 0.1),
        ("", 204, 0.1),
        *((price, 400, 0) for price in ("100.000001", "-1", "nan", "inf", "1e999", "AUDIT")),
    ],
)
def test_only_a_price_up_to_the_bid_moves_money(price, status, spend):
    worker = OneWorker()
    assert worker.notify(win_url(worker.bid(), price)) == status
    assert worker.spend() == spend
    assert worker.seat.ledger.holds == (status == 400)


def test_no_altered_url_moves_money():
    worker = OneWorker()
    bid = worker.bid()
    path = win_url(bid, 1).partition("?")[0]
    start = len("http://bidder/win/")
    altered = [path[:n] + "01"[path[n] == "0"] + path[n + 1 :] for n in range(start, len(path))]
    altered += [bid["ext"]["click_url"].replace("/click/", f"/{kind}/") for kind in ("win", "loss")]
    altered.append(win_url(OneWorker().bid(), 1).partition("?")[0])
    assert {worker.notify(f"{url}?price=1") for url in altered} == {403}
    assert (worker.spend(), worker.seat.ledger.holds) == (0, 1)


def test_money_on_hold_is_not_bid_again_until_it_is_released_or_expires():
    worker = OneWorker(plan_of(constant(budget=0.2)))
    first, second = worker.bid(), worker.bid()
    assert worker.answer()["nbr"] == NoBid.budget
    worker.notify(loss_url(first, code=0))
    worker.notify(loss_url(first, code="0&cachebuster=7"))
    assert worker.bid() is None
    worker.notify(loss_url(first))
    assert worker.bid()
    worker.pass_time(89)
    assert worker.bid() is None
    worker.pass_time(2)
    assert worker.win_all() == 2

    worker.notify(win_url(second, 70))
    assert worker.counted("win") == {"booked": 2, "late": 1}
    assert (worker.spend(), worker.bank.node.overspend_nanos) == (0.27, 70_000_000)


def test_a_bid_too_old_to_remember_is_not_charged_twice():
    worker = OneWorker()
    url = win_url(worker.bid(), 10)
    worker.notify(url)
    for _ in range(1024):
        worker.notify(loss_url(worker.bid()))
    worker.notify(url)
    assert (worker.spend(), worker.counted("win")) == (0.01, {"booked": 1, "unknown": 1})


def test_bidding_pauses_before_an_open_hold_would_be_forgotten():
    worker = OneWorker()
    for _ in range(1000):
        worker.bid()
    worker.pass_time(1)
    assert worker.answer()["nbr"] == NoBid.too_many_holds
    worker.pass_time(90)
    assert worker.bid()


def test_the_budget_renews_at_local_midnight_and_a_late_outcome_stays_with_its_bid():
    worker = OneWorker(plan_of(constant(budget=1, timezone="Asia/Shanghai"), version=1))
    worker.pass_time(4 * 3600 - 10)
    straggler = worker.bid()
    assert worker.win_all() == 9
    worker.now_ms += 10_000
    # Tomorrow's lease came before midnight, so the first bid needs nothing of the bank.
    assert worker.win_all(most=1) == 1
    worker.adopt(plan_of(constant(budget=1, timezone="Asia/Shanghai"), version=2))
    worker.notify(win_url(straggler, 100))
    assert worker.win_all() == 9
    worker.sync()
    rows = [(row.day, row.version, row.wins) for row in worker.bank.totals()]
    assert rows == [(20_000, 1, 10), (20_001, 1, 1), (20_001, 2, 9)]


def test_a_window_keeps_its_own_budget_with_bids_in_flight():
    window = Window(name="trial", start_ms=NOON_MS, end_ms=NOON_MS + 60_000, budget=0.3)
    worker = OneWorker(plan_of(constant(budget=100, window=window)))
    assert [bool(worker.bid()) for _ in range(4)] == [True, True, True, False]
    worker.pass_time(60)
    assert worker.bid()
    worker.sync()
    assert {row.window: row.bids for row in worker.bank.totals()} == {"trial": 3, "": 1}


@pytest.mark.parametrize(("before", "after", "wins"), [(100, 1, 5), (None, 1, 5), (0.5, 2, 15), (1, 0.2, 0)])
def test_a_new_budget_counts_what_the_day_has_spent(before, after, wins):
    worker = OneWorker(plan_of(constant(budget=before)))
    worker.win_all(most=5)
    worker.adopt(plan_of(constant(budget=after), version=1))
    assert worker.win_all() == wins


def test_a_log_loses_no_auction_to_a_lease_at_its_start_or_at_midnight():
    worker = OneWorker(plan_of(constant(budget=2)), clock="log")
    for day in range(3):
        bids = [worker.bid(request(ext={"log_ms": NOON_MS + day * 86_400_000})) for _ in range(21)]
        assert [bid and bid["price"] for bid in bids] == [100] * 20 + [None]


def test_workers_pace_and_choose_creatives_on_what_all_have_seen_even_after_a_restart():
    creatives = (Creative(id="dull"), Creative(id="bright"))
    plan = plan_of(Campaign(budget=100, arms=(Arm(),), creatives=creatives))
    first, idle = (one := OneWorker(plan)), OneWorker(plan, one.bank, position=1)
    for _ in range(200):
        bid = first.bid()
        first.notify(win_url(bid, 10))
        if bid["crid"] == "bright":
            first.notify(bid["ext"]["click_url"])
    first.sync()
    idle.sync()
    assert idle.seat.campaigns[0].arms.runners[0].state.spent_nanos == 2 * 10**9
    assert idle.seat.campaigns[0].view(0).creatives == first.seat.campaigns[0].view(0).creatives
    restarted = OneWorker(plan, one.bank)
    assert {restarted.bid()["crid"] for _ in range(20)} == {"bright"}


def test_money_billed_at_a_refused_price_is_not_bid_again():
    worker = OneWorker(plan_of(constant(budget=0.2)))
    rounded_up, corrected = worker.bid(), worker.bid()
    for bid in (rounded_up, rounded_up, corrected):
        assert worker.notify(win_url(bid, 100.01)) == 400
    worker.notify(win_url(corrected, 40))
    worker.pass_time(91)
    assert worker.spend() == 0.04
    assert worker.bid()["price"] == 60


def test_workers_that_are_dealt_auctions_in_turn_keep_a_windows_budget_together():
    window = Window(name="trial", start_ms=NOON_MS, end_ms=NOON_MS + 60_000, budget=1)
    plan, settings = plan_of(constant(window=window)), {"workers": 2, "dealt_evenly": True}
    first = OneWorker(plan, **settings)
    second = OneWorker(plan, bank=first.bank, position=1, **settings)
    assert (first.win_all(), second.win_all()) == (5, 5)


def test_workers_keep_a_windows_budget_together_before_they_hear_of_each_other():
    plan = plan_of(constant(window=Window(name="trial", start_ms=NOON_MS, end_ms=NOON_MS + 60_000, budget=1)))
    first = OneWorker(plan, workers=2, clock="log")
    second = OneWorker(plan, bank=first.bank, position=1, workers=2, clock="log")
    at_noon = request(ext={"log_ms": NOON_MS})
    bids = [bid for _ in range(20) for worker in (first, second) if (bid := worker.bid(at_noon))]
    assert sum(bid["price"] for bid in bids) == 1000


def test_a_successor_does_not_spend_a_windows_unreported_wins_again():
    plan = plan_of(constant(window=Window(name="trial", start_ms=NOON_MS, end_ms=NOON_MS + 60_000, budget=2)))
    dying = OneWorker(plan)
    dying.cut_off = True
    unreported = dying.win_all()
    assert unreported > 0
    assert unreported + OneWorker(plan, bank=dying.bank).win_all() == 20


def test_a_late_win_counts_against_its_window():
    window = Window(name="trial", start_ms=NOON_MS, end_ms=NOON_MS + 600_000, budget=0.2)
    worker = OneWorker(plan_of(constant(window=window)), hold_seconds=1)
    bid = worker.bid()
    worker.pass_time(5)
    worker.notify(win_url(bid, 100))
    renamed = Arm(name="other", strategy="const", settings={"price": 100})
    worker.adopt(plan_of(Campaign(budget=None, arms=(renamed,), window=window)))
    assert worker.win_all() == 1


def test_a_campaign_with_an_empty_lease_leaves_the_bid_to_the_next():
    worker = OneWorker(
        plan_of(constant(100, budget=10, name="small"), constant(50, budget=10_000, name="big"))
    )
    worker.cut_off = True
    assert [worker.bid()["cid"] for _ in range(10)] == ["small"] * 8 + ["big"] * 2


def test_a_new_time_zone_puts_a_worker_on_the_day_that_its_successor_would_start_on():
    worker = OneWorker(plan_of(constant(budget=0.5)))
    assert worker.win_all() == 5
    worker.adopt(plan_of(constant(budget=0.5, timezone="Europe/Berlin")))
    assert worker.win_all() == 0
    worker.adopt(plan_of(constant(budget=0.5, timezone="Pacific/Kiritimati")))
    assert worker.win_all() == 5
