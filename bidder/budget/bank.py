"""The one record of a seat's money, shared by all of its workers.

For each campaign's day or window, spent + leased never goes up past the budget, except by a late win. A lease
is stored before the worker hears of it, and shrinks only when that worker says so. A dead worker's lease
therefore stays out for good: a crash can leave money unspent, but cannot spend it twice.
"""

import hmac
import secrets
from collections.abc import Iterable
from functools import partial

import msgspec
from msgspec import Struct, field

from bidder.budget.reports import (
    UNKNOWN_BUDGET,
    Account,
    Claim,
    Enrolment,
    Grant,
    Receipts,
    Report,
    Statement,
    Tally,
    Topics,
    sum_by_name,
)
from bidder.budget.stores import BankError, Documents, Store
from bidder.totals import ArmTotals

FORMAT = 1
RECEIPTS_KEPT = 512
_ALIVE_SECONDS = 10
# After this long a worker's lease shows as written off, even if none has taken its place.
_SILENT_SECONDS = 60
_FORGOTTEN_SECONDS = 30 * 86_400
# Stands for all dead incarnations in a topic.
_THE_DEAD = 0


class _Member(Struct):
    incarnation: int
    seen_s: float
    last_report: int = 0
    receipts_written: int = 0


class Roster(Struct):
    signing_key: bytes
    format: int = FORMAT
    # Goes up with each change of plan or model.
    revision: int = 0
    last_incarnation: int = 0
    # By slot: a host's name and port, and the worker's position there.
    members: dict[str, _Member] = field(default_factory=dict)


class _Fund(Struct):
    budget_nanos: int = 0
    spent_nanos: int = 0
    leases: dict[int, int] = field(default_factory=dict)


class Node(Struct):
    """What one host's bidder keeps over its restarts."""

    notice_ports: list[int] = field(default_factory=list)
    total: Tally = field(default_factory=Tally)
    overspend_nanos: int = 0


def _name(kind: str, *parts: object) -> str:
    return f"{kind}/{msgspec.json.encode(parts).decode()}"


