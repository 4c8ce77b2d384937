"""What the audit reports, and how it names cases without giving a held-out one away."""

from collections.abc import Iterable
from typing import NamedTuple

from evalkit.formatting import plural
from evalkit.suite.case import Case
from evalkit.suite.folder import Suite
from evalkit.suite.values import as_text


class Finding(NamedTuple):
    finding: str
    level: str
    message: str
    ids: list[str]


def input_text(case: Case) -> str:
    return case.input if isinstance(case.input, str) else "\n".join(map(as_text, case.input.values()))


class Auditor:
    def __init__(self, suite: Suite, reveal: bool) -> None:
        self.suite, self.config, self.cases, self.reveal = suite, suite.config, suite.cases, reveal
        self.position = {case.id: place for place, case in enumerate(self.cases)}

    def shown(self, cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if self.reveal or not case.held_out]

    def ids(self, cases: Iterable[Case]) -> list[str]:
        return sorted({case.id for case in self.shown(cases)}, key=self.position.__getitem__)

    def count(self, cases: list[Case], examples: list[str] | None = None) -> str:
        """3 cases (1 held out; such as a, b)"""
        hidden = sum(case.held_out for case in cases)
        names = self.ids(cases)[:5] if examples is None else examples
        every = examples is None and len(names) == len(cases)
        notes = [f"{hidden:,} held out"] if hidden else []
        notes += [("" if every else "such as ") + ", ".join(names)] if names else []
        return f"{plural(len(cases), 'case')} ({'; '.join(notes)})"
