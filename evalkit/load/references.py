"""Reads references, and spells them like the suite's labels."""

from collections import Counter
from typing import Any

from evalkit.errors import not_one_of, quoted
from evalkit.load.case import Expected
from evalkit.load.config import Config, OutputField
from evalkit.load.layout import Layout
from evalkit.load.values import as_list, as_text, fold, is_blank, parse_json


def spell(value: Any, name: str, allowed: list[str]) -> str:
    """The allowed label that a reference means, whatever its letter case or outer spaces."""
    text = as_text(value).strip()
    if text in allowed:
        return text
    matches = [label for label in allowed if fold(label) == fold(text)]
    if len(matches) != 1:
        raise ValueError(not_one_of(name, text, allowed))
    return matches[0]


def from_cell(value: Any) -> Any:
    """In a table, a list or an object is written as JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return parse_json(value)
        except ValueError:
            pass  # a label such as "[VIP] refund"
    return value


class References:
    """Cases with the same references share one dict, which keeps a million cases small and quick."""

    def __init__(self, config: Config) -> None:
        self.fields = config.fields("label")
        self._shared: dict[str, Expected] = {}
        self._uses: Counter[str] = Counter()

    def read(self, row: dict[str, Any], layout: Layout) -> Expected:
        cells = [(field, row[column]) for field, column in layout.references.items()]
        bare = row[layout.expected] if layout.expected else None
        key = repr((bare, cells))
        if key not in self._shared:
            bare = from_cell(bare)
            given = bare if isinstance(bare, dict) else {next(iter(self.fields)): bare}
            self._shared[key] = self._parse([*given.items(), *cells])
        self._uses[key] += 1
        return self._shared[key]

    def _parse(self, given: list[tuple[str, Any]]) -> Expected:
        expected: Expected = {}
        for written, value in given:
            name = spell(written, "the label field", list(self.fields))
            if not is_blank(value):
                reference = _reference(from_cell(value), name, self.fields[name])
                if expected.setdefault(name, reference) != reference:
                    both = f"{quoted(expected[name])} and {quoted(reference)}"
                    raise ValueError(f"{name} has two references, {both}. Keep one column for it.")
        if not expected:
            raise ValueError(f"there is no reference. Give `expected` or {next(iter(self.fields))} a label.")
        return {name: expected[name] for name in self.fields if name in expected}

    def infer_labels(self) -> None:
        """Where a field lists no labels, use the references', each in its commonest spelling."""
        for name, field in self.fields.items():
            if field.labels is not None:
                continue
            uses: Counter[str] = Counter()
            for key, expected in self._shared.items():
                uses.update(dict.fromkeys(as_list(expected.get(name, [])), self._uses[key]))
            spellings = {fold(label): label for label in sorted(uses, key=lambda text: (uses[text], text))}
            if field.abstain:
                spellings[fold(field.abstain)] = field.abstain
            for expected in self._shared.values():
                if name in expected:
                    labels = [spellings[fold(label)] for label in as_list(expected[name])]
                    expected[name] = _reference(labels, name, field)
            field.labels = sorted(label for label in spellings.values() if label != field.abstain)


def _reference(value: Any, name: str, field: OutputField) -> str | list[str]:
    items = as_list(value)
    if any(is_blank(item) or isinstance(item, dict | list) for item in items) or not (items or field.multiple):
        raise ValueError(f"{name} {quoted(value)} is not a label. Give a label or a list of labels.")
    if field.labels is None:
        labels = sorted({as_text(item).strip() for item in items})
    else:
        labels = sorted({spell(item, name, field.allowed) for item in items})
    if field.multiple and len(folded := set(map(fold, labels))) > 1 and fold(field.abstain) in folded:
        raise ValueError(f"{name} {quoted(value)} both abstains and acts. Keep one or the other.")
    return labels if field.multiple or len(labels) > 1 else labels[0]
