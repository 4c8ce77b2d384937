"""The checks on one output. Each stands alone, and None means that its result cannot be known.

- `shape`: the output has the fields and types that the suite declares, and only its labels.
- `evidence`: each quote is really in the ticket.
- `label_match`: each label is the reference.
- The suite's `never` rules, and then its own checks.

A trial has passed if all of them hold.
"""

from collections.abc import Mapping
from functools import cached_property
from sys import intern
from typing import Any, NamedTuple

import msgspec

from evalkit.core.load.case import Case
from evalkit.core.load.config import OTHER_LABELS, Config, Never
from evalkit.core.load.selection import selected
from evalkit.core.load.values import as_confidence
from evalkit.core.metrics import is_right
from evalkit.core.score.output_reader import Output, Reader

Label = str | tuple[str, ...] | None  # a tuple for a `multiple` field; None where there is no valid one
Threshold = float | Mapping[str, float] | None  # a candidate's `abstain_below`
Labels = dict[str, Label]  # by field
OwnResults = Mapping[str, bool | None]  # what the suite's own checks said, by name
_NO_RESULTS: OwnResults = {}
_MOST_REMEMBERED = 20_000


class Score(msgspec.Struct, frozen=True, gc=False):
    """How one answer fares."""

    passed: bool
    checks: tuple[bool | None, ...]  # as in config.check_names; True where a check does not apply
    labels: tuple[Label, ...]  # of each label field
    abstained: bool | None
    readable: bool


class Scored(msgspec.Struct, gc=False):
    """All that one reading of an output gives.

    Any threshold either keeps an answer or withholds it, so with both scores no threshold needs a second reading.
    """

    output: Any  # as the candidate gave it
    score: Score  # under the candidate's own threshold: one of the two below
    values: tuple[Any, ...]  # of each output field, as scored
    confidence: float | None
    if_kept: Score
    if_withheld: Score


class ShapeFault(NamedTuple):
    field: str
    kind: str  # "missing", "extra" or "invalid"


def threshold_for(abstain_below: Threshold, label: Label) -> float | None:
    """Return the confidence that an answer with that label needs, or None if it is never withheld.

    An answer with several labels needs the highest of theirs. One with no valid label counts among the others.
    """
    if not isinstance(abstain_below, Mapping):
        return abstain_below
    of_others = abstain_below.get(OTHER_LABELS)
    if not label:
        return of_others
    if isinstance(label, str):
        return abstain_below.get(label, of_others)
    thresholds = [abstain_below.get(each, of_others) for each in label]
    return max((threshold for threshold in thresholds if threshold is not None), default=None)


