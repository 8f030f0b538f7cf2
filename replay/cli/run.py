"""`bidlab run`: start bidders and the exchange, and replay a log over HTTP."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from replay.cli.flags import add_laps_flag, add_live_flags, add_scenario_flags, scenario_from

if TYPE_CHECKING:
    from replay.scenario import Scenario


def configure(parser: ArgumentParser) -> None:
    add_scenario_flags(parser)
    add_laps_flag(parser)
    add_live_flags(parser)


def run(args: Namespace) -> int:
    return replay(scenario_from(args), as_json=args.json)


def replay(scenario: Scenario, *, as_json: bool) -> int:
    from replay.cli.closing import finish, print_seats
    from replay.cli.output import progress_bar
    from replay.games.steered_replay import SteeredReplay
    from replay.interrupts import INTERRUPTED_STATUS, first_interrupt_sets
    from replay.live.driver import LiveRun
    from replay.market import Market
    from replay.run_folder import RunFolder
    from replay.session import Session

    market = Market(scenario, requests=True)
    with LiveRun(market) as live:
        folder = RunFolder.create(scenario.out, "run", scenario.without_secrets())
        session = Session(market, live, folder)
        player = SteeredReplay(session, scenario.seed)
        auctions, stop = market.auctions * scenario.laps, live.exchange.stop
        with progress_bar("Auctions", auctions) as show, live.reporting(show), first_interrupt_sets(stop):
            for day in market.stretches(scenario.laps):
                player.play(day)
                # Otherwise two days are in memory while the next one loads.
                del day
                if stop.is_set():
                    break
        if not session.score.auctions:
            raise KeyboardInterrupt
        if stop.is_set():
            market.note(f"Interrupted after {session.score.auctions:,} of {auctions:,} auctions.")
        summary = live.reconcile(session.summary())
        finish(folder, summary, print_seats, as_json=as_json)
        if stop.is_set():
            return INTERRUPTED_STATUS
        live.linger()
    return 0 if any(seat["answers"]["bid"] or seat["answers"]["no_bid"] for seat in summary["seats"]) else 1
