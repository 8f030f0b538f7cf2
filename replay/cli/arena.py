"""`bidlab arena`: the second-price game for bidders that learn whom to bid on."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

from replay.cli.flags import add_output_flags


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--users", type=int, metavar="N", help="default: 5")
    parser.add_argument("--rounds", type=int, metavar="N", help="per game (default: 10000)")
    parser.add_argument("--games", type=int, metavar="N", help="each with the next seed (default: 1)")
    cast = parser.add_mutually_exclusive_group()
    cast.add_argument(
        "--player",
        action="append",
        dest="players",
        metavar="PLAYER",
        help="random, epsilon-greedy[:EPSILON|:sweep], ucb, bayes or FILE.py:CLASS; "
        "once per player (default: the four built-in ones)",
    )
    cast.add_argument("--classic", action="store_true", help="play random, the epsilon sweep and ucb")
    parser.add_argument("--epsilon", type=float, metavar="P", help="for epsilon-greedy (default: 0.1)")
    parser.add_argument("--http", action="store_true", help="a process per player, behind the real exchange")
    add_output_flags(parser)


def run(args: Namespace) -> int:
    from replay.cli.flag_settings import settings_from
    from replay.games.settings import CLASSIC_PLAYERS, ArenaSettings

    settings = settings_from(
        vars(args) | ({"players": CLASSIC_PLAYERS} if args.classic else {}), ArenaSettings
    )

    from replay.cli.closing import finish
    from replay.cli.output import progress_bar
    from replay.games.runs import run_arena

    with progress_bar("Games", settings.games) as progress:
        folder, summary = run_arena(settings, args.out, progress)
    finish(folder, summary, _show, as_json=args.json)
    return 0


def _show(summary: Mapping[str, Any]) -> None:
    from replay.cli.output import print_table
    from replay.games.results import interval_text

    print_table(
        "Simulated arena. Users: {users:,}. Rounds: {rounds:,}. Games: {games:,}.".format_map(summary),
        ["player", "mean balance", "95% interval", "wins", "clicks", "came first", "went out"],
        [
            [
                player["name"],
                f"{player['balance']:,.1f}",
                interval_text("balance", player),
                *(f"{player[key]:,.0f}" for key in ("wins", "clicks")),
                *(f"{player[key]:.0%}" for key in ("first_share", "out_share")),
            ]
            for player in sorted(summary["players"], key=lambda player: -player["balance"])
        ],
    )
