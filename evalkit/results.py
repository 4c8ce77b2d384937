"""A run as users meet it."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.analyse.evaluation import Evaluation
from evalkit.store.folder import Stored
from evalkit.suite.folder import PathArg, Suite

if TYPE_CHECKING:
    import pandas as pd

    from evalkit.workbench.edits import Answer, Editor
    from evalkit.workbench.effect import Edit
    from evalkit.workbench.workbench import Workbench


class Run:
    """One execution of a suite. All that it shows is derived from its folder."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self.folder: Path = evaluation.folder

    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        from evalkit.analyse.summary import summarise

        return deepcopy(summarise(self._evaluation))

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each requested trial."""
        from evalkit.analyse.tables import trial_table

        return trial_table(self._evaluation)

    def failures(self, candidate: str | None = None) -> pd.DataFrame:
        """The rows of `trials` that did not pass, each candidate's worst first."""
        from evalkit.analyse.tables import failure_table

        return failure_table(self._evaluation, candidate)

    def metrics(self, by: str | list[str] | None = None) -> pd.DataFrame:
        """A row for each candidate and metric, and for each value of `by`: any key that `where` takes."""
        from evalkit.analyse.tables import metric_table

        return metric_table(self._evaluation, by)

    def weak_slices(self, candidate: str | None = None) -> pd.DataFrame:
        """The metadata values, lengths, references and words that go with failure, under false-discovery control."""
        from evalkit.analyse.weak_slices import weak_slices

        return weak_slices(self._evaluation, candidate)

    def suspect_labels(self) -> pd.DataFrame:
        """Cases ranked by how likely their reference is wrong, with the suggested label and why."""
        from evalkit.analyse.suspect_labels import suspect_labels

        return suspect_labels(self._evaluation)

    def thresholds(
        self, candidate: str | None = None, *, at: list[float] | None = None, precision: float = 0.9
    ) -> pd.DataFrame:
        """What each value of `abstain_below` would give, and the lowest that reaches `precision` on these cases."""
        from evalkit.analyse.thresholds import thresholds

        return thresholds(self._evaluation, candidate, at=at, precision=precision)

    def score(
        self,
        suite: Suite | PathArg | None = None,
        *,
        out: PathArg | None = None,
        baseline: PathArg | None = None,
    ) -> Run:
        """Score the stored outputs by the suite as it is now, without a call, into a new folder."""
        from evalkit.commands.rescoring import rescore

        return Run(rescore(self._evaluation, suite, out=out, baseline=baseline))

    @cached_property
    def _editor(self) -> Editor:
        from evalkit.workbench.edits import Editor

        return Editor(self._evaluation)

    def edit(
        self, id: str, *, expected: Answer | None = None, critical: bool | None = None, why: str, who: str | None = None
    ) -> Edit:
        """Correct a case's reference or mark it critical in the suite's file, log that, and re-score.

        `expected` is a label, a list or a dict by field; fields left out stay. This run stays as it was.
        """
        return self._editor.edit(id, expected, critical, why, who)

    def waiting(self) -> pd.DataFrame:
        """The imported rows that have no label yet."""
        return self._editor.waiting()

    def label(self, id: str, expected: Answer, *, why: str = "It had no label.", who: str | None = None) -> Edit:
        """Turn a waiting row into a case."""
        return self._editor.label(id, expected, why, who)

    def add_regression(
        self,
        ticket: str | dict[str, str],
        expected: Answer,
        *,
        why: str,
        who: str | None = None,
        predicted: Answer | None = None,
        names: Sequence[str] = (),
        critical: bool = False,
    ) -> Edit:
        """Add a misrouted ticket as a `reg-` case, without its personal data and the people in `names`.

        `predicted` is what production answered, for a suite with that recorded candidate.
        """
        return self._editor.add_regression(ticket, expected, predicted, names, critical, why, who)

    def try_ticket(self, ticket: str | dict[str, str], candidate: str | None = None) -> pd.DataFrame:
        """Call one of the suite's candidates, or each of this run's, once on a ticket. Nothing is stored."""
        from evalkit.workbench.trying import try_ticket

        return try_ticket(self._evaluation, ticket, candidate)

    def explore(self) -> Workbench:
        """Notebook widgets to filter, read and edit the cases."""
        from evalkit.workbench.workbench import Workbench

        return Workbench(self)

    def report(self, *, tickets: bool = True) -> Path:
        """Write report.html, and return its path. `tickets=False` leaves out all ticket and output text."""
        from evalkit.report.reporting import write_report

        return write_report(self._evaluation, tickets=tickets)

    def __repr__(self) -> str:
        from evalkit.summary.terminal import result_table

        return result_table(self.summary())

    def _repr_html_(self) -> str:
        from evalkit.report.overview import in_brief

        return in_brief(self).data


def load_run(folder: PathArg, *, reveal: bool = False) -> Run:
    """Open a run's folder. Runs no user code. `reveal` shows the held-out cases in rows and analyses."""
    evaluation = Evaluation(Stored(folder), reveal=reveal)
    _ = evaluation.scores  # a damaged file is reported now, not at some later step
    return Run(evaluation)


def inside(run: Run) -> Evaluation:
    """For this package's own views. Not part of the public interface."""
    return run._evaluation
