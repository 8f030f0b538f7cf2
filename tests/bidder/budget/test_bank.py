"""Every test here runs on SQLite and on Redis."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from benchmarks.fault_schedules import simulate
from benchmarks.redis_server import RedisServer
from bidder.budget.bank import RECEIPTS_KEPT, Bank
from bidder.budget.stores import BankError, open_store
from bidder.no_bids import NoBid
from tests.bidder.one_worker import OneWorker, constant, plan_of, win_url

PLAN = plan_of(constant(budget=10))


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def address(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank")
    if request.param == "sqlite":
        yield str(folder / "bank.sqlite")
        return
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    with RedisServer(folder) as server:
        yield server.url


@pytest.fixture
def connect(address):
    account, stores = uuid4().hex, []

    def connect(host="host"):
        stores.append(open_store(address, account))
        return Bank(stores[-1], host)

    yield connect
    for store in stores:
        store.close()


def test_hosts_that_race_share_one_budget(connect):
    workers = [OneWorker(PLAN, connect(f"host-{n}")) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        wins = sum(pool.map(OneWorker.win_all, workers))
    assert wins >= 100
    assert max(worker.spend() for worker in workers) == 10


def test_a_report_that_comes_twice_is_booked_and_leased_once(connect):
    worker = OneWorker(PLAN, connect())
    worker.win_all(most=1)
    report = worker.seat.report(0)
    assert worker.bank.settle(report, 0) == worker.bank.settle(report, 0)
    assert [row.wins for row in worker.bank.totals()] == [1]


def test_the_lease_of_a_host_that_never_returns_shows_as_written_off(connect):
    OneWorker(PLAN, connect("gone"))
    survivor, written_off = OneWorker(PLAN, connect()), []
    for now_s in (100, 101):
        report = survivor.seat.report(now_s)
        survivor.seat.receive(report, survivor.bank.settle(report, now_s))
        written_off.append(survivor.seat.campaigns[0].view(0).written_off)
    assert written_off == [0, 0.8]


def test_a_crash_strands_a_lease_and_books_each_notice_once(connect):
    dead = OneWorker(PLAN, connect())
    reported, unreported, unheard = dead.bid(), dead.bid(), dead.bid()
    dead.notify(win_url(reported, 100))
    dead.sync()
    dead.notify(win_url(unreported, 100))

    successor = OneWorker(PLAN, connect())
    for bid in (reported, unreported, unheard) * 2:
        assert successor.notify(win_url(bid, 100)) == 204
    assert successor.counted("win") == {"inherited": 2, "repeated": 4}
    assert successor.spend() == 0.3
    # Two holds and 0.8 free were written off, and the inherited wins came out of that.
    assert successor.seat.campaigns[0].view(0).written_off == 1.0
    assert successor.win_all() == 89

    third = OneWorker(PLAN, connect())
    third.notify(win_url(unheard, 100))
    assert third.counted("win") == {"repeated": 1}


def test_a_successor_does_not_guess_about_wins_whose_receipts_are_gone(connect):
    dead = OneWorker(bank=connect())
    urls = []
    for _ in range(RECEIPTS_KEPT + 1):
        urls.append(win_url(dead.bid(), 1))
        dead.notify(urls[-1])
        dead.sync()
    successor = OneWorker(bank=connect())
    for url in urls:
        successor.notify(url)
    assert successor.counted("win") == {"unknown": 1, "repeated": RECEIPTS_KEPT}


def test_a_notice_is_no_good_at_another_worker(connect):
    first, second = (OneWorker(PLAN, connect(), position) for position in range(2))
    assert second.notify(win_url(first.bid(), 1)) == 403


def test_a_worker_that_is_cut_off_spends_its_lease_and_stops(connect):
    worker = OneWorker(plan_of(constant(budget=200)), connect())
    worker.cut_off = True
    assert worker.win_all() == 20
    assert worker.answer()["nbr"] == NoBid.lease
    worker.cut_off = False
    assert worker.spend() == 2
    assert worker.bid()


def test_an_idle_worker_gives_the_end_of_the_budget_to_a_busy_one(connect):
    busy, idle = (OneWorker(PLAN, connect(), position) for position in range(2))
    assert busy.win_all() == 92
    for _ in range(2):
        busy.sync()
        idle.pass_time(3)
    busy.sync()
    assert busy.win_all() == 8


@pytest.mark.parametrize("loss", ["everything", "the last write"])
def test_a_bank_that_lost_data_lends_nothing(connect, loss):
    worker = OneWorker(PLAN, connect())
    transact = worker.bank.store.transact
    earlier = transact(worker.bank.roster)
    worker.sync()
    transact(lambda bank: bank.delete("roster") if loss == "everything" else bank.put("roster", earlier))
    with pytest.raises(BankError, match="lost"):
        worker.sync()


@pytest.mark.parametrize("seed", [1, 57, 169])
def test_fault_schedules_keep_the_books(address, seed):
    assert simulate(seed, open_store(address, uuid4().hex)).faults == []
