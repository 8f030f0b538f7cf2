import asyncio
import json
import socket

import pytest
from jsonschema import Draft202012Validator

from exchange.conformance.check import check
from exchange.endpoint import Endpoint
from tests.exchange.conformance.planted import Bidder

# Far more than a busy test machine needs, except where the deadline is the subject.
TMAX_MS = 2000
MUSTS = {
    "wrong id": "response-id",
    "no id": "response-id",
    "no bid id": "bid-id",
    "wrong impid": "imp-id",
    "fixed impid": "imp-id",
    "no price": "price",
    "negative price": "price",
    "quoted price": "field-type",
    "cur as a list": "field-type",
    "cut-off JSON": "json",
    "huge": "answer-size",
    "drops on several imps": "http",
    "rejects unknown fields": "unknown-fields",
    "rejects unknown enums": "unknown-fields",
    "ignores floor": "floor",
    "rounds floor": "floor",
    "ignores cur": "currency",
    "ignores size": "size",
    "ignores media": "media-type",
    "ignores badv": "blocked-advertiser",
    "ignores bcat": "blocked-category",
    "ignores bapp": "blocked-app",
    "ignores battr": "blocked-attribute",
    "ignores wlang": "language",
    "ignores bseat": "blocked-seat",
    "ignores wseat": "blocked-seat",
    "ignores pmp": "private-auction",
    "ignores deal floor": "deal-floor",
    "ignores deal wseat": "deal-seat",
    "ignores deal wadomain": "deal-advertiser",
    "invented deal": "deal-id",
    "http asset": "secure",
    "script": "blocked-banner-type",
}
SHOULDS = {
    "crashes on several imps": "status",
    "crashes on malformed": "malformed-request",
    "closes connections": "keep-alive",
    "html type": "content-type",
    "always gzips": "compression",
    "empty seatbid": "empty-seatbid",
    "misspelt macro": "macro",
    "escaped macro": "macro",
    "relative notice": "notice-url",
    "no markup": "markup",
    "no crid": "creative-id",
    "no adomain": "advertiser-domain",
    "ignores acat": "blocked-category",
}
LAWFUL = [
    *(None, "bare bids", "empty object", "nbr", "gzips"),
    *("euros only", "meets floors", "skips tests", "bids on every other"),
]


async def examine(bidder, tmax_ms=TMAX_MS, own_request=None, **endpoint):
    async with bidder.serving() as url:
        return await check(Endpoint(url=url, **endpoint), tmax_ms=tmax_ms, own_request=own_request)


def broken(findings):
    return [(rule.name, rule.must) for rule in findings.broken]


@pytest.mark.parametrize(("fault", "rule"), MUSTS.items())
async def test_a_planted_must_is_named_alone_and_fails(fault, rule):
    findings = await examine(Bidder(fault))
    assert (broken(findings), findings.verdict) == ([(rule, True)], "failed")


@pytest.mark.parametrize(("fault", "rule"), SHOULDS.items())
async def test_a_planted_should_is_named_alone_and_passes(fault, rule):
    findings = await examine(Bidder(fault))
    assert (broken(findings), findings.verdict) == ([(rule, False)], "passed")


@pytest.mark.parametrize("oddity", LAWFUL)
async def test_a_lawful_bidder_breaks_nothing_and_gets_no_notice(oddity):
    bidder = Bidder(oddity)
    findings = await examine(bidder)
    assert (broken(findings), findings.verdict) == ([], "passed")
    assert {(call.method, call.path) for call in bidder.calls} == {("POST", "/bid")}


@pytest.mark.parametrize(
    ("quirk", "expected"),
    [
        ("slow on deals", [("tmax", True)]),
        ("often slow", [("tmax", False)]),
        ("slow once", []),
        ("cold start", []),
    ],
)
async def test_only_repeated_lateness_breaks_the_deadline(quirk, expected):
    assert broken(await examine(Bidder(quirk), tmax_ms=200)) == expected


@pytest.mark.parametrize(
    ("quirk", "cause"),
    [("never bids", "204"), ("always crashes", "500"), ("wants a key", "401"), ("runs out of money", "204")],
)
async def test_a_bidder_that_never_bids_or_stops_is_untested(quirk, cause):
    findings = await examine(Bidder(quirk))
    assert findings.verdict == "untested"
    assert f"status {cause}" in findings.untested


