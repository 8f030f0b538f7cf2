"""What `tune` and `control` print: each window as it ends, and the result."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from rich.console import Console

from bidder.tuning.controller import Controller
from bidder.tuning.state import Trial
from bidder.tuning.summary import describe
from replay.cli.output import messages, print_table, results


def trial_printer(controller: Controller, *, as_json: bool) -> Callable[[Trial], None]:
    # On a terminal the progress bar shares standard error, and only its console can print around it.
    return partial(_print_trial, messages if as_json or messages.is_terminal else results, controller)


def _print_trial(console: Console, controller: Controller, trial: Trial) -> None:
    problem = controller.state.problem
    if trial.failure:
        console.print(f"\nWindow {trial.number} failed, and nothing is learned from it: {trial.failure}")
        return
    confirming = trial is controller.state.confirmation
    title = "Confirmation" if confirming else f"Trial {len(controller.state.completed)} of {problem.trials}"
    start = datetime.fromtimestamp(trial.start_ms / 1000, UTC)
    repeated = "" if trial.fresh == 1 else f", lap {trial.lap + 1}"
    console.print(
        f"\n{title}: {trial.auctions:,} auctions from {start:%Y-%m-%d %H:%M}{repeated}", style="bold"
    )

    rows = [["arm", "share", *problem.search, "wins", "clicks", "expected", "spend", "vs control"]]
    for arm in describe(trial, controller.beliefs.estimator, problem.goal)["arms"]:
        gain = arm["metrics"].get("lift")
        rows.append(
            [
                arm["name"] + ("*" if arm["role"] == "leader" else ""),
                f"{arm['share']:.0%}",
                *(f"{arm['parameters'][name]:g}" for name in problem.search),
                f"{arm['wins']:,}",
                f"{arm['clicks']:,}",
                f"{arm['expected_clicks']:,.1f}",
                f"{arm['spend']:,.2f}",
                f"{gain.mean:+.1%} +-{gain.sem:.1%}" if gain else "",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        cells = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]
        console.print("  ".join(cells).rstrip(), soft_wrap=True)


def print_result(summary: Mapping[str, Any]) -> None:
    results.print()
    if summary.get("pareto"):
        _print_settings(
            "The frontier, per window",
            summary,
            [(str(n), each) for n, each in enumerate(summary["pareto"], 1)],
        )
    elif summary.get("best"):
        _print_settings("The model's best, per window", summary, [("best", summary["best"])])
    results.print(f"\n{summary['verdict']['text']}", style="bold", soft_wrap=True)
    if summary["gave_up"]:
        results.print(f"Stopped early, as windows kept failing: {summary['gave_up']}", soft_wrap=True)
    if file := summary["recommendation"]:
        what = "The unconfirmed guess"
        if summary["recommended"] == summary["control"]["parameters"]:
            what = "The seat's own setting"
        elif summary["verdict"]["status"] == "confirmed":
            what = "The recommendation"
        results.print(f"{what}, for `bidlab bidder --plan`: {file}", soft_wrap=True)


def _print_settings(title: str, summary: Mapping[str, Any], named: Sequence[tuple[str, Any]]) -> None:
    metrics = [summary["goal"], *(["observed_clicks"] if summary["proxy"] else []), "spend"]
    rows = [
        [
            name,
            *(f"{each['parameters'][parameter]:g}" for parameter in summary["search"]),
            *(f"{each['metrics'][m]['mean']:,.1f} +-{each['metrics'][m]['sem']:,.1f}" for m in metrics),
        ]
        for name, each in named
    ]
    print_table(title, ["", *summary["search"], *(metric.replace("_", " ") for metric in metrics)], rows)
