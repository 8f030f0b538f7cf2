"""Adds up the shards of one load test. Histograms are merged; percentiles never are."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from exchange.load.tally import Tally
from exchange.load.verdict import Thresholds
from exchange.openrtb.errors import InputError
from replay.load.run import judged
from replay.run_folder import RunFolder

# As a share of the test's length.
START_TOLERANCE = 0.1


def merged_summary(shards: Sequence[RunFolder], thresholds: Thresholds) -> dict[str, Any]:
    summaries = [shard.summary() for shard in shards]
    first = summaries[0]
    seen: set[int] = set()
    for shard, summary in zip(shards, summaries, strict=True):
        if summary["kind"] != "load" or summary.get("shard", (1, 1))[1] == 1:
            raise InputError(f"{shard.path} is no shard of a load test; pass folders written with --shard")
        if _test_of(summary) != _test_of(first):
            raise InputError(
                f"{shard.path} and {shards[0].path} differ in URL, tmax, schedule or number of shards; "
                "merge the shards of one test"
            )
        if summary["shard"][0] in seen:
            raise InputError(f"{shard.path} is shard {summary['shard'][0]} again; name each shard once")
        seen.add(summary["shard"][0])
    tally = sum((msgspec.convert(summary["tally"], Tally) for summary in summaries), Tally())
    result = judged(tally, first["seconds"], first["tmax_ms"], thresholds)
    if missing := sorted(set(range(1, first["shard"][1] + 1)) - seen):
        result["failures"].append(f"shards are missing: {', '.join(map(str, missing))}")
    if unready := [str(summary["shard"][0]) for summary in summaries if not summary["ready"]]:
        result["failures"].append(f"the bidder was not ready for shard {', '.join(unready)}")
    starts = [summary["tally"]["started_at"] for summary in summaries]
    if (apart := max(starts) - min(starts)) > START_TOLERANCE * first["seconds"]:
        result["failures"].append(
            f"the shards started {apart:,.1f} s apart, so their rates do not add up; give all one --start-at"
        )
    return {"url": first["url"], "synthetic": first["synthetic"], **result, "passed": not result["failures"]}


def copy_records(shards: Sequence[RunFolder], records: Path) -> None:
    for position, shard in enumerate(shards):
        for file in shard.records.glob("*.parquet"):
            shutil.copyfile(file, records / f"{position}-{file.name}")


def _test_of(summary: dict[str, Any]) -> tuple[object, ...]:
    return summary["url"], summary["tmax_ms"], summary["schedule"], summary["shard"][1]
