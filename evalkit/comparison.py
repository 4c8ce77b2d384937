"""Is B better than A? A paired comparison of two candidates on the same cases."""

from __future__ import annotations

from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit import formatting
from evalkit.analyse.contest import Contest, Side
from evalkit.analyse.evaluation import Evaluation
from evalkit.errors import EvalkitError
from evalkit.gates.pairing import MARGIN
from evalkit.results import Run, inside
from evalkit.store.baseline import Baseline, read_baseline
from evalkit.store.folder import Stored
from evalkit.suite.folder import PathArg

if TYPE_CHECKING:
    import pandas as pd


class Comparison:
    """B against A, on the cases that they share."""

    def __init__(self, contest: Contest) -> None:
        self._contest = contest

    def summary(self) -> dict[str, Any]:
        """What `evalkit compare --json` prints."""
        return deepcopy(self._contest.summary)

    def changes(self) -> pd.DataFrame:
        """A row for each case whose result moved: broken ones first, critical ones on top."""
        import pandas as pd

        columns = [
            "id",
            "change",
            "critical",
            "group",
            "passed_a",
            "passed_b",
            "ticket",
            "outputs_a",
            "outputs_b",
        ]
        return pd.DataFrame(self._contest.moved(), columns=columns)

    def report(self, out: PathArg | None = None, *, tickets: bool = True) -> Path:
        """Write compare.html into the folder `out`, and return its path."""
        from evalkit.report.reporting import write_comparison

        return write_comparison(self._contest, out, tickets=tickets)

    def __repr__(self) -> str:
        from evalkit.summary.sentences import comparison

        contest = self._contest
        lines = [f"{contest.b.title} against {contest.a.title}: {comparison(contest.summary)}."]
        lines += [f"The two were not tested alike: {change}." for change in contest.summary["changes"]]
        for option, side in (("-a", contest.a), ("-b", contest.b)):
            rest = [n for n in side.run.candidates if n not in (contest.a.name, contest.b.name)] if side.run else []
            lines += [f"Not compared: {formatting.listing(rest)}. Choose with {option}."] * bool(
                rest and contest.a.run is not contest.b.run
            )
        return "\n".join(map(formatting.one_line, lines))

    def _repr_html_(self) -> str:
        from evalkit.report.comparing import answer

        return answer(self).data


def contest_of(comparison: Comparison) -> Contest:
    """For this package's own views. Not part of the public interface."""
    return comparison._contest


def compare(
    a: Run | PathArg,
    b: Run | PathArg | None = None,
    *,
    candidate_a: str | None = None,
    candidate_b: str | None = None,
    margin: float = MARGIN,
    reveal: bool = False,
) -> Comparison:
    """Each of `a` and `b` is a run, its folder or a baseline file. Without `b`, both candidates are `a`'s."""
    if not 0 <= margin < 1:
        raise EvalkitError(f"The margin is {margin:g}. Give a fraction: 0.02 for 2 points.")
    first = _opened(a)
    second = first if b is None else _opened(b)
    names_a, names_b = (s.candidates if isinstance(s, Evaluation) else [s.candidate] for s in (first, second))
    if b is None:
        others = [name for name in names_a if name not in (candidate_a, candidate_b)]
        if len(others) != [candidate_a, candidate_b].count(None) and None in (candidate_a, candidate_b):
            raise EvalkitError(
                f"That run has {formatting.listing(names_a)}. Name two with -a and -b, or give a second run."
            )
        candidate_a, candidate_b = candidate_a or others[0], candidate_b or others[-1]
    else:
        # One name is enough where the other side has that candidate too.
        shared = candidate_a or candidate_b or next((n[0] for n in (names_a, names_b) if len(n) == 1), None)
        candidate_a = candidate_a or (shared if shared in names_a else None)
        candidate_b = candidate_b or (shared if shared in names_b else None)
    sides = Side.of(first, candidate_a, "-a"), Side.of(second, candidate_b, "-b")
    revealed = reveal or all(isinstance(source, Run) and inside(source).reveal for source in (a, b or a))
    paths = [str(s.folder if isinstance(s, Run) else Path(s).resolve()) for s in (a, b or a)]
    return Comparison(Contest(*sides, paths, margin, revealed))


def _opened(source: Run | PathArg) -> Evaluation | Baseline:
    if isinstance(source, Run):
        return inside(source)
    if not Path(source).exists():
        raise EvalkitError(f"{source} does not exist. Name a run's folder or a baseline file.")
    return read_baseline(Path(source)) if Path(source).is_file() else Evaluation(Stored(source))
