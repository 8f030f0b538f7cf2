"""The learning games against their targets, and Thompson's choice of creatives against an even split."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from time import perf_counter
from typing import Any

import polars as pl

from benchmarks.figures import Figure
from replay.logs.generator import generate
from replay.scenario import EXAMPLES

# Mean clicks in 20,000 pulls: of a prototype over 100 seeds, and for gp of the tutorial's single run.
REFERENCE_REWARDS = {
    "0.1,0.2,0.3": {"ab": 4003, "ucb1": 5701, "thompson": 5966, "gp": 5039},
    "0.049,0.040,0.035": {"ab": 827, "ucb1": 848, "thompson": 942},
}
CREATIVE_SEEDS = range(5)


def measure(scratch: Path) -> list[Figure]:
    return [*arena(scratch), *classic(scratch), *bandits(scratch), *creatives(scratch)]


def arena(scratch: Path) -> Iterator[Figure]:
    for users in (5, 100):
        summary, seconds = bidlab(scratch, "arena", "--users", users, "--games", 100)
        label = f"arena, {users} users:"
        for player in summary["players"]:
            yield Figure(f"{label} mean balance of {player['name']}", player["balance"], "")
        share = summary["players"][-1]["first_with_profit_share"]
        yield Figure(f"{label} bayes comes first with a profit", 100 * share, "%", at_least=95)
        yield Figure(f"{label} 100 games, whole command", seconds, "s", at_most=20)


def classic(scratch: Path) -> Iterator[Figure]:
    for users in (5, 100):
        summary, _ = bidlab(scratch, "arena", "--classic", "--users", users, "--games", 100)
        places = pl.read_parquet(Path(summary["folder"], "records")).with_columns(
            place=pl.col("balance").rank("min", descending=True).over("game", "round")
        )
        for played in (2000, 3000, 10_000):
            ucb = places.filter(player="ucb", round=played)["place"].to_numpy()
            label = f"classic, {users} users, round {played}:"
            yield Figure(f"{label} ucb leads", 100 * (ucb == 1).mean(), "%")
            yield Figure(f"{label} ucb's mean place of 13", ucb.mean(), "")


def bandits(scratch: Path) -> Iterator[Figure]:
    for ctr, reference in REFERENCE_REWARDS.items():
        for policy in ("ab", "ucb1", "thompson", "gp"):
            flags = "--ctr", ctr, "--policy", policy, "--seeds", 100, "--gp-seeds", 5
            summary, seconds = bidlab(scratch, "bandits", *flags)
            [player] = summary["players"]
            label, reward, wanted = f"{policy} on {ctr}:", player["reward"], reference.get(policy)
            if policy == "gp":
                yield Figure(f"{label} mean of 5 seeds", reward, "clicks", at_least=wanted)
            else:
                yield Figure(f"{label} mean of 100 seeds", reward, "clicks", wanted * 0.98, wanted * 1.02)
                yield Figure(f"{label} whole command", seconds, "s", at_most=20)
            yield Figure(f"{label} half of the 95% interval", player["reward_high"] - reward, "clicks")


def creatives(scratch: Path) -> Iterator[Figure]:
    """The example's three creatives on a full synthetic day, by Thompson sampling and split evenly."""
    results: dict[str, list[dict[str, Any]]] = {"thompson": [], "ab": []}
    example = (EXAMPLES / "creatives.toml").read_text()
    for seed in CREATIVE_SEEDS:
        log = scratch / f"creatives-{seed}"
        # The first day is history, and trains the model.
        generate(log, days=2, seed=seed)
        for policy, seats in results.items():
            scenario = scratch / f"creatives-{policy}.toml"
            scenario.write_text(example.replace('policy = "thompson"', f'policy = "{policy}"'))
            seats += bidlab(scratch, "run", log, "--scenario", scenario, "--seed", seed)[0]["seats"]
    clicks, spend = (
        {policy: mean(seat[key] for seat in seats) for policy, seats in results.items()}
        for key in ("clicks", "spend")
    )
    for policy in results:
        yield Figure(f"creatives over HTTP: {policy}, mean of 5 seeds", clicks[policy], "clicks")
        yield Figure(f"creatives over HTTP: {policy}, mean spend", spend[policy], "")
    gain, cost = (100 * (means["thompson"] / means["ab"] - 1) for means in (clicks, spend))
    yield Figure("creatives over HTTP: thompson's clicks over an even split's", gain, "%", at_least=25)
    yield Figure("creatives over HTTP: thompson's spend over an even split's", cost, "%", at_most=1)


def bidlab(scratch: Path, *args: object) -> tuple[dict[str, Any], float]:
    started = perf_counter()
    command = [sys.executable, "-m", "replay.cli", *map(str, args), "--json", "--out", str(scratch / "games")]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout), perf_counter() - started
