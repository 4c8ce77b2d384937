"""Makes the trials and verdicts that a folder still lacks, saving each as it ends."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from evalkit.candidates.prepare import Ready
from evalkit.candidates.secrets import api_key
from evalkit.candidates.work import Job, Work
from evalkit.formatting import clip, one_line, plural, say
from evalkit.runner.planning import Plan
from evalkit.runner.progress import Progress
from evalkit.scoring.held_out import hidden_ids
from evalkit.scoring.own_checks import OwnChecks
from evalkit.scoring.reading import output_text
from evalkit.scoring.trials import TrialLog
from evalkit.store.files import Appender
from evalkit.store.folder import is_completed, is_made
from evalkit.store.trial import Trial
from evalkit.suite.code import suite_code


@dataclass
class Calls:
    plan: Plan
    own_checks: OwnChecks
    retry_errors: bool
    concurrency: int | None
    quiet: bool

    def make(self, log: TrialLog) -> TrialLog:
        """Call for all that the log lacks, and add it."""
        self._make_trials(log)
        self._make_verdicts(log)
        return log

    def _make_trials(self, log: TrialLog) -> None:
        owed = {name: self._owed(log.trials, rows) for name, rows in log.rows.items()}
        called = [(name, ready) for name, ready in self.plan.candidates.items() if owed[name]]
        for name, ready in [*called, *((name, judge) for name, (_, judge) in self.plan.judges.items())]:
            api_key(name, ready.config)  # a missing key stops the run before anything is spent
        if not self.quiet:
            calls = sum(len(owed[name]) for name, ready in called if not ready.config.recorded)
            judged = ", and then a call to each judge for each output" if self.plan.judges else ""
            say(f"Making {plural(calls, 'call')}{judged}. Saving to {log.folder}")
        first_errors: dict[str, Trial] = {}
        hidden = hidden_ids(log.cases)
        with ExitStack() as files:
            trials = checks = files.enter_context(closing(Appender(log.folder / "trials.jsonl")))
            if self.own_checks.functions:
                checks = files.enter_context(closing(Appender(log.folder / "checks.jsonl")))

            def save(trial: Trial) -> bool:
                # Its checks go first, so that a trial on record always has them.
                if checked := self.own_checks.check(log.scorers[trial.candidate], log.index[trial.id], trial):
                    checks.append(checked)
                trials.append(trial)
                if trial.error and trial.id not in hidden:
                    first_errors.setdefault(trial.candidate, trial)
                return log.add(trial, checked)

            for name, ready in called:
                answered = any(is_completed(log.trials[row]) for row in log.rows[name])
                work = partial(Work, name, _jobs(log, owed[name]), held_out=hidden, answered=answered)
                self._call(name, ready, partial(work, timeout=log.config.timeout), len(owed[name]), save)
                if (first := first_errors.get(name)) and not self.quiet:
                    say(clip(one_line(f"{name}, first error, on {first.id}: {first.error}"), 400))

    def _make_verdicts(self, log: TrialLog) -> None:
        for judge, (suite, ready) in self.plan.judges.items():
            with closing(Appender(log.folder / "verdicts.jsonl")) as file, suite_code(suite.folder):
                save, verdicts = partial(_save_verdict, file, log, judge), log.verdicts[judge]
                for name, rows in log.rows.items():
                    owed = [
                        trial
                        for row in self._owed(verdicts, rows)
                        if (trial := log.trials[row]) and is_completed(trial)
                    ]
                    jobs, answered = (_grading(log, trial) for trial in owed), any(map(is_completed, verdicts))
                    work = partial(Work, name, jobs, held_out=hidden_ids(log.cases), answered=answered)
                    self._call(
                        f"judge {judge} on {name}", ready, partial(work, timeout=suite.config.timeout), len(owed), save
                    )

    def _owed(self, trials: list[Trial | None], rows: range) -> list[int]:
        is_done = is_completed if self.retry_errors else is_made
        return [row for row in rows if not is_done(trials[row])]

    def _call(
        self, title: str, ready: Ready, work: Callable[..., Work], total: int, save: Callable[[Trial], bool]
    ) -> None:
        if not total:
            return
        counting = threading.Lock()

        def save_and_count(trial: Trial) -> None:
            passed = save(trial)
            if not trial.unfinished:
                with counting:
                    progress.count(trial, passed)

        with closing(Progress(title, total, quiet=self.quiet)) as progress:
            concurrency, cost = min(self.concurrency or ready.concurrency, total), ready.config.cost
            ready.call(work(title=title, save=save_and_count, tick=progress.draw, concurrency=concurrency, cost=cost))


def _jobs(log: TrialLog, rows: list[int]) -> Iterator[Job]:
    for row in rows:
        case = log.cases[row // log.k % len(log.cases)]
        yield Job(case.id, row % log.k + 1, case.input)


def _grading(log: TrialLog, trial: Trial) -> Job:
    ticket = log.cases[log.index[trial.id]].ticket
    return Job(trial.id, trial.trial, {"ticket": ticket, "output": output_text(trial.output)})


def _save_verdict(file: Appender, log: TrialLog, judge: str, trial: Trial) -> bool:
    trial.judge = judge
    file.append(trial)
    return log.add(trial)
