"""A metric's counts for each case. Every rate and gate starts from these, since the case is the unit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit.core import metrics
from evalkit.core.load.selection import Positions
from evalkit.core.metrics import Counts, Mask, Scope
from evalkit.core.score.intervals import Figure, Numbers, rate


@dataclass(frozen=True)
class Tally:
    """For each of one candidate's cases, how many of its trials play each part in a rate. See `metrics.Counts`."""

    count: Numbers
    of: Numbers
    requested: Numbers
    unknown: Numbers
    doubtful: Numbers
    left_out: Numbers  # the unknown trials that are not in `of`
    errors: Numbers

    def of_cases(self, cases: Positions | slice) -> "Tally":
        return Tally(**{part: numbers[cases] for part, numbers in vars(self).items()})

    def rate(self) -> Figure:
        return rate(self.count, self.of)


def per_case(trials: pd.DataFrame, holds: Mask) -> Numbers:
    """Return, for each of one candidate's cases, in how many of its trials something holds."""
    first_trials = np.flatnonzero(trials["trial"].to_numpy() == 1)
    return np.add.reduceat(np.asarray(holds, bool), first_trials, dtype=int)


def case_tally(trials: pd.DataFrame, name: str) -> Tally:
    """Return the tally of a rate on one candidate's trials. That of pass@j or pass^j counts passes."""
    metric = metrics.lookup(name, trials)
    assert metric.counts, f"{name} is no rate"
    return tally_of(trials, metric.counts(trials), metric.scope)


def tally_of(trials: pd.DataFrame, counts: Counts, scope: Scope = Scope.ALL) -> Tally:
    """Sum up, case by case, the part that each of one candidate's trials plays in a rate."""
    in_scope = _in_scope(trials, scope)
    first_trials = np.flatnonzero(trials["trial"].to_numpy() == 1)

    def by_case(holds: Mask) -> Numbers:
        return np.add.reduceat(in_scope & np.asarray(holds, bool), first_trials, dtype=int)

    return Tally(
        count=by_case(counts.counted),
        of=by_case(counts.of),
        requested=by_case(counts.requested),
        unknown=by_case(counts.unknown),
        doubtful=by_case(counts.doubtful),
        left_out=by_case(np.logical_and(counts.unknown, np.logical_not(counts.of))),
        errors=by_case(~trials["completed"].to_numpy()),
    )


def _in_scope(trials: pd.DataFrame, scope: Scope) -> Numbers:
    if scope is Scope.ALL:
        return np.ones(len(trials), bool)
    should_abstain = trials["should_abstain"].to_numpy()
    return should_abstain if scope is Scope.SHOULD_ABSTAIN else ~should_abstain


def cases_against(trials: pd.DataFrame, name: str) -> Numbers:
    """Return whether each of one candidate's cases keeps a rate from being perfect."""
    metric = metrics.lookup(name, trials)
    tally = case_tally(trials, name)
    if metric.lower_is_better:
        return tally.count > 0
    misses: Numbers = tally.of - tally.count
    if metric.tries and not metric.tries.always:
        return misses >= metric.tries.j
    return misses > 0
