"""What each value of `abstain_below` would give. A trial has only two fates, so two scorings cover them all."""

import math
from collections import Counter
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from evalkit import formatting
from evalkit.analyse.evaluation import Evaluation
from evalkit.errors import EvalkitError, quoted
from evalkit.metrics.labels import references
from evalkit.scoring.checks import Label, Scorer, is_confidence
from evalkit.scoring.intervals import Numbers, rate
from evalkit.scoring.scores import YES, Scores, score_trials
from evalkit.store.folder import is_completed

_RATES = ("coverage", "precision", "accuracy", "abstention_accuracy", "in_scope_accuracy", "weighted_f1", "mcc")
_COLUMNS: dict[str, Any] = {
    "candidate": "str",
    **dict.fromkeys(("threshold", *_RATES), float),
    **dict.fromkeys(("answered", "answered_right", "trials"), int),
    "chosen": bool,
    "note": "str",
}


def scored_at(run: Evaluation, name: str, abstain_below: float | None) -> Scores:
    if abstain_below == run.config.candidates[name].abstain_below:
        return run.scores[name]
    scorer = Scorer(run.config, run.cases, abstain_below)
    return score_trials(scorer, run.stored.recorded[name], run.stored.checked[name])


def confidences(run: Evaluation, name: str) -> Numbers:
    """A row for each shown case and a column for each trial; NaN where there is no valid confidence."""
    scorer, found = run.scores[name].scorer, np.full(len(run.cases) * run.k, np.nan)
    for at, trial in enumerate(run.stored.recorded[name].at if scorer.confidence else ()):
        if trial and is_completed(trial):
            value = (scorer.reader.read(trial.output) or {}).get(scorer.confidence)
            found[at] = value if is_confidence(value) else np.nan
    return found.reshape(-1, run.k)[run.shown]


def thresholds(
    run: Evaluation, candidate: str | None = None, *, at: Iterable[float] | None = None, precision: float = 0.9
) -> pd.DataFrame:
    asked = None if at is None else list(at) if isinstance(at, Iterable) and not isinstance(at, str) else [at]
    for option, value in [("precision", precision), *(("at", value) for value in asked or ())]:
        if not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise EvalkitError(f"{option} {quoted(value)} is not a number from 0 to 1. Write 90% as 0.9.")
    frames = [pd.DataFrame(columns=list(_COLUMNS))]
    for name in run.named(candidate):
        confidence = confidences(run, name)
        if len(given := confidence[~np.isnan(confidence)]):
            steps = np.r_[given, np.arange(21) / 20] if asked is None else np.array(asked, float)
            frames.append(_sweep(run, name, confidence, np.unique(steps), precision))
    return pd.concat(frames[1:] or frames, ignore_index=True)[list(_COLUMNS)].astype(_COLUMNS)


def _sweep(run: Evaluation, name: str, confidence: Numbers, steps: Numbers, precision: float) -> pd.DataFrame:
    cases, field = run.shown, run.config.abstain_field or next(iter(run.config.fields("label")))
    kept = scored_at(run, name, None)
    passed, labels = kept.passed[cases], kept.labels[field][cases]
    if run.config.abstain_field:
        withheld = scored_at(run, name, math.inf)
        passed_below, labels_below = withheld.passed[cases], withheld.labels[field][cases]
    else:  # no reference asks for silence, so a withheld answer cannot pass
        passed_below, labels_below = np.zeros_like(passed), np.full(labels.shape, None)
    order = np.argsort(confidence, axis=None)  # NaN goes last, and is never below a threshold
    below = np.searchsorted(confidence.ravel()[order], steps)

    def count(if_kept: Numbers, if_below: Any = False) -> Numbers:
        changes = (np.broadcast_to(if_below, if_kept.shape).astype(int) - if_kept).ravel()[order]
        return np.cumsum(np.r_[if_kept.sum(), changes])[below]

    def share(counts: Numbers, of: Any) -> Any:
        return counts / np.where(of, of, np.nan)

    def accuracy(scope: Numbers) -> Any:
        return share(count(passed & scope[:, None], passed_below & scope[:, None]), scope.sum() * run.k)

    # An unreadable output is a wrong answer. An error is no answer, but stays among the trials.
    answers, must_abstain = kept.completed[cases] & (kept.abstained[cases] != YES), kept.must_abstain[cases]
    answered, right = count(answers), count(answers & passed)
    every = references(kept, field)
    truth = [every[i] for i in cases[order // run.k].tolist()]
    f1, mcc = _agreement(truth, labels.ravel()[order].tolist(), labels_below.ravel()[order].tolist())[below].T
    table = pd.DataFrame(
        {
            "candidate": name,
            "threshold": steps,
            "coverage": answered / passed.size,
            "precision": share(right, answered),
            "accuracy": accuracy(np.ones(len(cases), bool)),
            "abstention_accuracy": accuracy(must_abstain),
            "in_scope_accuracy": accuracy(~must_abstain),
            "weighted_f1": f1,
            "mcc": mcc,
            "answered": answered,
            "answered_right": right,
            "trials": passed.size,
            "chosen": False,
            "note": "",
        }
    )
    for row in np.flatnonzero(table["precision"] >= precision)[:1].tolist():
        left = answers & ~(confidence < steps[row])
        found = formatting.rate(rate((left & passed).sum(1), left.sum(1)))
        note = f"Chosen on these same cases, so its precision of {found} flatters it. Confirm it on other cases."
        if run.config.checks:
            note += " The suite's own checks keep their stored results at every threshold."
        table.loc[row, "chosen"], table.loc[row, "note"] = True, note
    return table


def _agreement(truth: list[Label], kept: list[Label], withheld: list[Label]) -> Numbers:
    """Weighted F1 and MCC with the first 0, 1, 2... trials withheld. Each step updates only two labels' terms."""
    true = Counter[Label](reference for reference in truth if reference is not None)
    if not (n := true.total()):
        return np.full((len(truth) + 1, 2), np.nan)
    given, hits = Counter[Label](), Counter[Label]()
    f1, excess, squares = 0.0, 0, 0

    def add(reference: Label, label: Label, sign: int) -> None:
        nonlocal f1, excess, squares
        size, was, had, hit = true.get(label, 0), given.get(label, 0), hits.get(label, 0), sign * (label == reference)
        given[label], hits[label] = was + sign, had + hit
        if size:
            f1 += 2 * size * ((had + hit) / (size + was + sign) - had / (size + was))
        excess += hit * n - sign * size
        squares += 2 * was * sign + 1

    for reference, label in zip(truth, kept, strict=True):
        if reference is not None:
            add(reference, label, 1)
    states = [(f1, excess, squares)]
    for reference, label, instead in zip(truth, kept, withheld, strict=True):
        if reference is not None and label != instead:
            add(reference, label, -1)
            add(reference, instead, 1)
        states.append((f1, excess, squares))
    f1s, excesses, sums = np.array(states, float).T
    spread = np.sqrt((n * n - sums) * (n * n - sum(size**2 for size in true.values())))
    return np.column_stack([np.round(f1s / n, 12) + 0.0, excesses / np.where(spread, spread, np.inf)])
