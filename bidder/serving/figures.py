"""A seat's status, added up from what its workers last said."""

from collections import Counter

from bidder.no_bids import NoBid
from bidder.serving.supervisor import Supervisor
from bidder.status import Status
from exchange.openrtb.money import to_money


def counts_of(supervisor: Supervisor) -> Counter[str]:
    counts = supervisor.past_counts.copy()
    for worker in supervisor.workers.values():
        counts.update(worker.vitals.counts)
    return counts


def under(prefix: str, counts: Counter[str]) -> dict[str, int]:
    return {name.removeprefix(prefix): count for name, count in counts.items() if name.startswith(prefix)}


def trouble_of(supervisor: Supervisor) -> str | None:
    if supervisor.bank_trouble is not None:
        return f"cut off from the bank: {supervisor.bank_trouble}"
    if not any(worker.is_bidding for worker in supervisor.workers.values()):
        return "no worker is bidding"
    return None


def status_of(supervisor: Supervisor) -> Status:
    workers, counts = supervisor.workers.values(), counts_of(supervisor)
    views = [worker.view for worker in workers if worker.view]
    total = sum((worker.vitals.total for worker in workers), supervisor.past_total)
    notices: dict[str, dict[str, int]] = {}
    for name, count in under("notices/", counts).items():
        kind, outcome = name.split("/")
        notices.setdefault(kind, {})[outcome] = count
    # Each worker knows its own spend at once and the others' a moment later, so the highest is the freshest.
    days = [(each.day, each.day_spend, view.now_ms, each) for view in views for each in view.campaigns]
    freshest = {each.name: each for *_, each in sorted(days, key=lambda entry: entry[:3])}
    return Status(
        seat=supervisor.settings.seat,
        version=min((view.version for view in views), default=supervisor.edition.plan.version),
        bank=supervisor.bank.identity,
        incarnation=supervisor.bank.last_enrolled,
        clock=supervisor.settings.clock,
        now_ms=max((view.now_ms for view in views), default=0),
        trouble=trouble_of(supervisor),
        worker_pids=[worker.process.pid for worker in workers],
        auctions=counts["auctions"],
        no_bids={reason.name: counts[f"no_bids/{reason.name}"] for reason in NoBid},
        notices=notices,
        bids=total.bids,
        wins=total.wins,
        clicks=total.clicks,
        spend=to_money(total.spend_nanos),
        expected_clicks=total.expected_clicks,
        overspend=to_money(supervisor.bank.node.overspend_nanos),
        holds=sum(view.holds for view in views),
        held=to_money(sum(view.held_nanos for view in views)),
        campaigns=[
            freshest[each.name] for each in supervisor.edition.plan.campaigns if each.name in freshest
        ],
    )
