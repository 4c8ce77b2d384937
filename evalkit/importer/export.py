"""Reads an export's rows as tickets: text in place of HTML, and one for each id."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError, quoted
from evalkit.formatting import listing, plural
from evalkit.importer.columns import IDS, Choice, HeaderWords, Options, plain
from evalkit.importer.labels import is_empty
from evalkit.importer.markup import is_html, readable
from evalkit.importer.personal import NAME, People, find, redact
from evalkit.suite import limits
from evalkit.suite.config import Config, OutputField
from evalkit.suite.recordings import typed
from evalkit.suite.tables import holds_more, read_rows
from evalkit.suite.values import as_list, as_text, fold, is_blank, sha256

CONTENT_ID = re.compile(r"\bt[0-9a-f]{12}$")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_NUMBER_COLUMNS = {
    "[PHONE]": r"\b(?:(?:tele)?phone|tel|telefono?|mobile|cell|fax|whatsapp)\b",
    "[CARD]": r"\bcard\b",
}


@dataclass
class Ticket:
    row: int
    own_id: str | None  # the helpdesk's
    parts: list[str]  # a text for each input column; names are still in it
    cells: dict[str, Any]
    expected: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def text(self) -> str:
        return " ".join(" ".join(self.parts).split())

    @cached_property
    def content_id(self) -> str:
        return "t" + sha256(self.text)[:12]

    @property
    def id(self) -> str:
        return self.own_id or self.content_id

    def answer(self, column: str, field: OutputField) -> Any:
        cell = self.cells.get(column)
        return typed("" if is_empty(cell) else as_text(cell), field, is_table=True)


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict) and value.get("type") == "doc":
            yield prefix + key, _document_text(value).strip()
        elif isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None or "." not in prefix:
            yield prefix + key, None if isinstance(value, float) and not math.isfinite(value) else value


def _document_text(node: Any) -> str:
    """Of Jira's rich text, the Atlassian Document Format."""
    if not isinstance(node, dict):
        return ""
    inner = as_text(node.get("text")) + "".join(map(_document_text, as_list(node.get("content"))))
    return inner + "\n" * (node.get("type") in ("paragraph", "heading", "codeBlock", "hardBreak"))


def _is_serial(id: str) -> bool:
    """A helpdesk's number may look like a phone's."""
    return id.isdigit() and len(id) < 15


def _number_kind(column: str, value: Any) -> str | None:
    """Bare digits are personal where their column says so."""
    if sum(map(str.isdigit, as_text(value))) < 7 or re.search(r"[^\W\dxXeE]|^\d{4}-\d\d-\d\d", as_text(value)):
        return None
    return next((kind for kind, words in _NUMBER_COLUMNS.items() if re.search(words, plain(column))), None)


