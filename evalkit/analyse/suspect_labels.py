"""Ranks the references that the candidates dispute by how likely they are wrong.

Each candidate, and the most similar tickets taken together, is one witness. An answer weighs as much as such
answers agree with the references elsewhere, so that a poor classifier's confident mistakes count for little.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.thresholds import confidences, scored_at
from evalkit.analyse.weak_slices import word_index
from evalkit.analysis.duplicates import words
from evalkit.formatting import listing, percent
from evalkit.scoring.checks import Label
from evalkit.scoring.intervals import Numbers
from evalkit.suite.values import as_list

LIKELY = 0.75
_NEIGHBOURS = 5
_SEARCHES = 1_000  # only the strongest doubts get a search for similar tickets, which keeps the time linear
_KEY_WORDS = 30
_COLUMNS: dict[str, Any] = {
    **{"id": "str", "field": "str", "reference": object, "suggested": object, "score": float},
    **{"why": "str", "ticket": "str", "likely": bool},
}


@dataclass
class Witness:
    """One candidate's answers for one field, a row for each shown case and a column for each trial."""

    name: str
    labels: Numbers
    confidence: Numbers
    agrees: Numbers
    trust: Numbers


@dataclass
class Doubt:
    case: int  # among the shown ones
    field: str
    accepted: list[Label]
    votes: dict[Label, float]  # for each other label: up to 1 from each candidate
    for_reference: float
    similar: Sequence[tuple[int, float, list[Label]]] = ()  # case, likeness, its reference

    def support(self, label: Label) -> float:
        return sum(likeness / len(labels) for _, likeness, labels in self.similar if label in labels) / _NEIGHBOURS

    def lead(self, label: Label) -> float:
        """Among the similar tickets, over the reference."""
        return self.support(label) - sum(map(self.support, self.accepted))

    def verdict(self, candidates: int) -> tuple[float, Label]:
        """The best other label, and its mean lead over the reference, moved from -1..1 to 0..1."""
        leads = {label: vote - self.for_reference + self.lead(label) for label, vote in self.votes.items()}
        best = max(leads, key=leads.__getitem__)
        return (1 + leads[best] / (candidates + 1)) / 2, best


def suspect_labels(run: Evaluation) -> pd.DataFrame:
    cases = [run.cases[i] for i in run.shown.tolist()]
    # What a candidate thought, before `abstain_below` silenced it.
    answers = {name: (scored_at(run, name, None).labels, confidences(run, name)) for name in run.candidates}
    doubts: list[Doubt] = []
    accepted: dict[str, list[list[Label]]] = {}
    witnesses = {}
    for name, output in run.config.fields("label").items():
        given = [case.expected.get(name) for case in cases]
        accepted[name] = [[] if r is None else [tuple(r)] if output.multiple else as_list(r) for r in given]
        witnesses[name] = [
            _witness(candidate, labels[name][run.shown], confidence, accepted[name])
            for candidate, (labels, confidence) in answers.items()
        ]
        doubts += _doubts(name, witnesses[name], accepted[name])
    doubts.sort(key=lambda doubt: -doubt.verdict(len(answers))[0])
    index = Index([case.ticket for case in cases], word_index(run) if doubts else {})
    for doubt in doubts[:_SEARCHES]:
        labels = accepted[doubt.field]
        doubt.similar = [(i, likeness, labels[i]) for i, likeness in index.nearest(doubt.case) if labels[i]]
    rows = []
    for doubt in doubts:
        (score, label), case = doubt.verdict(len(answers)), cases[doubt.case]
        backers = [w for w in witnesses[doubt.field] if label in w.labels[doubt.case].tolist()]
        alike = [cases[i].id for i, _, labels in doubt.similar if label in labels]
        why = _why(doubt, label, backers, witnesses[doubt.field], alike)
        # One or two candidates may share a mistake, so they need the similar tickets on their side.
        likely = score >= LIKELY and (len(backers) > 2 or doubt.lead(label) > 0)
        reference, suggested = case.expected[doubt.field], list(label) if isinstance(label, tuple) else label
        rows.append([case.id, doubt.field, reference[:], suggested, score, why, case.ticket, likely])
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _witness(name: str, labels: Numbers, confidence: Numbers, accepted: list[list[Label]]) -> Witness:
    pairs = list(zip(labels.tolist(), accepted, strict=True))
    spoke = np.array([bool(right) and label is not None for row, right in pairs for label in row], bool)
    agrees = np.array([label in right for row, right in pairs for label in row], bool)
    trust = np.zeros(labels.size)
    trust[spoke] = _calibrated(confidence.ravel()[spoke], agrees[spoke], labels.shape[1])
    return Witness(name, labels, confidence, agrees.reshape(labels.shape), trust.reshape(labels.shape))


