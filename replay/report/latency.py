"""The latency chart and table that replays and load tests share."""

from collections.abc import Mapping

import numpy as np

from replay.report.charts import Chart, Trace, colour, guide, line, log_axis
from replay.report.digest import Histogram
from replay.report.tables import COUNT, DECIMAL, TEXT, Table

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p99.9": 0.999, "p99.99": 0.9999}
POINTS = 120


def latency_chart(latencies_ms: Mapping[str, Histogram], tmax_ms: float | None, caption: str) -> Chart:
    """Each further nine of the percentile gets the same width, which is where deadlines are missed."""
    most = max(2, *(histogram.total for histogram in latencies_ms.values()))
    traces = []
    for position, (name, histogram) in enumerate(latencies_ms.items()):
        one_in = np.geomspace(1.01, max(2, histogram.total), POINTS).tolist()
        shares = [1 - 1 / each for each in one_in]
        labels = [f"p{share * 100:.5g}" for share in shares]
        values = map(histogram.quantile, shares)
        hover: Trace = {"text": labels, "hovertemplate": "%{text}: %{y:.3r} ms"}
        traces.append(line(name, one_in, values, colour(position), **hover))
    if tmax_ms:
        traces.append(guide("tmax", [1, most], [tmax_ms] * 2, hoverinfo="y+name"))
    ticks = {"tickvals": [1 / (1 - share) for share in PERCENTILES.values()], "ticktext": list(PERCENTILES)}
    return Chart("Latency by percentile", caption, traces, log_axis("Percentile", **ticks), log_axis("ms"))


def latency_table(latencies_ms: Mapping[str, Histogram]) -> Table:
    shares = PERCENTILES | {"Max": 1}
    columns = [("", TEXT), ("Count", COUNT), *((name, DECIMAL) for name in shares)]
    rows = [
        [name, histogram.total, *map(histogram.quantile, shares.values())]
        for name, histogram in latencies_ms.items()
    ]
    return Table("Latency in ms", columns, rows, "Percentiles are at most 0.5% high.", keyed=True)
