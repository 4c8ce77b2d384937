"""`evalkit audit`: checks the evaluation itself, before any candidate is run."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evalkit.analyse.duplicates import is_near, likely_pairs, words
from evalkit.errors import EvalkitError, quoted
from evalkit.intake.personal import KINDS, find
from evalkit.load.case import Case, describe_where, selected
from evalkit.load.code import source_file
from evalkit.load.config import ABSTENTION_METRICS, CLEARS, Gate
from evalkit.load.suite import PathArg, Suite, load_suite
from evalkit.load.tables import read_text
from evalkit.load.validation import PASS_J
from evalkit.load.values import as_list, as_text
from evalkit.metrics.rates import cases_needed, paired, wilson
from evalkit.text import exact_percent, listing, percent, plural, points

if TYPE_CHECKING:
    import pandas as pd

FEW = 10  # with fewer cases, one of them moves a score by more than ten points
_PHRASE = 4  # a shorter ticket may be in a prompt by chance
_RESERVED = re.compile(r"(?i)[@.](?:example\.(?:com|org|net)|example|test|invalid)$")


class Finding(NamedTuple):
    finding: str
    level: str
    message: str
    ids: list[str]


def audit(suite: Suite | PathArg, *, reveal: bool = False) -> "pd.DataFrame":
    """One row for each finding, problems first. Held-out cases are counted, and named only under `reveal`."""
    import pandas as pd

    auditor = _Auditor(suite if isinstance(suite, Suite) else load_suite(suite), reveal)
    findings = [
        *auditor.duplicates(),
        *auditor.prompts(),
        *auditor.personal_data(),
        *auditor.gates(),
        *auditor.unconfirmed(),
        *auditor.small_slices(),
        *auditor.commonest_answer(),
    ]
    return pd.DataFrame(sorted(findings, key=lambda found: found.level != "problem"), columns=Finding._fields)


def _agree(a: Case, b: Case, multiple: set[str]) -> bool:
    """Whether one answer could satisfy both."""
    return all(
        a.expected[name] == b.expected[name]
        if name in multiple
        else not set(as_list(a.expected[name])).isdisjoint(as_list(b.expected[name]))
        for name in a.expected.keys() & b.expected.keys()
    )


def _distinct(cases: list[Case]) -> list[Case]:
    """Enough of one text's cases to show how they relate: two for each reference and side of the line."""
    sides: dict[bool, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        sides[case.held_out][repr(case.expected)].append(case)
    return [case for side in sides.values() for same in list(side.values())[:10] for case in same[:2]]


def _input_text(case: Case) -> str:
    return case.input if isinstance(case.input, str) else "\n".join(map(as_text, case.input.values()))


class _Auditor:
    def __init__(self, suite: Suite, reveal: bool) -> None:
        self.suite, self.config, self.cases, self.reveal = suite, suite.config, suite.cases, reveal
        self.multiple = self.config.multiple_fields
        self.position = {case.id: place for place, case in enumerate(self.cases)}
        self.by_text: dict[str, list[Case]] = defaultdict(list)
        for case in self.cases:
            text = _input_text(case)
            self.by_text[" ".join(words(text)) or text.strip()].append(case)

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

    def duplicates(self) -> Iterator[Finding]:
        texts, groups = list(self.by_text), list(self.by_text.values())
        kinds = [_distinct(group) if len(group) > 1 else group for group in groups]
        found: dict[tuple[str, bool], set[tuple[int, bool]]] = defaultdict(set)  # groups, each with its side
        examples: dict[tuple[str, bool], list[str]] = defaultdict(list)
        same = ((i, i) for i, group in enumerate(groups) if len(group) > 1)
        for i, j in chain(same, likely_pairs(texts)):
            pairs = {(self._relation(a, b), a.held_out): (a, b) for a in kinds[j] for b in kinds[i] if a is not b}
            for (relation, _), (b, a) in pairs.items():
                key = (relation, i == j and relation != "held_out_twin")
                ends = {(i, a.held_out), (j, b.held_out)}
                if not ends <= found[key] and (i == j or is_near(texts[i], texts[j])):
                    found[key] |= ends
                    if len(examples[key]) < 3 and (ids := self.ids([a, b])):
                        examples[key].append(" and ".join(ids))
        for key, (finding, level, message) in _TWINS.items():
            if cases := [case for i, side in found[key] for case in groups[i] if case.held_out == side]:
                yield Finding(finding, level, message.format(self.count(cases, examples[key])), self.ids(cases))

    def _relation(self, a: Case, b: Case) -> str:
        # Across the line, to say that references differ would give the held-out one away.
        if a.held_out != b.held_out:
            return "held_out_twin"
        return "duplicates" if _agree(a, b, self.multiple) else "conflict"

    def prompts(self) -> Iterator[Finding]:
        for name, text in self._prompt_texts():
            if isinstance(text, EvalkitError):
                yield Finding("unreadable_prompt", "note", f"{name} was not searched for cases. {text}", [])
                continue
            phrases = set(_phrases(words(text.replace("\\n", " "))))
            leaked = [case for case in self.cases if _is_within(case, phrases)]
            if leaked:
                message = (
                    f"{name} holds the text of {self.count(leaked)}, so a candidate is shown what it is "
                    "tested on. Write other examples for it, or remove those cases."
                )
                yield Finding("case_in_prompt", "problem", message, self.ids(leaked))

    def _prompt_texts(self) -> Iterator[tuple[str, str | EvalkitError]]:
        """A Python candidate may keep its prompt in its source, or in a text file beside it."""
        names: dict[str, bool] = {}
        for candidate in self.config.candidates.values():
            files = [file for file in candidate.files if file.endswith((".md", ".txt", ".j2", ".py"))]
            names |= dict.fromkeys(filter(None, [candidate.prompt, *files]), False)
            names |= {candidate.python: True} if candidate.python else {}
        seen = set()
        for name, is_code in names.items():
            try:
                path = source_file(name, self.suite.folder) if is_code else self.suite.path(name)
                if path not in seen:
                    seen.add(path)
                    yield path.name, read_text(path)
            except EvalkitError as error:
                yield name, error

    def personal_data(self) -> Iterator[Finding]:
        cases: dict[bool, list[Case]] = defaultdict(list)  # by whether it could be real
        kinds: dict[bool, Counter[str]] = defaultdict(Counter)
        for case in self.cases:
            # A number on its own is far likelier an id than a phone's.
            meta = [text for text in map(as_text, case.meta.values()) if not text.isdigit()]
            text = " ;\n".join([_input_text(case), case.rationale or "", *meta, case.id * ("@" in case.id)])
            found = [(text[start:end], mark) for start, end, mark in find(text)]
            if found := [(written, mark) for written, mark in found if written.strip("0 -")]:
                real = not all(_RESERVED.search(written) for written, _ in found)
                cases[real].append(case)
                kinds[real].update({mark for _, mark in found})
        if cases[True]:
            what = ", ".join(f"{KINDS[mark]} in {count:,}" for mark, count in kinds[True].most_common())
            message = (
                f"What looks like personal data is in {self.count(cases[True])}: {what}. Reports show it, "
                "and hosted models are sent it. Unless it is made up, put a placeholder such as [EMAIL] in "
                "its place."
            )
            yield Finding("personal_data", "problem", message, self.ids(cases[True]))
        if cases[False]:
            message = (
                f"There is an e-mail address in {self.count(cases[False])}, on a domain reserved for "
                "examples. That is personal data only if its first part is someone's real name; if so, "
                "write [EMAIL]."
            )
            yield Finding("personal_data", "note", message, self.ids(cases[False]))

    def gates(self) -> Iterator[Finding]:
        for name, rule in self.config.never.items():
            if not any(selected(self.cases, rule.where)):
                message = (
                    f"[never.{name}]: where {describe_where(rule.where)} selects no case, so it can never "
                    "fail. Correct it, or add such cases."
                )
                yield Finding("empty_selection", "problem", message, [])
        unproven = []
        for name, gate in self.config.gates.items():
            ((kind, bar),) = gate.bars.items()
            match, n = PASS_J.fullmatch(gate.metric), self._gate_cases(gate)
            needed = _needed(kind, bar, n) if n else None
            if not n:
                where = f" where {describe_where(gate.where)}" if gate.where else ""
                message = (
                    f"[gates.{name}]: {gate.metric}{where} selects no case, so it can never pass. Correct "
                    "it, or add such cases."
                )
                yield Finding("empty_selection", "problem", message, [])
            elif match and int(match[2]) > self.config.trials:
                message = (
                    f"[gates.{name}]: {gate.metric} needs {match[2]} trials a case, and the suite has "
                    f"{self.config.trials}. Raise `trials`, or run with -k {match[2]}."
                )
                yield Finding("unreachable_gate", "problem", message, [])
            elif (kind, bar) in (("above", 1), ("below", 0)):
                message = f"[gates.{name}]: no rate is {kind} {exact_percent(bar)}. Use at_least or at_most."
                yield Finding("unreachable_gate", "problem", message, [])
            elif gate.confident and needed != n:
                best = _best(kind, n)
                reach = f"a fall of {points(best)} points" if kind == "max_drop" else percent(best)
                remedy = f"It needs at least {needed:,} cases" if needed else "No number of cases is enough"
                message = (
                    f"[gates.{name}] is confident, but on {plural(n, 'case')} even "
                    f"{'an unchanged' if kind == 'max_drop' else 'a perfect'} result has an interval that "
                    f"reaches {reach}, against a bar of {exact_percent(bar)}. {remedy}; or ease the bar, or "
                    "drop `confident`."
                )
                yield Finding("unreachable_gate", "problem", message, [])
            elif needed and needed > n and kind != "max_drop":
                unproven.append(f"{name} has {plural(n, 'case')} and needs {needed:,} for {exact_percent(bar)}")
        if unproven:
            message = (
                f"{plural(len(unproven), 'gate')} can pass, but even a perfect score would leave the bar "
                f"inside its interval: {listing(unproven)}. Add cases before you read a pass as a promise "
                "about other tickets."
            )
            yield Finding("unproven_gate", "note", message, [])

    def _gate_cases(self, gate: Gate) -> int:
        cases = list(compress(self.cases, selected(self.cases, gate.where)))
        if rule := self.config.never.get(gate.metric):
            return sum(selected(cases, rule.where))
        if (name := self.config.abstain_field) and gate.metric in ABSTENTION_METRICS:
            abstaining = sum(case.expected.get(name) == self.config.output[name].abstention for case in cases)
            return abstaining if gate.metric == "abstention" else len(cases) - abstaining
        return len(cases)

    def unconfirmed(self) -> Iterator[Finding]:
        if cases := [case for case in self.cases if case.unconfirmed]:
            message = (
                f"Nobody has signed off the reference of {self.count(cases)}, yet each counts in the "
                "scores. Have the policy's owner decide, then remove `unconfirmed`."
            )
            yield Finding("unconfirmed", "note", message, self.ids(cases))

    def small_slices(self) -> Iterator[Finding]:
        if (n := len(self.cases)) < 5 * FEW:
            message = (
                f"The suite has {plural(n, 'case')}, so one case moves every score by {points(1 / n)} "
                "points or more. Add cases before you compare close candidates."
            )
            yield Finding("small_suite", "note", message, [])
        groups = defaultdict(list)
        for case in self.cases:
            if case.group:
                groups[case.group].append(case)
        yield from self._small("small_group", "groups", groups)
        for name, field in self.config.fields("label").items():
            labels = defaultdict(list)
            for case in self.cases:
                for label in as_list(case.expected.get(name, [])):
                    labels[label].append(case)
            yield from self._small("small_label", "labels" if name == "label" else f"{name} labels", labels)
            if unused := [quoted(label) for label in field.allowed if label not in labels]:
                message = (
                    f"No case has {name} {listing(unused)}, so a candidate that never gives it loses "
                    "nothing. Add cases for each."
                )
                yield Finding("unused_label", "note", message, [])

    def _small(self, finding: str, noun: str, slices: dict[str, list[Case]]) -> Iterator[Finding]:
        small = sorted(((name, c) for name, c in slices.items() if len(c) < FEW), key=lambda item: len(item[1]))
        parts = [
            f"{quoted(name)} ({plural(len(cases), 'case')}, {points(1 / len(cases))} points)"
            for name, cases in small
            if self.shown(cases)
        ]
        if hidden := len(small) - len(parts):
            parts.append(f"{hidden:,} with only held-out cases")
        if small:
            message = (
                f"One case swings the score of {len(small):,} of {len(slices):,} {noun} by over "
                f"{points(1 / FEW)} points: {listing(parts)}. Bring each to {FEW} cases or more."
            )
            yield Finding(finding, "note", message, self.ids(case for _, cases in small for case in cases))

    def commonest_answer(self) -> Iterator[Finding]:
        def satisfying(case: Case, name: str) -> list[str]:
            reference = case.expected.get(name)
            return [] if reference is None else [as_text(reference)] if name in self.multiple else as_list(reference)

        # Chosen among the open cases, so that it is no held-out case's reference.
        choosers, answer = self.shown(self.cases) or self.cases, {}
        for name in self.config.fields("label"):
            if uses := Counter(label for case in choosers for label in satisfying(case, name)):
                answer[name] = uses.most_common(1)[0][0]
                choosers = [c for c in choosers if name not in c.expected or answer[name] in satisfying(c, name)]
        right = [all(answer.get(name) in satisfying(case, name) for name in case.expected) for case in self.cases]
        what = " and ".join(f"{name} {quoted(label)}" for name, label in answer.items())
        message = (
            f"Always answering {what if self.shown(self.cases) else 'the commonest label'} matches "
            f"{sum(right):,} of {plural(len(right), 'case')} ({percent(sum(right) / len(right))})."
        )
        met = {
            name: self._meets(gate, list(compress(right, selected(self.cases, gate.where))))
            for name, gate in self.config.gates.items()
            if gate.metric in ("passed", "label_match", "abstention", "in_scope") or PASS_J.fullmatch(gate.metric)
        }
        if met and all(met.values()):
            message += (
                f" That meets every gate on right answers ({listing(met)}). Raise the bar, or add a gate "
                "for the rarer labels."
            )
        elif all(right):
            message += " So these cases cannot tell a classifier from a constant. Add cases with other labels."
        else:
            message += " A candidate has shown nothing until it beats that."
        yield Finding("commonest_answer", "problem" if met and all(met.values()) else "note", message, [])

    def _meets(self, gate: Gate, right: list[bool]) -> bool:
        ((kind, bar),) = gate.bars.items()
        if not right or kind == "max_drop" or gate.metric in ("abstention", "in_scope"):  # unknown is not met
            return False
        value = sum(right) / len(right)
        return all(CLEARS[kind](end, bar) for end in (wilson(value, len(right)) if gate.confident else [value]))


def _best(kind: str, n: float) -> float:
    """The end of the interval that faces the bar, when nothing fails."""
    if kind == "max_drop":
        return float(paired(np.zeros(1), scale=n)["high"])
    return wilson(1, n)[0] if kind in ("at_least", "above") else wilson(0, n)[1]


def _needed(kind: str, bar: float, n: int) -> int | None:
    return cases_needed(n, lambda scale: CLEARS.get(kind, operator.le)(_best(kind, n * scale), bar))


def _phrases(parts: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(parts[start:] for start in range(_PHRASE)), strict=False)


def _is_within(case: Case, phrases: set[tuple[str, ...]]) -> bool:
    """Whether most of the ticket, or of its longest part, is among a prompt's phrases."""
    parts = [case.input] if isinstance(case.input, str) else [v for v in case.input.values() if isinstance(v, str)]
    own = list(_phrases(words(max(parts, key=len, default=""))))
    return bool(own) and sum(phrase in phrases for phrase in own) >= 0.7 * len(own)


_TWINS = {
    ("conflict", True): (
        "conflicting_references",
        "problem",
        "The same text has different references in {}. No candidate can get both right: decide, and correct one.",
    ),
    ("held_out_twin", False): (
        "held_out_twin",
        "problem",
        "The same or nearly the same text is on both sides of the held-out line in {}. Tuning on the open "
        "one flatters the held-out score: remove it, or hold it out too.",
    ),
    ("conflict", False): (
        "near_conflict",
        "note",
        "Nearly the same text has different references in {}. Check that the wording explains the difference.",
    ),
    ("duplicates", True): (
        "duplicates",
        "note",
        "A text is repeated in {}. Each copy counts, and makes the intervals too narrow: keep one.",
    ),
    ("duplicates", False): (
        "near_duplicates",
        "note",
        "Nearly the same text is in {}. They test little more than one would: keep one, or vary them.",
    ),
}
