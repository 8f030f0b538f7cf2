"""A load test from start to summary: one schedule, or the steps of a search for the highest rate."""

import logging
import time
from collections.abc import Callable
from math import ceil
from pathlib import Path
from threading import Event
from typing import Any

import polars as pl
from msgspec.structs import replace

from exchange.books import OUTCOMES
from exchange.endpoint import Endpoint
from exchange.http import loop
from exchange.http.address import public_url
from exchange.http.readiness import wait_until_ready
from exchange.load import verdict
from exchange.load.job import Job, Progress
from exchange.load.processes import run_jobs
from exchange.load.schedule import Schedule, Shard, lap_seconds
from exchange.load.search import LEAST_STEP_REQUESTS, highest_rate
from exchange.load.tally import Tally, read_batches
from exchange.load.verdict import Thresholds
from exchange.openrtb.errors import InputError
from replay.interrupts import first_interrupt_sets
from replay.load.settings import DAY_SECONDS, MAX_RATE_PER_PROCESS, LoadSettings
from replay.load.sources import traffic_for
from replay.parquet import write_parquet

DEFAULT_MAX_MISSED = 0.01
MIN_CONNECTIONS, MAX_CONNECTIONS = 64, 2048
# Long enough to show the errors of a bidder that is not there.
UNREADY_SECONDS = 1.0
INTERRUPTED = "interrupted before the end"

logger = logging.getLogger(__name__)


class LoadTest:
    """Refuses wrong input when made, and sends nothing until `run`."""

    def __init__(
        self, endpoint: Endpoint, settings: LoadSettings, thresholds: Thresholds, *, fit_connections: bool
    ) -> None:
        self._traffic = traffic_for(settings, endpoint)
        self._endpoint = replace(endpoint, currency=None, price_scale=1.0)
        self._settings = settings
        self._thresholds = thresholds
        self._fit_connections = fit_connections
        self._stop = Event()
        self._ceiling = MAX_RATE_PER_PROCESS * settings.senders
        self._schedule = Schedule(
            seconds=settings.seconds,
            rate=settings.first_rate,
            ramp_to=settings.ramp_to,
            poisson=settings.poisson,
            speed=settings.speed,
            seed=settings.seed,
        )
        if (rate := self._top_rate(self._schedule)) > self._ceiling:
            raise InputError(
                f"{rate:,.0f} requests a second is over {MAX_RATE_PER_PROCESS:,} for each process; "
                "lower the rate, or add --processes or --shard"
            )
        if settings.start_at and not 0 < settings.start_at - time.time() < DAY_SECONDS:
            raise InputError(
                "--start-at is not within the next day; give seconds since 1970, as `date +%s` does"
            )

    def run(self, records: Path) -> dict[str, Any]:
        """Returns the summary. The records are those of the test, or of the search's best step."""
        settings, url = self._settings, self._endpoint.urls[0]
        ready = wait_until_ready(
            settings.ready_url or url, settings.wait, health_check=bool(settings.ready_url)
        )
        if problem := loop.run(ready):
            self._settings = replace(settings, warmup=0.0)
            result = self._step(
                replace(self._schedule, seconds=min(settings.seconds, UNREADY_SECONDS)), records
            )
            result["failures"].insert(
                0, f"not ready after {settings.wait:g} s: {problem}; start it, or raise --wait"
            )
        elif settings.find_max:
            result = self._search(records)
        else:
            result = self._step(self._schedule, records)
        about = {"url": public_url(url), "synthetic": self._traffic.synthetic, "shard": settings.shard}
        about |= {"schedule": self._schedule, "ready": not problem}
        return about | result | {"passed": not result["failures"]}

    def _search(self, records: Path) -> dict[str, Any]:
        if self._thresholds.max_missed is None:
            self._thresholds = replace(self._thresholds, max_missed=DEFAULT_MAX_MISSED)
        steps: list[dict[str, Any]] = []
        shown: dict[str, Any] = {}

        def passes(rate: float) -> bool:
            nonlocal shown
            has_passed = any(step["passed"] for step in steps)
            seconds = max(self._schedule.seconds, LEAST_STEP_REQUESTS / rate)
            schedule = replace(self._schedule, rate=rate, seconds=seconds)
            result = self._step(schedule, records, keep_failed=not has_passed)
            if self._stop.is_set():
                shown = shown if has_passed else result
                raise KeyboardInterrupt
            step = {
                "rate": rate,
                "missed_share": verdict.missed_share(result),
                "p99_ms": result["latency_ms"]["p99"],
                "generator_limited": result["generator_limited"],
                "passed": not result["failures"],
            }
            steps.append(step)
            logger.info("%s a second: %s", f"{rate:,.0f}", "; ".join(result["failures"]) or "passed")
            if step["passed"] or not has_passed:
                shown = result
            return bool(step["passed"])

        ceiling = min(self._settings.max_rate or self._ceiling, self._ceiling)
        try:
            max_rate = highest_rate(passes, self._schedule.rate, ceiling)
        except KeyboardInterrupt:
            if not shown:
                raise
            max_rate = max((step["rate"] for step in steps if step["passed"]), default=None)
            return shown | {"max_rate": max_rate, "steps": steps, "failures": [INTERRUPTED]}
        limit = min(
            (step for step in steps if not step["passed"]), key=lambda step: step["rate"], default=None
        )
        if limit is None:
            shown["notes"].append("The search ended at --max-rate, so the bidder may take more.")
        elif limit["generator_limited"]:
            shown["generator_limited"] = True
            shown["notes"].append(
                f"At {limit['rate']:,.0f} a second the generator, not the bidder, was the limit, "
                "so the bidder may take more. Add --processes."
            )
        return shown | {"max_rate": max_rate, "steps": steps}

    def _step(self, schedule: Schedule, records: Path, *, keep_failed: bool = True) -> dict[str, Any]:
        settings, endpoint = self._settings, self._endpoint
        # With fewer, requests would queue here although the bidder keeps its deadline.
        needed = ceil(self._top_rate(schedule) / settings.senders * settings.tmax / 1000)
        if self._fit_connections:
            endpoint = replace(endpoint, connections=min(max(2 * needed, MIN_CONNECTIONS), MAX_CONNECTIONS))
        shards = Shard(settings.shard[0] - 1, settings.shard[1]).split(settings.processes)
        jobs = [
            Job(
                endpoint,
                self._traffic,
                schedule,
                shard,
                settings.tmax,
                settings.warmup,
                records / f".{shard.index}.raw",
            )
            for shard in shards
        ]
        try:
            show = _progress_lines(settings.warmup + schedule.seconds)
            with first_interrupt_sets(self._stop):
                tally = run_jobs(jobs, show, settings.start_at, self._stop)
            stopped = self._stop.is_set()
            seconds = (stopped and tally.last_sent_s) or schedule.seconds
            result = judged(tally, seconds, settings.tmax, self._thresholds)
            result["failures"] += [INTERRUPTED] * stopped
            if keep_failed or not result["failures"]:
                _store_records(jobs, records)
        finally:
            for job in jobs:
                job.records.unlink(missing_ok=True)
        if result["late"] and endpoint.connections < needed and not endpoint.pipelining:
            result["notes"].append(
                f"Requests may have waited for one of the {endpoint.connections:,} connections, which counts "
                f"as latency. Answers that take all of tmax would need --connections {needed}."
            )
        return result

    def _top_rate(self, schedule: Schedule) -> float:
        if not schedule.speed:
            return max(schedule.rate, schedule.ramp_to or 0)
        log_ms = [lot.time_ms for lot in self._traffic.lots]
        if log_ms[0] == log_ms[-1]:
            raise InputError("--speed needs requests with times, and these have none; use --rate")
        return len(log_ms) / lap_seconds(log_ms) * schedule.speed


