"""Several runs side by side. The first is the baseline."""

import os
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from exchange.openrtb.errors import InputError
from replay.report.build import build_page
from replay.report.charts import Chart
from replay.report.digest import digest
from replay.report.latency import latency_chart
from replay.report.load import latencies_of
from replay.report.page import Page, Section
from replay.report.seats import SEAT_COLUMNS, market_sections, notes_of, seat_cells
from replay.report.tables import CHANGE, PHRASE, TEXT, Cell, Table, counted, ratio
from replay.report.timeline import course_of, timeline_charts
from replay.run_folder import RunFolder

Runs = Mapping[str, RunFolder]


def start_comparison(runs: Sequence[RunFolder], out: Path | None) -> RunFolder:
    """A comparison has a folder like any run, so it overwrites nothing and can be rebuilt."""
    digests = list(map(_digest_of, runs))
    folder = RunFolder.create(out, "comparison", {"runs": [run.path for run in runs]})
    # Relative, so that the folders can be moved or copied together.
    paths = [os.path.relpath(run.path.resolve(), folder.path.resolve()) for run in runs]
    folder.write_summary({"runs": dict(zip(paths, digests, strict=True))})
    return folder


def _digest_of(run: RunFolder) -> str:
    return sha256(msgspec.json.encode(run.summary())).hexdigest()


def _compared_runs(folder: RunFolder) -> dict[str, RunFolder]:
    digests = {(folder.path / path).resolve(): digest for path, digest in folder.summary()["runs"].items()}
    for path, expected in digests.items():
        if _digest_of(RunFolder(path)) != expected:
            raise InputError(f"{path} has changed since it was compared; name the runs for a new comparison")
    return _named(list(digests))


def comparison_page(folder: RunFolder) -> Page:
    runs = _compared_runs(folder)
    pages = {name: build_page(run) for name, run in runs.items()}
    answers = [[name, runs[name].kind, page.answer] for name, page in pages.items()]
    overview = Table("Runs", [("Run", TEXT), ("Kind", TEXT), ("Its answer", TEXT)], answers)
    settings = Section("", [overview, _differing_settings(runs)])
    if all(run.summary().get("hourly") for run in runs.values()):
        return _replays_page(runs, settings)
    blocks: list[Chart | Table] = [*_joined_tables(pages)]
    if all(run.kind == "load" and run.summary()["offered"] for run in runs.values()):
        latencies = {name: latencies_of(run)[0] for name, run in runs.items()}
        blocks.insert(0, latency_chart(latencies, None, "From the planned send."))
    return Page(f"{counted(len(runs), 'run')}, side by side.", sections=[settings, Section("", blocks)])


def _named(paths: Sequence[Path]) -> dict[str, RunFolder]:
    """By the part of the path that tells them apart."""
    parent = os.path.commonpath([path.parent for path in paths])
    return {str(path.relative_to(parent)): RunFolder(path) for path in paths}


def _replays_page(runs: Runs, settings: Section) -> Page:
    summaries = {name: run.summary() for name, run in runs.items()}
    courses, digests = {}, {}
    for name, summary in summaries.items():
        own = digest(runs[name])
        for seat in summary["seats"]:
            label = name if len(own) == 1 else f"{name}: {seat['name']}"
            digests[label] = own[seat["name"]]
            courses[label] = course_of(summary, seat, digests[label].timeline)
    blocks: list[Chart | Table] = [_seat_table(summaries, list(courses)), *timeline_charts(courses)]
    notes = list(dict.fromkeys(note for summary in summaries.values() for note in notes_of(summary)))
    if len({(summary["auctions"], *summary["days"]) for summary in summaries.values()}) > 1:
        notes.insert(0, "These runs played different auctions, so their totals are not comparable.")
    sections = [Section("", blocks), *market_sections(digests, None), settings]
    return Page(*_answer(summaries), sections=sections, notes=notes)


def _answer(summaries: Mapping[str, Any]) -> tuple[str, str]:
    """Among rivals it is about the seat that flags change: the tuned one, or else our first."""
    seats = {}
    for name, summary in summaries.items():
        own, *rivals = sorted(
            summary["seats"], key=lambda seat: (seat["name"] != summary.get("seat"), not seat["strategy"])
        )
        seats[f"{own['name']} in {name}" if rivals else name] = own
    clicks, spend = ({name: seat[key] for name, seat in seats.items()} for key in ("clicks", "spend"))
    first, *rest = sorted(seats, key=lambda name: (-clicks[name], spend[name]))
    tied = rest and clicks[rest[0]] == clicks[first]
    verb = "ties for" if tied else "won"
    others = "; ".join(f"{name} won {clicks[name]:,} for {spend[name]:,.2f}" for name in rest)
    return (
        f"{first} {verb} the most clicks: {clicks[first]:,} for {spend[first]:,.2f}.",
        f"{others}. Clicks are few and noisy, so check that expected clicks agree." if rest else "",
    )


def _seat_table(summaries: Mapping[str, Any], labels: Sequence[str]) -> Table:
    """A seat is set against the first run's seat of the same name, or else against its first seat."""
    baselines = next(iter(summaries.values()))["seats"]
    seats = [seat for summary in summaries.values() for seat in summary["seats"]]
    rows: list[list[Cell]] = []
    for label, seat in zip(labels, seats, strict=True):
        baseline = next((each for each in baselines if each["name"] == seat["name"]), baselines[0])
        times = [ratio(seat[key], baseline[key]) for key in ("clicks", "expected_clicks")]
        changes = [None if seat is baseline or each is None else each - 1 for each in times]
        rows.append([label, *seat_cells(seat), *changes])
    columns = [("Run", TEXT), *SEAT_COLUMNS, ("Change in clicks", CHANGE), ("In expected", CHANGE)]
    return Table("Seats", columns, rows, "Changes are against the first run.", keyed=True)


def _joined_tables(pages: Mapping[str, Page]) -> list[Table]:
    """Tables with the same title and columns become one, and so do the headline figures."""
    labels = list(dict.fromkeys(label for page in pages.values() for label in page.figures))
    figures = [[label, *(page.figures.get(label) for page in pages.values())] for label in labels]
    joined: dict[tuple[str, tuple[tuple[str, str], ...]], list[list[Cell]]] = {}
    for name, page in pages.items():
        for block in (block for section in page.sections for block in section.blocks):
            if isinstance(block, Table) and not block.folded:
                joined.setdefault((block.title, tuple(block.columns)), []).extend(
                    [name, *row] for row in block.rows
                )
    tables = [Table("Headline figures", [("", TEXT), *((name, PHRASE) for name in pages)], figures)]
    tables += [Table(title, [("Run", TEXT), *columns], rows) for (title, columns), rows in joined.items()]
    return tables


def _differing_settings(runs: Runs) -> Table:
    settings = [dict(_leaves(run.settings())) for run in runs.values()]
    keys = dict.fromkeys(key for each in settings for key in each if key != "out")
    rows = [[key, *(each.get(key) for each in settings)] for key in keys]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    columns = [("Setting", TEXT), *((name, TEXT) for name in runs)]
    return Table("Settings that differ", columns, differing)


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(part, f"{path}.{key}" if path else str(key))
    else:
        yield path, value if isinstance(value, str) else msgspec.json.encode(value).decode()
