"""A run as DataFrames. Held-out cases are in no row unless the run was opened with `reveal`."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd

from evalkit.analyse.evaluation import Evaluation
from evalkit.errors import EvalkitError, not_one_of
from evalkit.metrics.usage import call_seconds
from evalkit.scoring.intervals import RATE_KEYS, Numbers
from evalkit.scoring.scores import UNKNOWN, YES, States
from evalkit.store.folder import is_completed, is_made
from evalkit.suite.case import FLAGS
from evalkit.suite.values import as_list, fold

NOT_MADE = "not made: the run stopped first"


def _objects(values: list[Any]) -> Any:
    """A copy, so that changing a cell cannot change the run."""
    return pd.Series([msgspec.to_builtins(v) if isinstance(v, dict | list) else v for v in values], dtype=object)


def _nullable(states: States, applies: Any = True) -> Any:
    return pd.arrays.BooleanArray(states == YES, (states == UNKNOWN) | ~np.asarray(applies))


def trial_rows(run: Evaluation, name: str, positions: Numbers) -> pd.DataFrame:
    scores, recorded = run.scores[name], run.stored.recorded[name].at
    indices = positions // run.k
    cases, trials = [run.cases[i] for i in indices.tolist()], [recorded[at] for at in positions.tolist()]
    outputs = [trial.output if trial and is_completed(trial) else None for trial in trials]
    values = [scores.scorer.read(output) or {} for output in outputs]
    meta = dict.fromkeys(key for i in run.shown.tolist() for key in run.cases[i].meta)
    columns = {
        "candidate": pd.Series([name] * len(cases), dtype="str"),
        "id": pd.Series([case.id for case in cases], dtype="str"),
        "trial": positions % run.k + 1,
        "group": pd.Series([case.group for case in cases], dtype="str"),
        **{flag: np.array([getattr(case, flag) for case in cases], bool) for flag in FLAGS},
        "ticket": pd.Series([case.ticket for case in cases], dtype="str"),
        "rationale": pd.Series([case.rationale for case in cases], dtype="str"),
        "output": _objects(outputs),
        "error": pd.Series([t.error if t and is_made(t) else NOT_MADE for t in trials], dtype="str"),
        "kind": pd.Series([t.kind if t and is_made(t) else "not_made" for t in trials], dtype="str"),
        "attempts": np.array([len(trial.attempts) if trial else 0 for trial in trials], int),
        "seconds": np.array([trial and call_seconds(trial) for trial in trials], float),
        "passed": scores.passed.ravel()[positions],
        **{f"output_{f}": _objects([v.get(f) for v in values]).infer_objects() for f in run.config.output},
        **{f"expected_{f}": _objects([c.expected.get(f) for c in cases]).infer_objects() for f in scores.labels},
        **{f"check_{c}": _nullable(s.ravel()[positions], scores.applies[c][indices]) for c, s in scores.checks.items()},
        **{f"judge_{j}": _nullable(s.ravel()[positions]) for j, s in scores.verdicts.items()},
        **{f"meta_{key}": _objects([c.meta.get(key) for c in cases]).infer_objects() for key in meta},
    }
    return pd.DataFrame(columns)


def positions_of(run: Evaluation, cases: Numbers) -> Numbers:
    return np.ravel(np.add.outer(cases * run.k, np.arange(run.k)))


def trial_table(run: Evaluation) -> pd.DataFrame:
    frames = [trial_rows(run, name, positions_of(run, run.shown)) for name in run.candidates]
    return pd.concat(frames, ignore_index=True)


def worst_first(run: Evaluation, name: str) -> Numbers:
    """The cases that did not always pass: critical ones, then those that block most gates, then the steadiest."""
    passes = run.rates[name].passes
    blocks = np.zeros(len(passes), int)
    for outcome in run.outcomes[name].values():
        blocks[outcome.blocking] += 1
    cases = run.shown[passes[run.shown] < run.k]
    ordinary = np.array([not run.cases[i].critical for i in cases.tolist()], bool)
    return cases[np.lexsort((passes[cases], -blocks[cases], ordinary))]


def failure_table(run: Evaluation, candidate: str | None = None) -> pd.DataFrame:
    frames = []
    for name in run.named(candidate):
        positions = positions_of(run, worst_first(run, name))
        frames.append(trial_rows(run, name, positions[~run.scores[name].passed.ravel()[positions]]))
    return pd.concat(frames, ignore_index=True)


def metric_table(run: Evaluation, by: str | list[str] | None = None) -> pd.DataFrame:
    keys = [_case_key(run, key) for key in as_list(by or [])]
    # Finer slices could single out a held-out case.
    coarse = len(keys) < 2 and all(key in ("group", *FLAGS) for key in keys)
    slices: dict[tuple[Any, ...], Numbers] = {(): run.every if coarse else run.shown}
    for key in keys:
        slices = {(*values, v): part for values, cases in slices.items() for v, part in _split(run, key, cases).items()}
    rows = [
        [name, *values, metric, *(figure[part] for part in RATE_KEYS)]
        for name in run.candidates
        for values, cases in slices.items()
        for metric, figure in run.rates[name].all(cases).items()
    ]
    names = [f"meta_{key}" if key in ("candidate", "metric", *RATE_KEYS) else key for key in as_list(by or [])]
    table = pd.DataFrame(rows, columns=["candidate", *names, "metric", *RATE_KEYS])
    return table.astype(dict.fromkeys(("value", "low", "high"), float))


def _split(run: Evaluation, key: str, cases: Numbers) -> dict[Any, Numbers]:
    groups = run.groups(key, cases)
    if key in FLAGS:
        return {value == "true": members for value, members in groups.items()}
    blank = np.setdiff1d(cases, np.concatenate([cases[:0], *groups.values()]))
    return {**groups, **({None: blank} if len(blank) else {})}


def _case_key(run: Evaluation, key: str) -> str:
    """Takes the names of `where` and those of the trial table's columns."""
    meta = dict.fromkeys(name for case in run.cases for name in case.meta)
    known = [
        "id",
        "group",
        *FLAGS,
        *(fold(f"expected.{field}") for field in run.config.fields("label")),
        *meta,
    ]
    for name in (fold(key), fold(key).removeprefix("meta_"), fold(key).replace("expected_", "expected.", 1)):
        if name in known:
            return name
    raise EvalkitError(not_one_of("by", key, known))
