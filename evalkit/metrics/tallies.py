"""What each metric counts, case by case."""

from typing import NamedTuple

import numpy as np

from evalkit.metrics.judges import corrected
from evalkit.scoring.intervals import Metric, Numbers, pass_j, rate
from evalkit.scoring.scores import UNKNOWN, YES, Scores
from evalkit.store.calibration import JudgeCalibration
from evalkit.suite.validation import PASS_J


class Tally(NamedTuple):
    count_: Numbers
    of: Numbers
    unknown: Numbers  # errored or unreadable trials that might have counted
    requested: Numbers  # `of`, with the errored trials


def tally(scores: Scores, name: str) -> Tally:
    k = scores.passed.shape[1]
    none, every = np.zeros(len(scores.passed), int), np.full(len(scores.passed), k)
    if name in scores.checks:
        states, applies = scores.checks[name], scores.applies[name]
        counts = (states == YES).sum(1), scores.completed.sum(1), (states == UNKNOWN).sum(1), every
        return Tally(*(numbers * applies for numbers in counts))
    if name in scores.verdicts:
        return Tally((scores.verdicts[name] == YES).sum(1), every, (scores.verdicts[name] == UNKNOWN).sum(1), every)
    scope = {"abstention": scores.must_abstain, "in_scope": ~scores.must_abstain}
    if name == "false_abstention":
        of, wrong = every * scope["in_scope"], ~scores.may_abstain
        return Tally((scores.abstained == YES).sum(1) * wrong, of, (scores.abstained == UNKNOWN).sum(1) * wrong, of)
    counted = scope.get(name, True)
    count = (scores.completed if name == "completed" else scores.passed).sum(1) * counted
    return Tally(count, every * counted, none, every * counted)


class Metrics:
    """One candidate's metrics, on any of its cases."""

    def __init__(self, scores: Scores) -> None:
        config = scores.scorer.config
        self.k = config.trials
        self.names = [
            *config.metric_names,
            *(f"pass{sign}{j}" for sign in "@^" for j in range(1, self.k + 1)),
        ]
        self.tallies = {name: tally(scores, name) for name in (*config.metric_names, *scores.verdicts)}
        self.passes = self.tallies["passed"].count_
        self.errors = self.k - self.tallies["completed"].count_

    def one(self, name: str, cases: Numbers, scale: float = 1) -> Metric:
        if match := PASS_J.fullmatch(name):
            return pass_j(self.passes[cases], self.k, match[1], int(match[2]), scale)
        return rate(self.tallies[name].count_[cases], self.tallies[name].of[cases], scale)

    def corrected(self, judge: str, known: JudgeCalibration, cases: Numbers, scale: float = 1) -> Metric | None:
        _, of, unreadable, _ = self.tallies[judge]
        graded = rate((of - unreadable - self.errors)[cases], of[cases], scale)
        return corrected(self.one(judge, cases, scale), known.sensitivity, known.specificity, graded)

    def all(self, cases: Numbers) -> dict[str, Metric]:
        return {name: self.one(name, cases) for name in self.names}
