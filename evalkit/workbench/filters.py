"""Picks trials by candidate, check, slice, confusion and text. No widget is in here."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.suspect_labels import suspect_labels
from evalkit.analyse.tables import trial_rows
from evalkit.analyse.weak_slices import every_slice, weak_slices
from evalkit.scoring.checks import Label
from evalkit.scoring.intervals import Numbers
from evalkit.scoring.scores import NO
from evalkit.suite.values import as_list, fold

FAILED, ERRORS = "Failed trials", "Errors"
SUSPECT = "Suspect references"
_MOST_SLICES = 500


@dataclass
class Choice:
    candidate: str | None = None
    outcome: str | None = None
    slice: str | None = None
    confusion: str | None = None
    text: str = ""


def spoken(label: Label | list[str], joint: str = " + ") -> str:
    return "no valid label" if label is None else label if isinstance(label, str) else joint.join(label) or "no label"


class Filters:
    """All that is slow is done once, here, so that a change of filter is only a few masks."""

    def __init__(self, run: Evaluation) -> None:
        self.run = run
        self.texts = {i: fold(f"{run.cases[i].id}\n{run.cases[i].ticket}") for i in run.shown.tolist()}
        self.outcomes = {
            name: {FAILED: ~scores.passed, ERRORS: ~scores.completed}
            | {f"Fails {check}": states == NO for check, states in scores.checks.items()}
            for name, scores in run.scores.items()
        }
        self.suspects = suspect_labels(run).drop_duplicates("id").set_index("id")
        self.slices = self._slices()
        self.confusions = self._confusions()

    def _slices(self) -> dict[str, Numbers]:
        """The analyses' findings first. Each slice's cases are in the order to read them."""
        run, weak = self.run, list(weak_slices(self.run)["slice"])
        found = {
            name: run.shown[members]
            for kind, name, members in every_slice(run)
            if name in weak or (kind != "word" and len(members) > (kind == "metadata"))
        }
        largest = set(sorted(found, key=lambda name: -len(found[name]))[:_MOST_SLICES])
        suspects = np.array([run.stored.index[id] for id in self.suspects.index], int)
        return (
            ({SUSPECT: suspects} if len(suspects) else {})
            | {f"Weak: {name}": found[name] for name in weak}
            | {name: found[name] for name in sorted(largest)}
        )

    def _confusions(self) -> dict[str, dict[str, list[int]]]:
        """For each "reference → answer", commonest first, the positions of each candidate's trials."""
        run = self.run
        found: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for name, scores in run.scores.items():
            for i, j in np.argwhere((scores.checks["label_match"] == NO) & run.is_shown[:, None]).tolist():
                for field, reference in run.cases[i].expected.items():
                    label, multiple = scores.labels[field][i, j], field in scores.scorer.multiple
                    if label not in ([tuple(reference)] if multiple else as_list(reference)):
                        pair = f"{spoken(reference, ' + ' if multiple else ' or ')} → {spoken(label)}"
                        found[f"{field}: {pair}" if len(scores.labels) > 1 else pair][name].append(i * run.k + j)
        return dict(sorted(found.items(), key=lambda pair: -sum(map(len, pair[1].values()))))

    def trials(self, choice: Choice) -> dict[str, Numbers]:
        """For each chosen candidate, a mask with a row for each case and a column for each trial."""
        run, words = self.run, fold(choice.text).split()
        cases = np.zeros(len(run.cases), bool)
        among = self.slices[choice.slice] if choice.slice else run.shown
        cases[[i for i in among.tolist() if all(word in self.texts[i] for word in words)]] = True
        masks = {}
        for name in run.named(choice.candidate or None):
            mask = masks[name] = np.repeat(cases[:, None], run.k, 1)
            if choice.outcome:
                mask &= self.outcomes[name][choice.outcome]
            if choice.confusion:
                mask &= np.isin(np.arange(mask.size), self.confusions[choice.confusion].get(name, [])).reshape(
                    mask.shape
                )
        return masks

    def cases(self, choice: Choice) -> Numbers:
        """Those with a chosen trial: failing critical ones first, then by how seldom they pass."""
        run, masks = self.run, self.trials(choice)
        chosen = np.any([mask.any(1) for mask in masks.values()], 0)
        if choice.slice == SUSPECT:
            return self.slices[SUSPECT].compress(chosen[self.slices[SUSPECT]])
        cases = np.flatnonzero(chosen)
        passes = np.sum([run.rates[name].passes[cases] for name in masks], 0)
        urgent = np.array([run.cases[i].critical for i in cases.tolist()], bool) & (passes < run.k * len(masks))
        return cases[np.lexsort((passes, ~urgent))]

    def rows(self, choice: Choice) -> pd.DataFrame:
        frames = [trial_rows(self.run, name, np.flatnonzero(mask)) for name, mask in self.trials(choice).items()]
        return pd.concat(frames, ignore_index=True)
