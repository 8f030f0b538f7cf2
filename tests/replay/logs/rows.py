"""Made-up rows in iPinYou's layouts. The column order is spelled out here, apart from the readers' own."""

import polars as pl

from replay.logs.log import open_log
from replay.logs.table import sum_totals

RAW = {
    **{"bidid": "a1", "timestamp": "20130606123000250", "logtype": "1", "ipinyouid": "user~1"},
    **{"useragent": "Agent/1 (X, #é)", "IP": "10.1.2.*", "region": "3", "city": "9", "adexchange": "2"},
    **{"domain": "site", "url": "page", "urlid": "null", "slotid": "9223372032561069219"},
    **{"slotwidth": "300", "slotheight": "250", "slotvisibility": "FirstView", "slotformat": "Na"},
    **{"slotprice": "5", "creative": "c1", "bidprice": "300", "payprice": "70", "keypage": "key"},
    **{"advertiser": "1001", "usertag": "10006,10110"},
}
NOON_MS = 1_370_521_800_250


def raw(*, without=(), before=(), after=(), **changes):
    """One row, as a list of cells."""
    return [*before, *(value for name, value in (RAW | changes).items() if name not in without), *after]


def write(path, *rows, separator="\t"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(separator.join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def table(*paths, **options):
    log = open_log(paths, **options)
    return pl.concat(map(log.day, log.days))


def totals(log):
    """Rows, clicks and the sum of prices in CPM."""
    rows, clicks, price_micros = sum_totals(map(log.totals, log.days))
    return rows, clicks, price_micros / 1e6
