"""How a command ends: it stores its summary and report, then prints the result."""

from collections.abc import Callable, Mapping
from typing import Any

from exchange.openrtb.errors import InputError
from replay.cli.output import messages, print_json, print_table, results
from replay.report.build import write_report
from replay.run_folder import RunFolder

Summary = Mapping[str, Any]
_READ_ANSWERS = ("bid", "no_bid", "invalid")


def finish(folder: RunFolder, summary: Summary, show: Callable[[Summary], None], *, as_json: bool) -> None:
    stored = folder.write_summary(summary)
    try:
        report = write_report(folder)
    except OSError as error:
        raise InputError(
            f"could not write the report ({error.strerror}); `bidlab report {folder.path}` makes it later"
        ) from None
    finally:
        (print_json if as_json else show)(stored)
    if "differences" in stored:
        _warn_of_failed_answers(stored)
    messages.print(f"Report: {report}")


def print_seats(summary: Summary) -> None:
    auctions, seconds, seats = summary["auctions"], summary["seconds"], summary["seats"]
    live = "differences" in summary
    headings = ["seat", "strategy", "bids", "wins", "clicks", "expected", "spend", "budget"]
    print_table(
        f"{auctions:,} {'synthetic ' * summary['synthetic']}auctions in {seconds:.2f} s"
        f" ({auctions / seconds:,.0f} a second)",
        headings + ["own books"] * live,
        (_row(seat) + ([_money(seat["bidder_spend"], "unknown")] if live else []) for seat in seats),
    )
    if live:
        _print_reconciliation(summary)


def _row(seat: Summary) -> list[str]:
    return [
        seat["name"],
        seat["strategy"] or "foreign",
        *(f"{seat[count]:,}" for count in ("bids", "wins", "clicks")),
        f"{seat['expected_clicks']:,.1f}",
        _money(seat["spend"], ""),
        _money(seat["budget"], "none"),
    ]


def _money(amount: float | None, otherwise: str) -> str:
    return otherwise if amount is None else f"{amount:,.3f}"


def _print_reconciliation(summary: Summary) -> None:
    lines = list(summary["differences"])
    known = [seat["bidder_spend"] is not None for seat in summary["seats"]]
    if not lines and any(known):
        lines.append(f"Both sets of books agree to the last unit{'' if all(known) else ', where known'}.")
    for line in lines:
        results.print(line, soft_wrap=True)


def _warn_of_failed_answers(summary: Summary) -> None:
    for seat in summary["seats"]:
        failed = {name: n for name, n in seat["answers"].items() if n and name not in ("bid", "no_bid")}
        if failed:
            counts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in failed.items())
            messages.print(f"{seat['name']}: {counts}")
        if seat["strategy"] is None and not seat["wins"] and any(map(seat["answers"].get, _READ_ANSWERS)):
            messages.print(
                f"{seat['name']} won nothing. If it thinks in other money, see --currency and --price-scale."
            )
        for name, example in seat["problems"].items():
            messages.print(f"{seat['name']}: {name}: {example}")
