"""Makes the trials and verdicts that a folder still lacks, saving each as it ends."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from evalkit import formatting
from evalkit.candidates.prepare import Ready
from evalkit.candidates.secrets import api_key
from evalkit.candidates.work import Job, Work
from evalkit.commands.planning import Plan
from evalkit.commands.progress import Progress
from evalkit.scoring.checks import Scorer
from evalkit.scoring.own_checks import OwnChecks
from evalkit.scoring.reading import output_text
from evalkit.scoring.scores import read_verdict, score_trial
from evalkit.store.files import Appender
from evalkit.store.folder import Stored, Trials, is_completed, is_made
from evalkit.store.trial import Trial
from evalkit.suite.code import suite_code


@dataclass
class Calls:
    plan: Plan
    own_checks: OwnChecks
    retry_errors: bool
    concurrency: int | None
    quiet: bool

    def make_trials(self, stored: Stored) -> None:
        owed = {name: self._owed(trials) for name, trials in stored.recorded.items()}
        called = [(name, ready) for name, ready in self.plan.candidates.items() if owed[name]]
        for name, ready in [*called, *((name, judge) for name, (_, judge) in self.plan.judges.items())]:
            api_key(name, ready.config)  # a missing key stops the run before anything is spent
        if not self.quiet:
            calls = sum(len(owed[name]) for name, ready in called if not ready.config.recorded)
            judged = ", and then a call to each judge for each output" if self.plan.judges else ""
            formatting.say(f"Making {formatting.plural(calls, 'call')}{judged}. Saving to {stored.folder}")
        first_errors: dict[str, Trial] = {}
        with ExitStack() as files:
            trials = files.enter_context(closing(Appender(stored.folder / "trials.jsonl")))
            checks = trials
            if self.own_checks.functions:
                checks = files.enter_context(closing(Appender(stored.folder / "checks.jsonl")))

            def save(scorer: Scorer, trial: Trial) -> bool:
                index, completed = stored.index[trial.id], is_completed(trial)
                # Its checks go first, so that a trial on record always has them.
                if checked := self.own_checks.check(scorer, index, trial) if completed else None:
                    checks.append(checked)
                trials.append(trial)
                if trial.error and not stored.cases[index].held_out:
                    first_errors.setdefault(trial.candidate, trial)
                return completed and score_trial(scorer, index, trial, checked).passed

            for name, ready in called:
                scorer = Scorer(stored.config, stored.cases, ready.config.abstain_below)
                cases, k = stored.cases, stored.k
                jobs = (Job(cases[at // k].id, at % k + 1, cases[at // k].input) for at in owed[name])
                work = _work(stored, name, jobs, stored.config.timeout, [stored.recorded[name]])
                self._call(name, ready, work, len(owed[name]), partial(save, scorer))
                if (first := first_errors.get(name)) and not self.quiet:
                    formatting.say(
                        formatting.clip(formatting.one_line(f"{name}, first error, on {first.id}: {first.error}"), 400)
                    )

    def make_verdicts(self, stored: Stored) -> None:
        for judge, (suite, ready) in self.plan.judges.items():
            scorer = Scorer(suite.config, [], ready.config.abstain_below)
            with closing(Appender(stored.folder / "verdicts.jsonl")) as verdicts, suite_code(suite.folder):
                for name, trials in stored.recorded.items():
                    owed = [at for at in self._owed(stored.verdicts[judge][name]) if is_completed(trials.at[at])]
                    jobs = (_grading(stored, trial) for at in owed if (trial := trials.at[at]))
                    save = partial(_save_verdict, verdicts, judge, scorer)
                    work = _work(stored, name, jobs, suite.config.timeout, stored.verdicts[judge].values())
                    self._call(f"judge {judge} on {name}", ready, work, len(owed), save)

    def _owed(self, trials: Trials) -> list[int]:
        is_done = is_completed if self.retry_errors else is_made
        return [position for position, trial in enumerate(trials.at) if not is_done(trial)]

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
            concurrency = min(self.concurrency or ready.concurrency, total)
            ready.call(
                work(
                    title=title,
                    save=save_and_count,
                    tick=progress.draw,
                    concurrency=concurrency,
                    cost=ready.config.cost,
                )
            )


def _work(stored: Stored, name: str, jobs: Iterator[Job], timeout: float, earlier: Iterable[Trials]) -> partial[Work]:
    held_out = {case.id for case in stored.cases if case.held_out}
    answered = any(is_completed(trial) for trials in earlier for trial in filter(None, trials.at))
    return partial(Work, name, jobs, timeout=timeout, held_out=held_out, answered=answered)


def _grading(stored: Stored, trial: Trial) -> Job:
    ticket = stored.cases[stored.index[trial.id]].ticket
    return Job(trial.id, trial.trial, {"ticket": ticket, "output": output_text(trial.output)})


def _save_verdict(verdicts: Appender, judge: str, scorer: Scorer, trial: Trial) -> bool:
    trial.judge = judge
    verdicts.append(trial)
    return read_verdict(scorer, trial) == "pass"
