"""Charts, as SVG images under a title that states the finding."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

from markupsafe import Markup

from evalkit import formatting
from evalkit.report.markup import joined, tag

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser's fonts cover every script
    "svg.hashsalt": "evalkit",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b6bec7",
    "grid.color": "#e9edf1",
    "axes.axisbelow": True,
    "legend.frameon": False,
}
_MARKERS = "osD^vP<X"


class Dot(NamedTuple):
    value: float
    low: float
    high: float
    words: str
    series: str


def marker(series: int) -> str:
    return _MARKERS[series % len(_MARKERS)]


def name(words: str, most: int = 26) -> str:
    return formatting.clip(formatting.one_line(words), most)


def chart(title: str, height: float, draw: Callable[["Axes"], None], legend: Mapping[str, str] | None = None) -> Markup:
    import matplotlib.style
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        legend = legend if legend and len(legend) > 1 else {}
        columns = 3 if any(len(series) > 14 for series in legend) else 5
        figure = Figure(figsize=(6.8, height + 0.2 * -(-len(legend) // columns)), layout="constrained")
        draw(figure.subplots())
        if legend:
            keys = [Line2D([], [], color=c, marker=marker(i), ls="") for i, c in enumerate(legend.values())]
            figure.legend(keys, list(map(name, legend)), loc="outside upper center", ncols=columns, handletextpad=0.1)
        figure.savefig(image := BytesIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    source = "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()
    picture = Markup('<img width="720" alt="{}" src="{}">').format(joined(title), source)
    return tag("figure", tag("figcaption", title), tag("div.scroll", picture))


def percent_axis(axis: Any) -> None:
    axis.set_major_formatter(lambda value, _: f"{value:.0%}")


def dot(metric: Mapping[str, Any], series: str) -> Dot:
    return Dot(metric["value"], metric["low"], metric["high"], formatting.rate(metric), series)


def intervals(
    title: str, rows: Mapping[str, Sequence[Dot]], colours: Mapping[str, str], label: str, margin: float | None = None
) -> Markup:
    """A line for each dot, grouped in rows. With a margin, the values are differences around zero."""
    markers = {series: marker(i) for i, series in enumerate(colours)}
    lines = sum(len(dots) + 0.5 for dots in rows.values())

    def draw(ax: "Axes") -> None:
        y, ticks = 0.0, []
        for dots in rows.values():
            ticks.append(y + (len(dots) - 1) / 2)
            for found in dots:
                ax.plot([found.low, found.high], [y, y], color=colours[found.series], lw=2, alpha=0.55)
                ax.plot(found.value, y, markers[found.series], color=colours[found.series], ms=5.5, clip_on=False)
                ax.text(1.03, y, found.words, transform=ax.get_yaxis_transform(), va="center", fontsize=8.5)
                y += 1
            y += 0.5
        ax.set_yticks(ticks, [fill(name(row, 52 if len(dots) > 1 else 26), 26) for row, dots in rows.items()])
        ax.set(ylim=(y - 0.8, -0.7), xlabel=label)
        ax.tick_params(axis="y", length=0, pad=7)
        ax.spines["left"].set_visible(False)
        ax.grid(axis="x")
        if margin is None:
            ax.set_xlim(0, 1)
            percent_axis(ax.xaxis)
        else:
            ax.axvspan(-margin, margin, color="#e9edf1", zorder=0)
            ax.axvline(0, color="#59636e", lw=0.8)
            ax.xaxis.set_major_formatter(lambda value, _: f"{value * 100:+.3g}" if abs(value) > 1e-9 else "0")

    return chart(title, 0.6 + 0.18 * lines, draw, None if set(rows) <= set(colours) else colours)
