"""The pCTR model as a bidder holds it. It needs numba, but neither XGBoost nor polars."""

from pathlib import Path
from struct import pack
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bidder.ctr import model_file
from bidder.ctr.features import Feature, features_with
from bidder.ctr.fields import FIELDS, FieldValue, fields_of
from bidder.ctr.model_file import CODE_COLUMNS, UNSEEN, ModelFile
from bidder.ctr.trees import RowNumbers, leaves_of, masks_of, request_scorer, score_many
from bidder.files import replacing
from exchange.openrtb.errors import InputError
from exchange.openrtb.request import BidRequest, Imp

MAX_REMEMBERED_VALUES = 32_768
MAX_REMEMBERED_LENGTH = 320


class RowFinder(dict[FieldValue, bytes]):
    """A field's value -> the row of masks of each of its features, packed as 32-bit numbers.

    It remembers a bounded number of short values, so most requests call no feature function.
    """

    __slots__ = ("_features",)

    def __init__(self) -> None:
        self._features: list[tuple[Feature, dict[str | None, bytes], bytes]] = []

    def add(self, feature: Feature, rows: dict[str | None, bytes], unseen_row: bytes) -> None:
        self._features.append((feature, rows, unseen_row))

    def find(self, value: FieldValue) -> bytes:
        return b"".join(
            [rows.get(feature.category(value), unseen) for feature, rows, unseen in self._features]
        )

    def __missing__(self, value: FieldValue) -> bytes:
        rows = self.find(value)
        if len(str(value)) <= MAX_REMEMBERED_LENGTH:
            if len(self) >= MAX_REMEMBERED_VALUES:
                self.clear()
            self[value] = rows
        return rows


# Quicker than subscripting, which looks for a subclass's own method first. It still calls `__missing__`.
_look_up = RowFinder.__getitem__


class Model:
    def __init__(self, content: ModelFile) -> None:
        self.content = content
        self.avg_ctr = content.avg_ctr
        self.synthetic = content.synthetic
        self.features = features_with(content.ranked_tags)
        self.finders = {field: RowFinder() for field in FIELDS}
        codes, masks = [], []
        first_row = 0
        for position, feature in enumerate(self.features):
            known = content.codes[feature.name]
            # Rare categories with the same counts share a code, and so a row.
            distinct = dict.fromkeys([UNSEEN, *known.values()])
            row_of = {code: pack("i", row) for row, code in enumerate(distinct, first_row)}
            rows: dict[str | None, bytes] = {category: row_of[code] for category, code in known.items()}
            self.finders[feature.field].add(feature, rows, row_of[UNSEEN])
            codes.append(np.array(list(distinct), np.float32))
            masks.append(masks_of(content.trees, position * CODE_COLUMNS, codes[-1]))
            first_row += len(distinct)
        self._codes = np.concatenate(codes)
        self._masks = np.concatenate(masks)
        self._leaves = leaves_of(content.trees)
        self._base_log_odds = content.base_log_odds
        # Tags come last, so leaving their finder out leaves them unread.
        if not content.ranked_tags:
            del self.finders["tags"]
        self._finders = tuple(self.finders.values())
        self._score = request_scorer()

    def score(self, request: BidRequest, imp: Imp, now_ms: int) -> float:
        """The chance of a click. `now_ms` is local time, as in a log: the hour of day is a feature."""
        rows = b"".join(map(_look_up, self._finders, fields_of(request, imp, now_ms)))
        return self._score(self._masks, self._leaves, self._base_log_odds, rows)

    def score_rows(self, rows: RowNumbers) -> NDArray[np.float64]:
        """`rows` has a line for each request, of what each of `finders` gave for it."""
        return score_many(self._masks, self._leaves, self._base_log_odds, rows)  # type: ignore[no-any-return]

    def feature_row(self, request: BidRequest, imp: Imp, now_ms: int) -> NDArray[np.float32]:
        """The one-row matrix for which XGBoost's booster predicts what `score` does."""
        rows = b"".join(map(_look_up, self._finders, fields_of(request, imp, now_ms)))
        return self._codes[np.frombuffer(rows, np.int32)].reshape(1, -1)

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "the model") -> Self:
        return cls(model_file.decode(data, source))

    def to_bytes(self) -> bytes:
        return model_file.encode(self.content)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; pass a file made by `bidlab train`") from None
        return cls.from_bytes(data, str(path))

    def save(self, path: str | Path) -> None:
        """A reader finds the old file or the new one, never a part."""
        with replacing(Path(path)) as partial:
            partial.write_bytes(self.to_bytes())
