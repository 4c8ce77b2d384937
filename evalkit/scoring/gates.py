"""Applies the gates to each candidate. Nothing unknown passes."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from evalkit.formatting import exact_percent, exact_points, plural, points
from evalkit.scoring.changes import baseline_differences, deselected
from evalkit.scoring.intervals import RATE_KEYS, Metric, Numbers, cases_needed, paired, pass_j, pass_j_by_case, rate
from evalkit.scoring.judges import calibration_of, distrust
from evalkit.scoring.metrics import by_candidate, corrected_rate, per_case, tally
from evalkit.store.baseline import Baseline
from evalkit.store.manifest import JudgeUsed
from evalkit.suite.case import Case, describe_where, selected
from evalkit.suite.config import CLEARS, Gate
from evalkit.suite.validation import PASS_J

_COLUMNS = ["candidate", "gate", "result", "rule", *RATE_KEYS, "cases", "reason", "more_cases", "blocking"]
_WORST_FIRST = ("fail", "inconclusive", "pass")
PLAIN_REASONS = {"pass": "it meets the bar", "fail": "it misses the bar"}
Figure = Callable[[float], Metric]  # of the scale: how many times as many cases


@dataclass
class Outcome:
    result: str
    reason: str
    figure: Metric | None = None
    blocking: Numbers = field(default_factory=lambda: np.empty(0, int))  # the cases that count against it
    more_cases: int | None = None


def worst(results: Iterable[str]) -> str | None:
    return min(results, key=_WORST_FIRST.index, default=None)


def describe(gate: Gate) -> str:
    ((kind, bar),) = gate.bars.items()
    words = f"{kind.replace('_', ' ')} {exact_percent(bar)}"
    if kind == "max_drop":
        words = f"falls by at most {exact_points(bar)} points"
    where = f" where {describe_where(gate.where)}" if gate.where else ""
    return f"{gate.metric} {words}{where}{', with confidence' if gate.confident else ''}"


def _wants_few(gate: Gate) -> bool:
    return gate.at_most is not None or gate.below is not None


def _hanging_on(unknown: Numbers, what: str, figure: Metric | None = None) -> Outcome:
    reason = f"it depends on how {plural(int(unknown.sum()), what)} would have turned out"
    return Outcome("inconclusive", reason, figure)


def _clears(gate: Gate, figure: Metric) -> str:
    ((kind, bar),) = gate.bars.items()
    test, bar = (operator.ge, -bar) if kind == "max_drop" else (CLEARS[kind], bar)
    ends = {test(figure[end], bar) for end in (("low", "high") if gate.confident else ("value",))}
    return "inconclusive" if len(ends) > 1 else "pass" if True in ends else "fail"


def _decide(gate: Gate, figure: Figure, cases: int) -> Outcome:
    result = _clears(gate, figure(1))
    if result != "inconclusive":
        reason, value, (bar,) = PLAIN_REASONS[result], abs(figure(1)["value"]), gate.bars.values()
        if gate.confident:
            reason = f"its whole interval {'meets' if result == 'pass' else 'misses'} the bar"
        elif value != bar and abs(float(points(value)) - bar * 100) < 0.51:
            reason = f"before rounding, at {exact_percent(round(value, 6))}, {reason}"
        return Outcome(result, reason)
    needed = cases_needed(cases, lambda scale: _clears(gate, figure(scale)) != "inconclusive")
    more = None if needed is None else needed - cases
    advice = f"about {plural(more, 'more case')}" if more else "no likely number of cases"
    return Outcome(result, f"its interval straddles the bar; at this rate {advice} would settle it", more_cases=more)


def gates(
    trials: pd.DataFrame,
    cases: list[Case],
    rules: Mapping[str, Gate],
    *,
    partial: str | None,
    baselines: Mapping[str, tuple[Baseline, Baseline]],
    judges: Mapping[str, JudgeUsed],
) -> pd.DataFrame:
    """A row for each candidate and gate. `baselines` has, for a candidate, the baseline and its own results."""
    rows = []
    for candidate, own in by_candidate(trials).items():
        keeper = _Gatekeeper(own, cases, partial, baselines.get(candidate), judges)
        for name, gate in rules.items():
            outcome = keeper.apply(name, gate)
            rows.append(
                {
                    "candidate": candidate,
                    "gate": name,
                    "result": outcome.result,
                    "rule": describe(gate),
                    **(outcome.figure or {}),
                    "reason": outcome.reason,
                    "more_cases": outcome.more_cases,
                    "blocking": [cases[i].id for i in outcome.blocking.tolist()],
                }
            )
    whole_numbers = dict.fromkeys(("of", "cases", "more_cases"), "Int64")
    return pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(RATE_KEYS, float) | whole_numbers)


@dataclass
class _Gatekeeper:
    trials: pd.DataFrame  # one candidate's
    cases: list[Case]
    partial: str | None  # why the run cannot decide anything
    baselines: tuple[Baseline, Baseline] | None
    judges: Mapping[str, JudgeUsed]

    def __post_init__(self) -> None:
        self.k = len(self.trials) // len(self.cases)
        self.passes = per_case(self.trials, self.trials["passed"])
        self.errors = per_case(self.trials, ~self.trials["completed"])

    def apply(self, name: str, gate: Gate) -> Outcome:
        cases = np.flatnonzero(selected(self.cases, gate.where))
        match = PASS_J.fullmatch(gate.metric)
        sign, j = (match[1], int(match[2])) if match else ("@", 1)
        if j > self.k:
            return Outcome("inconclusive", f"it needs {j} trials a case, and the run has {self.k}")
        counted = tally(self.trials, "passed" if match else gate.metric).iloc[cases]
        count, of, unknown, requested = counted.to_numpy().T
        figure = pass_j(count, self.k, sign, j) if match else rate(count, of)
        if self.partial:
            return Outcome("inconclusive", self.partial, figure)
        if not requested.any():
            return Outcome("inconclusive", "it selects no case", figure)
        if gate.max_drop is not None:
            return self._drop(name, gate, cases, sign, j)
        if gate.metric in self.judges and (reason := distrust(self.judges[gate.metric])):
            return Outcome("inconclusive", reason, figure)
        if match:
            outcome = self._per_case(gate, cases, sign, j)
            count, requested = pass_j_by_case(count, self.k, sign, j), 1
        else:
            outcome = self._tallied(gate, cases, counted)
        outcome.figure = outcome.figure or figure
        if outcome.result != "pass" and not len(outcome.blocking):
            outcome.blocking = cases[count + unknown > 0 if _wants_few(gate) else count < requested]
        return outcome

    def _per_case(self, gate: Gate, cases: Numbers, sign: str, j: int) -> Outcome:
        def decide(passes: Numbers) -> Outcome:
            return _decide(gate, lambda scale: pass_j(passes, self.k, sign, j, scale), len(cases))

        passes, errors = self.passes[cases], self.errors[cases]
        outcome = decide(passes)
        if _wants_few(gate) and errors.any() and decide(passes + errors).result != outcome.result:
            return _hanging_on(errors, "errored trial")
        return outcome

    def _tallied(self, gate: Gate, cases: Numbers, counted: pd.DataFrame) -> Outcome:
        name, errors = gate.metric, self.errors[cases]
        count, _, unknown, of = counted.to_numpy().T
        calibration = calibration_of(self.judges[name]) if name in self.judges else None
        what = "unreadable verdict" if calibration else "errored or unreadable trial"
        # These count an error as a failure, which would help under an upper bar.
        if _wants_few(gate) and (calibration or name in ("passed", "abstention", "in_scope")):
            unknown, what = unknown + errors * (of > 0), "errored or unreadable trial"

        def decide(more: Numbers) -> Outcome:
            """With so many more of each case's trials counted."""

            def figure(scale: float) -> Metric:
                if not calibration:
                    return rate(count + more, of, scale)
                found = corrected_rate(counted, errors, calibration, scale) or {}
                return {key: min(round(end + int(more.sum()) / int(of.sum()), 12), 1) for key, end in found.items()}

            if not figure(1):
                return Outcome("inconclusive", "the judge is no better than chance")
            outcome = _decide(gate, figure, int((of > 0).sum()))
            outcome.figure = figure(1) if calibration else None
            return outcome

        outcome = decide(0 * count)
        if unknown.any() and decide(unknown).result != outcome.result:
            return _hanging_on(unknown, what, outcome.figure)
        retried = per_case(self.trials, self.trials["retried"] & self.trials["completed"])[cases]
        if name == "completed" and retried.any():
            first = decide(-retried)
            if worst([first.result, outcome.result]) != outcome.result:
                reason = f"before errors were retried, {first.reason}"
                blocking = cases[count - retried < of]
                return Outcome(first.result, reason, rate(count - retried, of), blocking, first.more_cases)
        return outcome

    def _drop(self, name: str, gate: Gate, cases: Numbers, sign: str, j: int) -> Outcome:
        if not self.baselines:
            return Outcome("inconclusive", "there is no baseline; give one with --baseline")
        before, now = self.baselines
        found = baseline_differences(before, now)
        # Taking a case's flag or group away would take its fall out of the gate's sight.
        out_of_sight = deselected(before, now, found.same).get(f"gates.{name}", [])
        if lost := len(found.removed) + len(found.changed) + len(out_of_sight):
            return Outcome("inconclusive", f"{plural(lost, 'case')} of the baseline changed or went missing")
        if j > before.k:
            return Outcome("inconclusive", f"it needs {j} trials a case, and the baseline has {before.k}")
        cases = np.array([i for i in cases.tolist() if self.cases[i].id in before.cases], int)
        if not len(cases):
            return Outcome("inconclusive", "it selects no case of the baseline")
        old = pass_j_by_case(np.array([before.cases[self.cases[i].id].passes for i in cases]), before.k, sign, j)
        gaps = pass_j_by_case(self.passes[cases], self.k, sign, j) - old
        outcome = _decide(gate, lambda scale: paired(gaps, scale=scale), len(cases))
        outcome.figure = paired(gaps)
        if outcome.result != "pass":
            outcome.blocking = cases[gaps < -1e-12]
        return outcome
