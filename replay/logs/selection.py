"""Which of the files that a user pointed at belong in the log. None is left out without a word."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from exchange.openrtb.errors import InputError
from replay.logs.detect import EMPTY, REQUESTS, LogFile, NotALogError, detect
from replay.logs.layouts import CLICK_ROW, CONVERSION_ROW, FEATURE_FIELDS, check_column_map
from replay.logs.sources import DATE_IN_NAME, clicks_beside, find_files, fingerprint, unpacked

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq")
# Without these, rows would be sold under their floor or left out of their advertiser's.
DECISIVE_FIELDS = ("floor", "advertiser")


def log_files(paths: Sequence[str | Path], columns: Mapping[str, str]) -> list[LogFile]:
    """The files of auctions, and of clicks to join to them."""
    check_column_map(columns)
    files, strangers = [], []
    for path, required in find_files(paths).items():
        try:
            files.append(detect(path, columns))
        except NotALogError as error:
            if required:
                raise
            strangers.append((path, error))
    auctions = [
        one for one in files if one.layout != EMPTY and one.logtype not in (CLICK_ROW, CONVERSION_ROW)
    ]
    if not auctions:
        if strangers and not files:
            raise strangers[0][1]
        named = ", ".join(map(str, paths))
        if files and all(one.layout == EMPTY for one in files):
            raise InputError(f"{files[0].path} is empty; export or download it again")
        raise InputError(f"{named}: no auctions here; name files of impressions, or the folder that has them")
    _note_skipped("that are no logs", [path for path, _ in strangers])
    _note_skipped(
        "that are empty", [one.path for one in files if one.layout == EMPTY and not _is_empty_of_clicks(one)]
    )
    _note_skipped("of conversions", [one.path for one in files if one.logtype == CONVERSION_ROW])
    if priced := [one for one in auctions if one.has("price")]:
        _note_skipped("without prices", [one.path for one in auctions if not one.has("price")])
        auctions = priced
    _refuse_a_mixture(auctions)
    with_rows = [one for one in auctions if not one.headings or any(one.first_row.values())]
    _mind_missing_columns(with_rows)
    _refuse_copies(with_rows)
    return auctions + _click_files(files, auctions)


def _is_empty_of_clicks(file: LogFile) -> bool:
    """A day may well have no clicks."""
    return file.layout == EMPTY and file.path.name.startswith("clk.")


def _note_skipped(kind: str, paths: Sequence[Path]) -> None:
    if paths:
        more = f" and {len(paths) - 8} more" if len(paths) > 8 else ""
        logger.info("Skipped files %s: %s%s.", kind, ", ".join(path.name for path in paths[:8]), more)


def _refuse_a_mixture(files: Sequence[LogFile]) -> None:
    kinds = {
        (one.has_features, one.has("pctr"), one.has("time"), one.layout == REQUESTS): one
        for one in reversed(files)
    }
    if len(kinds) > 1:
        two = " and ".join(f"{one.path} ({one.layout.name})" for one in list(kinds.values())[:2])
        raise InputError(f"{two} hold different fields, so they cannot be one log; name one kind at a time")


def _mind_missing_columns(files: Sequence[LogFile]) -> None:
    """iPinYou's seasons differ in their columns, but a table that lacks one has more likely lost it."""
    tables = [one for one in files if one.headings]
    for name in (*DECISIVE_FIELDS, *FEATURE_FIELDS):
        having = {one.has(name): one.path for one in reversed(tables)}
        if len(having) > 1:
            gap = f"{having[False]} has no {name} column, and {having[True].name} has one"
            if name in DECISIVE_FIELDS:
                raise InputError(f"{gap}; give them the same columns, or name one kind at a time")
            logger.warning("%s.", gap)


def _refuse_copies(files: Sequence[LogFile]) -> None:
    seen: dict[object, Path] = {}
    for one in files:
        # The same rows without times are another day if their file's name says so.
        marks: list[object] = [(fingerprint(one.path), one.has("time") or _place_of(one)[1])]
        if unpacked(one.path).suffix.lower() in TABLE_SUFFIXES:
            marks.append(unpacked(one.path).with_suffix(""))
        for mark in marks:
            if (other := seen.setdefault(mark, one.path)) != one.path:
                raise InputError(
                    f"{other} and {one.path} look like copies, which would count twice; name or keep one"
                )


def _place_of(file: LogFile) -> tuple[Path, str | None]:
    """Its folder, and the date in its name."""
    found = DATE_IN_NAME.search(file.path.name)
    return file.path.parent, found[0] if found else None


def _click_files(files: Sequence[LogFile], auctions: Sequence[LogFile]) -> list[LogFile]:
    """Impressions that were named without their clicks get the ones beside them."""
    clicks = [one for one in files if one.logtype == CLICK_ROW]
    served = {_place_of(one) for one in files if one.logtype == CLICK_ROW or _is_empty_of_clicks(one)}
    lonely = [
        one.path
        for one in auctions
        if one.logtype and served.isdisjoint([_place_of(one), (one.path.parent, None)])
    ]
    named = {unpacked(one.path.resolve()) for one in files}
    found = dict.fromkeys(path for one in lonely for path in clicks_beside(one))
    beside = [detect(path, {}) for path in found if unpacked(path.resolve()) not in named]
    if beside:
        logger.info("Took clicks from %s.", ", ".join(one.path.name for one in beside))
    elif lonely and not served:
        logger.warning("%s has no clk.* file beside it, so none of its rows is clicked.", lonely[0])
    return clicks + [one for one in beside if one.logtype == CLICK_ROW]
