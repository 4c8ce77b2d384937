"""Reads a run's recordings afresh, so that an added case counts without a new run."""

from collections import Counter
from typing import NamedTuple

from evalkit.analyse.evaluation import Evaluation
from evalkit.candidates.prepare import prepare
from evalkit.candidates.work import Job, Work
from evalkit.formatting import plural
from evalkit.store.folder import Stored
from evalkit.store.manifest import Change, Source
from evalkit.store.trial import Trial
from evalkit.suite.folder import Suite


class Replay(NamedTuple):
    sources: dict[str, Source]
    trials: list[Trial]
    changes: list[Change]


def replay_of(run: Evaluation, suite: Suite) -> Replay | None:
    """None where an added case would need a call, or the run was cut."""
    if suite.config.judges or run.manifest.where or run.manifest.limit:
        return None
    current = suite.config.candidates
    for name, was in run.config.candidates.items():
        if not was.recorded or name not in current or current[name].recorded != was.recorded:
            return None
    sources = {}
    trials: list[Trial] = []
    for name in run.candidates:
        ready = prepare(suite, current[name])
        sources[name] = Source(ready.source_sha256, warning=ready.warning)
        jobs = (Job(case.id, n + 1, case.input) for case in suite.cases for n in range(suite.config.trials))
        ready.call(Work(name, jobs, trials.append, lambda: None, suite.config.timeout, 1, ready.config.cost))
    return Replay(sources, trials, _other_answers(run.stored, trials))


def _other_answers(stored: Stored, replayed: list[Trial]) -> list[Change]:
    """A recording that was edited after the run must not move the figures unseen."""
    pairs = ((t, stored.recorded[t.candidate].at[stored.position(t)]) for t in replayed if t.id in stored.index)
    counts = Counter(new.candidate for new, old in pairs if old and old.output != new.output)
    return [Change(f"{name} has another recorded answer in {plural(n, 'trial')}") for name, n in counts.items()]
