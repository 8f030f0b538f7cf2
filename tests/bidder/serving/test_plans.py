import pytest

from bidder.history import History
from bidder.plan import MAX_GIVEN_VERSION, Plan, Targeting
from bidder.plan_check import check_plan, read_plan
from bidder.serving.plans import Edition, revise, revise_at_start
from bidder.settings import BidderSettings
from bidder.status import Change, Outdated
from exchange.openrtb.errors import InputError
from tests.bidder.one_worker import constant, plan_of


def start(edition, avg_ctr, budget=500, flags=None):
    plan = plan_of(constant(budget=budget), history=History(avg_ctr=avg_ctr))
    return revise_at_start(edition, BidderSettings(plan=plan, plan_flags=flags), None)


def budget_and_ctr(edition):
    return edition.plan.campaigns[0].budget, edition.plan.history.avg_ctr


def test_a_restart_with_the_same_plan_and_more_history_keeps_a_budget_cut():
    cut = revise(start(Edition(), 0.001), Change(plan_of(constant(budget=50))))
    assert budget_and_ctr(cut) == (50, 0.001)
    assert budget_and_ctr(start(cut, 0.002)) == (50, 0.002)
    assert budget_and_ctr(start(cut, 0.002, budget=70)) == (70, 0.002)


def test_the_same_flags_or_none_keep_a_budget_cut_whatever_they_now_stand_for():
    cut = revise(start(Edition(), 0.001, flags={"budget": "20%"}), Change(plan_of(constant(budget=0))))
    only_history = start(cut, 0.002, budget=6020, flags={})
    assert budget_and_ctr(only_history) == (0, 0.002)
    assert budget_and_ctr(start(only_history, 0.003, budget=510, flags={"budget": "20%"})) == (0, 0.003)
    assert budget_and_ctr(start(only_history, 0.003, budget=750, flags={"budget": "30%"})) == (750, 0.003)


def test_new_flags_cannot_reset_a_budget_by_leaving_it_out():
    with pytest.raises(InputError, match="give --budget too"):
        start(start(Edition(), 0.001, budget=2), 0.001, budget=6020, flags={"timezone": "Europe/Berlin"})


def test_a_change_made_from_an_older_version_is_refused():
    first = start(Edition(), 0.001)
    cut = revise(first, Change(plan_of(constant(budget=5)), replaces=first.plan.version))
    with pytest.raises(Outdated):
        revise(cut, Change(first.plan, replaces=first.plan.version))


def test_a_new_model_alone_makes_a_new_version():
    first = start(Edition(), 0.001)
    swapped = revise(first, Change(model=b"new"))
    assert (swapped.plan.version, swapped.plan.campaigns) == (first.plan.version + 1, first.plan.campaigns)
    assert revise(swapped, Change(model=b"new")) == swapped


def test_the_highest_version_leaves_room_for_the_next_plan():
    with pytest.raises(InputError, match="version"):
        revise(Edition(), Change(Plan(version=MAX_GIVEN_VERSION + 1)))
    edition = revise(Edition(), Change(Plan(version=MAX_GIVEN_VERSION)))
    edition = revise(edition, Change(plan_of(constant(budget=5))))
    assert revise(edition, Change(edition.plan)).plan.version == MAX_GIVEN_VERSION + 1


@pytest.mark.parametrize("entry", ["news.example/sport", "a.example, b.example", "bad*.example", ""])
def test_what_is_more_or_less_than_a_domain_is_refused(entry):
    with pytest.raises(InputError, match="give a domain alone"):
        check_plan(plan_of(constant(targeting=Targeting(blocked_domains=frozenset({entry})))))


@pytest.mark.parametrize(
    ("name", "text"),
    [("plan.toml", "[[campaigns]]\nbudget = 7\n"), ("plan.json", '{"campaigns": [{"budget": 7}]}\n')],
)
def test_a_plan_file_as_notepad_saves_it(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_plan(str(tmp_path / name)).campaigns[0].budget == 7
