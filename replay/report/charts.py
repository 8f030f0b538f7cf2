"""Charts, as the JSON that plotly.js draws. Plotly's Python classes take too long to import and validate.

Plotly reads markup in labels, so every name and category is escaped here, where it enters a trace.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from math import ceil, floor, log10
from typing import Any

Trace = dict[str, Any]
Values = Iterable[float | str | None]

# Okabe and Ito's colours, which stay apart under colour blindness, and then more for crowded charts.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
COLOURS += ["#1f2933", "#9acd32", "#ff8fa3", "#17becf", "#4d7c0f", "#b2182b", "#8c6d31", "#6f4bb3"]
GREY = "#7b8794"
GRID = "#e9edf1"
INK = "#1f2933"
FONT = "-apple-system, Segoe UI, Roboto, Liberation Sans, sans-serif"
SIGNIFICANT_DIGITS = 7
LEGEND_ROW_PIXELS = 19
LEGEND_ROW_LETTERS = 80
LEGEND_KEY_LETTERS = 7


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def axis(title: str = "", **options: Any) -> dict[str, Any]:
    """`options` are plotly's. Numeric axes start at zero unless they say otherwise."""
    return {
        "title": {"text": _plain(title), "standoff": 8, "font": {"size": 12}},
        "automargin": True,
        "ticklabelstandoff": 4,
        "gridcolor": GRID,
        "zerolinecolor": "#cbd2d9",
        "rangemode": "tozero",
        "separatethousands": True,
        **options,
    }


def log_axis(title: str, **options: Any) -> dict[str, Any]:
    ticks = [digit * 10.0**power for power in range(-3, 6) for digit in (1, 3)]
    return axis(
        title, type="log", **{"tickvals": ticks, "ticktext": [f"{tick:,g}" for tick in ticks]} | options
    )


def category_axis(title: str = "", **options: Any) -> dict[str, Any]:
    return axis(title, type="category", showgrid=False, **options)


@dataclass(frozen=True)
class Chart:
    title: str
    # How to read it.
    caption: str
    traces: Sequence[Trace]
    x: dict[str, Any]
    y: dict[str, Any]
    wide: bool = False
    height: int = 280
    layout: dict[str, Any] = field(default_factory=dict)

    def figure(self) -> dict[str, Any]:
        named = [trace["name"] for trace in self.traces if trace.get("showlegend", True)]
        layout = {
            "xaxis": self.x,
            "yaxis": self.y,
            "height": self.height + LEGEND_ROW_PIXELS * self._legend_rows(named),
            # Room for usual labels. Growing a margin changes the ticks, which can change the margin again.
            "margin": {"l": 68, "r": 24, "t": 8, "b": 48},
            "font": {"family": FONT, "size": 12, "color": INK},
            "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
            "showlegend": len(named) > 1,
            "hoverlabel": {"namelength": 64},
            "barcornerradius": 2,
            # Keeps a reader's zoom when the live page draws again.
            "uirevision": self.title,
        }
        return {"data": self.traces, "layout": layout | self.layout}

    def _legend_rows(self, names: Sequence[str]) -> int:
        """An estimate, so that a long legend does not squeeze the plot."""
        letters = LEGEND_ROW_LETTERS * (1 + self.wide)
        return ceil(len(names) / max(1, letters // (LEGEND_KEY_LETTERS + max(map(len, names), default=0))))


def line(name: str, x: Values, y: Values, colour: str, *, steps: bool = False, **options: Any) -> Trace:
    style = {"color": colour, "width": 2, "shape": "hv" if steps else "linear"}
    return _trace("scatter", name, x, y, {"mode": "lines", "line": style} | options)


def guide(name: str, x: Values, y: Values, colour: str = GREY, **options: Any) -> Trace:
    """A dashed line, for a plan, a limit or an ideal."""
    return line(name, x, y, colour, line={"color": colour, "width": 1.5, "dash": "dash"}, **options)


def points(name: str, x: Values, y: Values, colour: str, *, joined: bool = False, **options: Any) -> Trace:
    style: Trace = {"mode": "lines+markers" if joined else "markers", "marker": {"color": colour, "size": 7}}
    return line(name, x, y, colour, cliponaxis=False, **style | options)


def band(name: str, x: Values, low: Values, high: Values, colour: str) -> Trace:
    """A shaded range, which the legend hides along with the line of the same name."""
    steps = list(x)
    style = {"fill": "toself", "fillcolor": colour, "opacity": 0.14, "mode": "none", "hoverinfo": "skip"}
    outline = [*high, *reversed(list(low))]
    return _trace("scatter", name, steps + steps[::-1], outline, style | {"showlegend": False})


def bars(name: str, x: Values, y: Values, colour: str | Sequence[str], **options: Any) -> Trace:
    return _trace("bar", name, x, y, {"marker": {"color": colour}} | options)


def whiskers(half_widths: Values, colour: str) -> dict[str, Any]:
    """For a trace's `error_x` or `error_y`."""
    return {"array": plain_values(half_widths), "color": colour, "thickness": 1, "width": 0}


def round_step(least: float) -> float:
    """The next of 1, 2, 5, 10, 20 and so on, for the width of a bin."""
    power = 10.0 ** floor(log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def plain_values(values: Values) -> list[float | str | None]:
    return [_plain(value) if isinstance(value, str) else _short(value) for value in values]


def _trace(kind: str, name: str, x: Values, y: Values, options: dict[str, Any]) -> Trace:
    names = {"name": _plain(name), "legendgroup": _plain(name)}
    return {"type": kind, "x": plain_values(x), "y": plain_values(y)} | names | options


def _plain(text: str) -> str:
    return escape(text, quote=False)


def _short(number: float | None) -> float | None:
    """Whole numbers stay exact, since times are among them."""
    if number is None or isinstance(number, int):
        return number
    return float(f"{number:.{SIGNIFICANT_DIGITS}g}")
