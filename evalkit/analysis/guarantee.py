"""The lowest threshold whose precision is proven for new tickets, not merely reached on these.

The method is Learn then Test (Angelopoulos et al. 2021). Going down from the highest confidence, each threshold is
tested against the claim that its precision is only the target, and the walk stops at the first that is not proven.
One unlucky mistake near the top would end it at once, so there are three starts, which share the risk. A walk that
reaches the next start hands its share on (the fallback procedure of Wiens 2003).
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalkit.analysis.promises import Targets, answers_with, checked_targets, is_under, precision_target
from evalkit.analysis.thresholds import check_fraction, cost_fates, short_numbers, threshold_text, with_confidence
from evalkit.core.load.config import OTHER_LABELS, Config
from evalkit.core.score.frame_columns import TEXT
from evalkit.core.score.intervals import Numbers, rate
from evalkit.formatting import exact_percent, percent, plural

RISK = 0.05  # of a broken promise
_STARTS = 3
_MOST_CASES = 1_000_000
_FIGURES = ("coverage", "coverage_low", "coverage_high", "precision", "precision_low", "precision_high", "cost")
_COLUMNS: dict[str, Any] = {
    "candidate": TEXT,
    **dict.fromkeys(("target", "threshold", *_FIGURES), float),
    **dict.fromkeys(("answered", "answered_right", "trials", "cases", "errors", "cases_needed"), "Int64"),
}


def guarantee(trials: pd.DataFrame, config: Config, precision: float | Targets | None = None) -> pd.DataFrame:
    """Return a row for each candidate with a confidence: its proven `threshold` and its figures, or `cases_needed`.

    With a target for each label there is a row for each candidate and `label`, and each holds by itself.
    """
    if isinstance(precision, Mapping | pd.Series):
        return _guarantee_by_label(trials, config, checked_targets(dict(precision), config))
    target = precision_target(config) if precision is None else precision
    check_fraction("precision", target)
    rows = []
    for name, own in with_confidence(trials):
        row = _promise(own, target)
        if config.costs and row["threshold"] is not None:
            row["cost"] = _costs_at(own, config, row["threshold"]).mean()
        rows.append({"candidate": name, **row})
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _guarantee_by_label(trials: pd.DataFrame, config: Config, targets: Targets) -> pd.DataFrame:
    rows = []
    for name, own in with_confidence(trials):
        for label, target in targets.items():
            row = _promise(answers_with(own, config, label, targets), target)
            if config.costs and row["threshold"] is not None:
                # Like coverage, it is the row's part of the whole, so that the rows add up.
                costs = _costs_at(own, config, row["threshold"])
                row["cost"] = costs[is_under(own, config, label, targets)].sum() / len(own)
            rows.append({"candidate": name, "label": label, **row})
    columns = {"candidate": TEXT, "label": TEXT} | _COLUMNS
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def _promise(trials: pd.DataFrame, target: float) -> dict[str, Any]:
    """Return the threshold that one candidate's answers prove, with its figures or else the cases that it needs."""
    first_trials = trials.drop_duplicates("id")
    confidence, right = first_answers(first_trials)
    threshold = proven_threshold(confidence, right, target)
    row = {
        "target": target,
        "threshold": threshold,
        "trials": len(trials),
        "cases": len(first_trials),
        "errors": (~first_trials["completed"]).sum(),
    }
    if threshold is None:
        return row | {"cases_needed": _cases_needed(confidence, right, target, len(first_trials))}
    return row | _figures_at(trials, threshold)


def _figures_at(trials: pd.DataFrame, threshold: float) -> dict[str, Any]:
    answered = trials["answered_if_kept"] & ~(trials["confidence"] < threshold)  # a missing confidence is never below
    case, _ = pd.factorize(trials["id"])
    answers = np.bincount(case, weights=answered)
    coverage = rate(answers, np.bincount(case))
    precision = rate(np.bincount(case, weights=answered & trials["passed_if_kept"]), answers)
    figures = {"answered": precision["of"], "answered_right": precision["count"]}
    for name, figure in {"coverage": coverage, "precision": precision}.items():
        figures |= {name: figure["value"], f"{name}_low": figure["low"], f"{name}_high": figure["high"]}
    return figures


def _costs_at(trials: pd.DataFrame, config: Config, threshold: float) -> Numbers:
    if_kept, change = cost_fates(trials, config)
    return np.where(trials["confidence"] < threshold, if_kept + change, if_kept)


def first_answers(trials: pd.DataFrame) -> tuple[Numbers, Numbers]:
    """Return the confidence of each case's first answer, and whether it is right.

    A case's other trials are not independent of its first, so they prove nothing more.
    """
    first = trials.drop_duplicates("id")
    # An error might have been a wrong answer at any confidence, and crashing must not prove anything.
    answers = first[first["answered_if_kept"] | ~first["completed"]]
    return answers["confidence"].to_numpy(float), answers["passed_if_kept"].to_numpy(bool)


# The proof


