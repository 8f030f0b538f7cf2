from collections import Counter

from benchmarks.fault_schedules import simulate
from bidder.budget import ledger
from bidder.budget.ledger import Outcome
from bidder.budget.stores import IN_MEMORY, SqliteStore


def verdicts(count):
    return [simulate(seed, SqliteStore(IN_MEMORY, "seat")) for seed in range(count)]


def test_no_schedule_overspends_inside_the_guarantee_or_charges_twice():
    results = verdicts(100)
    assert {seed: verdict.faults for seed, verdict in enumerate(results) if verdict.faults} == {}
    # The schedules are hard enough: budgets bind, and outside the guarantee they are overspent.
    assert sum(verdict.budget_nanos in verdict.billed.values() for verdict in results) > 20
    assert any(verdict.overspend_nanos for verdict in results)
    met = sum((verdict.outcomes for verdict in results), Counter())
    assert met.keys() == set(Outcome) - {Outcome.UNKNOWN, Outcome.UNPRICED}


def test_the_schedules_catch_a_ledger_that_forgets_its_wins(monkeypatch):
    monkeypatch.setattr(ledger, "WON", 0)
    assert any("double charge" in verdict.faults for verdict in verdicts(5))
