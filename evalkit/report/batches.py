"""The runs in a folder, over time."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import pandas as pd

from evalkit import formatting
from evalkit.errors import EvalkitError
from evalkit.report import charts, markup
from evalkit.report.markup import View, mark, rate, table, tag, view
from evalkit.results import load_run
from evalkit.scoring.intervals import RATE_KEYS
from evalkit.suite.folder import PathArg

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def history(outputs: PathArg = "outputs") -> pd.DataFrame:
    """A row for each candidate of each run under a folder, oldest first. The rate is `passed`."""
    rows = []
    for file in sorted(Path(outputs).rglob("run.json"), key=lambda path: path.parent.parts):
        try:
            summary = load_run(file.parent).summary()
        except EvalkitError as error:
            formatting.say(f"Left out: {error}")
            continue
        time = summary["rescored"][-1]["time"] if summary["rescored"] else summary["started"]
        about = [pd.Timestamp(time), summary["suite"]["name"], summary["k"], summary["note"], summary["partial"]]
        about += [summary["suite"]["cases_sha256"], str(file.with_name("report.html"))]
        for name, result in summary["candidates"].items():
            rows.append([*about, name, *(result["metrics"]["passed"][part] for part in RATE_KEYS), result["verdict"]])
    columns = ["time", "suite", "k", "note", "partial", "cases_sha256", "report", "candidate", *RATE_KEYS, "verdict"]
    return pd.DataFrame(rows, columns=columns).sort_values("time", kind="stable", ignore_index=True)


def over_time(runs: pd.DataFrame) -> View | None:
    """For each suite in a `history`, a chart, and a table with a link to each report."""
    parts = [
        _suite(str(suite), rows.astype(object).where(rows.notna(), None).to_dict("records"))
        for suite, rows in runs.groupby("suite")
    ]
    return view(parts) if parts else None


def _suite(suite: str, rows: list[dict[Any, Any]]) -> list[Any]:
    colours = markup.colours(dict.fromkeys(row["candidate"] for row in rows))
    whole = [row for row in rows if not row["partial"]] or rows
    runs = list({row["report"]: row for row in whole}.values())
    place = {run["report"]: x for x, run in enumerate(runs)}

    def draw(ax: "Axes") -> None:
        for i, (name, colour) in enumerate(colours.items()):
            mine = [row for row in whole if row["candidate"] == name]
            x = [place[row["report"]] + (i - (len(colours) - 1) / 2) * 0.04 for row in mine]
            ax.plot(x, [row["value"] for row in mine], color=colour, marker=charts.marker(i), ms=5)
            ax.vlines(x, [row["low"] for row in mine], [row["high"] for row in mine], color=colour, alpha=0.4)
        for at in range(1, len(runs)):
            if runs[at]["cases_sha256"] != runs[at - 1]["cases_sha256"]:
                ax.axvline(at - 0.5, color="#59636e", ls=":")
        ticks = range(0, len(runs), -(-len(runs) // 6))
        ax.set_xticks(ticks, [f"{runs[at]['time']:%d %b %H:%M}\nk = {runs[at]['k']}" for at in ticks])
        ax.set(ylim=(0, 1.02), xlim=(-0.5, len(runs) - 0.5), ylabel="trials passed")
        ax.set_xlabel("whole runs, in order (UTC); a dotted line marks a change in the cases")
        ax.grid(axis="y")
        charts.percent_axis(ax.yaxis)

    def link(path: str) -> Any:
        report = Path(os.path.relpath(path))
        return tag("a", "report", href=quote(report.as_posix()), target="_blank") if report.exists() else "none yet"

    best = max((row for row in whole if row["report"] == runs[-1]["report"]), key=lambda row: row["value"])
    cells = [
        [
            f"{row['time']:%Y-%m-%d %H:%M}",
            markup.who(row["candidate"], colours[row["candidate"]]),
            row["k"],
            rate(row, colours[row["candidate"]]),
            [mark(row["verdict"]) if row["verdict"] else "no gates", tag("small", row["partial"])],
            row["note"],
            link(row["report"]),
        ]
        for row in reversed(rows)
    ]
    return [
        charts.chart(
            f"{suite}: in the latest run {best['candidate']} passes most, {formatting.rate(best)}", 2.6, draw, colours
        ),
        table(["Time (UTC)", "Candidate", "k", "Passed", "Verdict", "Note", "Report"], cells, most=20),
    ]
