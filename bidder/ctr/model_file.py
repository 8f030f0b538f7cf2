"""The model as stored: a line with the format's version and a checksum, then JSON. It holds no code."""

from datetime import date
from typing import Annotated
from zlib import crc32

import msgspec
from msgspec import Meta, Struct

from bidder.ctr.features import features_with
from bidder.ctr.trees import Moderate, Tree
from exchange.openrtb.errors import InputError

MAGIC = b"bidlab-pctr"
FORMAT = b"1"
MAX_TREES = 300
MAX_CATEGORIES = 100_000
MAX_TAGS = 200

# A category's lift in CTR, as a logarithm, and its share of the traffic. Each is one column for the trees.
Code = tuple[Moderate, Moderate]
CODE_COLUMNS = 2
# Stands for a missing value too: no lift either way, and no traffic so far.
UNSEEN: Code = (0.0, 0.0)


class ModelFile(Struct, forbid_unknown_fields=True, kw_only=True):
    avg_ctr: Annotated[float, Meta(gt=0, lt=1)]
    synthetic: bool
    # The days that it learned from, so that a replay of one of them can say so.
    days: tuple[date, ...] = ()
    base_log_odds: Moderate
    ranked_tags: Annotated[list[str], Meta(max_length=MAX_TAGS)]
    codes: dict[str, Annotated[dict[str, Code], Meta(max_length=MAX_CATEGORIES)]]
    trees: Annotated[list[Tree], Meta(max_length=MAX_TREES)]

    def __post_init__(self) -> None:
        names = [feature.name for feature in features_with(self.ranked_tags)]
        if list(self.codes) != names:
            raise ValueError(f"its features are not {', '.join(names)}")
        if any(split.column >= len(names) * CODE_COLUMNS for tree in self.trees for split in tree.splits):
            raise ValueError("a split names a column that no feature has")


def encode(content: ModelFile) -> bytes:
    body = msgspec.json.encode(content)
    return b"%s %s %08x\n%s" % (MAGIC, FORMAT, crc32(body), body)


def decode(data: bytes, source: str) -> ModelFile:
    header, _, body = data.partition(b"\n")
    magic, version, checksum = [*header[:40].split(), b"", b"", b""][:3]
    if magic != MAGIC:
        raise InputError(f"{source} is not a bidlab pCTR model; make one with `bidlab train`")
    if version != FORMAT:
        problem = f"has format {version.decode(errors='replace')!r}, not {FORMAT.decode()}"
    elif checksum != b"%08x" % crc32(body):
        problem = "is damaged: it does not match its checksum"
    else:
        try:
            return msgspec.json.decode(body, type=ModelFile)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            problem = f"is damaged: {error}"
    raise InputError(f"{source} {problem}; copy it again, or make another with `bidlab train`")
