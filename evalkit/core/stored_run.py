"""A run's folder, opened: its manifest, its cases, the scored trials and the gates."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from evalkit.core.load.aliases import Aliases, renamed_cases, renamed_config
from evalkit.core.load.case import Case
from evalkit.core.load.selection import selected
from evalkit.core.load.suite import PathArg
from evalkit.core.load.suite_toml import checked
from evalkit.core.load.values import sha256
from evalkit.core.score.gates import apply_gates
from evalkit.core.score.held_out import hidden_ids, shown_rows
from evalkit.core.score.outcomes import Outcomes
from evalkit.core.score.rates import by_candidate
from evalkit.core.score.relabelling import relabelled
from evalkit.core.score.tallies import per_case
from evalkit.core.score.trial_frame import judge_frames, trial_frame
from evalkit.core.score.trial_log import TrialLog
from evalkit.core.store.baseline import Baseline, BaselineCase
from evalkit.core.store.files import FORMAT
from evalkit.core.store.manifest import implementation_sha256, rules_of
from evalkit.core.store.run_folder import read_manifest, read_run_cases, suite_folder
from evalkit.errors import EvalkitError, not_one_of
from evalkit.formatting import plural


class StoredRun:
    """All that the core knows of a run's folder, the held-out cases included.

    Opening it runs no user code. The trials are scored when they are first needed, and only once. The frames are
    shared, so copy one before you change it or hand it to a user.

    `cases` and `log` spare whoever has just written them from reading them back.
    """

    def __init__(
        self, folder: PathArg, *, reveal: bool = False, cases: list[Case] | None = None, log: TrialLog | None = None
    ) -> None:
        self.folder = Path(folder).resolve()
        self.reveal = reveal
        self.manifest = read_manifest(self.folder)
        self.config = checked(self.manifest.suite, "run.json")
        self.suite_folder = suite_folder(self.folder, self.manifest)
        self.cases = cases or read_run_cases(self.folder, self.manifest)
        self.k = self.config.trials
        self.candidates = list(self.manifest.sources)
        # The candidates whose gates decide the exit code.
        self.gated = [name for name in self.candidates if self.config.candidates[name].gate]
        # The ids that no row, list or analysis may show.
        self.hidden = hidden_ids(self.cases, reveal)
        self._log = log

    @cached_property
    def _scored(self) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
        log = self._log or TrialLog(self.folder, self.manifest, self.config, self.cases)
        self._log = None  # it is as large as the frame
        return trial_frame(log), judge_frames(log)

    @property
    def all_trials(self) -> pd.DataFrame:
        """A row for each requested trial. It has the held-out cases, so it is for rates and gates only."""
        trials, _ = self._scored
        return trials

    @cached_property
    def trials_of(self) -> dict[str, pd.DataFrame]:
        """Each candidate's rows of `all_trials`."""
        return by_candidate(self.all_trials)

    @property
    def judge_calls(self) -> dict[str, pd.DataFrame]:
        """Each judge's calls, with a row for each row of `all_trials`."""
        _, calls = self._scored
        return calls

    @cached_property
    def shown(self) -> pd.DataFrame:
        """The trials that a list or an analysis may use: `all_trials` less the hidden cases."""
        return shown_rows(self.all_trials, self.hidden)

    def shown_of(self, candidate: str | None) -> pd.DataFrame:
        """The rows of `shown` that belong to one candidate, or all of them for None."""
        if candidate is None:
            return self.shown
        self.named(candidate)
        if not self.hidden:
            return self.trials_of[candidate]
        # When every case is held out, `shown` is empty and has no candidate.
        return by_candidate(self.shown).get(candidate, self.shown)

    def named(self, candidate: str | None) -> list[str]:
        """That one candidate, or all of them for None. Refuses a name that the run does not have."""
        if candidate is None:
            return self.candidates
        if not isinstance(candidate, str) or candidate not in self.candidates:
            raise EvalkitError(not_one_of("The candidate", candidate, self.candidates))
        return [candidate]

    def hidden_with(self, held_out_before: list[str]) -> set[str]:
        """The hidden ids, and those that were held out in a baseline or an earlier scoring."""
        return self.hidden if self.reveal else self.hidden.union(held_out_before)

    @cached_property
    def complete(self) -> bool:
        """Whether every requested trial was made, and every verdict that a judge owes on them."""
        trials = self.all_trials
        owed = [trials]
        for judge, calls in self.judge_calls.items():
            if self.manifest.judges[judge].source:
                owed.append(calls[trials["completed"]])
        return not any((calls["kind"] == "not_made").any() for calls in owed)

    @property
    def partial(self) -> str | None:
        """Why this run can decide no gate, or None if it can."""
        if not self.complete:
            return "the run is incomplete"
        if len(self.cases) < self.manifest.suite_cases:
            return f"the run has only {len(self.cases):,} of the suite's {plural(self.manifest.suite_cases, 'case')}"
        return None

    @cached_property
    def outcomes(self) -> Outcomes:
        """How each candidate fares at each of the suite's gates. They name no hidden case."""
        return apply_gates(
            self.all_trials,
            self.cases,
            self.config,
            hidden=self.hidden,
            partial=self.partial,
            baselines=self.baselines,
            judges=self.manifest.judges,
        )

    @cached_property
    def baselines(self) -> dict[str, tuple[Baseline, Baseline]]:
        """For each candidate, the run's baseline and its own results in that form. Empty without a baseline."""
        baseline = self.manifest.baseline
        if not baseline:
            return {}
        rules = rules_of(self.config, {})
        own = {name: self.as_baseline(name) for name in self.candidates}
        return {name: (relabelled(baseline, now, rules, self.cases), now) for name, now in own.items()}

    def with_aliases(self, aliases: Aliases) -> "StoredRun":
        """This run, scored in memory as if its suite had had these aliases. Its manifest still has its own rules."""
        renamed = StoredRun(self.folder, reveal=self.reveal, cases=renamed_cases(self.cases, aliases, self.config))
        renamed.config = renamed_config(self.config, aliases)
        return renamed

    def as_baseline(self, candidate: str) -> Baseline:
        """One candidate's passes on each case, in the form in which results are saved and compared."""
        self.refuse_stress("be a baseline or be compared", "Use an ordinary run, or stress both candidates at once.")
        trials = self.trials_of[candidate]
        passes = per_case(trials, trials["passed"]).tolist()
        selections = self._selections()
        cases = {}
        for index, case in enumerate(self.cases):
            selected_by = [rule for rule, selects in selections.items() if selects[index]]
            cases[case.id] = BaselineCase(
                case.sha256, passes[index], case.group, case.critical, case.held_out, selected_by
            )
        return Baseline(
            format=FORMAT,
            suite=self.config.name,
            candidate=candidate,
            k=self.k,
            cases_sha256=self.manifest.cases_sha256,
            rules_sha256=sha256(self.manifest.rules),
            implementation_sha256=self.implementation_sha256(candidate),
            rules=self.manifest.rules,
            cases=cases,
        )

    def _selections(self) -> dict[str, list[bool]]:
        """For each gate and `never` rule with a `where`, in order of name: whether it selects each case."""
        wheres = {f"gates.{name}": gate.where for name, gate in self.config.gates.items()}
        wheres |= {f"never.{name}": rule.where for name, rule in self.config.never.items()}
        return {rule: selected(self.cases, wheres[rule]) for rule in sorted(wheres) if wheres[rule]}

    def implementation_sha256(self, candidate: str) -> str:
        """The hash that tells this version of a candidate from any other."""
        return implementation_sha256(self.manifest.sources[candidate], self.config.candidates[candidate])

    def refuse_stress(self, to: str, remedy: str = "Use an ordinary run.") -> None:
        """Raise if this is a stress run, whose variations must not pass for the suite's own cases."""
        if self.manifest.stress:
            raise EvalkitError(f"{self.folder} is a stress run, so it cannot {to}. {remedy}")