class Bank:
    """One host's connection. Each method is a transaction, and may raise BankError."""

    def __init__(self, store: Store, node_name: str) -> None:
        self.store = store
        self._node_name = _name("node", node_name)
        roster, self.node = store.transact(self._open)
        self._signing_key = roster.signing_key
        self.identity = hmac.digest(roster.signing_key, b"identity", "sha256")[:8].hex()
        self.last_enrolled = 0
        # As of the last transaction, like `node`.
        self.revision = roster.revision

    def keep_notice_ports(self, ports: list[int]) -> None:
        self.node.notice_ports = ports
        self.store.transact(lambda documents: documents.put(self._node_name, self.node))

    def enrol(self, position: int, now_s: float) -> Enrolment:
        """Start a new incarnation of this host's worker. Whatever the last one had leased is written off."""
        enrolment = self.store.transact(partial(self._enrol, position, now_s))
        self.last_enrolled = enrolment.incarnation
        return enrolment

    def settle(self, report: Report, now_s: float) -> Statement:
        """Book a report and renew its leases. A report that comes again is not booked again."""
        statement, self.node, self.revision = self.store.transact(partial(self._settle, report, now_s))
        return statement

    def totals(self) -> list[ArmTotals]:
        def read(documents: Documents) -> list[tuple[Account, Tally]]:
            self.roster(documents)
            return documents.starting_with("totals/", tuple[Account, Tally])

        rows = self.store.transact(read)
        return [
            msgspec.convert(account._asdict() | msgspec.structs.asdict(tally), ArmTotals)
            for account, tally in sorted(rows, key=lambda row: (row[0].day, row[0].version, row[0]))
        ]

    def roster(self, documents: Documents) -> Roster:
        roster = documents.get("roster", Roster)
        if roster is None or roster.signing_key != self._signing_key:
            raise BankError("the bank has lost its data, so what is left of the budget is not known")
        return roster

    def _open(self, documents: Documents) -> tuple[Roster, Node]:
        roster = documents.get("roster", Roster) or Roster(secrets.token_bytes(32))
        if roster.format != FORMAT:
            raise BankError(f"it has format {roster.format}, and this version of bidlab reads {FORMAT}")
        documents.put("roster", roster)
        return roster, documents.get(self._node_name, Node) or Node()

    def _enrol(self, position: int, now_s: float, documents: Documents) -> Enrolment:
        slot = f"{self._node_name}/{position}"
        roster = self.roster(documents)
        for other, member in list(roster.members.items()):
            if now_s - member.seen_s > _FORGOTTEN_SECONDS and other != slot:
                del roster.members[other]
                for number in range(RECEIPTS_KEPT):
                    documents.delete(_name("receipts", other, number))
        written = roster.members[slot].receipts_written if slot in roster.members else 0
        roster.last_incarnation += 1
        roster.members[slot] = _Member(roster.last_incarnation, now_s, receipts_written=written)
        documents.put("roster", roster)
        names = (_name("receipts", slot, n % RECEIPTS_KEPT) for n in range(written)[-RECEIPTS_KEPT:])
        kept = [receipts for name in names if (receipts := documents.get(name, Receipts))]
        since = kept[0].since if written > RECEIPTS_KEPT else 0
        events = b"".join(receipts.events for receipts in kept)
        # Each slot signs with its own key, so a notice that reaches the wrong worker cannot be booked there.
        key = hmac.digest(roster.signing_key, slot.encode(), "sha256")
        return Enrolment(roster.last_incarnation, position, key, Receipts(since, events))

    def _settle(self, report: Report, now_s: float, documents: Documents) -> tuple[Statement, Node, int]:
        roster = self.roster(documents)
        slots = {member.incarnation: slot for slot, member in roster.members.items()}
        if report.incarnation not in slots:
            raise BankError("the bank does not know this worker: it lost data, or another took the same name")
        member = roster.members[slots[report.incarnation]]
        if not 0 <= report.number - member.last_report <= 1:
            raise BankError("the bank has lost recent writes, so what is left of the budget is not known")
        node = documents.get(self._node_name, Node) or Node()
        is_new = report.number > member.last_report
        if is_new:
            _book(documents, report.entries, node)
            if report.receipts.events:
                position = member.receipts_written % RECEIPTS_KEPT
                documents.put(_name("receipts", slots[report.incarnation], position), report.receipts)
                member.receipts_written += 1
        # Against this worker's last report, so that an outage of the bank makes nobody look dead.
        since_s = member.seen_s - _SILENT_SECONDS
        heard = {other.incarnation for other in roster.members.values() if other.seen_s >= since_s}
        member.last_report, member.seen_s = report.number, now_s

        grants = []
        for claim in report.claims:
            name = _name("fund", claim.campaign, claim.period)
            fund = documents.get(name, _Fund) or _Fund()
            if claim.budget_nanos != UNKNOWN_BUDGET:
                fund.budget_nanos = claim.budget_nanos
            if is_new:
                fund.spent_nanos += claim.spent_nanos
            if is_new and isinstance(claim.period, int):
                node.overspend_nanos += max(0, min(claim.spent_nanos, fund.spent_nanos - fund.budget_nanos))
            grants.append(_renew(fund, claim, report.incarnation, heard))
            documents.put(name, fund)
        others = _share(documents, report, slots.keys())
        documents.put("roster", roster)
        documents.put(self._node_name, node)
        alive = sum(now_s - other.seen_s < _ALIVE_SECONDS for other in roster.members.values())
        return Statement(grants, others, alive), node, roster.revision


def _book(documents: Documents, entries: list[tuple[Account, Tally]], node: Node) -> None:
    for account, tally in entries:
        name = _name("totals", *account)
        _, before = documents.get(name, tuple[Account, Tally]) or (account, Tally())
        documents.put(name, (account, before + tally))
        node.total += tally


def _renew(fund: _Fund, claim: Claim, incarnation: int, living: Iterable[int]) -> Grant:
    fund.leases[incarnation] = claim.held_nanos + claim.free_nanos
    unleased = fund.budget_nanos - fund.spent_nanos - sum(fund.leases.values())
    granted = max(-claim.free_nanos, min(claim.wanted_nanos, unleased))
    fund.leases[incarnation] += granted
    fund.leases = {holder: lease for holder, lease in fund.leases.items() if lease}
    written_off = sum(fund.leases[holder] for holder in fund.leases.keys() - living)
    return Grant(granted, unleased - granted, fund.spent_nanos, written_off)


def _share(documents: Documents, report: Report, living: Iterable[int]) -> Topics:
    others: Topics = {}
    for topic, own in report.shared.items():
        name = _name("topic", topic)
        posts = documents.get(name, dict[int, dict[str, Tally]]) or {}
        posts[_THE_DEAD] = sum_by_name(posts.pop(poster) for poster in posts.keys() - living)
        others[topic] = sum_by_name(post for poster, post in posts.items() if poster != report.incarnation)
        posts[report.incarnation] = own
        documents.put(name, dict(sorted(posts.items())))
    return others
