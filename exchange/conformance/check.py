"""One conformance check from top to bottom: find a request that draws a bid, then vary it.

No auction is settled and no URL in an answer is called, so a check never makes a bidder spend.
"""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from exchange.conformance import conduct
from exchange.conformance.caller import Caller
from exchange.conformance.conduct import Answer
from exchange.conformance.findings import Findings
from exchange.conformance.openers import CURRENCIES, Json, rounds
from exchange.conformance.probes import Designer, Probe, Skipped, malformed
from exchange.endpoint import Endpoint
from exchange.http.connection import Failure
from exchange.openrtb import rules
from exchange.openrtb.judge import judge
from exchange.openrtb.rules import Breach

# A bidder may bid on only some requests, and one late or refused answer may be chance.
REPEATS = 3
# Twice REPEATS, so that one request that hangs a bidder does not end the check.
MAX_UNANSWERED = 2 * REPEATS
MAX_TRIES_FOR_A_BID = 40
MAX_SECONDS_AFTER_LATE = 10.0
# A few late answers may be the network's, or a cold start.
TOLERATED_LATE_SHARE = 0.1
NO_HEADERS: Mapping[str, str] = {}


class GivingUp(Exception):
    """More requests would tell nothing more."""


async def check(endpoint: Endpoint, *, tmax_ms: int = 100, own_request: Json | None = None) -> Findings:
    """`own_request` is tried first, for a bidder that wants particular traffic."""
    caller = Caller(endpoint, tmax_ms)
    examiner = Examiner(caller)
    try:
        await examiner.run(own_request)
    except GivingUp as reason:
        examiner.findings.untested = str(reason)
        examiner.findings.skipped.append(f"the remaining requests: {reason}")
    finally:
        caller.pool.close()
    return examiner.findings


