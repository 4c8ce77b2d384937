"""What each value of `abstain_below` would give.

A threshold leaves a trial only two fates: its answer is kept, or it is withheld. So with the trials sorted by
confidence, raising the threshold withholds them one by one, and running sums give every threshold's figures at once.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from evalkit import formatting
from evalkit.analysis.labels import agreement_from_terms, agreement_terms
from evalkit.core.load.config import Config
from evalkit.core.load.values import is_number, listed
from evalkit.core.score.costs import charged, prices_of
from evalkit.core.score.frame_columns import TEXT
from evalkit.core.score.intervals import Numbers, effective_size, wilson
from evalkit.core.score.rates import by_candidate
from evalkit.errors import EvalkitError, quoted

_ROUND_THRESHOLDS = np.arange(21) / 20
_RATES = ("coverage", "precision", "accuracy", "abstention_accuracy", "in_scope_accuracy", "weighted_f1", "mcc")
_COLUMNS: dict[str, Any] = {
    "candidate": TEXT,
    **dict.fromkeys(("threshold", *_RATES), float),
    **dict.fromkeys(("answered", "answered_right", "trials"), int),
    "chosen": bool,
    "note": TEXT,
    **dict.fromkeys(("coverage_low", "coverage_high", "precision_low", "precision_high", "cost"), float),
}


def thresholds(
    trials: pd.DataFrame, config: Config, *, at: Iterable[float] | None = None, precision: float = 0.9
) -> pd.DataFrame:
    """Return a row for each candidate with a confidence and each threshold.

    The thresholds are those of `at`, or else every confidence that the candidate stated and 0, 0.05 ... 1.
    `chosen` marks the lowest that reaches `precision`.
    """
    asked = listed(at)
    check_fraction("precision", precision)
    for threshold in asked:
        check_fraction("at", threshold)

    tables = []
    for name, own in with_confidence(trials):
        steps = np.append(own["confidence"].dropna(), _ROUND_THRESHOLDS) if at is None else asked
        table = _sweep(own, config, np.unique(np.array(steps, float))).assign(candidate=name, chosen=False, note="")
        precise_enough = table.index[table["precision"] >= precision]
        if len(precise_enough):
            lowest = precise_enough[0]
            table.loc[lowest, "chosen"] = True
            table.loc[lowest, "note"] = _flattery_note(table.loc[lowest], config)
        tables.append(table)
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return whole.reindex(columns=list(_COLUMNS)).astype(_COLUMNS)


def check_fraction(option: str, value: Any) -> None:
    """Raise unless an option's value is a number from 0 to 1."""
    if not (is_number(value) and 0 <= value <= 1):
        raise EvalkitError(f"{option} {quoted(value)} is not a number from 0 to 1. Write 90% as 0.9.")


