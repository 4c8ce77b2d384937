"""What differs between two candidates' results, beyond the one figure."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.summary import Summary, compared
from evalkit.errors import EvalkitError, not_one_of
from evalkit.formatting import listing
from evalkit.gates.pairing import Pairing, difference
from evalkit.scoring.intervals import Numbers, rate
from evalkit.store.baseline import Baseline
from evalkit.store.folder import is_completed
from evalkit.store.trial import Trial
from evalkit.suite.case import FLAGS
from evalkit.suite.values import fold

Counts = tuple[Numbers, Numbers]  # each case's count, and its trials


def the_candidate(run: Evaluation, name: str | None, option: str) -> str:
    names = run.named(name) if name or len(run.gated) != 1 else run.gated
    if len(names) > 1:
        raise EvalkitError(f"{run.folder} has the candidates {listing(names)}. Name one with {option}.")
    return names[0]


@dataclass
class Side:
    baseline: Baseline
    run: Evaluation | None  # None for a baseline file
    title: str

    @classmethod
    def of(cls, source: Evaluation | Baseline, name: str | None, option: str) -> Self:
        if isinstance(source, Baseline):
            if name not in (None, source.candidate):
                raise EvalkitError(not_one_of(f"The baseline's candidate ({option})", name or "", [source.candidate]))
            return cls(source, None, f"the baseline ({source.candidate})")
        if not source.complete:
            raise EvalkitError(f"{source.folder} is incomplete, so it would lose unfairly. Finish it with --resume.")
        name = the_candidate(source, name, option)
        return cls(source.as_baseline(name), source, name)

    @property
    def name(self) -> str:
        return self.baseline.candidate

    def trials(self, id: str) -> list[Trial]:
        if not self.run:
            return []
        start = self.run.stored.index[id] * self.run.k
        return [trial for trial in self.run.stored.recorded[self.name].at[start : start + self.run.k] if trial]


@dataclass
class Contest:
    a: Side
    b: Side
    paths: list[str]
    margin: float
    reveal: bool

    def __post_init__(self) -> None:
        self.pairing = Pairing(self.a.baseline, self.b.baseline)
        if not self.pairing.ids:
            why = "every shared id has another input or reference" if self.pairing.changed else "no id is in both"
            raise EvalkitError(f"A and B have no case in common: {why}. Run both on the same cases.")
        if self.a.title == self.b.title:
            self.a.title, self.b.title = f"{self.a.title} (A)", f"{self.b.title} (B)"

    @cached_property
    def summary(self) -> Summary:
        return {
            **compared(self.pairing, self.reveal, self.margin),
            "passed": self._row(*self._passes),
            "revealed": self.reveal,
        }

    @cached_property
    def _passes(self) -> tuple[Counts, Counts]:
        pairing, n = self.pairing, len(self.pairing.ids)
        return (pairing.passes_a, np.full(n, pairing.a.k)), (pairing.passes_b, np.full(n, pairing.b.k))

    def _row(self, a: Counts, b: Counts, among: Any = True) -> Summary:
        both = (a[1] > 0) & (b[1] > 0) & among
        if not both.any():
            return {}
        a, b = (a[0][both], a[1][both]), (b[0][both], b[1][both])
        return {"a": rate(*a), "b": rate(*b), **difference(a[0] / a[1], b[0] / b[1], self.margin)}

    def by_slice(self) -> dict[str, Summary]:
        cases = [self.b.baseline.cases[id] for id in self.pairing.ids]
        spelling: dict[str, str] = {}  # letter case does not make another group
        groups = np.array([c.group and spelling.setdefault(fold(c.group), c.group) for c in cases], object)
        masks = {f"group={group}": groups == group for group in dict.fromkeys(groups) if group is not None}
        masks |= {f"{flag}=true": np.array([getattr(case, flag) for case in cases]) for flag in FLAGS[:2]}
        if masks["held_out=true"].any():
            masks["held_out=false"] = ~masks["held_out=true"]
        return {name: row for name, mask in masks.items() if (row := self._row(*self._passes, mask))}

    def by_check(self) -> dict[str, Summary]:
        """Over all requested trials, so that errors cannot flatter either side."""
        if not (self.a.run and self.b.run):
            return {}

        def counts(run: Evaluation, name: str, metric: str) -> Counts:
            tally, cases = run.rates[name].tallies[metric], [run.stored.index[id] for id in self.pairing.ids]
            return tally.count_[cases], tally.requested[cases]

        a, b = self.a.run, self.b.run
        shared = [metric for metric in b.config.metric_names if metric in a.config.metric_names]
        rows = {m: row for m in shared if (row := self._row(counts(a, self.a.name, m), counts(b, self.b.name, m)))}
        if row := rows.get("false_abstention", {}):  # the one metric of which less is better
            row["verdict"] = {"better": "worse", "worse": "better"}.get(row["verdict"], row["verdict"])
        return rows

    def moved(self) -> list[dict[str, Any]]:
        a, b, run = self.a.baseline, self.b.baseline, self.b.run or self.a.run
        rows = [
            {
                "id": id,
                "change": kind,
                "critical": b.cases[id].critical or a.cases[id].critical,
                "group": b.cases[id].group,
                "passed_a": a.cases[id].passes / a.k,
                "passed_b": b.cases[id].passes / b.k,
                "ticket": run.cases[run.stored.index[id]].ticket if run else None,
                "outputs_a": [t.output if is_completed(t) else t.error for t in self.a.trials(id)],
                "outputs_b": [t.output if is_completed(t) else t.error for t in self.b.trials(id)],
            }
            for kind in ("broken", "shifted", "fixed")
            for id in self.summary[kind]
        ]
        order = {"broken": 0, "shifted": 1, "fixed": 2}
        return sorted(rows, key=lambda r: (order[r["change"]], not r["critical"], r["passed_b"] - r["passed_a"]))
