"""Which labels a candidate gets right, and what it mistakes for what."""

from functools import partial
from typing import Any

from markupsafe import Markup

from evalkit import formatting
from evalkit.analyse.label_tables import Confusions
from evalkit.analyse.summary import Summary
from evalkit.report.markup import View, case_links, figure, joined, rate, table, tag, view
from evalkit.report.parts import Page, heading
from evalkit.results import Run

_MATRIX_LABELS = 10
_MOST_LABELS = 200
_AGREEMENT = {"weighted_f1": "Weighted F1", "macro_f1": "Macro F1", "mcc": "MCC", "kappa": "Kappa"}


def _fields(page: Page) -> list[str]:
    """With one label in the references, these views would only repeat the pass rate."""
    shown = [page.run.cases[i].expected for i in page.run.shown.tolist()]
    fields = page.config.fields("label")
    return [field for field in fields if len({str(expected[field]) for expected in shown if field in expected}) > 1]


def labels(run: Run) -> View | None:
    """Agreement with the references, and precision and recall for each label."""
    page = Page(run)

    def agreement(field: str, key: str, result: Summary) -> Markup:
        value = result["labels"][field][key]
        return figure("–" if value is None else f"{value:.2f}")

    def per_label(field: str, name: str) -> Markup | None:
        found, colour = Confusions(page.run, name, field), page.colours[name]
        rates = [(label, found.recall(label), found.precision(label)) for label in found.labels]
        rates.sort(key=lambda row: row[1]["value"] if row[1]["of"] else 2)
        header = [
            "Label, weakest first",
            heading("Recall", "found, of those that are"),
            heading("Precision", "right, of those given"),
        ]
        rows = [
            [label, rate(recall, colour), rate(precision, colour)] for label, recall, precision in rates[:_MOST_LABELS]
        ]
        rest = tag("small", "The rest are in tables/labels.csv.") if rates[_MOST_LABELS:] else None
        return joined([table(header, rows, most=8), rest]) if rows else None

    parts = [
        [
            tag("h3", field),
            page.table({title: partial(agreement, field, key) for key, title in _AGREEMENT.items()}),
            page.each(partial(per_label, field)),
        ]
        for field in _fields(page)
    ]
    key = "1 is perfect; for MCC and kappa 0 is chance. Only cases with one reference count. Errors and invalid labels "
    key += "form one more class, with an F1 of 0, so even one of them lowers macro F1."
    return view(page.open_only("Recall and precision count"), parts, tag("small", key)) if parts else None


def confusions(run: Run) -> View | None:
    """The confusion matrix with errors in it, or the top confusions where labels are many."""
    page = Page(run)

    def one(field: str, name: str) -> Any:
        found = Confusions(page.run, name, field)
        if not (mistakes := found.mistakes()):
            return None
        truth, answer, count = mistakes[0]
        finding = tag(
            "p", f"Commonest in {field}: “{truth}” came back as “{answer}” in {formatting.plural(count, 'trial')}."
        )
        if len(found.labels) <= _MATRIX_LABELS:
            return tag("div", finding, _matrix(found))
        rows = [[t, a, f"{n:,}", case_links(found.ids[t, a], 4)] for t, a, n in mistakes[:10]]
        rest = (
            f"The top {len(rows)} of {formatting.plural(len(mistakes), 'confusion')}. All are in tables/confusions.csv."
        )
        return tag("div", finding, table(["Reference", "Answer", "Trials", "Cases"], rows), tag("small", rest))

    def section(name: str) -> Markup | None:
        parts = [part for field in fields if (part := one(field, name))]
        return tag("div.row", parts) if parts else None

    fields = _fields(page)
    sections = page.each(section)
    return view(page.open_only("These figures count"), sections) if sections else None


def _matrix(found: Confusions) -> Markup:
    def cell(truth: str, answer: str) -> Markup:
        count = found.counts[truth, answer]
        strength = 0.12 + 0.43 * count / found.recall(truth)["of"] if count else 0
        colour = "86,180,233" if truth == answer else "213,94,0"
        return tag("div.cell", f"{count:,}" if count else "·", style=f"background:rgba({colour},{strength:.2f})")

    rows = [[truth, *(cell(truth, answer) for answer in found.answers)] for truth in found.references]
    return table(["reference ↓ answer →", *found.answers], rows, "matrix")
