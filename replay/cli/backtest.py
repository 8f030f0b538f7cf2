"""`bidlab backtest`: the auctions of `bidlab run`, in one process."""

from argparse import ArgumentParser, Namespace

from replay.cli.flags import add_laps_flag, add_scenario_flags, scenario_from


def configure(parser: ArgumentParser) -> None:
    add_scenario_flags(parser)
    add_laps_flag(parser)
    add_rule_flags(parser)


def add_rule_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--auction", choices=["second-price", "first-price"], help="the price rule")
    parser.add_argument("--protocol", choices=["rlb", "optimal-rtb"], help="score by a paper's own rules")


def run(args: Namespace) -> int:
    from replay.backtest.whole_run import WholeRun
    from replay.cli.closing import finish, print_seats
    from replay.cli.output import progress_bar
    from replay.run_folder import RunFolder

    scenario = scenario_from(args)
    whole_run = WholeRun(scenario)
    folder = RunFolder.create(scenario.out, "backtest", scenario.without_secrets())
    with progress_bar("Auctions", whole_run.market.auctions * scenario.laps) as progress:
        summary, _ = whole_run.play(folder, progress)
    finish(folder, summary, print_seats, as_json=args.json)
    return 0