def with_confidence(trials: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return each candidate that ever stated a valid confidence, with all its trials."""
    if "confidence" not in trials:
        return []
    return [(name, own) for name, own in by_candidate(trials).items() if own["confidence"].notna().any()]


def short_numbers(threshold: float) -> Iterator[float]:
    """Yield numbers from 0 to 1 beside a threshold, those with fewest digits first, and last the threshold itself."""
    for digits in range(2, 16):
        for step in (0, 1, -1):
            nearby = round(float(threshold) + step / 10**digits, digits)
            yield min(max(nearby, 0.0), 1.0)
    yield float(threshold)


def threshold_text(threshold: float) -> str:
    """Return all the digits of a threshold, since a rounded one would select other answers."""
    return np.format_float_positional(threshold, trim="-")


def cost_fates(trials: pd.DataFrame, config: Config) -> tuple[Numbers, Numbers]:
    """Return what each trial costs if its answer is kept, and how much more if it is withheld."""
    abstains_anyway = trials["completed"] & ~trials["answered_if_kept"]
    if_kept = charged(trials, config, trials["passed_if_kept"], abstains_anyway)
    return if_kept, prices_of(config).handoff - if_kept


def _flattery_note(row: Any, config: Config) -> str:
    precision = {
        "count": row["answered_right"],
        "of": row["answered"],
        "value": row["precision"],
        "low": row["precision_low"],
        "high": row["precision_high"],
    }
    note = (
        f"Chosen on these same cases, so its precision of {formatting.rate(precision)} flatters it. "
        "Confirm it on other cases."
    )
    if config.checks:
        note += " The suite's own checks keep their stored results at every threshold."
    return note


def _sweep(trials: pd.DataFrame, config: Config, steps: Numbers) -> pd.DataFrame:
    """Return one candidate's figures at each of the thresholds, which are sorted."""
    sweep = _Sweep(trials, steps)
    trials = sweep.trials
    # An unreadable output is a wrong answer. An error is no answer, but stays among the trials.
    answered = trials["answered_if_kept"].to_numpy()
    right = answered & trials["passed_if_kept"].to_numpy()
    every = np.ones(len(trials), bool)
    should_abstain = trials["should_abstain"].to_numpy() if config.abstain_field else ~every

    coverage = sweep.rate(count=answered, of=every, of_if_withheld=every)
    precision = sweep.rate(count=right, of=answered, of_if_withheld=~every)
    agreement = sweep.agreement(config)
    return pd.DataFrame(
        {
            "threshold": steps,
            "answered": precision["of"],
            "answered_right": precision["count"],
            "trials": len(trials),
            "coverage": coverage["value"],
            "coverage_low": coverage["low"],
            "coverage_high": coverage["high"],
            "precision": precision["value"],
            "precision_low": precision["low"],
            "precision_high": precision["high"],
            "accuracy": sweep.accuracy(every),
            "abstention_accuracy": sweep.accuracy(should_abstain),
            "in_scope_accuracy": sweep.accuracy(~should_abstain),
            "weighted_f1": _without_noise(agreement["weighted_f1"]),
            "mcc": agreement["mcc"],
            "cost": sweep.cost(config) if config.costs else np.nan,
        }
    )


def _without_noise(values: Numbers) -> Numbers:
    """Running sums leave noise in the last digits, and sometimes -0.0."""
    return np.round(values, 12) + 0.0


class _Sweep:
    """One candidate's trials in the order in which a rising threshold withholds them.

    Each method returns a value for each threshold.
    """

    def __init__(self, trials: pd.DataFrame, steps: Numbers) -> None:
        self.trials = trials.sort_values("confidence")  # NaN goes last, and is never below a threshold
        self._withheld = np.searchsorted(self.trials["confidence"], steps)  # how many, at each threshold
        self._case, _ = pd.factorize(self.trials["id"])

    def _total(self, if_kept: Numbers, change_if_withheld: Numbers) -> Numbers:
        running: Numbers = np.cumsum(np.concatenate([[if_kept.sum()], change_if_withheld]))
        return running[self._withheld]

    def accuracy(self, among: Numbers) -> Numbers:
        if_kept = (self.trials["passed_if_kept"] & among).to_numpy(int)
        if_withheld = (self.trials["passed_if_withheld"] & among).to_numpy(int)
        passes = self._total(if_kept, if_withheld - if_kept)
        return passes / (int(among.sum()) or np.nan)

    def cost(self, config: Config) -> Numbers:
        if_kept, change = cost_fates(self.trials, config)
        return _without_noise(self._total(if_kept, change) / len(self.trials))

    def rate(self, count: Numbers, of: Numbers, of_if_withheld: Numbers) -> dict[str, Numbers]:
        """Return a rate with its interval. A withheld trial never counts, but may stay in the denominator."""

        def terms(count: Numbers, of: Numbers) -> Numbers:
            fraction = count / np.maximum(of, 1)
            return np.array([count, of, of > 0, fraction, fraction**2])

        if_kept = np.column_stack([count, of]).astype(int)
        if_withheld = np.column_stack([np.zeros(len(of)), of_if_withheld]).astype(int)
        by_case = pd.DataFrame(if_kept).groupby(self._case).sum().to_numpy()
        sums = _running_sums(by_case, self._case, if_withheld - if_kept, terms)
        counts, ofs, cases, fractions, squares = sums[:, self._withheld]
        trials = np.where(ofs > 0, ofs, np.nan)
        value = counts / trials
        low, high = wilson(value, effective_size(cases, trials, fractions, squares))
        return {"count": counts.astype(int), "of": ofs.astype(int), "value": value, "low": low, "high": high}

    def agreement(self, config: Config) -> dict[str, Any]:
        """Return F1 and the like on the field that abstains, over the trials that have a single reference."""
        reference, kept, instead = self._label_numbers(config)
        size = max(reference.max(), kept.max(), instead.max()) + 1
        counts = reference > 0
        by_label = np.column_stack(
            [
                np.bincount(reference, weights=counts, minlength=size),
                np.bincount(kept, weights=counts, minlength=size),
                np.bincount(kept, weights=counts & (kept == reference), minlength=size),
            ]
        )
        # Withholding a trial is two changes: the label that it gave loses it, and the abstention gains it.
        label = np.column_stack([kept, instead]).ravel()
        given = np.outer(counts, [-1, 1]).ravel()
        hits = np.where(label == reference.repeat(2), given, 0)
        changes = np.column_stack([np.zeros_like(given), given, hits])
        sums = _running_sums(by_label, label, changes, agreement_terms)
        return agreement_from_terms(sums[:, 2 * self._withheld])

    def _label_numbers(self, config: Config) -> Numbers:
        """Return each trial's reference, its label if kept and its label if withheld, as numbers. 0 is no label."""
        field = config.abstain_field or next(iter(config.fields("label")))
        is_multiple = field in config.multiple_fields

        def comparable(reference: Any) -> Any:
            if not isinstance(reference, list):
                return reference
            return tuple(reference) if is_multiple else None  # a choice of labels is no single reference

        references = pd.Series(list(map(comparable, self.trials[f"expected_{field}"])), dtype=object)
        kept = self.trials[f"proposed_{field}"].astype(object)
        instead = self.trials[f"withheld_{field}"].astype(object)
        numbers, _ = pd.factorize(pd.concat([references, kept, instead]))  # what is missing gets -1
        return np.asarray(numbers + 1).reshape(3, -1)


def _running_sums(tallies: Numbers, groups: Numbers, changes: Numbers, terms: Callable[..., Numbers]) -> Numbers:
    """Return sums over groups, before any change and after each one: a row for each term, a column for each moment.

    `tallies` has a row for each group, and `terms` turns its columns into what is summed. Each row of `changes`
    is added to the tally of one group, which `groups` names. Only that group's terms then need working out again.
    """
    after = tallies[groups] + pd.DataFrame(changes).groupby(groups).cumsum().to_numpy()
    before = after - changes
    at_first = terms(*tallies.T).sum(axis=1)
    moves = terms(*after.T) - terms(*before.T)
    return np.cumsum(np.column_stack([at_first, moves]), axis=1)