class Examiner:
    def __init__(self, caller: Caller) -> None:
        self.findings = Findings(caller.endpoint.masked)
        self._caller = caller
        self._unanswered = 0
        self._late_since: float | None = None

    async def run(self, own_request: Json | None) -> None:
        designer = await self._open(own_request)
        plain = designer.plain()
        for probe in designer.limits():
            if isinstance(probe, Skipped):
                self.findings.skipped.append(probe.reason)
            else:
                await self._repeat(probe)
        for probe in designer.unknowns():
            await self._check_tolerance(probe, plain)
        await self._repeat(replace(plain, name="gzip accepted"), {"Accept-Encoding": "gzip"})
        await self._check_keep_alive(plain)
        await self._check_that_it_still_bids(plain)
        # Last, since these are the likeliest to bring a bidder down.
        await self._check_malformed(plain)
        self._check_punctuality()

    async def _open(self, own_request: Json | None) -> Designer:
        """Builds on a lawful bid if there is one, since a bid's first breach hides any others."""
        currency = self._caller.endpoint.currency
        for openers in rounds(own_request, [currency] if currency else CURRENCIES):
            drawn = [
                (opener.request, offer)
                for opener in openers
                for answer in await self._repeat(Probe(*opener))
                for offer in answer.offers
            ]
            if drawn:
                return Designer(*min(drawn, key=lambda pair: pair[1].breach is not None))
            if {rules.JSON, rules.FIELD_TYPE, rules.ANSWER_SIZE} & self.findings.broken.keys():
                raise GivingUp("no answer held a bid that could be read")
            if openers[0].request is own_request:
                self.findings.skipped.append("your request: it drew no bid, so the check used its own")
        usual, _ = Counter(answer.outcome for answer in self.findings.answers).most_common(1)[0]
        raise GivingUp(
            f"the bidder never bid in {len(self.findings.answers)} requests, and mostly gave {usual}; "
            "check the URL, or pass a request that it bids on with --request"
        )

    async def _check_tolerance(self, probe: Probe, plain: Probe) -> None:
        """A refusal counts only if it repeats, and the same request without the unknowns is taken."""
        for _ in range(REPEATS):
            if (await self._ask(plain)).is_refusal:
                return
            answer = await self._ask(probe, refusal_expected=True)
            if not answer.is_refusal:
                return
        refusal = "nbr 2, invalid request" if answer.reply.status == 200 else answer.outcome
        self.findings.charge(Breach(conduct.UNKNOWN_FIELDS, f"{probe.name} were not ignored: {refusal}"))

    async def _check_keep_alive(self, plain: Probe) -> None:
        opened = self._caller.pool.opened
        answers = [await self._ask(replace(plain, name="one connection reused")) for _ in range(REPEATS + 1)]
        if self._caller.pool.opened - opened >= REPEATS and all(each.reply.status > 0 for each in answers):
            self.findings.charge(Breach(conduct.KEEP_ALIVE, "the connection is closed after each answer"))

    async def _check_that_it_still_bids(self, plain: Probe) -> None:
        """A bidder that has broken down, or spent its budget, passes every probe by making no bid."""
        for _ in range(MAX_TRIES_FOR_A_BID):
            if (answer := await self._ask(plain)).offers:
                return
        self.findings.untested = (
            f"the bidder stopped bidding on the request that drew its first bid, and gave {answer.outcome}; "
            "see that it has budget for about 150 bids"
        )

    async def _check_malformed(self, plain: Probe) -> None:
        for name, body in malformed(plain.request):
            answer = await self._send(name, body, NO_HEADERS)
            if not answer.calls_request_invalid:
                self.findings.charge(
                    Breach(conduct.MALFORMED_REQUEST, f"{name} got {answer.outcome}, not 400")
                )
            if answer.reply.status < 0:
                await self._repeat(replace(plain, name=f"a valid request after {name}"))

    def _check_punctuality(self) -> None:
        answers = self.findings.answers
        late = [n for n, answer in enumerate(answers) if answer.latency_ms > self._caller.tmax_ms]
        unanswered = sum(answer.reply.status == Failure.TIMED_OUT for answer in answers)
        if self._late_since is None and (unanswered or len(late) > TOLERATED_LATE_SHARE * len(answers)):
            message = (
                f"{len(late)} of {len(answers)} requests missed tmax, and {unanswered} of those got no answer"
            )
            for position in late:
                self.findings.charge(Breach(conduct.OFTEN_LATE, message), position)

    async def _repeat(self, probe: Probe, headers: Mapping[str, str] = NO_HEADERS) -> list[Answer]:
        repeats = REPEATS if self._late_since is None else 1
        answers = [await self._ask(probe, headers) for _ in range(repeats)]
        tmax_ms = self._caller.tmax_ms
        if any(answer.reply.status == Failure.UNREACHABLE for answer in answers):
            if answers[-1].reply.status == Failure.UNREACHABLE and self._caller.pool.opened:
                self.findings.charge(Breach(rules.HTTP, f"the bidder went down: {answers[-1].outcome}"))
        elif (quickest := min(answer.latency_ms for answer in answers)) > tmax_ms:
            if len(self.findings.answers) == repeats:
                # The very first requests may have met a cold start.
                return answers + await self._repeat(probe, headers)
            took = answers[-1].outcome if answers[-1].reply.status < 0 else f"{quickest:.0f} ms at best"
            message = f"tmax is {tmax_ms} ms, network included, but {repeats} tries took longer: {took}"
            self.findings.charge(Breach(conduct.DEADLINE, message))
            self._late_since = self._late_since or time.monotonic()
        return answers

    async def _ask(
        self, probe: Probe, headers: Mapping[str, str] = NO_HEADERS, *, refusal_expected: bool = False
    ) -> Answer:
        answer = await self._send(probe.name, self._caller.body_of(probe.request), headers)
        if answer.reply.status == 200:
            offers, breach = judge(answer.request, answer.reply.body)
            answer = self.findings.answers[-1] = replace(answer, offers=offers)
        else:
            breach = None if refusal_expected else conduct.transport_breach(answer)
        endpoint = self._caller.endpoint
        gzip_allowed = endpoint.gzip or "accept-encoding" in map(str.lower, {**endpoint.headers, **headers})
        for each in filter(None, [breach, *conduct.content_breaches(answer, gzip_allowed=gzip_allowed)]):
            self.findings.charge(
                each._replace(rule=each.rule._replace(must=False)) if probe.advisory else each
            )
        return answer

    async def _send(self, name: str, body: bytes, headers: Mapping[str, str]) -> Answer:
        if self._unanswered >= MAX_UNANSWERED:
            raise GivingUp(f"the bidder is not answering: {self.findings.answers[-1].outcome}")
        if self._late_since and time.monotonic() - self._late_since > MAX_SECONDS_AFTER_LATE:
            raise GivingUp("the bidder is too slow to take them all; allow it more time with --tmax")
        answer = await self._caller.send(name, body, headers)
        self.findings.answers.append(answer)
        self._unanswered = self._unanswered + 1 if answer.reply.status < 0 else 0
        return answer
