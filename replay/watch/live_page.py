"""The live page, derived from the same metrics that Prometheus scrapes."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from replay.report.charts import Chart, Trace, axis, colour, guide, line
from replay.report.page import Page, Section
from replay.report.tables import COUNT, DECIMAL, MONEY, NUMBER, SHARE, TEXT, Cell, Table, ratio, shown
from replay.watch.readings import Reading

LABEL = "bidlab \N{MIDDLE DOT} live"


def live_page(readings: Sequence[Reading]) -> Page:
    now = readings[-1] if readings else Reading(0, ())
    # Money and clicks come from one set of books, the exchange's where this process has them.
    books = "exchange" if now.values("exchange_wins_total") else "bidder"
    view = _View(readings, books, list(now.by("seat", f"{books}_wins_total")))
    if not view.seats:
        return Page("Waiting for the first auction.", label=LABEL)
    silent = [bidder for bidder, up in now.by("bidder", "watch_bidder_up").items() if not up]
    return Page(
        view.answer(),
        f"Clicks, spend and latency are from the {books}'s books. Plans and budgets are the bidders' own.",
        view.figures(),
        [Section("", [view.seat_table(), *_trial_tables(now), *view.charts()])],
        notes=[f"Bidder {bidder} is not answering for its metrics." for bidder in silent],
        label=LABEL,
    )


class _View:
    def __init__(self, readings: Sequence[Reading], books: str, seats: Sequence[str]) -> None:
        self.readings = readings
        self.books = books
        self.seats = seats

    def count(self, reading: Reading, name: str, **labels: str) -> float:
        return reading.total(f"{self.books}_{name}_total", **labels) or 0

    def auctions(self, reading: Reading, seat: str) -> float:
        if self.books == "exchange":
            return self.count(reading, "auctions")
        return self.count(reading, "requests", seat=seat)

    def latency_ms(
        self, reading: Reading, share: float, since: Reading | None, **labels: str
    ) -> float | None:
        seconds = reading.quantile(share, f"{self.books}_latency_seconds", since, **labels)
        return None if seconds is None else seconds * 1000

    def answer(self) -> str:
        now = self.readings[-1]
        return (
            f"{self.count(now, 'clicks'):,.0f} clicks for a spend of {self.count(now, 'spend'):,.2f} so far."
        )

    def figures(self) -> dict[str, str]:
        now, before = self.readings[-1], self.readings[max(0, len(self.readings) - 3)]
        auctions = self.auctions(now, self.seats[0])
        rate = ratio(auctions - self.auctions(before, self.seats[0]), now.seconds - before.seconds)
        figures = {
            "Auctions": shown(auctions, COUNT),
            "Auctions a second": shown(rate, COUNT),
            "Wins": shown(self.count(now, "wins"), COUNT),
            "Latency p99, ms": shown(self.latency_ms(now, 0.99, None), DECIMAL),
        }
        if (trial := now.total("controller_trial")) is not None:
            figures["Current trial"] = shown(trial, COUNT)
        return figures

    def seat_table(self) -> Table:
        now = self.readings[-1]
        columns = [
            ("Seat", TEXT),
            ("Clicks", COUNT),
            ("Spend", MONEY),
            ("Win rate", SHARE),
            ("Spent today", MONEY),
            ("Planned by now", MONEY),
            ("Daily budget", MONEY),
            ("p50, ms", DECIMAL),
            ("p99, ms", DECIMAL),
            ("Plan version", COUNT),
        ]
        rows = [
            [
                seat,
                self.count(now, "clicks", seat=seat),
                self.count(now, "spend", seat=seat),
                ratio(self.count(now, "wins", seat=seat), self.auctions(now, seat)),
                now.total("bidder_day_spend", seat=seat),
                _shared(now, "bidder_planned_spend", seat),
                _shared(now, "bidder_budget", seat),
                self.latency_ms(now, 0.5, None, seat=seat),
                self.latency_ms(now, 0.99, None, seat=seat),
                max(now.values("bidder_plan_version", seat=seat), default=None),
            ]
            for seat in self.seats
        ]
        return Table("Seats", columns, rows, keyed=True)

    def charts(self) -> list[Chart]:
        def win_rate(before: Reading, now: Reading, seat: str) -> float | None:
            wins = self.count(now, "wins", seat=seat) - self.count(before, "wins", seat=seat)
            return ratio(wins, self.auctions(now, seat) - self.auctions(before, seat))

        plans = self.traces(lambda _, now, seat: _shared(now, "bidder_planned_spend", seat), guide)
        spend = self.traces(lambda _, now, seat: now.total("bidder_day_spend", seat=seat))
        spend += [plan | {"name": f"{plan['name']}: plan", "showlegend": False} for plan in plans]
        clicks = self.traces(lambda _, now, seat: self.count(now, "clicks", seat=seat))
        latency = self.traces(lambda before, now, seat: self.latency_ms(now, 0.99, before, seat=seat))
        time = axis("Seconds since the start")
        return [
            Chart(
                "Spend against plan",
                "Dashed lines are plans. Both start again each day.",
                spend,
                time,
                axis(),
            ),
            Chart("Clicks", "Since the start.", clicks, time, axis()),
            Chart("Win rate", "Of the latest auctions.", self.traces(win_rate), time, axis(tickformat=".0%")),
            Chart("Latency, p99", "Of the latest answers.", latency, time, axis(ticksuffix=" ms")),
        ]

    def traces(
        self, value: Callable[[Reading, Reading, str], float | None], style: Callable[..., Trace] = line
    ) -> list[Trace]:
        """`value` takes the reading before, the reading and the seat."""
        steps = list(pairwise(self.readings))
        seconds = [now.seconds for _, now in steps]
        return [
            style(seat, seconds, [value(before, now, seat) for before, now in steps], colour(position))
            for position, seat in enumerate(self.seats)
        ]


def _shared(reading: Reading, name: str, seat: str) -> float | None:
    """Every replica of a seat reports the same budget and plan, so these are not added up."""
    return max(reading.by("bidder", name, seat=seat).values(), default=None)


def _trial_tables(now: Reading) -> list[Table]:
    shares = now.by("arm", "controller_arm_share")
    best = now.by("name", "controller_best_coefficient")
    settings = {arm: _coefficients(now, arm) for arm in shares}
    names = list(dict.fromkeys([*best, *(name for values in settings.values() for name in values)]))
    rows: list[list[Cell]] = [
        [arm, share, *(settings[arm].get(name) for name in names)] for arm, share in shares.items()
    ]
    if best:
        rows.append(["best so far", None, *(best.get(name) for name in names)])
    columns = [("Arm", TEXT), ("Share of traffic", SHARE), *((name, NUMBER) for name in names)]
    return [Table("Current trial", columns, rows)] if rows else []


def _coefficients(now: Reading, arm: str) -> dict[str, float]:
    """The control arm's name can recur in rival seats, so this looks in the seat with the most arms."""
    seats = now.by("seat", "bidder_coefficient", arm=arm)
    if not seats:
        return {}
    tuned = max(seats, key=lambda seat: max(now.values("bidder_plan_version", seat=seat), default=0))
    names = now.by("name", "bidder_coefficient", seat=tuned, arm=arm)
    return {name: now.values("bidder_coefficient", seat=tuned, arm=arm, name=name)[0] for name in names}