async def test_a_closed_port_is_untested():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        findings = await check(Endpoint(url=f"http://127.0.0.1:{reserved.getsockname()[1]}/bid"))
    assert (broken(findings), findings.verdict) == ([], "untested")
    assert "cannot connect" in findings.untested


async def test_headers_and_compressed_requests_reach_the_bidder():
    findings = await examine(Bidder("wants a key"), headers={"X-Key": "sesame"}, gzip=True)
    assert (broken(findings), findings.verdict) == ([], "passed")


async def test_the_users_request_draws_out_a_choosy_bidder():
    own = {
        "id": "1",
        "imp": [{"id": "a", "banner": {"w": 300, "h": 250}}],
        "site": {"domain": "mine.example"},
    }
    assert (await examine(Bidder("one site only"))).verdict == "untested"
    assert (await examine(Bidder("one site only"), own_request=own)).verdict == "passed"


async def test_floors_are_probed_on_the_users_own_deal():
    pmp = {"private_auction": 1, "deals": [{"id": "mine", "bidfloor": 1}]}
    own = {"id": "1", "imp": [{"id": "a", "banner": {"w": 300, "h": 250}, "pmp": pmp}]}
    assert broken(await examine(Bidder(), own_request=own)) == []
    assert broken(await examine(Bidder("one deal, at any floor"), own_request=own)) == [("deal-floor", True)]


async def test_a_request_of_the_users_that_draws_no_bid_is_reported():
    findings = await examine(Bidder(), own_request={"id": "1", "imp": [{"id": "a", "audio": {}}]})
    assert findings.skipped == ["your request: it drew no bid, so the check used its own"]


async def test_what_a_bid_leaves_out_is_reported_as_not_tested():
    skipped = " ".join((await examine(Bidder("bare bids"))).skipped)
    assert all(word in skipped for word in ("sizes", "mtype", "cat", "seat"))
    assert (await examine(Bidder())).skipped == []


async def test_probes_fit_the_schema_unless_meant_not_to(test_data):
    (schema,) = (test_data / "openrtb/schemas").glob("*request*")
    validator = Draft202012Validator(json.loads(schema.read_text()))
    answers = {answer.probe: answer for answer in (await examine(Bidder())).answers}
    del answers["unknown enum values"]
    valid = [answer for answer in answers.values() if answer.reply.status != 400]
    assert len(valid) > 40
    for answer in valid:
        validator.validate(json.loads(answer.request))


async def test_the_command_saves_the_offending_pair_and_no_secret(bidlab, tmp_path):
    async with Bidder("ignores floor").serving() as url:
        flags = ("--tmax", TMAX_MS, "--header", "X-Key: sesame", "--out", "run")
        result = await asyncio.to_thread(bidlab.json, "check", url, *flags, status=1)
    (failure,) = result["failures"]
    assert (result["passed"], failure["rule"], failure["section"]) == (False, "floor", "3.2.4")
    request = json.loads((tmp_path / "run" / failure["request_file"]).read_text())
    response = json.loads((tmp_path / "run" / failure["response_file"]).read_text().partition("\n\n")[2])
    assert response["id"] == request["id"]
    assert response["seatbid"][0]["bid"][0]["price"] < request["imp"][0]["bidfloor"]
    assert (tmp_path / "run/report.html").exists()
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.rglob("*.*"))


@pytest.mark.parametrize(
    ("quirk", "flags", "status", "words"),
    [
        ("no crid", [], 0, "SHOULD creative-id"),
        ("no crid", ["--strict"], 1, "Failed"),
        ("never bids", [], 1, "UNTESTED"),
    ],
)
async def test_the_exit_status(bidlab, quirk, flags, status, words):
    async with Bidder(quirk).serving() as url:
        done = await asyncio.to_thread(bidlab, "check", url, "--tmax", TMAX_MS, *flags, status=status)
    assert words in done.stdout


def test_wrong_input_is_refused_before_anything_is_sent(bidlab, tmp_path):
    (tmp_path / "request.json").write_text('{"id": "1"}')
    assert "not an HTTP URL" in bidlab.refusal("check", "localhost/bid")
    assert "--tmax" in bidlab.refusal("check", "http://127.0.0.1:1/bid", "--tmax", "0")
    assert "`imp`" in bidlab.refusal("check", "http://127.0.0.1:1/bid", "--request", "request.json")
    assert not (tmp_path / "runs").exists()
