"""`bidlab tune`: replay a log while the Ax controller tunes one seat."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from typing import TYPE_CHECKING

from exchange.openrtb.errors import InputError
from replay.cli.flags import add_live_flags, add_scenario_flags, scenario_from
from replay.tuning.flags import add_tuning_flags, tuning_fields

if TYPE_CHECKING:
    from replay.cli.closing import Summary
    from replay.run_folder import RunFolder
    from replay.scenario import Scenario


def configure(parser: ArgumentParser) -> None:
    add_scenario_flags(parser)
    parser.add_argument("--seat", metavar="NAME", help="the seat to tune (default: the first)")
    parser.add_argument("--offline", action="store_true", default=None, help="use the backtest, not HTTP")
    parser.add_argument(
        "--no-warm-start", action="store_false", dest="warm_start", default=None, help="ignore earlier days"
    )
    add_tuning_flags(parser, usual_window="by the log's size")
    add_live_flags(parser)


def run(args: Namespace) -> int:
    from replay.tuning.resuming import latest_run

    for name in ("faults", "lockstep", "tmax", "speed", "workers", "bank", "metrics_port", "linger"):
        if args.offline and getattr(args, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for a run over HTTP; leave it or --offline out")
    own = {"seat": args.seat, "offline": args.offline, "warm_start": args.warm_start}
    scenario = scenario_from(args, tune=tuning_fields(args) | own)
    resumed = latest_run(scenario.out, "tune") if args.resume else None
    if args.resume and not resumed:
        raise InputError(
            f"{scenario.out or 'runs'} holds no tuning run; name one with --out, or drop --resume"
        )
    return tune(scenario, as_json=args.json, resumed=resumed)


def tune(scenario: Scenario, *, as_json: bool, resumed: RunFolder | None = None) -> int:
    from replay.backtest.driver import Backtest
    from replay.cli.closing import finish
    from replay.cli.output import progress_bar
    from replay.live.driver import LiveRun
    from replay.run_folder import RunFolder
    from replay.tuning.experiment import Experiment
    from replay.tuning.resuming import saved_state

    saved = saved_state(resumed, scenario.without_secrets(), scenario.tune.trials) if resumed else None
    experiment = Experiment(scenario)
    market = experiment.market
    with ExitStack() as stack:
        live = None if scenario.tune.offline else stack.enter_context(LiveRun(market))
        driver = live or Backtest(market.plans, market.rules, scenario.seed)

        # Ax is imported only now, so that wrong input is refused at once.
        from bidder.tuning.metrics import ControllerCollector
        from replay.tuning.display import trial_printer
        from replay.tuning.results import store_results

        folder = resumed or RunFolder.create(scenario.out, "tune", scenario.without_secrets())
        controller, session = experiment.start(driver, folder, saved)
        with progress_bar("Auctions", experiment.auctions_left(controller.state)) as show, ExitStack() as bar:
            if live:
                live.registry.register(ControllerCollector(controller))
                bar.enter_context(live.reporting(show))
            controller.run(trial_printer(controller, as_json=as_json))

        plan = experiment.latest_plan()
        summary = live.reconcile(session.summary()) if live else session.summary()
        summary |= store_results(controller, folder, plan, experiment.budgeted_campaign)
        finish(folder, summary | {"seat": experiment.seat}, _print_summary, as_json=as_json)
        if live:
            live.linger()
    return 0 if controller.has_all_trials else 1


def _print_summary(summary: Summary) -> None:
    from replay.cli.closing import print_seats
    from replay.cli.output import results
    from replay.tuning.display import print_result

    results.print()
    if summary["auctions"]:
        print_seats(summary)
    print_result(summary)
