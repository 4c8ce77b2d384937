"""Single cases: the unsteady ones, those on which candidates differ, and the failures."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup

from evalkit import formatting
from evalkit.analyse.tables import worst_first
from evalkit.report.markup import View, joined, mark, said, table, tag, view
from evalkit.report.parts import Page, answer_in_brief, case_name, raw, reference
from evalkit.report.rows import searchable
from evalkit.results import Run
from evalkit.scoring.intervals import Numbers
from evalkit.scoring.scores import NO, UNKNOWN, YES

_MOST_CASES = 40
_MARKS = {YES: mark("pass", ""), NO: mark("fail", ""), UNKNOWN: mark("inconclusive", "")}


def _listed(page: Page, cases: Numbers, names: list[str], tickets: bool, file: str) -> Markup:
    run = page.run
    first = sorted(cases.tolist(), key=lambda i: not run.cases[i].critical)[:_MOST_CASES]
    multiple = run.scores[names[0]].scorer.multiple
    rows = [
        [
            case_name(run.cases[i]),
            *[said(run.cases[i].ticket, most=1000)] * tickets,
            reference(run.cases[i], multiple),
            *(page.answers(name, i) for name in names),
        ]
        for i in first
    ]
    header = ["Case", *["Ticket"] * tickets, "Reference", *map(page.who, names)]
    rest = (
        tag("small", f"The first {len(first)} are listed. All are in tables/{file}.")
        if cases[len(first) :].size
        else None
    )
    return joined([table(header, rows, "stack.wide" if len(names) < 4 else "stack.wide.dense", most=5), rest])


def unsteady_cases(run: Run, *, tickets: bool = True) -> View | None:
    page = Page(run)

    def section(name: str) -> Any:
        passes = page.run.rates[name].passes[page.run.shown]
        cases = page.run.shown[(passes > 0) & (passes < page.run.k)]
        finding = tag("p", f"{formatting.plural(len(cases), 'case')} passed on some tries and failed on others.")
        return [finding, _listed(page, cases, [name], tickets, "cases.csv")] if len(cases) else None

    sections = page.each(section)
    return view(sections) if sections else None


def disagreements(run: Run, *, tickets: bool = True) -> View | None:
    """The cases that one candidate passes more often than another."""
    page = Page(run)
    passes = np.array([rates.passes[page.run.shown] for rates in page.run.rates.values()])
    if not len(cases := page.run.shown[passes.min(0) != passes.max(0)]):
        return None
    among = formatting.plural(passes.shape[1], "case" if page.run.is_shown.all() else "open case")
    finding = f"They differ on {len(cases):,} of {among}."
    if hopeless := int((passes.max(0) == 0).sum()):
        finding += f" On another {hopeless:,}, every candidate always fails."
    return view(tag("p", finding), _listed(page, cases, list(page.results), tickets, "cases.csv"))


def failures(run: Run, *, tickets: bool = True) -> View | None:
    """Every trial that did not pass, worst first. A case's equal trials share a row."""
    page = Page(run)
    inner, several = page.run, len(page.results) > 1
    failing = {name: worst_first(inner, name).tolist() for name in page.ranked}
    total = sum(int((inner.k - inner.rates[name].passes[cases]).sum()) for name, cases in failing.items())
    hidden = sum(int((inner.k - rates.passes[~inner.is_shown]).sum()) for rates in inner.rates.values())
    held_out = f" {formatting.plural(hidden, 'more failed trial')} on held-out cases cannot be shown." if hidden else ""
    if not total:
        return view(tag("p", "No trial of an open case failed." + held_out)) if hidden else None

    def rows() -> Iterator[Any]:
        for name, index in _fair_share(failing):
            for row in _rows(page, name, index, tickets):
                yield inner.cases[index].id, name, [row[0], *[page.who(name)] * several, *row[1:]]

    header = [
        "Case",
        *["Candidate"] * several,
        *["Ticket"] * tickets,
        "Reference",
        "Output or error",
        *page.config.check_names,
    ]
    shown = searchable(header, rows(), "tables/failures.csv, in the run's folder")
    words = f"{formatting.plural(total, 'trial')} did not pass. Each candidate's worst come first."
    key = "✓ holds · ✗ fails · ? cannot be known · – does not apply. A case's id is a link to its rows."
    return view(tag("p", words + held_out), shown, tag("small", key))


def _fair_share(failing: dict[str, list[int]], most: int = 1500) -> list[tuple[str, int]]:
    """Each candidate's worst cases before any one's long tail, which may not fit on the page."""
    share = most // len(failing)
    return [(name, i) for part in (slice(share), slice(share, None)) for name in failing for i in failing[name][part]]


def _rows(page: Page, name: str, index: int, tickets: bool) -> Iterator[list[Any]]:
    run, scores, case = page.run, page.run.scores[name], page.run.cases[index]
    outcomes: Counter[tuple[Markup, ...]] = Counter()
    for j in np.flatnonzero(~scores.passed[index]).tolist():
        position = index * run.k + j
        output = raw(run, name, position) if tickets else joined(answer_in_brief(run, name, position))
        marks = (
            _MARKS[states[index, j]] if scores.applies[c][index] else Markup("–") for c, states in scores.checks.items()
        )
        outcomes[(output, *marks)] += 1
    wanted = [
        reference(case, scores.scorer.multiple),
        " ",
        tag("small.why", case.rationale) if tickets and case.rationale else None,
    ]
    for (output, *checks), count in outcomes.items():
        times = tag("small", f"{count} of {run.k} trials") if run.k > 1 else None
        yield [case_name(case), *[said(case.ticket, most=None)] * tickets, wanted, [output, times], *checks]