class Export:
    def __init__(self, path: Path, options: Options, config: Config | None) -> None:
        if holds_more(path, limits.CASES):
            raise EvalkitError(f"{path.name} is over the limit of {limits.CASES:,} rows. Export a shorter period.")
        known = HeaderWords([*options.named, *(config.output if config else ())])
        remedy = 'Save it as UTF-8 (in Excel, "CSV UTF-8") or as .xlsx.'
        rows = [(n, dict(_flat(row))) for n, row in read_rows(path, known, encoding_remedy=remedy, allow_nan=True)]
        if not rows:
            raise EvalkitError(f"{path.name} has no rows. Export it again.")
        filled: dict[str, bool] = {}
        for _, row in rows:
            for column, value in row.items():
                filled[column] = filled.get(column) or not is_blank(value)
        self.name, self.size = path.name, len(rows)
        self.choice = Choice(path.name, filled, options, config)
        self.remarks: dict[str, list[int]] = defaultdict(list)  # what was done: the rows
        self.tickets = [ticket for number, row in rows if (ticket := self._ticket(number, row))]
        if not self.tickets:
            columns = listing(map(quoted, self.choice.inputs))
            raise EvalkitError(f"{path.name}: {columns} is blank in every row. Name the ticket: --input COLUMN")
        names = (name for _, row in rows for name in self._names(row))
        self._people = People(names, (ticket.text for ticket in self.tickets))

    def _ticket(self, number: int, row: dict[str, Any]) -> Ticket | None:
        cells = [as_list(row.get(column)) for column in self.choice.inputs]
        texts = ["\n\n".join(map(as_text, cell)) for cell in cells]
        if sum(map(len, texts)) > limits.TICKET_CHARACTERS:
            self.remarks[f"left out: over the limit of {limits.TICKET_CHARACTERS:,} characters"].append(number)
            return None
        parts = [_number_kind(c, t) or redact(readable(t)) for c, t in zip(self.choice.inputs, texts, strict=True)]
        if not any(part.strip() for part in parts):
            self.remarks["left out: no ticket text"].append(number)
            return None
        if any(map(is_html, texts)):
            self.remarks["turned from HTML into text"].append(number)
        return Ticket(number, self._own_id(number, row), parts, row)

    def _own_id(self, number: int, row: dict[str, Any]) -> str | None:
        if not (column := self.choice.id):
            return None
        id = as_text(row.get(column)).replace("\0", "").strip()
        id = re.sub(r"^(\d+)\.0$", r"\1", id)  # as pandas writes a column of numbers with a gap
        if not id:
            reason = "blank"
        elif _ROUNDED.fullmatch(id):
            reason = "rounded by a spreadsheet, like 1.23E+12"
        elif (
            column in self.choice.names
            or _number_kind(column, id)
            or (find(id) and not (_is_serial(id) or (id.isdigit() and plain(column) in IDS)))
            or People(()).redact(id, self._names(row)) != id
        ):
            reason = "personal data"
        else:
            return id
        self.remarks[f"given an id from the content, since {quoted(column)} is {reason}"].append(number)
        return None

    def _names(self, row: dict[str, Any]) -> list[str]:
        return [as_text(name) for column in self.choice.names for name in as_list(row.get(column))]

    def merge_repeats(self) -> None:
        """Call once the references are read. The first row of an id is its ticket."""
        first: dict[str, Ticket] = {}
        disputed = set()
        for ticket in self.tickets:
            kept = first.setdefault(ticket.id, ticket)
            if kept is ticket:
                continue
            if kept.text != ticket.text:
                remark = 'left out: an earlier row has the same id and another text; for separate tickets, give --id ""'
            elif any(kept.expected.setdefault(name, label) != label for name, label in ticket.expected.items()):
                remark = "the same ticket as an earlier row with another label, so it waits to be labelled"
                disputed.add(ticket.id)
            else:
                remark = "left out: a repeat of an earlier row"
            for column in self.choice.predicted.values() if kept.text == ticket.text else ():
                if is_empty(kept.cells.get(column)):
                    kept.cells[column] = ticket.cells.get(column)
            self.remarks[remark].append(ticket.row)
        for id in disputed:
            first[id].expected = {}
        self.tickets = list(first.values())

    def without_names(self, ticket: Ticket, text: str) -> str:
        return self._people.redact(text, self._names(ticket.cells))

    def safe(self, ticket: Ticket, column: str, value: Any) -> Any:
        """A cell other than the ticket's, without personal data."""
        if isinstance(value, list):
            return [self.safe(ticket, column, item) for item in value]
        if isinstance(value, dict):
            return {redact(key): self.safe(ticket, key, item) for key, item in value.items()}
        if is_blank(value) or (plain(column).split()[-1:] == ["id"] and _is_serial(as_text(value))):
            return value
        if column in self.choice.names:
            return NAME
        text = _number_kind(column, value) or self.without_names(ticket, redact(readable(as_text(value))))
        return value if text == as_text(value) else text

    def describe(self) -> Iterator[str]:
        for what, rows in self.remarks.items():
            yield f"{plural(len(rows), 'row')} (no. {listing(map(str, rows), 5)}) {what}."


def draw(id: str, purpose: str) -> float:
    """A number from 0 to 1 that depends on the id alone."""
    return int(sha256([purpose, id])[:13], 16) / 16**13


def sample_of(tickets: list[Ticket], size: int) -> set[str]:
    """Ids: one of each label, then labels in proportion. A larger sample contains a smaller one."""
    by_label = defaultdict(list)
    for ticket in tickets:
        by_label[fold(ticket.expected)].append(ticket.id)
    turns = [
        (place and (place + 0.5) / len(ids), -len(ids), id)
        for ids in by_label.values()
        for place, id in enumerate(sorted(ids, key=lambda id: draw(id, "sample")))
    ]
    return {id for _, _, id in sorted(turns)[:size]}
