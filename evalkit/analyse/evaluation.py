"""Everything that follows from a stored run, each part worked out once."""

from functools import cached_property
from typing import Any

import numpy as np

from evalkit.errors import EvalkitError, not_one_of
from evalkit.formatting import plural
from evalkit.gates.pairing import Pairing
from evalkit.gates.trust import calibration_of, distrust
from evalkit.gates.verdicts import Gatekeeper, Outcome
from evalkit.metrics.tallies import Metrics
from evalkit.scoring.checks import Scorer
from evalkit.scoring.intervals import Numbers
from evalkit.scoring.scores import Scores, read_verdicts, score_trials
from evalkit.store.baseline import Baseline, BaselineCase
from evalkit.store.files import FORMAT
from evalkit.store.folder import Stored, is_made
from evalkit.store.manifest import implementation_sha256
from evalkit.suite.case import FLAGS, selected
from evalkit.suite.config import Config
from evalkit.suite.validation import checked
from evalkit.suite.values import as_list, as_text, fold, sha256


class Evaluation:
    def __init__(self, stored: Stored, *, reveal: bool = False) -> None:
        self.stored, self.reveal = stored, reveal
        self.folder, self.manifest, self.config = stored.folder, stored.manifest, stored.config
        self.cases, self.k = stored.cases, stored.k
        self.candidates = list(self.manifest.sources)

    @cached_property
    def every(self) -> Numbers:
        return np.arange(len(self.cases))

    @cached_property
    def is_shown(self) -> Numbers:
        return np.array([self.reveal or not case.held_out for case in self.cases])

    @cached_property
    def shown(self) -> Numbers:
        """The cases that a row-level view or an analysis may use."""
        return np.flatnonzero(self.is_shown)

    def shown_ids(self, cases: Numbers) -> list[str]:
        return [self.cases[i].id for i in cases[self.is_shown[cases]].tolist()]

    def named(self, candidate: str | None) -> list[str]:
        """That one candidate, or all."""
        if candidate is not None and candidate not in self.candidates:
            raise EvalkitError(not_one_of("The candidate", candidate, self.candidates))
        return self.candidates if candidate is None else [candidate]

    @property
    def gated(self) -> list[str]:
        return [name for name in self.candidates if self.config.candidates[name].gate]

    def implementation_sha256(self, name: str) -> str:
        return implementation_sha256(self.manifest.sources[name], self.config.candidates[name])

    @cached_property
    def judge_suites(self) -> dict[str, Config]:
        return {name: checked(judge.suite, "run.json") for name, judge in self.manifest.judges.items()}

    @cached_property
    def scores(self) -> dict[str, Scores]:
        found = {}
        for name in self.candidates:
            scorer = Scorer(self.config, self.cases, self.config.candidates[name].abstain_below)
            scores = found[name] = score_trials(scorer, self.stored.recorded[name], self.stored.checked[name])
            for judge, suite in self.judge_suites.items():
                scores.verdicts[judge] = read_verdicts(suite, self.stored.verdicts[judge][name], scores.completed)
        return found

    @cached_property
    def rates(self) -> dict[str, Metrics]:
        return {name: Metrics(scores) for name, scores in self.scores.items()}

    @cached_property
    def complete(self) -> bool:
        graded = all(
            is_made(self.stored.verdicts[judge][name].at[position])
            for judge, used in self.manifest.judges.items()
            if used.source
            for name, scores in self.scores.items()
            for position in np.flatnonzero(scores.completed).tolist()
        )
        return graded and all(scores.made.all() for scores in self.scores.values())

    @property
    def partial(self) -> str | None:
        """Why this run can decide no gate, if so."""
        if not self.complete:
            return "the run is incomplete"
        if len(self.cases) < self.manifest.suite_cases:
            return f"the run has only {len(self.cases):,} of the suite's {plural(self.manifest.suite_cases, 'case')}"
        return None

    def groups(self, key: str, cases: Numbers) -> dict[str, Numbers]:
        """The cases that have each value of a key, in order of first appearance."""
        found: dict[str, list[int]] = {}
        spelling: dict[str, str] = {}
        for i in cases.tolist():
            for value in as_list(self.cases[i].value(key)):
                if value is not None:
                    # `where` ignores letter case, and a slice must hold the same cases as a gate.
                    found.setdefault(spelling.setdefault(fold(value), as_text(value)), []).append(i)
        return {value: np.array(members) for value, members in found.items()}

    @cached_property
    def slices(self) -> dict[str, Numbers]:
        grouped = np.flatnonzero([case.group is not None for case in self.cases])
        found = {f"group={group}": cases for group, cases in self.groups("group", grouped).items()}
        for flag in FLAGS:
            if len(cases := np.flatnonzero([getattr(case, flag) for case in self.cases])):
                found[f"{flag}=true"] = cases
        if "held_out=true" in found:
            found["held_out=false"] = np.setdiff1d(self.every, found["held_out=true"])
        return found

    def as_baseline(self, name: str) -> Baseline:
        rules = {f"{part}.{n}": rule for part in ("gates", "never") for n, rule in getattr(self.config, part).items()}
        masks = {key: selected(self.cases, rules[key].where) for key in sorted(rules) if rules[key].where}
        cases = {
            c.id: BaselineCase(c.sha256, passes, c.group, c.critical, c.held_out, [k for k in masks if masks[k][i]])
            for i, (c, passes) in enumerate(zip(self.cases, self.rates[name].passes.tolist(), strict=True))
        }
        hashes = self.manifest.cases_sha256, sha256(self.manifest.rules), self.implementation_sha256(name)
        return Baseline(FORMAT, self.config.name, name, self.k, *hashes, self.manifest.rules, cases)

    @cached_property
    def pairings(self) -> dict[str, Pairing]:
        """Each candidate with the baseline, if there is one."""
        baseline = self.manifest.baseline
        return {name: Pairing(baseline, self.as_baseline(name)) for name in self.candidates} if baseline else {}

    @cached_property
    def trust(self) -> dict[str, dict[str, Any]]:
        judges = [(name, self.manifest.judges[name], suite) for name, suite in self.judge_suites.items()]
        return {
            "calibrations": {name: calibration_of(used, suite) for name, used, suite in judges},
            "distrust": {name: distrust(used, suite) for name, used, suite in judges},
        }

    @cached_property
    def outcomes(self) -> dict[str, dict[str, Outcome]]:
        keepers = {
            name: Gatekeeper(scores, self.rates[name], self.partial, self.pairings.get(name), **self.trust)
            for name, scores in self.scores.items()
        }
        gates = self.config.gates.items()
        return {name: {n: keeper.apply(gate) for n, gate in gates} for name, keeper in keepers.items()}
