"""The entry point. It imports only the chosen command's module, so that help and start-up are quick.

A command's module has `configure(parser)`, and `run(args)`, which returns the exit status.
"""

import argparse
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from exchange.openrtb.errors import InputError
from replay.interrupts import INTERRUPTED_STATUS

COMMANDS = {
    "demo": "Run the main job on synthetic data, with nothing to download.",
    "run": "Start bidders and the exchange, and replay a log over HTTP.",
    "backtest": "Play the same auctions in one process.",
    "compare": "Compare strategies across budgets, and sweep their parameters.",
    "tune": "Replay a log while the Ax controller tunes one seat.",
    "train": "Train a pCTR model on earlier days and score the later ones.",
    "data": "Describe logs, or write synthetic ones.",
    "bidder": "Serve one seat.",
    "exchange": "Replay a log against bidders that are already serving.",
    "control": "Tune bidders that are already serving.",
    "load": "Load-test any OpenRTB bidder.",
    "check": "Test any bidder against the OpenRTB rules.",
    "arena": "Play the second-price learning game.",
    "bandits": "Compare bandit policies.",
    "report": "Rebuild a run's report, or compare runs.",
}
WRONG_INPUT = 2


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


class ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print("bidlab", version("bidlab"))
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="bidlab", description="An OpenRTB bidder, an exchange emulator and a controller.")
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv and argv[0] == name:
            module = import_module(f"replay.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(argv or ["--help"])


def _refuse_other_encodings(argv: Sequence[str]) -> None:
    """polars and our JSON files take paths as UTF-8."""
    for argument in argv:
        if os.fsencode(argument) != argument.encode(errors="replace"):
            raise InputError(f"{argument!a} is not UTF-8; rename it, or use a UTF-8 locale")


def main(argv: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="%(message)s")
    for package in ("bidder", "exchange", "replay"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        argv = sys.argv[1:] if argv is None else argv
        _refuse_other_encodings(argv)
        args = parse(argv)
        return int(args.run(args))
    except InputError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        print("bidlab: interrupted", file=sys.stderr)
        return INTERRUPTED_STATUS
    print("bidlab:", " ".join(problem.splitlines()), file=sys.stderr)
    return WRONG_INPUT


def program() -> int:
    """`main`, with the settings that belong to a whole process."""
    # Importing numba, polars and Ax makes millions of objects that stay, and collecting among them is slow.
    gc.set_threshold(100_000)
    # polars' allocator keeps freed memory in each arena, and by default has four to a core. What it then
    # gives back lazily ("muzzy" pages) still counts as ours.
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{os.cpu_count() or 1},muzzy_decay_ms:0")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Ending as on Ctrl-C stops child processes and removes temporary files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return main()
    finally:
        gc.freeze()
