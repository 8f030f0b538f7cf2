"""`bidlab bandits`: compare the policies on simulated arms, or let `gp` steer a serving bidder."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from typing import Any

from replay.cli.flags import add_output_flags


def rates(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of click rates such as 0.1,0.2,0.3") from None


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--ctr", type=rates, metavar="P,P,P", help="each arm's CTR (default: 0.1,0.2,0.3)")
    parser.add_argument("--pulls", type=int, metavar="N", help="default: 20000")
    parser.add_argument(
        "--policy",
        type=lambda text: text.split(","),
        action="extend",
        metavar="NAME,NAME",
        help="of ab, ucb1, thompson and gp (default: all)",
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="runs of each policy but gp (default: 20)")
    parser.add_argument("--gp-seeds", type=int, metavar="N", help="runs of gp, which is slow (default: 3)")
    parser.add_argument("--spread", type=float, metavar="SD", help="of the CTR per pull (default: 0.01)")
    parser.add_argument("--drift-to", type=rates, metavar="P,P,P", help="the CTRs at the last pull")
    parser.add_argument(
        "--ucb-weight", type=float, metavar="W", help="how much ucb1 explores (default: 1.41)"
    )
    parser.add_argument("--batch", type=int, metavar="N", help="pulls between gp's choices (default: 1000)")
    add_output_flags(parser)
    live = parser.add_argument_group(
        "gp on a serving bidder, where a pull is a win (token in BIDLAB_ADMIN_TOKEN)"
    )
    live.add_argument("--bidder", metavar="ADMIN_URL", help="set the weights of this bidder's creatives")
    live.add_argument("--campaign", metavar="NAME", help="default: the one with several creatives")


def run(args: Namespace) -> int:
    from exchange.openrtb.errors import InputError

    if args.bidder:
        for name in ("ctr", "policy", "seeds", "gp_seeds", "spread", "drift_to", "ucb_weight", "out"):
            if getattr(args, name) is not None:
                raise InputError(
                    f"--{name.replace('_', '-')} is for simulated arms; leave it or --bidder out"
                )
        return _steer(args)
    if args.campaign:
        raise InputError("--campaign is for a serving bidder; add --bidder ADMIN_URL")
    return _compare(args)


def _compare(args: Namespace) -> int:
    from replay.cli.flag_settings import settings_from
    from replay.games.settings import BanditSettings

    settings = settings_from(vars(args), BanditSettings)

    from replay.cli.closing import finish
    from replay.cli.output import progress_bar
    from replay.games.runs import run_bandits

    with progress_bar("Policies", len(settings.policy)) as progress:
        folder, summary = run_bandits(settings, args.out, progress)
    finish(folder, summary, _show, as_json=args.json)
    return 0


def _show(summary: Mapping[str, Any]) -> None:
    from replay.cli.output import print_table
    from replay.games.results import interval_text

    ctrs = ", ".join(f"{arm['ctr']:g}" for arm in summary["arms"])
    print_table(
        f"Simulated arms of CTR {ctrs}. Pulls: {summary['pulls']:,}.",
        ["policy", "seeds", "mean clicks", "95% interval", "regret", "pulls per arm", "chance of being best"],
        [
            [
                player["name"],
                str(player["seeds"]),
                f"{player['reward']:,.0f}",
                interval_text("reward", player),
                f"{player['regret']:,.0f}",
                " / ".join(f"{pulls:,.0f}" for pulls in player["pulls"]),
                " / ".join(f"{chance:.0%}" for chance in player["chance_best"]),
            ]
            for player in summary["players"]
        ],
    )


def _steer(args: Namespace) -> int:
    from exchange.http import loop
    from replay.cli.flag_settings import settings_from
    from replay.cli.output import print_json, print_table
    from replay.games.settings import BanditSettings
    from replay.games.steered_bidder import steer_bidder

    result = loop.run(steer_bidder(args.bidder, args.campaign, settings_from(vars(args), BanditSettings)))
    if args.json:
        print_json(result)
    else:
        rows = [[creative, f"{weight:.1%}"] for creative, weight in result["weights"].items()]
        print_table(f"The weights left in campaign {result['campaign']}", ["creative", "share"], rows)
    return 0
