"""Coverage-guided fuzzing, after `pip install atheris`: python -m tests.bidder.fuzz TARGET SECONDS"""

import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["bidder", "exchange"]):
    from tests.bidder import fuzz_targets as targets

# llhttp and msgspec are compiled, so coverage cannot lead the fuzzer to their words.
WORDS = (
    *(
        "\r\n",
        "Transfer-Encoding: chunked\r\n",
        "Content-Length: 99999",
        "Expect: 100-continue\r\n",
        "CONNECT ",
    ),
    *("Connection: upgrade\r\nUpgrade: h2c\r\n", "Content-Encoding: gzip\r\n", "HTTP/1.0", "0\r\n\r\n"),
    *("null", "1e308", '"nan"', "-1", "99999999999999999999", "\\ud800", "[]", "{}", "%2E", "&price="),
)


def main(name, seconds):
    worker = targets.new_worker()
    body = json.dumps(targets.RICH_REQUEST).encode()
    answer = targets.http(worker, targets.post(body))
    zipped = targets.post(gzip.compress(body)).replace(b"Host", b"Content-Encoding: gzip\r\nHost")
    chunked = b"POST /bid HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nA: b\r\n\r\n"
    target, seeds = {
        "server": (
            lambda data: targets.http(worker, data[:40], data[40:]),
            [targets.post(body), zipped, chunked],
        ),
        "client": (lambda data: targets.http_answer(data[:40], data[40:]), [answer]),
        "request": (lambda data: targets.bid_request(worker, data), [body]),
        "response": (targets.bid_response, [answer.partition(b"\r\n\r\n")[2]]),
        "notice": (lambda data: targets.notice(worker, data), [b"\x0012.5"]),
    }[name]
    with TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for position, seed in enumerate(seeds):
            (corpus / str(position)).write_bytes(seed)
        words.write_text(
            "".join('"{}"\n'.format("".join(f"\\x{ord(c):02x}" for c in word)) for word in WORDS)
        )
        atheris.Setup(
            ["fuzz", str(corpus), f"-dict={words}", f"-max_total_time={seconds}", "-timeout=10"], target
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
