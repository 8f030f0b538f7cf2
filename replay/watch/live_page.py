"""The live page, derived from the same metrics that Prometheus scrapes."""

from collections.abc import Callable, Sequence

from replay.report.charts import Chart, Trace, axis, colour, guide, line
from replay.report.page import Page, Section
from replay.report.tables import (
    COUNT,
    DECIMAL,
    MONEY,
    NUMBER,
    SHARE,
    TEXT,
    Cell,
    Table,
    counted,
    ratio,
    shown,
)
from replay.watch.history import History, SeatMoment
from replay.watch.readings import Reading, quantile

LABEL = "bidlab \N{MIDDLE DOT} live"
SEAT_COLUMNS = [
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


def live_page(history: History, run_notes: Sequence[str] = ()) -> Page:
    seats = list(history.moments[-1].seats)
    up = history.now.by("bidder", "watch_bidder_up")
    down = [f"Bidder {bidder} is not answering for its metrics." for bidder in up if not up[bidder]]
    notes = [*run_notes, *down]
    if not seats:
        return Page("Waiting for the first auction.", notes=notes, label=LABEL)
    table = Table("Seats", SEAT_COLUMNS, [_seat_row(history, seat) for seat in seats], keyed=True)
    return Page(
        f"{counted(history.count('clicks'), 'click')} for a spend of {history.count('spend'):,.2f} so far.",
        f"Clicks, spend and latency are by the {history.books}'s count. Today's figures are the seat's.",
        _figures(history, seats[0]),
        [Section("", [table, *_charts(history, seats), _trial_table(history.now)])],
        notes,
        LABEL,
    )


def _figures(history: History, seat: str) -> dict[str, str]:
    figures = {
        "Auctions": shown(history.auctions(history.now, seat), COUNT),
        "Auctions a second": shown(history.moments[-1].seats[seat].auctions_per_second, COUNT),
        "Wins": shown(history.count("wins"), COUNT),
        "Latency p99, ms": shown(_latency_ms(history, 0.99), DECIMAL),
    }
    if history.now.values("controller_trial"):
        figures["Current trial"] = shown(history.now.total("controller_trial"), COUNT)
    return figures


def _seat_row(history: History, seat: str) -> list[Cell]:
    now = history.now
    return [
        seat,
        history.count("clicks", seat=seat),
        history.count("spend", seat=seat),
        ratio(history.count("wins", seat=seat), history.auctions(now, seat)),
        *(now.shared(f"bidder_{name}", seat) for name in ("day_spend", "planned_spend", "budget")),
        *(_latency_ms(history, share, seat=seat) for share in (0.5, 0.99)),
        now.shared("bidder_plan_version", seat),
    ]


def _latency_ms(history: History, share: float, **labels: str) -> float | None:
    return _in_ms(quantile(share, history.now.buckets(f"{history.books}_latency_seconds", **labels)))


def _in_ms(seconds: float | None) -> float | None:
    return None if seconds is None else seconds * 1000


def _charts(history: History, seats: Sequence[str]) -> list[Chart]:
    def traces(
        value: Callable[[SeatMoment], float | None], style: Callable[..., Trace] = line
    ) -> list[Trace]:
        drawn = []
        for position, seat in enumerate(seats):
            moments = [moment for moment in history.moments if seat in moment.seats]
            values = [value(moment.seats[seat]) for moment in moments]
            drawn.append(style(seat, [moment.seconds for moment in moments], values, colour(position)))
        return drawn

    spend = traces(lambda seat: seat.day_spend)
    for plan in traces(lambda seat: seat.planned_spend, guide):
        spend.append(plan | {"name": f"{plan['name']}: plan", "showlegend": False})
    charts = [
        ("Spend against plan", "Dashed lines are plans. Both start again each day.", spend, axis()),
        ("Clicks", "Since the start.", traces(lambda seat: seat.clicks), axis()),
        ("Win rate", "Of the latest auctions.", traces(lambda seat: seat.win_rate), axis(tickformat=".0%")),
        (
            "Latency p99",
            "Of the latest answers, estimated from histogram buckets.",
            traces(lambda seat: _in_ms(seat.p99_seconds)),
            axis("ms"),
        ),
    ]
    # Margins that follow the labels would make the charts jump, or never settle, as the numbers grow.
    steady = {"automargin": False}
    clock = axis(ticksuffix=" s") | steady
    return [
        Chart(title, caption, drawn, clock, y | steady, height=220) for title, caption, drawn, y in charts
    ]


def _trial_table(now: Reading) -> Table:
    shares = now.by("arm", "controller_arm_share")
    settings = {arm: _coefficients(now, arm) for arm in shares}
    if best := now.by("name", "controller_best_coefficient"):
        settings["best so far"] = best
    names = list(dict.fromkeys(name for values in settings.values() for name in values))
    rows: list[list[Cell]] = [[arm, shares.get(arm), *map(settings[arm].get, names)] for arm in settings]
    columns = [("Arm", TEXT), ("Share of traffic", SHARE), *((name, NUMBER) for name in names)]
    return Table("Current trial", columns, rows)


def _coefficients(now: Reading, arm: str) -> dict[str, float]:
    """Only the tuned seat has the controller's arms. Its replicas agree, so any of them will do."""
    names = now.by("name", "bidder_coefficient", arm=arm)
    return {name: now.values("bidder_coefficient", arm=arm, name=name)[0] for name in names}
