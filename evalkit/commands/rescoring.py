"""Scores stored outputs by a suite as it is now. Imports no candidate and calls nothing."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import msgspec

from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.summary import worded
from evalkit.commands.derived import write_summaries
from evalkit.commands.planning import (
    as_baseline,
    as_suite,
    judge_suite,
    judge_used,
    now,
    resolved,
    suite_rules,
)
from evalkit.commands.replaying import replay_of
from evalkit.commands.resuming import ADDED, OTHER_INPUT, case_changes
from evalkit.errors import EvalkitError
from evalkit.formatting import plural
from evalkit.gates.pairing import rule_changes
from evalkit.scoring.checks import Scorer, prove_scorer
from evalkit.scoring.own_checks import OwnChecks
from evalkit.store.files import read_lines
from evalkit.store.folder import Checked, Stored, is_completed, locked, new_folder, start_run
from evalkit.store.manifest import Change, JudgeUsed, Rescoring, Source
from evalkit.store.trial import Trial
from evalkit.suite.case import Case, cases_sha256
from evalkit.suite.code import suite_code
from evalkit.suite.folder import PathArg, Suite


def current_suite(run: Evaluation, suite: Suite | PathArg | None) -> Suite:
    """The one named, or else the run's own as it is now."""
    folder = run.stored.suite_folder
    if not suite and not (folder / "suite.toml").is_file():
        raise EvalkitError(f"The run's suite is no longer in {folder}. Name its folder with --suite.")
    return as_suite(suite or folder, trials=run.k)


def rescore(
    run: Evaluation,
    suite: Suite | PathArg | None,
    *,
    out: PathArg | None,
    baseline: PathArg | None,
    replay: bool = False,
) -> Evaluation:
    """`replay` reads a run of recordings afresh, so that an added case counts at once."""
    old, suite = run.manifest, current_suite(run, suite)
    prove_scorer(suite.config)
    suite.cases = [_one_copy(case, run.stored) for case in suite.cases]
    fresh = replay_of(run, suite) if replay else None
    cases = [case for case in suite.cases if fresh or case.id in run.stored.index]
    held_out = {case.id for case in (*run.cases, *suite.cases) if case.held_out}
    cut = (old.where or old.limit) and len(run.cases) < old.suite_cases
    changes = case_changes(run.cases, cases if cut else suite.cases)
    if not cases:
        raise EvalkitError(f"{suite.name} has none of the run's cases. Name the run's own suite with --suite.")
    if changes and changes[0].what == OTHER_INPUT:
        raise EvalkitError(
            f"Cannot score {worded(changes[:1], () if run.reveal else held_out)[0]}. "
            "The stored outputs answer the old input. Put it back, or run the suite again."
        )
    for change in changes:
        change.what += ", and left out for want of outputs" * (change.what == ADDED and not fresh)
    if cut and len(suite.cases) != old.suite_cases:
        changes.append(Change(f"the suite had {plural(old.suite_cases, 'case')}, and has {len(suite.cases):,}"))
    changes += rule_changes(*(c.model_dump(include={"labelled_by", "policy"}) for c in (run.config, suite.config)))

    candidates = {}
    for name, was in run.config.candidates.items():
        current = suite.config.candidates.get(name, was)
        update = {"abstain_below": current.abstain_below, "gate": current.gate}
        candidates[name] = was.model_copy(update=update)
        changes += rule_changes(*({f"candidates.{name}": c.model_dump(include=set(update))} for c in (was, current)))
    changes += fresh.changes if fresh else []
    sources = fresh.sources if fresh else old.sources
    rules = suite_rules(suite)
    changes += rule_changes(old.rules, rules)
    judges = {name: _judge(run, suite, name, changes) for name in suite.config.judges}
    named = sorted(held_out.intersection(id for change in changes for id in change.ids))
    manifest = msgspec.structs.replace(
        old,
        suite=resolved(suite.config.model_copy(update={"timeout": run.config.timeout}), candidates),
        folder=str(suite.folder),
        cases_sha256=cases_sha256(cases),
        rules=rules,
        sources={name: msgspec.structs.replace(source, since=0) for name, source in sources.items()},
        run_cases=len(cases),
        suite_cases=len(suite.cases),
        judges=judges,
        baseline=as_baseline(baseline) or old.baseline,
        rescored=[*old.rescored, Rescoring(now(), run.folder.name, changes, named)],
        warnings=suite.empty_selections(),
    )
    index = {case.id: i for i, case in enumerate(cases)}

    def trials() -> Iterator[Trial]:
        return iter(fresh.trials) if fresh else _kept(run, "trials", index)

    lines: dict[str, Iterator[object]] = {"trials": trials()}
    if judges:
        lines["verdicts"] = _kept(run, "verdicts", index)
    home = Path.cwd()  # a check may leave it
    with suite_code(suite.folder):
        if suite.config.checks:
            scorers = {name: Scorer(suite.config, cases, c.abstain_below) for name, c in candidates.items()}
            lines["checks"] = _checked(trials(), OwnChecks(suite.config), scorers, index)
        with chdir(home):
            folder = new_folder(out, suite.name).resolve()
        with locked(folder):
            start_run(folder, manifest, cases, **lines)
            write_summaries(rescored := Evaluation(Stored(folder, cases), reveal=run.reveal))
    return rescored


def _one_copy(case: Case, stored: Stored) -> Case:
    """An unchanged case is not kept twice, which matters with a million of them."""
    at = stored.index.get(case.id)
    return stored.cases[at] if at is not None and stored.cases[at] == case else case


def _judge(run: Evaluation, suite: Suite, name: str, changes: list[Change]) -> JudgeUsed:
    """The stored verdicts stay those of the judge that gave them; its calibration is read afresh."""
    judge = judge_used(judge_suite(suite, name), suite.config.judges[name].candidate, None)
    was = run.manifest.judges.get(name)
    if was and was.source and was.suite["candidates"].keys() == judge.suite["candidates"].keys():
        judge.source = Source(was.source.sha256, was.source.prompt)
        judge.suite["candidates"] = was.suite["candidates"]
        if was.calibration != judge.calibration:
            changes.append(Change(f"the calibration of judge {name}"))
    return judge


def _kept(run: Evaluation, file: str, index: dict[str, int]) -> Iterator[Trial]:
    for number, trial in enumerate(read_lines(run.folder / f"{file}.jsonl", Trial)):
        judge = run.manifest.judges.get(trial.judge or "")
        source = (judge and judge.source) if trial.judge else run.manifest.sources.get(trial.candidate)
        if source and trial.id in index:
            trial.unfinished |= number < source.since
            yield trial


def _checked(
    trials: Iterator[Trial], checks: OwnChecks, scorers: dict[str, Scorer], index: dict[str, int]
) -> Iterator[Checked]:
    for trial in trials:
        if is_completed(trial) and (line := checks.check(scorers[trial.candidate], index[trial.id], trial)):
            yield line
