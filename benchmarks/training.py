"""The pCTR model on synthetic data: `bidlab train` on 3 million rows, and the cost of scoring."""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.figures import Figure
from bidder.ctr.batch import predict
from bidder.ctr.model import Model
from exchange.openrtb.request import decode_request
from replay.logs.generator import generate, synthetic_day
from replay.logs.lots import lots_of

TRAINING_DAYS = 7
ROWS_PER_DAY = 434_000
REQUESTS = 100_000
# The child reports its own peak. Seen from here, it would include the memory of this process at the fork.
COMMAND = """
import sys
from pathlib import Path
from replay.cli.main import main
status = main(sys.argv[1:])
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
sys.exit(status)
"""


def measure(scratch: Path) -> list[Figure]:
    logs, model_file = scratch / "training-logs", scratch / "pctr.model"
    generate(logs, days=TRAINING_DAYS + 1, rows_per_day=ROWS_PER_DAY)
    argv = [sys.executable, "-c", COMMAND, "train", str(logs), "--out", str(model_file), "--json"]
    cold_cache = os.environ | {"BIDLAB_CACHE": str(scratch / "training-cache")}
    started = time.perf_counter()
    done = subprocess.run(argv, env=cold_cache, check=True, stdout=subprocess.PIPE)
    seconds = time.perf_counter() - started
    peak_gb = int(done.stdout.split()[-1]) * 1024 / 1e9
    return [
        Figure("bidlab train, 3 million raw rows, with parsing and the baseline", seconds, "s", at_most=60),
        Figure("bidlab train, peak memory", peak_gb, "GB", at_most=3),
        *_scoring(Model.load(model_file)),
    ]


def _scoring(model: Model) -> list[Figure]:
    day = synthetic_day(TRAINING_DAYS, rows=ROWS_PER_DAY, seed=0)
    predict(model, day.head(1))
    started = time.perf_counter()
    predict(model, day)
    batch_seconds = time.perf_counter() - started

    # Each request is decoded just before it is scored, as in a bidder, and the decoding is timed apart.
    lots = list(lots_of(day.head(REQUESTS), 0))
    started = time.perf_counter()
    for lot in lots:
        request = decode_request(lot.body)
    decoded = time.perf_counter()
    for lot in lots:
        request = decode_request(lot.body)
        model.score(request, request.imp[0], lot.time_ms)
    scoring_seconds = time.perf_counter() - decoded - (decoded - started)
    trees = len(model.content.trees)
    return [
        Figure(f"pCTR of one request, features and {trees} trees", scoring_seconds / len(lots) * 1e6, "us"),
        Figure("pCTR of a day's table", day.height / batch_seconds, "rows/s"),
    ]
