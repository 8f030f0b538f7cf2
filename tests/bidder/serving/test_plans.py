import pytest

from bidder.history import History
from bidder.plan_check import read_plan
from bidder.serving.plans import Edition, revise
from tests.bidder.one_worker import constant, plan_of


def test_a_restart_with_the_same_flags_and_more_history_keeps_a_budget_cut():
    def start(edition, avg_ctr, budget=500):
        flags = plan_of(constant(budget=budget), history=History(avg_ctr=avg_ctr))
        return revise(edition, flags, None, starting=True)[0]

    cut, _ = revise(start(Edition(), 0.001), plan_of(constant(budget=50)), None, starting=False)
    plan = start(cut, 0.002).plan
    assert (plan.campaigns[0].budget, plan.history.avg_ctr) == (50, 0.002)
    assert start(cut, 0.002, budget=70).plan.campaigns[0].budget == 70


@pytest.mark.parametrize(
    ("name", "text"),
    [("plan.toml", "[[campaigns]]\nbudget = 7\n"), ("plan.json", '{"campaigns": [{"budget": 7}]}\n')],
)
def test_a_plan_file_as_notepad_saves_it(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_plan(str(tmp_path / name)).campaigns[0].budget == 7
