"""The report of a conformance check."""

from collections.abc import Mapping, Sequence
from typing import Any

from replay.report.digest import collect, scan_records
from replay.report.page import Page, Section
from replay.report.tables import COUNT, DECIMAL, TEXT, Cell, Table, counted, shown
from replay.run_folder import RunFolder


def check_page(folder: RunFolder) -> Page:
    summary = folder.summary()
    failures, warnings = summary["failures"], summary["warnings"]
    answers = {
        "passed": "Passed: the bidder broke no rule that it must keep.",
        "failed": f"Failed: the bidder broke {counted(len(failures), 'rule')} that it must keep.",
        "untested": "Untested: the bidder never bid, so its bids could not be checked.",
    }
    figures = {
        "Requests": summary["requests"],
        "Bids": summary["bids"],
        "Failures": len(failures),
        "Warnings": len(warnings),
    }
    tables = [
        _findings("Failures", "Rules that the bidder must keep.", failures),
        _findings("Warnings", "Rules that it should keep.", warnings),
        Table("Not tested", [("What, and why", TEXT)], [[reason] for reason in summary["skipped"]]),
        _probes(folder),
    ]
    return Page(
        answers[summary["verdict"]],
        f"{summary['url']} was sent a designed set of synthetic requests.",
        {label: shown(count, COUNT) for label, count in figures.items()},
        [Section("", tables)],
    )


def _findings(title: str, caption: str, findings: Sequence[Mapping[str, Any]]) -> Table:
    columns = [
        ("Rule", TEXT),
        ("Section", TEXT),
        ("What happened", TEXT),
        ("Times", COUNT),
        ("Saved as", TEXT),
    ]
    rows = [
        [
            *(finding[key] for key in ("rule", "section", "message", "count")),
            " ".join(filter(None, (finding["request_file"], finding["response_file"]))),
        ]
        for finding in findings
    ]
    return Table(title, columns, rows, caption)


def _probes(folder: RunFolder) -> Table:
    [records] = collect(scan_records(folder).select("probe", "status", "latency_ms", "bids", "broken"))
    rows: list[list[Cell]] = [
        [probe, status if status > 0 else "no answer", *rest] for probe, status, *rest in records.iter_rows()
    ]
    columns = [("Probe", TEXT), ("Status", "d"), ("ms", DECIMAL), ("Bids", COUNT), ("Broken rules", TEXT)]
    return Table("Every request", columns, rows, folded=True)
