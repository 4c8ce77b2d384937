"""One ticket, its quotes marked, with every candidate's trials side by side."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

import pandas as pd
from markupsafe import Markup

from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.tables import NOT_MADE
from evalkit.formatting import clip
from evalkit.report import markup
from evalkit.report.markup import facts, fold, joined, mark, said, table, tag
from evalkit.report.parts import case_flags, check_faults
from evalkit.scoring.reading import output_text
from evalkit.store.folder import is_completed
from evalkit.suite.values import as_text
from evalkit.workbench.filters import spoken


def marked(ticket: str, quotes: Iterable[Any] = ()) -> Markup:
    covered = bytearray(len(ticket))
    for quote in quotes:
        if isinstance(quote, str) and (at := ticket.find(quote)) >= 0:
            covered[at : at + len(quote)] = b"\1" * len(quote)
    parts, at = [], 0
    for is_quote, run in groupby(covered):
        piece = ticket[at : (at := at + len(list(run)))]
        parts.append(tag("mark", piece) if is_quote else joined(piece))
    return tag("div.said.ticket", parts, dir="auto")


def case_view(run: Evaluation, index: int, quoted_by: list[str]) -> Markup:
    case, colours = run.cases[index], markup.colours(run.candidates)
    quotes = [
        (run.scores[name].scorer.read(trial.output) or {}).get(field)
        for name in quoted_by
        for trial in run.stored.recorded[name].at[index * run.k : (index + 1) * run.k]
        if trial and is_completed(trial)
        for field in run.config.fields("quote")
    ]
    about = [f"{key}={clip(as_text(value), 60)}" for key, value in {"group": case.group, **case.meta}.items() if value]
    references = [
        [f"{field}: ", tag("b", spoken(label, " + " if run.config.output[field].multiple else " or ")), " "]
        for field, label in case.expected.items()
    ]
    trials: dict[str, list[Markup]] = {
        markup.who(name, colours[name]): [_trial(run, name, index, j) for j in range(run.k)] for name in run.candidates
    }
    return joined(
        [
            tag("h3", case.id, case_flags(case), " ", tag("span.soft", " · ".join(about))),
            marked(case.ticket, quotes),
            tag("p", tag("span.soft", "Reference "), references, tag("small", case.rationale)),
            _side_by_side(trials),
        ]
    )


def _side_by_side(trials: dict[str, list[Markup]]) -> Markup:
    """A table for each candidate, so that those that do not fit move to the next line."""
    return tag("div.candidates", (table([who], [[cell] for cell in cells], "trials") for who, cells in trials.items()))


def _trial(run: Evaluation, name: str, index: int, j: int) -> Markup:
    scores, trial = run.scores[name], run.stored.recorded[name].at[index * run.k + j]
    if not trial or not is_completed(trial):
        return joined([mark("fail", "error"), said((trial and trial.error) or NOT_MADE, "error", 500)])
    answer = ", ".join(spoken(labels[index, j]) for labels in scores.labels.values())
    answer = answer if scores.readable[index, j] else "unreadable output"
    failed = check_faults(scores, (index, j))
    values = scores.scorer.read(trial.output) or {}
    rest = [
        f"{field} {value:.2f}" if isinstance(value, float) else f"{field}: {clip(as_text(value), 160)}"
        for field in scores.scorer.others
        if (value := values.get(field)) is not None
    ]
    return joined(
        [
            mark("fail" if failed else "pass", answer),
            tag("small.error", failed) if failed else None,
            tag("small", " · ".join(rest)),
            fold(tag("span.soft", "raw output"), said(output_text(trial.output), "code")) if failed else None,
        ]
    )


def tried_view(ticket: str, tried: pd.DataFrame, quote_fields: Iterable[str]) -> Markup:
    def cell(row: dict[Any, Any]) -> Markup:
        if isinstance(row["error"], str):
            return joined([mark("fail", "error"), said(row["error"], "error", 500)])
        failed = [key.removeprefix("check_") for key, value in row.items() if key.startswith("check_") and not value]
        given = {key[7:]: clip(as_text(v), 500) for key, v in row.items() if key.startswith("output_") and v == v}
        return joined(
            [
                facts(given) if any(given.values()) else None,
                [mark("fail", f"fails {', '.join(failed)}"), said(output_text(row["output"]), "code")]
                if failed
                else None,
            ]
        )

    quotes = [quote for field in quote_fields for quote in tried[f"output_{field}"]]
    trials = {row["candidate"]: [cell(row)] for row in tried.to_dict("records")}
    return joined([marked(ticket, quotes), _side_by_side(trials)])
