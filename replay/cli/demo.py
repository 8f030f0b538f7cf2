"""`bidlab demo`: Ax tunes one bidder process against a rival, on a synthetic log made for the occasion."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from replay.cli.flags import add_exchange_flags, add_output_flags, scenario_from

# A day of history, a day for each trial, and one to confirm the result on.
TRIALS = 4
DAYS = TRIALS + 2
ROWS_PER_DAY = 100_000


def configure(parser: ArgumentParser) -> None:
    add_output_flags(parser)
    add_exchange_flags(parser)


def run(args: Namespace) -> int:
    from bidder.tuning.preload import preload_ax

    preload_ax()

    from replay.cli.output import messages
    from replay.cli.tune import tune
    from replay.logs.generator import generate

    with TemporaryDirectory(prefix="bidlab-synthetic-") as scratch:
        log = Path(scratch, "log")
        # Nothing will read this log again, so it stays out of the user's cache.
        os.environ["BIDLAB_CACHE"] = str(Path(scratch, "cache"))
        scenario = scenario_from(args, tune={"trials": TRIALS}, scenario="demo", log=[log])
        messages.print(f"Generating {DAYS} synthetic days of {ROWS_PER_DAY:,} auctions.")
        generate(log, days=DAYS, rows_per_day=ROWS_PER_DAY, seed=scenario.seed)
        return tune(scenario, as_json=args.json)
