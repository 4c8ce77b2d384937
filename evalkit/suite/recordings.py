"""Reads the outputs that a system gave earlier."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from evalkit.errors import EvalkitError, quoted
from evalkit.formatting import listing
from evalkit.suite import limits
from evalkit.suite.case_file import from_cell
from evalkit.suite.config import OutputField
from evalkit.suite.folder import Suite
from evalkit.suite.tables import TABLES, find_column, holds_more, read_rows
from evalkit.suite.values import as_flag, as_text, fold, is_blank

WAITING = "unlabelled.jsonl"  # beside the cases: imported rows that have no label yet


class Recorded(NamedTuple):
    output: Any
    error: str | None


def read_recording(suite: Suite, name: str) -> dict[str, list[Recorded]]:
    """Each id's rows, in the order of their trials."""
    path, fields = suite.path(name), suite.config.output
    if not suite.has_ids:
        raise EvalkitError(
            f"{path.name} is matched to cases by id, but {suite.config.cases} has no id column, so sorting "
            "either file would misalign them. Add an id column."
        )
    if holds_more(path, limits.TRIALS_PER_RUN):
        raise EvalkitError(f"{path.name} is over the limit of {limits.TRIALS_PER_RUN:,} trials. Split it.")
    is_table = path.suffix.lower() in TABLES
    id_names = ["id", suite.config.columns.id or "id"]
    known = {fold(key) for key in (*id_names, "trial", "error", "output", *fields)}
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    rows: dict[str, list[tuple[float, Recorded]]] = defaultdict(list)
    # A NaN is the recorded system's own failure, and is kept as one.
    for number, row in read_rows(path, known, allow_nan=True):
        try:
            if (columns := tuple(row)) not in layouts:
                layouts[columns] = _layout(columns, id_names, fields, is_table)
            cells = {key: row[column] for key, column in layouts[columns].items()}
            if is_blank(cells["id"]):
                raise ValueError("the id is blank. Give the id of the case that this row answers.")
            order = _order(cells.get("trial"))
        except ValueError as problem:
            raise EvalkitError(f"{path.name}, row {number}: {problem}") from None
        rows[as_text(cells["id"]).strip()].append((order, _recorded(cells, fields, is_table)))
    if not rows:
        raise EvalkitError(f"{path.name} has no rows. Record the outputs again, or remove its candidate.")
    return {id: [row for _, row in sorted(found, key=lambda pair: pair[0])] for id, found in rows.items()}


def waiting_ids(suite: Suite) -> set[str]:
    path = suite.path(suite.config.cases).with_name(WAITING)
    return {as_text(row.get("id")) for _, row in read_rows(path, ())} if path.exists() else set()


def _layout(
    columns: tuple[str, ...], id_names: list[str], fields: dict[str, OutputField], is_table: bool
) -> dict[str, str]:
    layout = {key: c for key in ("trial", "error", "output", *fields) if (c := find_column(columns, key))}
    id_column = find_column(columns, id_names[0]) or find_column(columns, id_names[1])
    # A JSON row may hold only an error; a table without labels has a misnamed column.
    answers = {"output", *(name for name, field in fields.items() if field.type == "label")}
    if not id_column or not (layout.keys() & answers if is_table else layout.keys() - {"trial"}):
        raise ValueError(
            f"the columns are {listing(map(quoted, columns), 25)}. A recording needs id, "
            f"and either output or the output fields ({listing(fields)})."
        )
    return layout | {"id": id_column}


def _order(trial: Any) -> float:
    with suppress(ValueError):
        if math.isfinite(order := 0 if is_blank(trial) else float(as_text(trial))):
            return order
    raise ValueError(f"trial {quoted(trial)} is not a number. Number each case's rows.")


def _is_null(cell: Any) -> bool:
    """As databases and pandas write one."""
    return cell != cell or fold(cell) in ("null", "none", "nan", "na", "n/a", "<na>")


def _recorded(cells: dict[str, Any], fields: dict[str, OutputField], is_table: bool) -> Recorded:
    if "error" not in fields and as_flag(error := cells.get("error")) is not False and not _is_null(error):
        return Recorded(None, as_text(cells["error"]))
    given = {name: cells[name] for name in fields if name in cells}
    if "output" in cells and "output" not in fields and not (given and is_blank(cells["output"])):
        return Recorded(cells["output"], None)
    return Recorded(
        {
            name: typed(value, fields[name], is_table)
            for name, value in given.items()
            if fields[name].required or not is_blank(value)
        },
        None,
    )


def typed(value: Any, field: OutputField, is_table: bool) -> Any:
    """A table holds only text, so give a cell the type that the contract asks for, where it has it."""
    if not is_table:
        return as_text(value) if field.type == "label" and type(value) is int else value
    if field.type == "quote" and is_blank(value):
        return None
    if field.multiple and not is_blank(value):
        return labels if isinstance(labels := from_cell(value), list) else [value]
    if field.type == "confidence":
        text = fold(value).replace(",", ".")  # from 0 to 1, a comma can only be a decimal mark
        try:
            number = float(text[:-1].strip() + "e-2" if text.endswith("%") else text)
        except ValueError:
            return value
        return number if math.isfinite(number) else value
    return value