def judged(tally: Tally, seconds: float, tmax_ms: float, thresholds: Thresholds) -> dict[str, Any]:
    result = verdict.figures(tally, seconds, tmax_ms)
    failures = list(verdict.failures(result, thresholds))
    return result | {"notes": list(verdict.warnings(result)), "failures": failures, "tally": tally}


def _progress_lines(seconds: float) -> Callable[[Progress], None]:
    interval = max(1.0, round(seconds / 30))
    started = shown_at = 0.0
    finished = 0

    def show(progress: Progress) -> None:
        nonlocal started, shown_at, finished
        now = time.monotonic()
        if not started:
            started = shown_at = now
        elif now - shown_at >= interval:
            rate = (progress.finished - finished) / (now - shown_at)
            logger.info(
                f"{now - started:5.0f} s {rate:9,.0f}/s  {progress.finished:,} done: "
                f"{progress.bids:,} bids, {progress.late:,} late, {progress.failed:,} failed"
            )
            shown_at, finished = now, progress.finished

    return show


def _store_records(jobs: list[Job], folder: Path) -> None:
    for earlier_step in folder.glob("*.parquet"):
        earlier_step.unlink()
    for job in jobs:
        for number, batch in enumerate(read_batches(job.records)):
            table = pl.DataFrame(
                {
                    "planned_s": batch.planned_s,
                    "lag_ms": pl.Series(batch.lag_ms, dtype=pl.Float32),
                    "latency_ms": pl.Series(batch.latency_ms, dtype=pl.Float32, nan_to_null=True),
                    "outcome": pl.Series(OUTCOMES).gather(batch.outcome),
                }
            )
            write_parquet(table, folder / f"{job.shard.index:05d}-{number:05d}.parquet")
