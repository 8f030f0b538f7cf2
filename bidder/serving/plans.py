"""The plan and model in the bank, which all hosts of a seat follow and which a restart takes up."""

from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bidder.budget.bank import Bank
from bidder.budget.stores import Documents
from bidder.history import History
from bidder.plan import Plan
from exchange.openrtb.errors import InputError


class Edition(Struct, frozen=True):
    revision: int = 0
    plan: Plan = Plan()
    model_digest: bytes = b""
    # Of the plan and model that a start-up last named. Naming the same again does not undo later changes.
    given_plan_digest: bytes = b""
    given_model_digest: bytes = b""


def fetch(bank: Bank, known: Edition | None = None) -> tuple[Edition, bytes | None]:
    """The edition in force, with its model unless that is the known edition's."""

    def read(documents: Documents) -> tuple[Edition, bytes | None]:
        bank.roster(documents)
        edition = documents.get("edition", Edition) or Edition()
        is_known = known is not None and known.model_digest == edition.model_digest
        return edition, None if is_known else documents.get("model", bytes)

    return bank.store.transact(read)


def revise(
    current: Edition, plan: Plan | None, model: bytes | None, starting: bool
) -> tuple[Edition, bytes | None]:
    """The edition with this plan and model, where None keeps one, and the model if it is a new one."""
    edition = current
    if plan is not None:
        # A history folder grows by the day, which must not undo changes made since the same flags were given.
        orders = msgspec.json.encode(replace(plan, history=History()), order="deterministic")
        digest = sha256(orders).digest()
        if starting and digest == current.given_plan_digest:
            plan = current.plan if plan.history == History() else replace(current.plan, history=plan.history)
        edition = replace(edition, plan=_numbered(plan, current))
        if starting:
            edition = replace(edition, given_plan_digest=digest)
    if model is not None:
        digest = sha256(model).digest()
        if not (starting and digest == current.given_model_digest):
            edition = replace(edition, model_digest=digest)
        if starting:
            edition = replace(edition, given_model_digest=digest)
    if edition != current or not current.revision:
        edition = replace(edition, revision=current.revision + 1)
    return edition, None if edition.model_digest == current.model_digest else model


def _numbered(plan: Plan, current: Edition) -> Plan:
    """A version never goes back, and never stands for two plans."""
    last = current.plan
    if current.revision and plan.currency != last.currency:
        raise InputError(f"the books are in {last.currency}; use a new bank for {plan.currency}")
    if plan.version > last.version or not current.revision:
        return plan
    return last if replace(plan, version=last.version) == last else replace(plan, version=last.version + 1)


def publish(bank: Bank, current: Edition, edition: Edition, model: bytes | None) -> bool:
    """Stores the edition that follows `current`, unless another host has published one since."""

    def write(documents: Documents) -> bool:
        roster = bank.roster(documents)
        if roster.revision != current.revision:
            return False
        roster.revision = edition.revision
        documents.put("roster", roster)
        documents.put("edition", edition)
        if model is not None:
            documents.put("model", model)
        return True

    return bank.store.transact(write)


def gist(edition: Edition) -> str:
    campaigns = (
        f"{campaign.name}: {campaign.arms[0].strategy}, budget {campaign.budget}"
        for campaign in edition.plan.campaigns
    )
    model = "a model" if edition.model_digest else "no model"
    return "; ".join((f"version {edition.plan.version}", *campaigns, model))
