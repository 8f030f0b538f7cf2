"""From a run's folder to its `report.html`."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import msgspec

from replay.report.page import Page, document
from replay.run_folder import RunFolder

# The module whose `page_of(folder)` draws each kind of run. Only that one is imported.
DRAWN_BY: dict[str, str] = {}


def write_report(folder: RunFolder) -> Path:
    if folder.kind in DRAWN_BY:
        page = import_module(f"replay.report.{DRAWN_BY[folder.kind]}").page_of(folder)
    else:
        page = Page(f"bidlab {folder.kind}", listings={"Summary": _listing(folder.summary())})
    page = replace(
        page,
        label=f"bidlab {folder.kind} \N{MIDDLE DOT} {folder.path.resolve().name}",
        listings={**page.listings, "Settings": _listing(folder.settings())},
    )
    return write_page(page, folder.path / "report.html")


def write_page(page: Page, file: Path) -> Path:
    partial = file.with_name(f".{file.name}.partial")
    partial.write_bytes(document(page))
    return partial.replace(file)


def _listing(content: object) -> str:
    return msgspec.json.format(msgspec.json.encode(content)).decode()
