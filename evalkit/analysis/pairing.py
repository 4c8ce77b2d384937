"""The two sides of a comparison: which candidate each one is, and the cases that they share."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from evalkit.analysis.differences import pair_baselines
from evalkit.core.load.config import Config
from evalkit.core.load.suite import PathArg
from evalkit.core.load.values import as_path, is_number
from evalkit.core.score.changes import baseline_differences
from evalkit.core.score.outcomes import Outcome
from evalkit.core.score.relabelling import new_aliases, relabelled, renames_labels
from evalkit.core.store.baseline import Baseline, read_baseline
from evalkit.core.stored_run import StoredRun
from evalkit.errors import EvalkitError, not_one_of, quoted
from evalkit.formatting import listing

Source = StoredRun | Baseline


@dataclass
class Side:
    """One candidate's results, from a run or from a baseline file."""

    results: Baseline  # its passes on each case, which is all that a baseline file has
    run: StoredRun | None
    path: str
    title: str
    is_rescored: bool = False  # with the other side's aliases

    @property
    def candidate(self) -> str:
        return self.results.candidate

    @cached_property
    def trials(self) -> pd.DataFrame | None:
        """Its trials, the held-out ones too. None for a baseline file."""
        return self.run.trials_of[self.candidate] if self.run else None

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """How it fared at each of its own suite's gates. A baseline file does not say."""
        return self.run.outcomes[self.candidate] if self.run else {}


class Pairing:
    """Sides `a` and `b`, and in `pairs` their passes on each case that they share."""

    def __init__(self, a: Side, b: Side, margin: float, reveal: bool) -> None:
        self.a = a
        self.b = b
        self.sides = {"a": a, "b": b}
        self.margin = margin
        self.reveal = reveal or all(side.run and side.run.reveal for side in (a, b))
        self.hidden = set() if self.reveal else {*a.results.held_out, *b.results.held_out}
        self.pairs = pair_baselines(a.results, b.results)
        if self.pairs.empty:
            has_shared_ids = baseline_differences(a.results, b.results).changed
            why = "every shared id has another input or reference" if has_shared_ids else "no id is in both"
            raise EvalkitError(f"A and B have no case in common: {why}. Run both on the same cases.")

    @property
    def run(self) -> StoredRun | None:
        """The run whose suite describes the cases: B's, or else A's."""
        return self.b.run or self.a.run

    @property
    def config(self) -> Config | None:
        return self.run.config if self.run else None

    @cached_property
    def shared_trials(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """Each side's trials of the shared cases, the held-out ones too. None unless both sides are runs."""
        a, b = self.a.trials, self.b.trials
        if a is None or b is None:
            return None
        ids = self.pairs["id"]
        return a[a["id"].isin(ids)], b[b["id"].isin(ids)]


def pair(
    a: StoredRun | PathArg,
    b: StoredRun | PathArg | None,
    *,
    candidate_a: str | None,
    candidate_b: str | None,
    margin: float,
    reveal: bool,
) -> Pairing:
    """Open both sides and choose their candidates. The arguments are those of `evalkit.compare`."""
    if not is_number(margin) or not 0 <= margin < 1:
        raise EvalkitError(f"The margin is {quoted(margin)}. Give a fraction: 0.02 for 2 points.")
    for option, name in (("candidate_a", candidate_a), ("candidate_b", candidate_b)):
        if not isinstance(name, str | None):
            raise EvalkitError(f"`{option}=` is {quoted(name)}. Give one candidate's name.")
    source_a = _opened(a, "a")
    if b is None:
        source_b = source_a
        candidate_a, candidate_b = _two_of(_candidates(source_a), candidate_a, candidate_b)
    else:
        source_b = _opened(b, "b")
        candidate_a, candidate_b = _one_of_each(_candidates(source_a), _candidates(source_b), candidate_a, candidate_b)
    side_a = _side(source_a, _path(a), candidate_a, "candidate_a")
    side_b = _side(source_b, _path(a if b is None else b), candidate_b, "candidate_b")
    if side_a.title == side_b.title:
        side_a.title += " (A)"
        side_b.title += " (B)"
    if new_aliases(side_a.results.rules, side_b.results.rules):
        side_a = _in_labels_of(side_b, side_a)
    elif renames_labels(side_b.results.rules, side_a.results.rules):  # the newer one was given first
        side_b = _in_labels_of(side_a, side_b)
    return Pairing(side_a, side_b, float(margin), reveal)


def _in_labels_of(newer: Side, older: Side) -> Side:
    """The older side under the newer one's aliases, so that neither gets the credit for a merge of labels."""
    if older.run:
        run = older.run.with_aliases(new_aliases(older.results.rules, newer.results.rules))
        return replace(older, results=run.as_baseline(older.candidate), run=run, is_rescored=True)
    cases = newer.run.cases if newer.run else None
    return replace(older, results=relabelled(older.results, newer.results, newer.results.rules, cases))


def the_candidate(run: StoredRun, name: str | None, option: str) -> str:
    """The candidate that is named, or else the only one whose gates decide. `option` is the way to name one."""
    if not name and len(run.gated) == 1:
        return run.gated[0]
    names = run.named(name)
    if len(names) > 1:
        raise EvalkitError(f"{run.folder} has the candidates {listing(names)}. Name one with `{option}=`.")
    return names[0]


def _opened(given: StoredRun | PathArg, argument: str) -> Source:
    if isinstance(given, StoredRun):
        return given
    path = as_path(given, argument)
    if not path.exists():
        raise EvalkitError(f"{given} does not exist. Name a run's folder or a baseline file.")
    return read_baseline(path) if path.is_file() else StoredRun(path)


def _path(given: StoredRun | PathArg) -> str:
    return str(given.folder if isinstance(given, StoredRun) else Path(given).resolve())


def _candidates(source: Source) -> list[str]:
    return source.candidates if isinstance(source, StoredRun) else [source.candidate]


def _two_of(names: list[str], a: str | None, b: str | None) -> tuple[str, str]:
    """Two candidates of one run. A name may be left out if there is no doubt who is meant."""
    if len(names) == 1 and None in (a, b):
        raise EvalkitError(
            f"That run has only one candidate, {quoted(names[0])}. Give a second run to compare it with."
        )
    unnamed_sides = [a, b].count(None)
    others = [name for name in names if name not in (a, b)]
    if unnamed_sides and len(others) != unnamed_sides:
        raise EvalkitError(
            f"That run has {listing(names)}. Name two with `candidate_a=` and `candidate_b=`, or give a second run."
        )
    return a or others[0], b or others[-1]


def _one_of_each(names_a: list[str], names_b: list[str], a: str | None, b: str | None) -> tuple[str | None, str | None]:
    """A candidate for each side. One that is named, or that is alone on its side, also stands for the other side."""
    alone = [names[0] for names in (names_a, names_b) if len(names) == 1]
    shared = a or b or next(iter(alone), None)
    if not a and shared in names_a:
        a = shared
    if not b and shared in names_b:
        b = shared
    return a, b


def _side(source: Source, path: str, name: str | None, option: str) -> Side:
    if isinstance(source, Baseline):
        if name is not None and name != source.candidate:
            raise EvalkitError(not_one_of(f"The baseline's candidate (`{option}=`)", name, [source.candidate]))
        return Side(source, run=None, path=path, title=f"the baseline ({source.candidate})")
    if not source.complete:
        raise EvalkitError(f"{source.folder} is incomplete, so it would lose unfairly. Finish it with `resume=True`.")
    candidate = the_candidate(source, name, option)
    return Side(source.as_baseline(candidate), run=source, path=path, title=candidate)
