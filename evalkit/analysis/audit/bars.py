"""Gates and rules that select nothing, or that this many cases cannot meet."""

import operator
from collections.abc import Iterator
from itertools import compress

import numpy as np

from evalkit.analysis.audit.findings import Auditor, Finding
from evalkit.formatting import exact_percent, listing, percent, plural, points
from evalkit.scoring.intervals import cases_needed, paired, wilson
from evalkit.suite.case import describe_where, selected
from evalkit.suite.config import ABSTENTION_METRICS, CLEARS, Gate
from evalkit.suite.validation import PASS_J


def gates(auditor: Auditor) -> Iterator[Finding]:
    for name, rule in auditor.config.never.items():
        if not any(selected(auditor.cases, rule.where)):
            message = (
                f"[never.{name}]: where {describe_where(rule.where)} selects no case, so it can never "
                "fail. Correct it, or add such cases."
            )
            yield Finding("empty_selection", "problem", message, [])
    unproven = []
    for name, gate in auditor.config.gates.items():
        ((kind, bar),) = gate.bars.items()
        match, n = PASS_J.fullmatch(gate.metric), _gate_cases(auditor, gate)
        needed = _needed(kind, bar, n) if n else None
        if not n:
            where = f" where {describe_where(gate.where)}" if gate.where else ""
            message = (
                f"[gates.{name}]: {gate.metric}{where} selects no case, so it can never pass. Correct "
                "it, or add such cases."
            )
            yield Finding("empty_selection", "problem", message, [])
        elif match and int(match[2]) > auditor.config.trials:
            message = (
                f"[gates.{name}]: {gate.metric} needs {match[2]} trials a case, and the suite has "
                f"{auditor.config.trials}. Raise `trials`, or run with -k {match[2]}."
            )
            yield Finding("unreachable_gate", "problem", message, [])
        elif (kind, bar) in (("above", 1), ("below", 0)):
            message = f"[gates.{name}]: no rate is {kind} {exact_percent(bar)}. Use at_least or at_most."
            yield Finding("unreachable_gate", "problem", message, [])
        elif gate.confident and needed != n:
            best = _best(kind, n)
            reach = f"a fall of {points(best)} points" if kind == "max_drop" else percent(best)
            remedy = f"It needs at least {needed:,} cases" if needed else "No number of cases is enough"
            message = (
                f"[gates.{name}] is confident, but on {plural(n, 'case')} even "
                f"{'an unchanged' if kind == 'max_drop' else 'a perfect'} result has an interval that "
                f"reaches {reach}, against a bar of {exact_percent(bar)}. {remedy}; or ease the bar, or "
                "drop `confident`."
            )
            yield Finding("unreachable_gate", "problem", message, [])
        elif needed and needed > n and kind != "max_drop":
            unproven.append(f"{name} has {plural(n, 'case')} and needs {needed:,} for {exact_percent(bar)}")
    if unproven:
        message = (
            f"{plural(len(unproven), 'gate')} can pass, but even a perfect score would leave the bar "
            f"inside its interval: {listing(unproven)}. Add cases before you read a pass as a promise "
            "about other tickets."
        )
        yield Finding("unproven_gate", "note", message, [])


def _gate_cases(auditor: Auditor, gate: Gate) -> int:
    cases = list(compress(auditor.cases, selected(auditor.cases, gate.where)))
    if rule := auditor.config.never.get(gate.metric):
        return sum(selected(cases, rule.where))
    if (name := auditor.config.abstain_field) and gate.metric in ABSTENTION_METRICS:
        abstaining = sum(case.expected.get(name) == auditor.config.output[name].abstention for case in cases)
        return abstaining if gate.metric == "abstention" else len(cases) - abstaining
    return len(cases)


def _best(kind: str, n: float) -> float:
    """The end of the interval that faces the bar, when nothing fails."""
    if kind == "max_drop":
        return float(paired(np.zeros(1), scale=n)["high"])
    return wilson(1, n)[0] if kind in ("at_least", "above") else wilson(0, n)[1]


def _needed(kind: str, bar: float, n: int) -> int | None:
    return cases_needed(n, lambda scale: CLEARS.get(kind, operator.le)(_best(kind, n * scale), bar))
