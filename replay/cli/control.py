"""`bidlab control`: tune bidders that are already serving."""

from argparse import ArgumentParser, Namespace

from replay.cli.flags import add_output_flags
from replay.tuning.flags import add_tuning_flags, tuning_fields


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--bidder",
        action="extend",
        nargs="+",
        required=True,
        metavar="ADMIN_URL",
        help="the replicas of one seat; the token comes from BIDLAB_ADMIN_TOKEN",
    )
    add("--clock", choices=["wall", "log"], help="the clock that the bidders must follow (default: theirs)")
    add("--metrics-port", type=int, metavar="P", help="serve /metrics on this port")
    add("--metrics-host", metavar="HOST", help="its address (default: 127.0.0.1)")
    add("--linger", type=float, metavar="S", help="keep serving metrics at the end")
    add_tuning_flags(parser, usual_window="1h")
    add_output_flags(parser)


def run(args: Namespace) -> int:
    from bidder.tuning.settings import TuneSettings
    from replay.cli.flag_settings import settings_from
    from replay.tuning.control import ControlSettings, control

    tune = settings_from(tuning_fields(args), TuneSettings)
    settings = settings_from(vars(args) | {"tune": tune}, ControlSettings)
    return control(settings, resume=args.resume, as_json=args.json)
