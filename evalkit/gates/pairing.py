"""Pairs two sets of results case by case, and says what differs between their cases and rules."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evalkit.formatting import clip, listing
from evalkit.scoring.intervals import Metric, Numbers, cases_needed, paired
from evalkit.store.baseline import Baseline
from evalkit.store.manifest import Change, Rules

MARGIN = 0.02


@dataclass
class Pairing:
    a: Baseline
    b: Baseline

    def __post_init__(self) -> None:
        a, b = self.a.cases, self.b.cases
        self.ids = [id for id, case in b.items() if id in a and a[id].sha256 == case.sha256]
        self.changed = [id for id, case in b.items() if id in a and a[id].sha256 != case.sha256]
        self.added = [id for id in b if id not in a]
        self.removed = [id for id in a if id not in b]
        self.passes_a = np.array([a[id].passes for id in self.ids], int)
        self.passes_b = np.array([b[id].passes for id in self.ids], int)
        self.held_out = {id for cases in (a, b) for id, case in cases.items() if case.held_out}

    @cached_property
    def released(self) -> dict[str, list[str]]:
        """By rule, the cases that were edited out of its unchanged `where`."""
        found: dict[str, list[str]] = {}
        for id in self.ids:
            for rule in self.a.cases[id].under:
                if rule not in self.b.cases[id].under and _where(self.a, rule) == _where(self.b, rule):
                    found.setdefault(rule, []).append(id)
        return found

    def changes(self) -> list[Change]:
        """Every way in which B may have had an easier or a harder test than A."""
        failing = {id for id in self.removed if self.a.cases[id].passes < self.a.k}
        lists = {
            "removed, and had been failing": [id for id in self.removed if id in failing],
            "removed": [id for id in self.removed if id not in failing],
            "changed in input or reference": self.changed,
            **{f"no longer selected by [{rule}]": ids for rule, ids in self.released.items()},
            "added": self.added,
        }
        return rule_changes(self.a.rules, self.b.rules) + [Change(what, ids) for what, ids in lists.items() if ids]


def _where(baseline: Baseline, rule: str) -> Any:
    return baseline.rules.get(rule, {}).get("where")


def rule_changes(old: Rules, new: Rules) -> list[Change]:
    def show(value: Any) -> str:
        return "unset" if value is None else clip(json.dumps(value, ensure_ascii=False), 200)

    def differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
        keys = [key for key in before | after if before.get(key) != after.get(key)]
        return [f"{key} was {show(before.get(key))}, is {show(after.get(key))}" for key in keys]

    changes = []
    for name in old | new:
        before, after = old.get(name), new.get(name)
        if before == after:
            continue
        if name not in old or name not in new:
            what = f"was added: {show(after)}" if before is None else f"was removed: {show(before)}"
            changes.append(Change(f"[{name}] {what}"))
        elif isinstance(before, dict) and isinstance(after, dict):
            changes.append(Change(f"[{name}]: {listing(differences(before, after))}"))
        else:
            changes.append(Change(differences({name: before}, {name: after})[0]))
    return changes


def difference(a: Numbers, b: Numbers, margin: float = MARGIN, comparisons: int = 1) -> Metric:
    """B minus A, from each case's pass fraction. The verdict comes from the interval alone."""

    def verdict(interval: Metric) -> str:
        if interval["low"] > 0 or interval["high"] < 0:
            return "better" if interval["low"] > 0 else "worse"
        return "equivalent" if -margin <= interval["low"] and interval["high"] <= margin else "inconclusive"

    gaps = b - a
    interval, needed = paired(gaps, comparisons), None
    if verdict(interval) == "inconclusive":
        needed = cases_needed(len(gaps), lambda scale: verdict(paired(gaps, comparisons, scale)) != "inconclusive")
    return {
        "cases": len(gaps),
        "difference": interval["value"],
        "low": interval["low"],
        "high": interval["high"],
        "verdict": verdict(interval),
        "margin": margin,
        "cases_needed": needed,
    }


def moves(a: Numbers, b: Numbers) -> dict[str, Numbers]:
    fixed, broken = (a == 0) & (b == 1), (a == 1) & (b == 0)
    return {"fixed": fixed, "broken": broken, "shifted": (a != b) & ~fixed & ~broken}
