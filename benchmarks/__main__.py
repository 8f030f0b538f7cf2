"""`python -m benchmarks [NAME...]` runs the named benchmarks, or the speed set."""

import os
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

SPEED_SET = ("bidder_core", "replay_rate", "replay_memory", "load_generator", "backtest")


def main(names: list[str]) -> int:
    missed = 0
    with TemporaryDirectory(prefix="bidlab-bench-") as scratch:
        os.environ["BIDLAB_CACHE"] = str(Path(scratch, "cache"))
        for name in names or SPEED_SET:
            print(f"\n{name}", flush=True)
            for figure in import_module(f"benchmarks.{name}").measure(Path(scratch)):
                print(f"  {figure}", flush=True)
                missed += not figure.met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
