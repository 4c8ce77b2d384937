"""What several views of a run share."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup

from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.label_tables import label_name
from evalkit.analyse.summary import Summary, summarise
from evalkit.errors import quoted, suggestion
from evalkit.report import markup
from evalkit.report.markup import joined, said, tag
from evalkit.results import Run, inside
from evalkit.scoring.reading import output_text
from evalkit.scoring.scores import NO, UNKNOWN, Scores
from evalkit.store.folder import is_completed, is_made
from evalkit.suite.case import FLAGS, Case
from evalkit.suite.values import as_list

CUT_SHORT = {"cut_off": "cut off", "refused": "refused", "empty": "empty", "not_storable": "not JSON data"}


class Page:
    def __init__(self, run: Run) -> None:
        self.run = inside(run)
        self.config, self.summary = self.run.config, summarise(self.run)
        self.results: dict[str, Summary] = self.summary["candidates"]
        self.colours = markup.colours(self.results)
        # Those that decide the release, then the best.
        self.ranked = sorted(
            self.results, key=lambda name: (not self.results[name]["gate"], -self.passed(name)["value"])
        )

    def passed(self, name: str) -> Summary:
        metric: Summary = self.results[name]["metrics"]["passed"]
        return metric

    def who(self, name: str) -> Markup:
        return markup.who(name, self.colours[name])

    def open_only(self, what: str) -> Markup | None:
        shown, cases = len(self.run.shown), len(self.run.cases)
        words = f"{what} only the {shown:,} open cases of {cases:,}, so they differ from the rates and gates above."
        return tag("p.soft", words) if shown < cases else None

    def table(self, columns: Mapping[Any, Callable[[Summary], Any]]) -> Markup:
        """A row for each candidate. A cell that is a metric is drawn as a rate."""

        def cell(name: str, value: Any) -> Any:
            return markup.rate(value, self.colours[name]) if isinstance(value, dict) else value

        rows = [[self.who(n), *(cell(n, get(r)) for get in columns.values())] for n, r in self.results.items()]
        return markup.table(["Candidate", *columns], rows)

    def each(self, section: Callable[[str], Any]) -> Markup:
        """A section for each candidate; with more than two, only the first is unfolded."""
        found = [(name, content) for name in self.ranked if (content := section(name))]
        if len(self.results) == 1:
            return joined(content for _, content in found)
        return joined(
            markup.fold(self.who(name), content, opened=i == 0 or len(found) == 2)
            for i, (name, content) in enumerate(found)
        )

    def answers(self, name: str, index: int, *, failed_only: bool = False) -> Markup:
        """What a candidate said to one case, with equal answers counted together."""
        run, scores = self.run, self.run.scores[name]
        found = Counter(
            markup.mark("pass", "")
            if passed
            else joined(
                [markup.mark("fail", ""), "\u00a0", markup.breakable(answer_in_brief(run, name, index * run.k + j))]
            )
            for j, passed in enumerate(scores.passed[index])
            if not (passed and failed_only)
        )
        return joined(
            tag("div", words, tag("span.soft", f"\u00a0×{n}") if run.k > 1 else None) for words, n in found.items()
        )


def answer_in_brief(run: Evaluation, name: str, position: int) -> str:
    """In a few words, none of which is the candidate's own."""
    scores, at = run.scores[name], divmod(position, run.k)
    if not scores.completed[at]:
        return "error" if scores.made[at] else "not made"
    if not scores.readable[at]:
        return "unreadable"
    labels = ", ".join(label_name(labels[at]) for labels in scores.labels.values())
    faults = check_faults(scores, at, but="label_match")
    return f"{labels} ({faults})" if faults else labels


def check_faults(scores: Scores, at: tuple[int, int], but: str = "") -> str:
    """fails shape; no_page unknown"""
    failed, unknown = (
        ", ".join(check for check, states in scores.checks.items() if states[at] == state and check != but)
        for state in (NO, UNKNOWN)
    )
    return "; ".join(filter(None, [failed and f"fails {failed}", unknown and f"{unknown} unknown"]))


def metric(name: str) -> Callable[[Summary], Any]:
    return lambda result: result["metrics"][name]


def heading(title: str, meaning: str) -> Markup:
    return joined([title, " ", tag("small", meaning)])


def reference(case: Case, multiple: set[str]) -> str:
    parts = [(" + " if field in multiple else " or ").join(as_list(value)) for field, value in case.expected.items()]
    return ", ".join(part or "(none)" for part in parts)


def case_flags(case: Case) -> list[Any]:
    return [[" ", tag(f"span.flag.{flag}", flag.replace("_", " "))] for flag in FLAGS if getattr(case, flag)]


def case_name(case: Case) -> Markup:
    flags = case_flags(case)
    return joined(
        [
            tag("span.figure", markup.case_link(case.id), flags[:1]),
            flags[1:],
            " ",
            tag("small", case.group) if case.group else None,
        ]
    )


def raw(run: Evaluation, name: str, position: int) -> Markup:
    """The stored output, whole, or the error."""
    trial, scorer = run.stored.recorded[name].at[position], run.scores[name].scorer
    if not trial or not is_made(trial):
        return said("Not made: the run stopped first.", "error")
    if not is_completed(trial):
        return said(trial.error or "", "code.error", None)
    notes = [tag("small.error", CUT_SHORT.get(trial.kind, trial.kind))] if trial.kind else []
    if scorer.abstain_below is not None and scorer.read(trial.output) != scorer.reader.read(trial.output):
        notes.append(tag("small", f"Scored as abstaining: the confidence is below {scorer.abstain_below:g}."))
    for field, value in (scorer.read(trial.output) or {}).items():
        allowed = run.config.output[field].allowed if field in scorer.labels and isinstance(value, str) else []
        if allowed and value not in allowed:
            notes.append(tag("small.error", f"{quoted(value)} is not a label of {field}.{suggestion(value, allowed)}"))
    return joined([said(output_text(trial.output) or '""', "code", None), notes])