class Scorer:
    """Scores one candidate's outputs. What it needs of the suite is worked out once, since it runs for each trial."""

    def __init__(self, config: Config, cases: list[Case], abstain_below: Threshold = None) -> None:
        self.config = config
        self.cases = cases
        self.abstain_below = abstain_below
        self.reader = Reader(config, lenient=config.parse == "lenient")
        self.applies = {name: selected(cases, rule.where) for name, rule in config.never.items()}

        fields = config.output
        self._fields = list(fields)
        self._allowed = {name: set(field.allowed) for name, field in config.fields("label").items()}
        self._multiple = config.multiple_fields
        self._required = [name for name, field in fields.items() if field.required]
        self._nullable = {name for name, field in fields.items() if not field.required or field.type == "quote"}
        self._quotes = list(config.fields("quote"))
        self._confidence_field = next(iter(config.fields("confidence")), "")
        self._abstain_field = config.abstain_field
        self._own_checks = list(config.checks)
        # What a withheld answer has in place of its own values.
        self._silence: Output = {name: field.abstention for name, field in fields.items() if field.abstain}
        self._silence |= dict.fromkeys(self._quotes)

        unknown = Score(
            passed=False,
            checks=(None,) * len(config.check_names),
            labels=(None,) * len(self._allowed),
            abstained=None,
            readable=False,
        )
        self.no_output = Scored(None, unknown, (None,) * len(fields), None, if_kept=unknown, if_withheld=unknown)
        # A million trials share a few scores. Where an output is nothing but labels, they share a few outputs too.
        self._distinct: dict[Score, Score] = {}
        self._outputs_repeat = len(self._allowed) == len(fields) and not config.checks
        self._remembered: dict[tuple[Any, ...], Scored] = {}

    @cached_property
    def _reference_keys(self) -> list[str]:
        """For each case, a text that it shares with those that have the same references."""
        return [intern(repr(case.expected)) for case in self.cases]

    def read(self, output: Any) -> Output | None:
        """Return the output's fields as they are scored, after `abstain_below`."""
        given = self.reader.read(output)
        confidence = as_confidence(given.get(self._confidence_field)) if given else None
        if not given or confidence is None:
            return given
        values = given | {self._confidence_field: confidence}
        return values | self._silence if self._is_withheld(confidence, self._labels(values)) else values

    def score(self, index: int, output: Any, *, whole: bool = True, own: OwnResults = _NO_RESULTS) -> Scored:
        """Score an output on the case at that index. `whole` is false for one that JSON could not hold."""
        if not self._outputs_repeat:
            return self._score(index, output, whole, own)
        # Without quotes and own checks, only its references and the rules that apply set one case apart from another.
        key: tuple[Any, ...] = (repr(output), whole, self._reference_keys[index])
        for applies in self.applies.values():
            key += (applies[index],)
        scored = self._remembered.get(key)
        if scored is None:
            scored = self._score(index, output, whole, own)
            if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered[key] = scored
        return scored

    def _score(self, index: int, output: Any, whole: bool, own: OwnResults) -> Scored:
        given = self.reader.read(output)
        values = given or {}
        labels = self._labels(values)
        shape = given is not None and whole and self._shape(values, labels)
        kept = self._checks(index, given, labels, shape, own)
        confidence = as_confidence(values.get(self._confidence_field)) if self._confidence_field else None
        if confidence is None:
            return Scored(output, kept, self._in_order(values), None, kept, kept)  # no threshold withholds it
        if confidence != values[self._confidence_field]:  # it was a rounding error away from 0 or 1
            values = values | {self._confidence_field: confidence}
        if not self._abstain_field:
            # No reference asks for silence, so a withheld answer could not pass.
            return Scored(output, kept, self._in_order(values), confidence, kept, self.no_output.score)

        silenced = values | self._silence
        withheld = self._checks(index, silenced, self._labels(silenced), shape, own)
        if self._is_withheld(confidence, labels):
            return Scored(output, withheld, self._in_order(silenced), confidence, kept, withheld)
        return Scored(output, kept, self._in_order(values), confidence, kept, withheld)

    def shape_fault(self, values: Output, labels: Labels | None = None) -> ShapeFault | None:
        """Return the first field that fails `shape`, if any does."""
        labels = labels or self._labels(values)
        for name in self._required:
            if name not in values:
                return ShapeFault(name, "missing")
        for name, value in values.items():
            if name in labels:
                is_valid = labels[name] is not None
            elif name in self._fields:
                is_valid = self._has_its_type(name, value)
            elif self.config.extra_fields == "forbid":
                return ShapeFault(name, "extra")
            else:
                continue
            if not is_valid and not (value is None and name in self._nullable):
                return ShapeFault(name, "invalid")
        return None

    def _has_its_type(self, field: str, value: Any) -> bool:
        if self.config.output[field].type == "confidence":
            return as_confidence(value) is not None
        return isinstance(value, str)

    def _in_order(self, values: Output) -> tuple[Any, ...]:
        return tuple(map(values.get, self._fields))

    def _is_withheld(self, confidence: float, labels: Labels) -> bool:
        if self.abstain_below is None or not self._abstain_field:
            return False
        threshold = threshold_for(self.abstain_below, labels[self._abstain_field])
        return threshold is not None and confidence < threshold

    def _labels(self, values: Output) -> Labels:
        """Return each label field's valid label, or None."""
        labels: Labels = {}
        for name, allowed in self._allowed.items():
            value = values.get(name)
            if name in self._multiple:
                labels[name] = self._label_set(name, value)
            elif isinstance(value, str) and value in allowed:
                labels[name] = value
            else:
                labels[name] = None
        return labels

    def _label_set(self, field: str, value: Any) -> Label:
        if not isinstance(value, list):
            return None
        if not all(isinstance(label, str) and label in self._allowed[field] for label in value):
            return None
        if len(value) > 1 and self.config.output[field].abstain in value:
            return None  # it cannot both abstain and answer
        return tuple(sorted(set(value)))

    def _checks(self, index: int, given: Output | None, labels: Labels, shape: bool, own: OwnResults) -> Score:
        """Run every check, in the order of config.check_names. `given` is None for an unreadable output."""
        case = self.cases[index]
        abstained = None
        if given and self._abstain_field and labels[self._abstain_field] is not None:
            abstained = given[self._abstain_field] == self._silence[self._abstain_field]

        checks: list[bool | None] = [shape]
        if self._quotes:
            checks.append(given is not None and self._evidence(case, given, abstained))
        checks.append(self._label_match(case, labels))
        for name, applies in self.applies.items():
            checks.append(self._obeys(self.config.never[name], given, labels) if applies[index] else True)
        for name in self._own_checks:
            checks.append(None if given is None else own.get(name))

        score = Score(all(checks), tuple(checks), tuple(labels.values()), abstained, given is not None)
        return self._distinct.setdefault(score, score)

    def _shape(self, values: Output, labels: Labels) -> bool:
        return self.shape_fault(values, labels) is None

    def _evidence(self, case: Case, values: Output, abstained: bool | None) -> bool:
        """An answer quotes the ticket word for word, and an abstention quotes nothing."""
        for name in self._quotes:
            quote = values.get(name)
            if abstained:
                holds = quote is None
            else:
                holds = isinstance(quote, str) and bool(quote.strip()) and quote in case.ticket
            if not holds:
                return False
        return True

    def _label_match(self, case: Case, labels: Labels) -> bool:
        return all(is_right(reference, labels[name]) for name, reference in case.expected.items())

    def _obeys(self, rule: Never, values: Output | None, labels: Labels) -> bool | None:
        """A rule is broken only if each of the fields that it names has a forbidden label."""
        if values is None:
            return None
        is_known = True
        for name, forbidden in rule.output.items():
            label = labels[name]
            is_unreadable = label is None and (name in self._required or values.get(name) is not None)
            given = label if isinstance(label, tuple) else (label,)
            if is_unreadable:
                is_known = False
            elif set(forbidden).isdisjoint(given):
                return True
        return False if is_known else None
