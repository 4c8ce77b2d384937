"""Precision, recall and confusions, on the cases that may be shown."""

from collections import Counter

import numpy as np

from evalkit.analyse.evaluation import Evaluation
from evalkit.metrics.labels import references
from evalkit.scoring.checks import Label
from evalkit.scoring.intervals import Metric, rate

ERROR, INVALID = "(error)", "(no valid label)"


def label_name(label: Label) -> str:
    return INVALID if label is None else label if isinstance(label, str) else " + ".join(label) or "(none)"


class Confusions:
    """One candidate on one label field, over the trials of cases with one reference for it."""

    def __init__(self, run: Evaluation, name: str, field: str) -> None:
        scores = run.scores[name]
        every, labels, completed = references(scores, field), scores.labels[field].tolist(), scores.completed.tolist()
        self.k = run.k
        self.ids: dict[tuple[str, str], list[str]] = {}
        self.counts: Counter[tuple[str, str]] = Counter()
        # For each label, each case's right answers: by the case's reference, and by what was answered.
        self._asked: dict[str, list[int]] = {}
        self._given: dict[str, list[tuple[int, int]]] = {}
        for i in run.shown.tolist():
            if every[i] is None:
                continue
            truth = label_name(every[i])
            answers = Counter(label_name(a) if done else ERROR for a, done in zip(labels[i], completed[i], strict=True))
            self._asked.setdefault(truth, []).append(answers[truth])
            for answer, count in answers.items():
                self.counts[truth, answer] += count
                self.ids.setdefault((truth, answer), []).append(run.cases[i].id)
                self._given.setdefault(answer, []).append((count * (answer == truth), count))
        order = {label: i for i, label in enumerate(run.config.output[field].allowed)}
        used = {*self._asked, *self._given} - {ERROR, INVALID}
        self.labels = sorted(used, key=lambda label: (order.get(label, len(order)), label))
        self.references = [label for label in self.labels if label in self._asked]
        self.answers = self.labels + [other for other in (INVALID, ERROR) if other in self._given]

    def recall(self, label: str) -> Metric:
        right = np.array(self._asked.get(label, []))
        return rate(right, np.full(len(right), self.k))

    def precision(self, label: str) -> Metric:
        right, given = np.array(self._given.get(label, [])).reshape(-1, 2).T
        return rate(right, given)

    def mistakes(self) -> list[tuple[str, str, int]]:
        return [(truth, answer, count) for (truth, answer), count in self.counts.most_common() if truth != answer]
