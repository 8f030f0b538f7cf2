from bidder.history import History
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
