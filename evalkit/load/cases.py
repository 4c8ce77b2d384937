"""Reads a case file, and lists everything that is wrong with it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError, quoted, raise_all
from evalkit.load import limits
from evalkit.load.case import FLAGS, Case
from evalkit.load.config import Config
from evalkit.load.layout import Layout, find_layout, known_columns
from evalkit.load.references import References
from evalkit.load.tables import TABLES, Row, holds_more, read_rows
from evalkit.load.values import as_flag, as_text

_NO_META: dict[str, Any] = {}


def _too_many(path: Path) -> EvalkitError:
    return EvalkitError(f"{path.name} is over the limit of {limits.CASES:,} cases. Split the suite.")


def case_rows(path: Path, config: Config) -> Iterable[Row]:
    if not path.exists():
        raise EvalkitError(f"There is no {path}. Put the cases there, or set `cases` in suite.toml.")
    if holds_more(path, limits.CASES):
        raise _too_many(path)
    remedy = 'Save it as UTF-8, or set `encoding` in suite.toml, such as "cp1252" or "utf-16".'
    return read_rows(path, known_columns(config), encoding=config.encoding, encoding_remedy=remedy)


def read_cases(path: Path, rows: Iterable[Row], config: Config) -> tuple[list[Case], bool]:
    """The cases, and whether the file gave them ids. Fills in the labels that the config leaves out."""
    is_table = path.suffix.lower() in TABLES
    references = References(config)
    layouts: dict[tuple[str, ...], Layout] = {}
    cases: list[Case] = []
    first_row: dict[str, int] = {}
    unnamed: list[int] = []
    problems: list[str] = []

    def note(number: int, problem: object) -> None:
        problems.append(f"{path.name}, row {number}: {problem}")
        if len(problems) >= limits.PROBLEMS:
            raise_all([f"{path.name} has {len(problems):,} problems by row {number:,}; reading stopped.", *problems])

    for position, (number, row) in enumerate(rows, 1):
        if position > limits.CASES:
            raise _too_many(path)
        columns = tuple(row)
        try:
            if columns not in layouts:
                layouts[columns] = find_layout(columns, config, is_table=is_table)
        except ValueError as problem:
            if is_table:
                raise EvalkitError(f"{path.name}, header: {problem}") from None
            note(number, problem)
            continue
        layout = layouts[columns]
        case = Case(str(position), "", {}, meta=_NO_META)
        if layout.id is None:
            unnamed.append(number)
        else:
            case.id = as_text(row[layout.id]).strip()
            if not case.id or isinstance(row[layout.id], (dict, list)):
                note(number, f"the id is {quoted(row[layout.id])}. Give the case an id.")
            elif first_row.setdefault(case.id, number) != number:
                note(number, f"id {quoted(case.id)} repeats row {first_row[case.id]}. Give each its own.")
        try:
            case.expected = references.read(row, layout)
        except ValueError as problem:
            note(number, problem)
        try:
            _fill(case, row, layout, is_table)
        except ValueError as problem:
            note(number, problem)
        cases.append(case)

    for number in unnamed if first_row else []:
        note(number, "there is no id, though other rows have one. Give the case an id.")
    raise_all(problems)
    if not cases:
        raise EvalkitError(f"{path.name} has no cases. Add a row with a ticket and its reference.")
    references.infer_labels()
    return cases, not unnamed


def _fill(case: Case, row: dict[str, Any], layout: Layout, is_table: bool) -> None:
    if isinstance(layout.input, str):
        case.input = row[layout.input]
    else:
        case.input = {key: row[column] for key, column in layout.input.items()}
    if not isinstance(case.input, (str, dict)):
        raise ValueError(f"the input {quoted(case.input)} is neither text nor an object. Put it in quotes.")
    if is_table and not case.ticket.strip():
        raise ValueError("the ticket is blank. Fill it in, or remove the row.")
    if (size := len(as_text(case.input))) > limits.TICKET_CHARACTERS:
        most = limits.TICKET_CHARACTERS
        raise ValueError(f"the ticket has {size:,} characters, over the limit of {most:,}. Shorten it.")
    for name, column in layout.optional.items():
        value = as_flag(row[column]) if name in FLAGS else as_text(row[column]).strip() or None
        if value is None and name in FLAGS:
            raise ValueError(f"{name} {quoted(row[column])} is not a yes or a no. Write true or false.")
        setattr(case, name, value)
    if layout.meta:
        case.meta = {
            key: value
            for key, column in layout.meta.items()
            if (value := cell.strip() if isinstance(cell := row[column], str) else cell) not in (None, "")
        }
