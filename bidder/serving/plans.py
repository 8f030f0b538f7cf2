"""The plan and model in the bank, which all hosts of a seat follow and which a restart takes up."""

from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bidder.budget.bank import Bank
from bidder.budget.stores import Documents
from bidder.history import History
from bidder.plan import MAX_GIVEN_VERSION, Campaign, Plan
from bidder.settings import BidderSettings
from bidder.status import Change, Outdated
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


def revise(current: Edition, change: Change) -> Edition:
    """A plan with no history keeps the one in force."""
    edition, plan, model = current, change.plan, change.model
    if change.replaces not in (None, current.plan.version):
        raise Outdated(f"the plan is at version {current.plan.version}, not {change.replaces}; read it again")
    if plan is not None:
        history = current.plan.history if plan.history == History() else plan.history
        edition = replace(edition, plan=_numbered(replace(plan, history=history), current))
    if model is not None:
        edition = replace(edition, model_digest=sha256(model).digest())
    if current.revision and edition.model_digest != current.model_digest:
        version = max(edition.plan.version, current.plan.version + 1)
        edition = replace(edition, plan=replace(edition.plan, version=version))
    return _after(current, edition)


def revise_at_start(current: Edition, settings: BidderSettings, model: bytes | None) -> Edition:
    """What was also given at the last start does not undo the changes that were made since."""
    plan, plan_digest, model_digest = settings.plan, current.given_plan_digest, current.given_model_digest
    if plan is not None:
        # A history folder grows by the day, so it takes no part in this.
        orders = replace(plan, history=History()) if settings.plan_flags is None else settings.plan_flags
        if orders:
            plan_digest = sha256(msgspec.json.encode(orders, order="deterministic")).digest()
        if plan_digest == current.given_plan_digest:
            plan = replace(current.plan, history=plan.history)
        elif settings.plan_flags and "budget" not in settings.plan_flags:
            _refuse_to_reset_budgets(current)
    if model is not None:
        model_digest = sha256(model).digest()
    edition = revise(current, Change(plan, None if model_digest == current.given_model_digest else model))
    return _after(current, replace(edition, given_plan_digest=plan_digest, given_model_digest=model_digest))


def _refuse_to_reset_budgets(current: Edition) -> None:
    if [campaign.budget for campaign in current.plan.campaigns] != [Campaign().budget]:
        raise InputError(f"these flags would replace the bank's plan ({gist(current)}); give --budget too")


def _after(current: Edition, edition: Edition) -> Edition:
    is_new = edition != current or not current.revision
    return replace(edition, revision=current.revision + is_new)


def _numbered(plan: Plan, current: Edition) -> Plan:
    """A version never goes back, and never stands for two plans."""
    last = current.plan
    if current.revision and plan.currency != last.currency:
        raise InputError(f"the books are in {last.currency}; use a new bank for {plan.currency}")
    if plan.version > max(last.version, MAX_GIVEN_VERSION):
        raise InputError(f"the plan's version is {plan.version}; give one up to {MAX_GIVEN_VERSION}, or none")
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
    model = f"model {edition.model_digest.hex()[:8]}" if edition.model_digest else "no model"
    return "; ".join((f"version {edition.plan.version}", *campaigns, model))
