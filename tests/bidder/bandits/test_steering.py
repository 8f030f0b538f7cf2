from bidder.bandits.steering import Steering
from bidder.totals import ArmTotals


class Notebook:
    def __init__(self):
        self.observed = []

    def observe(self, *observation):
        self.observed.append(observation)


def totals(version, wins, clicks, campaign="spring"):
    return ArmTotals(day=0, campaign=campaign, arm="main", version=version, wins=wins, clicks=clicks)


def test_a_batch_counts_its_own_versions_and_keeps_its_late_clicks():
    search = Notebook()
    steering = Steering("spring", search, batch_wins=100)
    others = [totals(2, 900, 90), totals(3, 900, 90, campaign="autumn")]
    steering.open_batch(3, [1, 0])
    assert not steering.close_batch([*others, totals(3, 60, 1)])
    assert steering.close_batch([*others, totals(3, 60, 1), totals(4, 50, 2)])
    steering.open_batch(5, [0, 1])
    assert steering.close_batch([*others, totals(3, 60, 4), totals(4, 50, 2), totals(5, 100, 7)])
    steering.open_batch(6, [0, 1])
    assert steering.close_batch([totals(5, 100, 7), totals(6, 120, 0)])
    assert search.observed == [(0, 110, 3), (0, 110, 6), (1, 100, 7), (2, 120, 0)]