class _Steps(NamedTuple):
    """Each stated confidence from the highest down, and what a threshold there would keep."""

    confidence: Numbers
    answers: Numbers
    wrong: Numbers


def _steps(confidence: Numbers, right: Numbers) -> _Steps:
    # No threshold withholds an answer that has no valid confidence.
    confidence = np.nan_to_num(confidence, nan=1.0)
    negated, step_of_answer = np.unique(-confidence, return_inverse=True)
    answers = np.bincount(step_of_answer).cumsum()
    wrong = np.bincount(step_of_answer, weights=~right).cumsum()
    return _Steps(-negated, answers, wrong)


def proven_threshold(confidence: Numbers, right: Numbers, target: float) -> float | None:
    """Return the lowest threshold that independent answers prove to be as precise as the target, or None.

    It has as few digits as keep it proven and keep 99% of its answers.
    """
    steps = _steps(confidence, right)
    if not len(steps.answers) or target == 1:
        return None
    proven = _proven(steps, target)
    if not proven.any():
        return None
    lowest = np.flatnonzero(proven)[-1]

    def serves(threshold: float) -> bool:
        step = np.count_nonzero(steps.confidence >= threshold) - 1
        return bool(step >= 0 and proven[step] and steps.answers[step] >= 0.99 * steps.answers[lowest])

    return next(filter(serves, short_numbers(steps.confidence[lowest])))


def _proven(steps: _Steps, target: float) -> Numbers:
    """Return whether each step is proven, by a walk from each start to the next."""
    p_values = _p_values(steps.answers, steps.wrong, target)
    starts = _starts(steps.answers, target)
    ends = [*starts[1:], len(p_values)]
    proven = np.zeros(len(p_values), bool)
    risk = 0.0
    for start, end in zip(starts, ends, strict=True):
        risk += RISK / len(starts)
        proven[start:end] = np.logical_and.accumulate(p_values[start:end] <= risk)
        if not proven[end - 1]:
            risk = 0.0  # a walk that stops has spent its share
    return proven


def _p_values(answers: Numbers, wrong: Numbers, target: float) -> Numbers:
    """Return the binomial chance of so few wrong answers if the precision were the target. Counts need not be whole."""
    from scipy.special import betainc  # slow to import

    chance: Numbers = betainc(answers - wrong, wrong + 1, target)
    return np.where(wrong < answers, chance, 1.0)


def _starts(answers: Numbers, target: float, scale: float = 1) -> Numbers:
    """Return the steps where walks begin: at the fewest answers that could prove the target, and at two larger numbers.

    They depend on the confidences alone, never on which answers are right.
    """
    fewest = 1.0
    if target:
        fewest = max(math.log(RISK / _STARTS) / math.log(target), 1) / scale
    most = answers[-1]
    if most < fewest:
        return np.array([len(answers) - 1])
    sizes = fewest * (most / fewest) ** (np.arange(_STARTS) / _STARTS)  # each a fixed multiple of the one before
    return np.unique(np.searchsorted(answers, sizes))


def _cases_needed(confidence: Numbers, right: Numbers, target: float, cases: int) -> int | None:
    """Return about how many cases would prove some threshold, if the further ones behaved just like these."""
    steps = _steps(confidence, right)
    if not len(steps.answers) or target == 1:
        return None
    needed = cases
    while needed < _MOST_CASES:
        needed = _next_round_number(needed)
        scale = needed / cases
        starts = _starts(steps.answers, target, scale)
        p_values = _p_values(steps.answers[starts] * scale, steps.wrong[starts] * scale, target)
        if (p_values <= RISK / len(starts)).any():
            return needed
    return None


def _next_round_number(number: int) -> int:
    """Return the next number that has only two digits that count: 99, 100, 110 ... 990, 1000, 1100."""
    step = int(10 ** max(len(str(number)) - 2, 0))
    return (number // step + 1) * step


# The words


def guarantee_sentence(row: Mapping[Any, Any]) -> str:
    """Return a row of `guarantee` in words."""
    wrong = exact_percent(1 - row["target"])
    label = row.get("label")
    queue = "the other labels" if label == OTHER_LABELS else label
    if not pd.isna(row["threshold"]):
        routed = f"{percent(row['coverage'])} of tickets" + (f" to {queue}" if label else "")
        return (
            f"At a confidence of {threshold_text(row['threshold'])} or more it can route {routed}, "
            f"and with {percent(1 - RISK)} confidence at most {wrong} of those go wrong."
        )
    threshold = f"threshold for {queue}" if label else "threshold"
    sentence = f"With {plural(row['cases'], 'case')}, no {threshold} can be proven to keep mistakes to {wrong} or less."
    if row["errors"]:
        noun = "error" if label in (None, OTHER_LABELS) else "errored or unreadable trial"
        sentence += f" That counts {plural(row['errors'], noun)} as wrong."
    if pd.isna(row["cases_needed"]):
        return f"{sentence} More cases like these are unlikely to change that."
    cases = "cases of all kinds" if label else "cases"
    return f"{sentence} About {row['cases_needed']:,} {cases} in total may be enough, if the results stay the same."
