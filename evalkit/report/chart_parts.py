"""What all charts share: their size, their text, each candidate's look, and the title with its key."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import blended_transform_factory

from evalkit import formatting
from evalkit.errors import EvalkitError
from evalkit.report.chart_images import LINE, SOFT, as_svg
from evalkit.report.markup import COLOURS, colours_in

WIDTH = 4.6  # inches; at this width, text of 9.5 points is 10 pixels high on a phone
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # `$5 and $10` is not maths
TEXT: dict[str, Any] = {**PLAIN, "fontsize": 9.5}
_MARKERS = "osD^vP<X"
_TITLE_LETTERS = 52  # that fit in a line
_KEY_LETTERS = 52
_KEY_LINE = 15  # points


class Chart(Figure):
    """A figure that a notebook shows in the colours of its theme."""

    def _repr_svg_(self) -> str | None:
        return as_svg(self)


@dataclass
class Series:
    """One candidate's rows, and the colour and marker that it has in every chart."""

    name: str
    rows: pd.DataFrame
    colour: str
    marker: str

    @property
    def look(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "markersize": 5}


def series_of(frame: pd.DataFrame) -> list[Series]:
    """A series for each candidate, in the frame's order. A frame without candidates is one series."""
    if "candidate" not in frame:
        return [Series("", frame, COLOURS[0], _MARKERS[0])]
    colours = colours_in(frame)
    names = frame["candidate"].astype(str)
    return [
        Series(name, frame[names == name], colours[name], _MARKERS[COLOURS.index(colours[name])])
        for name in names[frame["candidate"].notna()].unique()
    ]


def with_runs_apart(frame: pd.DataFrame, step: str) -> pd.DataFrame:
    """Where runs were concatenated, a candidate has each step twice. Name it after the run too: "mine (old)"."""
    keys = ["candidate", step]
    if not set(keys) <= set(frame.columns) or not frame.duplicated(keys).any():
        return frame
    columns = frame.select_dtypes(exclude=["float", "bool"]).columns
    choices = [frame[column].astype(str) for column in columns if not frame.duplicated([*keys, column]).any()]
    choices.append((frame.groupby(keys).cumcount() + 1).astype(str))
    # The column with the fewest values is likeliest to name the runs, and words do so better than numbers.
    runs = min(choices, key=lambda column: (column.nunique(), column.str.isdigit().all()))
    return frame.assign(candidate=[f"{name} ({run})" for name, run in zip(frame["candidate"], runs, strict=True)])


def require(frame: pd.DataFrame, chart: str, columns: Sequence[str]) -> None:
    """Refuse anything but a frame with these columns."""
    if not isinstance(frame, pd.DataFrame):
        raise EvalkitError(f"plot.{chart} takes a DataFrame, such as run.metrics(), not a {type(frame).__name__}.")
    missing = [column for column in columns if column not in frame]
    if missing:
        raise EvalkitError(
            f"plot.{chart} needs the columns {', '.join(columns)}. This frame lacks {', '.join(missing)}."
        )


def nothing(ax: Axes | None) -> Axes:
    """Axes for an empty frame. pyplot does not know their figure, so a notebook does not show it."""
    return ax or Figure().add_subplot()


def axes(ax: Axes | None, height: float, width: float = WIDTH) -> Axes:
    """The user's axes, or new ones of that size in inches, in our style."""
    if ax is None:
        _, ax = plt.subplots(figsize=(width, height), layout="constrained", facecolor="white", FigureClass=Chart)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(LINE)
    ax.tick_params(labelsize=TEXT["fontsize"], color=LINE)
    ax.set_axisbelow(True)
    return ax


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(fill(x, _TITLE_LETTERS), color=SOFT, **TEXT)
    ax.set_ylabel(y, color=SOFT, **TEXT)
    ax.grid(color=LINE)


def in_percent(*each_axis: Axis) -> None:
    for axis in each_axis:
        axis.set_major_formatter(lambda value, _: f"{round(value * 100, 1):g}%")


def short(name: object, most: int = 40) -> str:
    return formatting.clip(formatting.one_line(str(name)), most)


def name_in(row: Any) -> str:
    """What a title calls a row's candidate."""
    return short(row.get("candidate", "it"))


def wrapped(name: str, width: int) -> str:
    """A name on lines of about `width` letters. It breaks after a space or a sign such as `_`, never inside a word."""
    lines = [""]
    for piece in re.findall(r"[^\s_.=/-]*[\s_.=/-]*", short(name, 3 * width)):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(formatting.clip(line.rstrip(), width) for line in lines if line)


def finish(ax: Axes, title: str | None, finding: str, key: Sequence[Series] = ()) -> Axes:
    """Give the chart its title, or else its finding, and under that a key if there are several series."""
    key_lines = _add_key(ax, key) if len(key) > 1 else 0
    words = formatting.one_line(finding if title is None else title)
    words = fill(words, _TITLE_LETTERS, break_long_words=False, break_on_hyphens=False)
    heading = ax.set_title(words, pad=8 + _KEY_LINE * key_lines, fontsize=10, fontweight="bold", **PLAIN)
    if isinstance(ax.figure, Chart):  # alone in its figure, so the title may start at the left edge
        from_the_edge = blended_transform_factory(ax.figure.transFigure, heading.get_transform())
        heading.set(x=0.01, horizontalalignment="left", transform=from_the_edge)
    return ax


def _add_key(ax: Axes, series: Sequence[Series]) -> int:
    """Put the key above the axes, and return how many lines it takes."""
    names = [short(one.name, 34) for one in series]
    widths = [len(name) + 4 for name in names]  # with the marker
    columns = len(names) if sum(widths) <= _KEY_LETTERS else _KEY_LETTERS // max(widths)
    legend = ax.legend(
        [Line2D([], [], linestyle="", **one.look) for one in series],
        [f"x{name}" for name in names],  # matplotlib drops a label that starts with _, so the names are set below
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        frameon=False,
        fontsize=TEXT["fontsize"],
        borderpad=0,
        handlelength=1,
        handletextpad=0.3,
        columnspacing=0.9,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)
    return ceil(len(names) / columns)
