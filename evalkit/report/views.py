"""A run's frames as tables whose counts lead to their tickets, and a chart as a part of a view."""

from typing import Any

import pandas as pd
from markupsafe import Markup

from evalkit.analysis.labels import AGREEMENT
from evalkit.formatting import plural
from evalkit.report import markup
from evalkit.report.case_views import who
from evalkit.report.chart_images import as_svg, inline_svg
from evalkit.report.display_frames import best_first, slice_keys, with_tickets
from evalkit.report.gate_wording import rule_in_words
from evalkit.report.markup import View, cases, collapsed, tag, view
from evalkit.report.style import tabulate
from evalkit.report.summary import records
from evalkit.report.wording import row_in_words
from evalkit.results import Results

_MOST_ROWS = 200  # of one candidate's table


def chart(ax: Any) -> Markup | None:
    """A chart's Axes as a part of a view, so that the notebook does not show it again."""
    import matplotlib.pyplot as plt

    if not ax.has_data():
        return None
    figure = ax.figure
    image = as_svg(figure) or ""
    plt.close(figure)
    return tag("figure", Markup(inline_svg(image)))


def table(run: Results, frame: pd.DataFrame, most: int = 8) -> View | None:
    """Show one of a run's frames as a table for each candidate, with links to the tickets behind each row.

    Only the best candidate's table is open.

    Parameters
    ----------
    run : Run
        The run to describe.
    frame : DataFrame
        Rows of `run.metrics()`, `labels()`, `confusions()` or `weak_slices()`, in the order to show them.
    most : int, default 8
        The rows after so many are a click away.

    Returns
    -------
    View or None
        None if the frame is empty.

    Examples
    --------
    >>> run = evalkit.run(evalkit.show.example("tickets"), quiet=True)
    >>> "1 ticket missed" in evalkit.show.table(run, run.labels()).data
    True
    """
    if frame.empty:
        return None
    sizes = frame["candidate"].value_counts()
    kept = with_tickets(run, best_first(run, frame.groupby("candidate").head(_MOST_ROWS)))
    if "label" in kept:  # on a phone, the first column is a row's title
        kept = kept[["label", *kept.columns.drop("label")]]
    has_one_field = "field" in frame and frame["field"].nunique() == 1
    hide = ("candidate", "field") if has_one_field else ("candidate",)
    parts: list[Any] = []
    for name in kept["candidate"].unique():
        found = [tabulate(kept[kept["candidate"] == name], most, hide=hide)]
        if sizes[name] > _MOST_ROWS:
            found.append(tag("small", f"The first {_MOST_ROWS} of {sizes[name]:,} rows are listed."))
        parts.append(collapsed(who(run, name), found, opened=not parts) if len(run.candidates) > 1 else found)
    leaves_out_held_out = any(column in frame for column in ("label", "expected", "slice"))
    return view(parts, open_only(run) if leaves_out_held_out else None)


def open_only(run: Results) -> Markup | None:
    """The note under figures that leave the held-out cases out."""
    hidden = len(run._stored.hidden)
    if not hidden:
        return None
    total = len(run._stored.cases)
    words = f"These figures count only the {total - hidden:,} open cases of {total:,}"
    return tag("p.soft", f"{words}, so they differ from the rates and gates above.")


def failing(run: Results, rates: pd.DataFrame) -> View | None:
    """Count the tickets that fail each of some rates. On a page, each count leads to its tickets.

    Parameters
    ----------
    run : Run
        The run to describe.
    rates : DataFrame
        Rows of `run.metrics()`, with or without `by`.

    Returns
    -------
    View or None
        None if no ticket fails.

    Examples
    --------
    >>> run = evalkit.run(evalkit.show.example("tickets"), quiet=True)
    >>> "7 tickets failed" in evalkit.show.failing(run, run.metrics().query("metric == 'passed'")).data
    True
    """
    keys = slice_keys(rates)
    if not keys or rates["metric"].nunique() > 1:
        keys.append("metric")
    names = list(rates["candidate"].unique())
    counts: dict[str, dict[str, Markup]] = {}  # by a row's title and the candidate
    for row in records(with_tickets(run, rates)):
        is_overall = keys == ["metric"] and row["metric"] == "passed"
        title = "in all" if is_overall else row_in_words(row, keys)
        cells = counts.setdefault(title, {})
        if row.get("ids"):
            tickets = plural(len(row["ids"]), "open ticket" if run._stored.hidden else "ticket")
            about = "failed" if is_overall else f"counting against “{title}”"
            cells[row["candidate"]] = cases(markup.figure(f"{tickets} failed"), row["ids"], row["candidate"], about)

    rows = [
        [markup.breakable(title), *(cells.get(name, "none failed") for name in names)]
        for title, cells in counts.items()
        if cells
    ]
    rules = [
        tag("small", tag("b", name), f": {rule_in_words(rule)}.")
        for name, rule in run._stored.config.never.items()
        if name in set(rates["metric"])
    ]
    if not rows and not rules:
        return None
    header = ["Which tickets?", *(who(run, name) for name in names)]
    return view(markup.table(header, rows) if rows else None, rules)


def agreement(run: Results) -> View | None:
    """Show each candidate's F1, MCC and kappa for each label field, a click away.

    Parameters
    ----------
    run : Run
        The run to describe.

    Returns
    -------
    View or None
        None if no field has two different references, since the scores then say nothing.

    Examples
    --------
    >>> run = evalkit.run(evalkit.show.example("tickets"), quiet=True)
    >>> "Agreement beyond chance (kappa)" in evalkit.show.agreement(run).data
    True
    """
    results = run.summary()["candidates"]
    tables = []
    for field in run._stored.config.fields("label"):
        if run._stored.all_trials[f"expected_{field}"].dropna().map(str).nunique() < 2:
            continue
        rows = []
        for name, result in results.items():
            scores = result["labels"][field]
            shown = scores.get("multilabel") or {key: scores[key] for key in AGREEMENT}
            rows.append({"candidate": name, **shown})
        tables += [tag("h3", field), tabulate(best_first(run, pd.DataFrame(rows)))]
    key = (
        "1 is perfect; for MCC and kappa 0 is chance. Only cases with one reference count. Where a ticket has one "
        "label, errors and invalid labels form one more class, with an F1 of 0, so even one lowers macro F1."
    )
    return view(collapsed("Agreement scores", tables, tag("small", key))) if tables else None
