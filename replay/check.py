"""Runs a conformance check, and writes its folder: every probe, and the pair behind each broken rule."""

import time
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from exchange.conformance.check import check
from exchange.conformance.findings import Finding, Findings
from exchange.conformance.openers import Json
from exchange.endpoint import Endpoint
from exchange.http.address import public_url
from exchange.http.client import Reply
from exchange.http.loop import run
from exchange.openrtb.errors import InputError
from exchange.openrtb.request import decode_request
from replay.parquet import write_parquet
from replay.run_folder import RunFolder

PAIRS = "pairs"


def run_check(
    endpoint: Endpoint, *, tmax_ms: int, request_file: Path | None, strict: bool, out: Path | None
) -> tuple[RunFolder, dict[str, Any]]:
    """Returns the folder and the summary. With `strict`, a broken "should" fails too."""
    own_request = _read_request(request_file) if request_file else None
    url = public_url(endpoint.urls[0])
    # Header values are often secrets, so only their names are kept.
    settings = {"url": url, "tmax_ms": tmax_ms, "request": request_file, "headers": list(endpoint.headers)}
    folder = RunFolder.create(out, "check", settings | {"gzip": endpoint.gzip, "strict": strict})
    started = time.perf_counter()
    findings = run(check(endpoint, tmax_ms=tmax_ms, own_request=own_request))
    seconds = time.perf_counter() - started

    write_parquet(_records(findings), folder.records / "probes.parquet")
    failures, warnings = (
        [_save(finding, findings, folder) for finding in findings.of_strength(must=must)]
        for must in (True, False)
    )
    verdict = findings.verdict
    if verdict == "untested":
        untested = {"rule": "untested", "section": "", "strength": "must", "message": findings.untested}
        failures.append(untested | {"probe": "", "count": 0, "request_file": None, "response_file": None})
    if strict and warnings:
        failures, warnings = failures + warnings, []
        verdict = "failed" if verdict == "passed" else verdict
    return folder, {
        "url": url,
        "passed": verdict == "passed",
        "verdict": verdict,
        "failures": failures,
        "warnings": warnings,
        "skipped": findings.skipped,
        "requests": len(findings.answers),
        "bids": sum(len(answer.offers) for answer in findings.answers),
        "seconds": seconds,
        "synthetic": True,
    }


def _read_request(file: Path) -> Json:
    remedy = "give --request a file with one OpenRTB bid request"
    try:
        body = file.read_text(encoding="utf-8-sig")
        if not decode_request(body).imp:
            raise InputError("imp is empty")
        return msgspec.json.decode(body, type=Json)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{file}: {error}; {remedy}") from None


def _records(findings: Findings) -> pl.DataFrame:
    rows = [
        (
            answer.probe,
            int(answer.reply.status),
            answer.latency_ms,
            len(answer.offers),
            ",".join(rule.name for rule, finding in findings.broken.items() if position in finding.answers),
        )
        for position, answer in enumerate(findings.answers)
    ]
    return pl.DataFrame(rows, ["probe", "status", "latency_ms", "bids", "broken"], orient="row")


def _save(finding: Finding, findings: Findings, folder: RunFolder) -> dict[str, Any]:
    rule, answer = finding.rule, findings.answers[finding.answers[0]]
    request_file, response_file = f"{PAIRS}/{rule.name}.request.json", f"{PAIRS}/{rule.name}.response.txt"
    (folder.path / PAIRS).mkdir(exist_ok=True)
    (folder.path / request_file).write_bytes(answer.request)
    (folder.path / response_file).write_text(findings.masked(_as_text(answer.reply)), "utf-8", newline="")
    return {
        "rule": rule.name,
        "section": rule.section,
        "strength": "must" if rule.must else "should",
        "message": finding.message,
        "probe": answer.probe,
        "count": len(finding.answers),
        "request_file": request_file,
        "response_file": response_file,
    }


def _as_text(reply: Reply) -> str:
    if reply.status < 0:
        return f"no answer: {reply.body.decode(errors='replace')}\n"
    headers = b"".join(b"%b: %b\n" % header for header in reply.headers.items())
    return (b"status %d\n%b\n%b" % (reply.status, headers, reply.body)).decode(errors="backslashreplace")
