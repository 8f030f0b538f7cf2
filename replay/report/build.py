"""From a run's folder to its `report.html`."""

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import msgspec
from polars.exceptions import PolarsError

from bidder.files import replacing
from exchange.openrtb.errors import InputError
from replay.report.page import Page, document
from replay.run_folder import RunFolder

# What draws each kind of run. Only the one in use is imported.
DRAWN_BY = {
    "run": "seats:replay_page",
    "backtest": "seats:replay_page",
    "compare": "strategies:strategies_page",
    "tune": "tuning:tuning_page",
    "control": "tuning:tuning_page",
    "load": "load:load_page",
    "check": "check:check_page",
    "arena": "games:arena_page",
    "bandits": "games:bandits_page",
    "comparison": "comparison:comparison_page",
}


def write_report(folder: RunFolder) -> Path:
    return write_page(build_page(folder), folder)


def build_page(folder: RunFolder) -> Page:
    if folder.kind not in DRAWN_BY:
        raise InputError(f"{folder.path} holds a run of the unknown kind {folder.kind!r}; upgrade bidlab")
    try:
        page: Page = resolve_name(f"replay.report.{DRAWN_BY[folder.kind]}")(folder)
    except KeyError as error:
        raise InputError(f"{folder.path} is incomplete: {error} is missing; run it again") from error
    except PolarsError as error:
        raise InputError(f"{folder.records} is damaged: {str(error).splitlines()[0]}") from error
    return replace(
        page,
        label=f"bidlab {folder.kind} \N{MIDDLE DOT} {folder.path.resolve().name}",
        listings={**page.listings, "Settings": _listing(folder.settings())},
    )


def write_page(page: Page, folder: RunFolder) -> Path:
    report = folder.path / "report.html"
    with replacing(report) as partial:
        partial.write_bytes(document(page))
    return report


def _listing(content: object) -> str:
    return msgspec.json.format(msgspec.json.encode(content)).decode()
