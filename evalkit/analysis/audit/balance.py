"""Whether the references are settled, and spread widely enough for a score to mean something."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress

from evalkit.analysis.audit.findings import Auditor, Finding
from evalkit.errors import quoted
from evalkit.formatting import listing, percent, plural, points
from evalkit.scoring.intervals import wilson
from evalkit.suite.case import Case, selected
from evalkit.suite.config import CLEARS, Gate
from evalkit.suite.validation import PASS_J
from evalkit.suite.values import as_list, as_text

FEW = 10  # with fewer cases, one of them moves a score by more than ten points


def unconfirmed(auditor: Auditor) -> Iterator[Finding]:
    if cases := [case for case in auditor.cases if case.unconfirmed]:
        message = (
            f"Nobody has signed off the reference of {auditor.count(cases)}, yet each counts in the "
            "scores. Have the policy's owner decide, then remove `unconfirmed`."
        )
        yield Finding("unconfirmed", "note", message, auditor.ids(cases))


def small_slices(auditor: Auditor) -> Iterator[Finding]:
    if (n := len(auditor.cases)) < 5 * FEW:
        message = (
            f"The suite has {plural(n, 'case')}, so one case moves every score by {points(1 / n)} "
            "points or more. Add cases before you compare close candidates."
        )
        yield Finding("small_suite", "note", message, [])
    groups = defaultdict(list)
    for case in auditor.cases:
        if case.group:
            groups[case.group].append(case)
    yield from _small(auditor, "small_group", "groups", groups)
    for name, field in auditor.config.fields("label").items():
        labels = defaultdict(list)
        for case in auditor.cases:
            for label in as_list(case.expected.get(name, [])):
                labels[label].append(case)
        yield from _small(auditor, "small_label", "labels" if name == "label" else f"{name} labels", labels)
        if unused := [quoted(label) for label in field.allowed if label not in labels]:
            message = (
                f"No case has {name} {listing(unused)}, so a candidate that never gives it loses "
                "nothing. Add cases for each."
            )
            yield Finding("unused_label", "note", message, [])


def _small(auditor: Auditor, finding: str, noun: str, slices: dict[str, list[Case]]) -> Iterator[Finding]:
    small = sorted(((name, c) for name, c in slices.items() if len(c) < FEW), key=lambda item: len(item[1]))
    parts = [
        f"{quoted(name)} ({plural(len(cases), 'case')}, {points(1 / len(cases))} points)"
        for name, cases in small
        if auditor.shown(cases)
    ]
    if hidden := len(small) - len(parts):
        parts.append(f"{hidden:,} with only held-out cases")
    if small:
        message = (
            f"One case swings the score of {len(small):,} of {len(slices):,} {noun} by over "
            f"{points(1 / FEW)} points: {listing(parts)}. Bring each to {FEW} cases or more."
        )
        yield Finding(finding, "note", message, auditor.ids(case for _, cases in small for case in cases))


def commonest_answer(auditor: Auditor) -> Iterator[Finding]:
    multiple = auditor.config.multiple_fields

    def satisfying(case: Case, name: str) -> list[str]:
        reference = case.expected.get(name)
        return [] if reference is None else [as_text(reference)] if name in multiple else as_list(reference)

    # Chosen among the open cases, so that it is no held-out case's reference.
    choosers, answer = auditor.shown(auditor.cases) or auditor.cases, {}
    for name in auditor.config.fields("label"):
        if uses := Counter(label for case in choosers for label in satisfying(case, name)):
            answer[name] = uses.most_common(1)[0][0]
            choosers = [c for c in choosers if name not in c.expected or answer[name] in satisfying(c, name)]
    right = [all(answer.get(name) in satisfying(case, name) for name in case.expected) for case in auditor.cases]
    what = " and ".join(f"{name} {quoted(label)}" for name, label in answer.items())
    message = (
        f"Always answering {what if auditor.shown(auditor.cases) else 'the commonest label'} matches "
        f"{sum(right):,} of {plural(len(right), 'case')} ({percent(sum(right) / len(right))})."
    )
    met = {
        name: _meets(gate, list(compress(right, selected(auditor.cases, gate.where))))
        for name, gate in auditor.config.gates.items()
        if gate.metric in ("passed", "label_match", "abstention", "in_scope") or PASS_J.fullmatch(gate.metric)
    }
    if met and all(met.values()):
        message += (
            f" That meets every gate on right answers ({listing(met)}). Raise the bar, or add a gate "
            "for the rarer labels."
        )
    elif all(right):
        message += " So these cases cannot tell a classifier from a constant. Add cases with other labels."
    else:
        message += " A candidate has shown nothing until it beats that."
    yield Finding("commonest_answer", "problem" if met and all(met.values()) else "note", message, [])


def _meets(gate: Gate, right: list[bool]) -> bool:
    ((kind, bar),) = gate.bars.items()
    if not right or kind == "max_drop" or gate.metric in ("abstention", "in_scope"):  # unknown is not met
        return False
    value = sum(right) / len(right)
    return all(CLEARS[kind](end, bar) for end in (wilson(value, len(right)) if gate.confident else [value]))
