"""`bidlab train`: a pCTR model from a log's earlier days, scored on the later ones."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import date
from pathlib import Path
from typing import Any

from exchange.openrtb.errors import InputError
from replay.cli.flags import add_log_flags
from replay.cli.output import print_json, print_table, results


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date; write it as YYYY-MM-DD") from None


def configure(parser: ArgumentParser) -> None:
    add_log_flags(parser)
    parser.add_argument(
        "--out", type=Path, metavar="MODEL", help="where to save the model (default: nowhere)"
    )
    parser.add_argument(
        "--until",
        type=day,
        metavar="YYYY-MM-DD",
        help="the last day to learn from (default: all but the last)",
    )
    parser.add_argument("--tags", action="store_true", help="use user tags, which leak the click in iPinYou")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds the sampling (default: 0)")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: Namespace) -> int:
    from replay.logs.log import open_log

    if not args.log:
        raise InputError("name a log to train on; see `bidlab train --help`")
    if args.out:
        _check_target(args.out)
    log = open_log(args.log, advertiser=args.advertiser, columns=args.columns)

    from replay.holdout import train_and_score

    model, summary = train_and_score(log, args.until, seed=args.seed, tags=args.tags)
    if args.out:
        model.save(args.out)
    summary["model"] = args.out and str(args.out)
    if args.json:
        print_json(summary)
    else:
        _show(summary)
    return 0


def _check_target(path: Path) -> None:
    """Refuses before the work is done. An earlier model may be replaced, but nothing else."""
    from bidder.ctr.model_file import MAGIC

    if path.is_file():
        with path.open("rb") as file:
            replaceable = file.read(len(MAGIC)) in (MAGIC, b"")
    else:
        replaceable = not path.exists()
    if not replaceable:
        raise InputError(f"{path} exists and is not a model; give --out the name of a new file")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write to {path.parent}; give --out a file in another folder")


def _show(summary: dict[str, Any]) -> None:
    parts = {"training": summary["training"], "held out": summary["held_out"]}
    print_table(
        f"A model of {summary['trees']} trees{', from synthetic data' if summary['synthetic'] else ''}",
        ["", "first day", "last day", "rows", "clicks"],
        [
            [name, part["days"][0], part["days"][-1], f"{part['rows']:,}", f"{part['clicks']:,}"]
            for name, part in parts.items()
            if part["days"]
        ],
    )
    if summary["logloss"] is not None:
        models = {"XGBoost" if summary["trees"] else "average CTR": summary, "logistic": summary["baseline"]}
        print_table(
            "\nOn the held-out days, with standard errors",
            ["model", "AUC", "log loss", "predicted CTR", "observed CTR"],
            [[name, *_figures(quality)] for name, quality in models.items() if quality],
        )
        print_table(
            "\nCalibration, lowest predictions first",
            ["predicted CTR", "observed CTR", "rows", "clicks"],
            [
                [
                    f"{b['predicted_ctr']:.4%}",
                    f"{b['observed_ctr']:.4%}",
                    f"{b['rows']:,}",
                    f"{b['clicks']:,}",
                ]
                for b in summary["calibration"]
            ],
        )
    shares = [[name, f"{share:.1%}"] for name, share in summary["importance"].items() if share]
    if shares:
        print_table("\nFeature importance", ["feature", "share of gain"], shares)
    saved = f"Saved {summary['model']}" if summary["model"] else "Not saved; pass --out MODEL to keep it."
    results.print(f"\n{saved}", soft_wrap=True)


def _figures(quality: dict[str, Any]) -> list[str]:
    return [
        "none" if quality["auc"] is None else f"{quality['auc']:.3f} +- {quality['auc_sem']:.3f}",
        f"{quality['logloss']:.5f}",
        f"{quality['predicted_ctr']:.4%}",
        f"{quality['observed_ctr']:.4%} +- {quality['observed_ctr_sem']:.4%}",
    ]