def _calibrated(confidence: Numbers, agrees: Numbers, k: int) -> Any:
    """How often answers this confident match the reference: a logistic fit on ranks, as scales differ."""
    ranks = pd.Series(confidence).rank()
    x = np.c_[np.ones(len(ranks)), ((ranks - 0.5) / max(ranks.count(), 1) - 0.5).fillna(0) * math.sqrt(12)]
    weights = np.zeros(2)
    for _ in range(12):  # Newton's method. The penalty of k is a standard normal prior with the case as the unit.
        p = 1 / (1 + np.exp(-x @ weights))
        weights += np.linalg.solve((x.T * p * (1 - p)) @ x + k * np.eye(2), x.T @ (agrees - p) - k * weights)
    return 1 / (1 + np.exp(-x @ weights))


def _doubts(name: str, witnesses: list[Witness], accepted: list[list[Label]]) -> list[Doubt]:
    labels, agrees, trust = (np.hstack([getattr(w, part) for w in witnesses]) for part in ("labels", "agrees", "trust"))
    shares, against = trust / witnesses[0].labels.shape[1], (trust > 0) & ~agrees
    for_reference, found = (shares * agrees).sum(1).tolist(), []
    for i in np.flatnonzero(against.any(1)).tolist():
        votes: dict[Label, float] = defaultdict(float)
        for label, share in zip(labels[i, against[i]].tolist(), shares[i, against[i]].tolist(), strict=True):
            votes[label] += share
        found.append(Doubt(i, name, accepted[i], votes, for_reference[i]))
    return found


def _why(doubt: Doubt, label: Label, backers: list[Witness], witnesses: list[Witness], alike: list[str]) -> str:
    def named(witness: Witness) -> str:
        trials = zip(witness.labels[doubt.case].tolist(), witness.confidence[doubt.case].tolist(), strict=True)
        sure = [confidence for given, confidence in trials if given == label]
        k, mean = witness.labels.shape[1], sum(sure) / len(sure)
        details = [f"{len(sure)} of {k} trials"] * (k > 1) + ([] if math.isnan(mean) else [f"{percent(mean)} sure"])
        return witness.name + (f" ({', '.join(details)})" if details else "")

    shown = listing(label) or "no label" if isinstance(label, tuple) else label
    parts = [f"{listing(map(named, backers))} {'say' if len(backers) > 1 else 'says'} {shown}"]
    if defenders := [w.name for w in witnesses if True in w.agrees[doubt.case].tolist()]:
        parts.append(f"{listing(defenders)} gave the reference")
    if alike:
        parts.append(f"it is the reference of {len(alike)} of the {len(doubt.similar)} most similar ({listing(alike)})")
    return "; ".join(parts) + "."


class Index:
    """Finds a ticket's nearest others, by the cosine of their words weighted by rarity (TF-IDF)."""

    def __init__(self, tickets: list[str], having: dict[str, Numbers]) -> None:
        self.tickets, self.having = tickets, having
        self.weights = {word: math.log((len(tickets) + 1) / len(members)) ** 2 for word, members in having.items()}
        squares = np.full(len(tickets), 1e-12)
        for word, members in self.having.items():
            squares[members] += self.weights[word]
        self.norms = np.sqrt(squares)

    def nearest(self, i: int) -> list[tuple[int, float]]:
        likeness = np.zeros(len(self.tickets))
        for word in sorted(dict.fromkeys(words(self.tickets[i])), key=self.weights.__getitem__)[-_KEY_WORDS:]:
            likeness[self.having[word]] += self.weights[word]
        likeness /= self.norms * self.norms[i]
        likeness[i] = 0
        found: list[tuple[int, float]] = []
        while len(found) < _NEIGHBOURS and likeness[best := int(likeness.argmax())] > 0:
            found.append((best, float(likeness[best])))
            likeness[best] = 0
        return found
