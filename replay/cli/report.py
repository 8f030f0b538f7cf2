"""`bidlab report`: rebuilds one run's report, or compares several runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from exchange.openrtb.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN_DIR", help="the first is the baseline")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="a comparison's folder (default: under runs/)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: Namespace) -> int:
    from replay.cli.output import print_json, results
    from replay.report.build import build_page, write_page
    from replay.report.comparison import start_comparison
    from replay.run_folder import RunFolder

    runs = [RunFolder(path) for path in args.runs]
    if len(runs) == 1 and args.out:
        raise InputError("one run's report is rebuilt in its own folder; leave out --out, or name more runs")
    folder = runs[0] if len(runs) == 1 else start_comparison(runs, args.out)
    page = build_page(folder)
    report = write_page(page, folder)
    if args.json:
        print_json({"report": str(report), "answer": page.answer, "notes": page.notes})
    else:
        for text in (page.answer, *page.notes, f"Report: {report}"):
            results.print(text, soft_wrap=True)
    return 0
