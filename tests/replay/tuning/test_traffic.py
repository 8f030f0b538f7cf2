from itertools import count

import polars as pl

from bidder.history import History
from bidder.tuning.settings import Length
from exchange.openrtb.clock import DAY_MS, HOUR_MS
from replay.driver import Stretch
from replay.tuning.traffic import Traffic


def traffic(length, held_out, days=3):
    """Days of 24 auctions, one on each hour. `row` is an auction's place in the log."""

    def laps():
        for day in count():
            hours = range(24 * day, 24 * day + 24)
            table = pl.DataFrame(
                {"time_ms": [h * HOUR_MS for h in hours], "row": [h % (24 * days) for h in hours]}
            )
            yield Stretch(0, table, None, None, History(), day // days)

    return Traffic(laps(), length, lap_auctions=24 * days, held_out=held_out)


def rows(cut):
    return [row for piece in cut.pieces for row in piece.stretch.table["row"]]


def test_laps_never_tune_on_the_auctions_that_confirm():
    source = traffic(Length(auctions=20), held_out=20)
    cuts = [source.next_window() for _ in range(6)]
    assert [row for cut in cuts for row in rows(cut)] == ([*range(52)] * 3)[:120]
    assert [piece.fresh for piece in cuts[2].pieces] == [True, True, False]
    confirmation = source.confirmation_window()
    assert rows(confirmation) == [*range(52, 72)]
    assert all(piece.fresh for piece in confirmation.pieces)
    assert confirmation.start_ms >= cuts[-1].end_ms


def test_the_next_window_confirms_while_the_first_lap_lasts():
    source = traffic(Length(ms=DAY_MS), held_out=24)
    source.next_window()
    assert rows(source.confirmation_window()) == [*range(24, 48)]


def test_with_nothing_held_out_the_confirmation_is_known_to_repeat():
    source = traffic(Length(ms=DAY_MS), held_out=0, days=1)
    source.next_window()
    assert [piece.fresh for piece in source.confirmation_window().pieces] == [False]


def test_timed_windows_follow_each_other_over_midnight():
    source = traffic(Length(ms=10 * HOUR_MS), held_out=0)
    cuts = [source.next_window() for _ in range(4)]
    assert [(cut.start_ms // HOUR_MS, rows(cut)) for cut in cuts] == [
        (start, [*range(start, start + 10)]) for start in (0, 10, 20, 30)
    ]


def test_a_resumed_run_starts_a_new_day():
    for position, first in ((0, 0), (24, 24), (30, 48)):
        source = traffic(Length(auctions=10), held_out=0)
        source.resume_after(position)
        assert rows(source.next_window())[0] == first
