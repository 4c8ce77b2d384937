"""Applies gates to one candidate. Nothing unknown passes."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from evalkit import formatting
from evalkit.gates.pairing import Pairing
from evalkit.metrics.tallies import Metrics
from evalkit.scoring.intervals import Metric, Numbers, cases_needed, paired, pass_j, pass_j_by_case, rate
from evalkit.scoring.scores import Scores
from evalkit.store.calibration import JudgeCalibration
from evalkit.suite.case import describe_where, selected
from evalkit.suite.config import CLEARS, Gate
from evalkit.suite.validation import PASS_J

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
    words = f"{kind.replace('_', ' ')} {formatting.exact_percent(bar)}"
    if kind == "max_drop":
        words = f"falls by at most {formatting.exact_points(bar)} points"
    where = f" where {describe_where(gate.where)}" if gate.where else ""
    return f"{gate.metric} {words}{where}{', with confidence' if gate.confident else ''}"


def _wants_few(gate: Gate) -> bool:
    return gate.at_most is not None or gate.below is not None


def _hanging_on(unknown: Numbers, what: str, figure: Metric | None = None) -> Outcome:
    reason = f"it depends on how {formatting.plural(int(unknown.sum()), what)} would have turned out"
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
        elif value != bar and abs(float(formatting.points(value)) - bar * 100) < 0.51:
            reason = f"before rounding, at {formatting.exact_percent(round(value, 6))}, {reason}"
        return Outcome(result, reason)
    needed = cases_needed(cases, lambda scale: _clears(gate, figure(scale)) != "inconclusive")
    more = None if needed is None else needed - cases
    advice = f"about {formatting.plural(more, 'more case')}" if more else "no likely number of cases"
    return Outcome(result, f"its interval straddles the bar; at this rate {advice} would settle it", more_cases=more)


@dataclass
class Gatekeeper:
    scores: Scores
    metrics: Metrics
    partial: str | None  # why the run cannot decide anything
    pairing: Pairing | None  # with the baseline
    calibrations: dict[str, JudgeCalibration | None]
    distrust: dict[str, str | None]

    def apply(self, gate: Gate) -> Outcome:
        cases = np.flatnonzero(selected(self.scores.scorer.cases, gate.where))
        match = PASS_J.fullmatch(gate.metric)
        sign, j = (match[1], int(match[2])) if match else ("@", 1)
        if j > self.metrics.k:
            return Outcome("inconclusive", f"it needs {j} trials a case, and the run has {self.metrics.k}")
        figure = self.metrics.one(gate.metric, cases)
        if self.partial:
            return Outcome("inconclusive", self.partial, figure)
        if not len(cases) or not (match or self.metrics.tallies[gate.metric].requested[cases].any()):
            return Outcome("inconclusive", "it selects no case", figure)
        if gate.max_drop is not None:
            return self._drop(gate, cases, sign, j)
        if match:
            outcome = self._per_case(gate, cases, sign, j)
            count, of, unknown = pass_j_by_case(self.metrics.passes[cases], self.metrics.k, sign, j), 1, 0
        else:
            outcome = self._tallied(gate, cases)
            count, _, unknown, of = (numbers[cases] for numbers in self.metrics.tallies[gate.metric])  # type: ignore[assignment]
        outcome.figure = outcome.figure or figure
        if outcome.result != "pass" and not self.distrust.get(gate.metric) and not len(outcome.blocking):
            outcome.blocking = cases[count + unknown > 0 if _wants_few(gate) else count < of]
        return outcome

    def _per_case(self, gate: Gate, cases: Numbers, sign: str, j: int) -> Outcome:
        def decide(passes: Numbers) -> Outcome:
            return _decide(gate, lambda scale: pass_j(passes, self.metrics.k, sign, j, scale), len(cases))

        passes, errors = self.metrics.passes[cases], self.metrics.errors[cases] * _wants_few(gate)
        outcome = decide(passes)
        if errors.any() and decide(passes + errors).result != outcome.result:
            return _hanging_on(errors, "errored trial")
        return outcome

    def _tallied(self, gate: Gate, cases: Numbers) -> Outcome:
        name = gate.metric
        count, _, unknown, of = (numbers[cases] for numbers in self.metrics.tallies[name])
        if reason := self.distrust.get(name):
            return Outcome("inconclusive", reason)
        calibration = self.calibrations.get(name)
        what = "unreadable verdict" if calibration else "errored or unreadable trial"
        # These count an error as a failure, which would help under an upper bar.
        if _wants_few(gate) and (calibration or name in ("passed", "abstention", "in_scope")):
            unknown, what = unknown + self.metrics.errors[cases] * (of > 0), "errored or unreadable trial"

        def decide(more: Numbers) -> Outcome:
            """With so many more of each case's trials counted."""

            def figure(scale: float) -> Metric:
                if not calibration:
                    return rate(count + more, of, scale)
                found = self.metrics.corrected(name, calibration, cases, scale) or {}
                return {key: min(round(end + int(more.sum()) / int(of.sum()), 12), 1) for key, end in found.items()}

            if not figure(1):
                return Outcome("inconclusive", "the judge is no better than chance")
            outcome = _decide(gate, figure, int((of > 0).sum()))
            outcome.figure = figure(1) if calibration else None
            return outcome

        outcome = decide(0 * count)
        if unknown.any() and decide(unknown).result != outcome.result:
            return _hanging_on(unknown, what, outcome.figure)
        if name == "completed" and (retried := (self.scores.retried & self.scores.completed)[cases].sum(1)).any():
            first = decide(-retried)
            if worst([first.result, outcome.result]) != outcome.result:
                reason = f"before errors were retried, {first.reason}"
                blocking = cases[count - retried < of]
                return Outcome(first.result, reason, rate(count - retried, of), blocking, first.more_cases)
        return outcome

    def _drop(self, gate: Gate, cases: Numbers, sign: str, j: int) -> Outcome:
        if not (pairing := self.pairing):
            return Outcome("inconclusive", "there is no baseline; give one with --baseline")
        # Taking a case's flag or group away would take its fall out of the gate's sight.
        rules = [f"gates.{name}" for name, other in self.scores.scorer.config.gates.items() if other is gate]
        released = [id for rule in rules for id in pairing.released.get(rule, [])]
        if lost := len(pairing.removed) + len(pairing.changed) + len(released):
            return Outcome("inconclusive", f"{formatting.plural(lost, 'case')} of the baseline changed or went missing")
        if j > pairing.a.k:
            return Outcome("inconclusive", f"it needs {j} trials a case, and the baseline has {pairing.a.k}")
        before, every = pairing.a.cases, self.scores.scorer.cases
        cases = np.array([i for i in cases.tolist() if every[i].id in before], int)
        if not len(cases):
            return Outcome("inconclusive", "it selects no case of the baseline")
        old = pass_j_by_case(np.array([before[every[i].id].passes for i in cases]), pairing.a.k, sign, j)
        gaps = pass_j_by_case(self.metrics.passes[cases], self.metrics.k, sign, j) - old
        outcome = _decide(gate, lambda scale: paired(gaps, scale=scale), len(cases))
        outcome.figure = paired(gaps)
        if outcome.result != "pass":
            outcome.blocking = cases[gaps < -1e-12]
        return outcome
