"""Cases whose texts are the same or nearly so."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from evalkit.analysis.audit.findings import Auditor, Finding, input_text
from evalkit.analysis.duplicates import is_near, likely_pairs, words
from evalkit.suite.case import Case
from evalkit.suite.values import as_list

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


def twins(auditor: Auditor) -> Iterator[Finding]:
    by_text: dict[str, list[Case]] = defaultdict(list)
    for case in auditor.cases:
        text = input_text(case)
        by_text[" ".join(words(text)) or text.strip()].append(case)
    texts, groups, multiple = list(by_text), list(by_text.values()), auditor.config.multiple_fields
    kinds = [_distinct(group) if len(group) > 1 else group for group in groups]
    found: dict[tuple[str, bool], set[tuple[int, bool]]] = defaultdict(set)  # groups, each with its side
    examples: dict[tuple[str, bool], list[str]] = defaultdict(list)
    same = ((i, i) for i, group in enumerate(groups) if len(group) > 1)
    for i, j in chain(same, likely_pairs(texts)):
        pairs = {(_relation(a, b, multiple), a.held_out): (a, b) for a in kinds[j] for b in kinds[i] if a is not b}
        for (relation, _), (b, a) in pairs.items():
            key = (relation, i == j and relation != "held_out_twin")
            ends = {(i, a.held_out), (j, b.held_out)}
            if not ends <= found[key] and (i == j or is_near(texts[i], texts[j])):
                found[key] |= ends
                if len(examples[key]) < 3 and (pair := " and ".join(auditor.ids([a, b]))) not in ("", *examples[key]):
                    examples[key].append(pair)
    for key, (finding, level, message) in _TWINS.items():
        if cases := [case for i, side in found[key] for case in groups[i] if case.held_out == side]:
            yield Finding(finding, level, message.format(auditor.count(cases, examples[key])), auditor.ids(cases))


def _relation(a: Case, b: Case, multiple: set[str]) -> str:
    # Across the line, to say that references differ would give the held-out one away.
    if a.held_out != b.held_out:
        return "held_out_twin"
    return "duplicates" if _agree(a, b, multiple) else "conflict"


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
