"""How far judges agree with their references."""

import math
from typing import Any

import numpy as np

from evalkit import formatting
from evalkit.analyse.summary import Summary, recall
from evalkit.errors import EvalkitError, not_one_of
from evalkit.metrics.kappa import kappa_interval
from evalkit.metrics.labels import references
from evalkit.report import charts
from evalkit.report.markup import View, figure, said, tag, view
from evalkit.report.parts import Page, case_name, heading, metric
from evalkit.report.rows import searchable
from evalkit.results import Run


def _labels(page: Page, positive: object) -> tuple[str, str, str]:
    """The field of verdicts, its positive label and its negative one."""
    pairs = {
        name: f.allowed for name, f in page.config.fields("label").items() if len(f.allowed) == 2 and not f.multiple
    }
    if not pairs:
        raise EvalkitError(f"{page.config.name} has no field with just two labels, so it is not a judge's suite.")
    for field, labels in pairs.items():
        if str(positive) in labels:
            return field, str(positive), labels[1 - labels.index(str(positive))]
    raise EvalkitError(not_one_of("positive", str(positive), next(iter(pairs.values()))) + " Set that parameter.")


def _agreement(page: Page, name: str, field: str, yes: str, no: str) -> Summary:
    run, scores = page.run, page.run.scores[name]
    truths = np.array(references(scores, field), object)
    known = (truths == yes) | (truths == no)
    positives, negatives = ((scores.labels[field][known] == label).sum(1) for label in (yes, no))
    low, high = kappa_interval(truths[known] == yes, positives, negatives, run.k)
    value = page.results[name]["labels"][field]["kappa"]
    return {
        "sensitivity": recall(run, name, field, yes, run.every),
        "specificity": recall(run, name, field, no, run.every),
        "kappa": "–"
        if value is None
        else f"{value:.2f} ({min(low, value):.2f} to {max(high, value):.2f})".replace("-", "−"),
        "unreadable": int((run.k - positives - negatives).sum()),
    }


def _finding(name: str, found: Summary) -> tuple[str, str]:
    rates = found["sensitivity"], found["specificity"]
    if not all(rate["of"] for rate in rates):
        return "inconclusive", f"{name} cannot be assessed: the references need examples of both verdicts."
    lead = sum(rate["value"] for rate in rates) - 1  # Youden's J
    if lead <= 1e-12:
        return "fail", f"{name} is useless: its verdicts are no better than chance."
    if lead <= math.hypot(*(rate["value"] - rate["low"] for rate in rates)):
        return "inconclusive", f"{name} is not shown to be better than chance."
    return "none", f"{name} is better than chance, with a kappa of {found['kappa']}."


def judge_agreement(run: Run, *, positive: object = "pass") -> View:
    """Sensitivity, specificity and kappa, with intervals."""
    page = Page(run)
    field, yes, no = _labels(page, positive)
    found = {name: _agreement(page, name, field, yes, no) for name in page.results}
    page.results = {name: result | found[name] for name, result in page.results.items()}
    columns: dict[Any, Any] = {
        heading("Sensitivity", f"says “{yes}” where that is right"): lambda result: result["sensitivity"],
        heading("Specificity", f"says “{no}” where that is right"): lambda result: result["specificity"],
        heading("Kappa", "0 is chance, 1 is perfect"): lambda result: figure(result["kappa"]),
        heading("Raw agreement", "flatters a lopsided set"): metric("passed"),
        "Unreadable": lambda result: result["unreadable"],
    }
    if page.config.gates:
        columns["Its gates"] = lambda result: result["verdict"]
    sides = [side for side in ("sensitivity", "specificity") if found[page.ranked[0]][side]["of"]]
    rows = {side: [charts.dot(found[name][side], name) for name in found] for side in sides}
    best = max(found, key=lambda name: sum(found[name][side]["value"] for side in sides))
    title = (
        f"{best} has the highest sensitivity and specificity together"
        if len(found) > 1
        else _finding(best, found[best])[1]
    )
    doubt = "These references were not labelled by people, so no gate will trust a judge that is calibrated on them."
    return view(
        [tag(f"div.banner.minor.{tone}", words) for tone, words in map(_finding, found, found.values())],
        tag("div.banner.caution", doubt) if page.config.labelled_by != "people" else None,
        page.table(columns),
        charts.intervals(title, rows, page.colours, "agreement with the references") if rows else None,
    )


def judge_mistakes(run: Run, *, positive: object = "pass") -> View | None:
    """The cases on which a judge and the reference disagree, those that most judges miss first."""
    page = Page(run)
    field, inner = _labels(page, positive)[0], page.run
    truths = references(inner.scores[page.ranked[0]], field)
    wrong = {
        i: sum(label != truths[i] for scores in inner.scores.values() for label in scores.labels[field][i])
        for i in inner.shown.tolist()
        if truths[i] is not None
    }
    if not (cases := sorted((i for i in wrong if wrong[i]), key=lambda i: -wrong[i])):
        return None
    rows = (
        (
            inner.cases[i].id,
            "",
            [
                case_name(case := inner.cases[i]),
                said(case.ticket, most=None),
                [str(truths[i]), " ", tag("small", case.rationale)],
                *(page.answers(name, i) for name in page.results),
            ],
        )
        for i in cases
    )
    return view(
        tag(
            "p",
            f"At least one judge disagrees with the reference on {len(cases):,} of {formatting.plural(len(wrong), 'case')}.",
        ),
        searchable(["Case", "What was judged", "Reference", *page.results], rows, "run.failures()", page=10),
    )
