"""Works out which column of a case file holds what."""

from dataclasses import dataclass

from evalkit.errors import not_one_of, quoted
from evalkit.load.case import FLAGS
from evalkit.load.config import Config
from evalkit.load.tables import find_column
from evalkit.load.values import as_list, fold
from evalkit.text import listing

INPUT_NAMES = ("input", "ticket", "text")
EXPECTED_NAMES = ("expected", "expect", "label")
_OPTIONAL = ("group", "rationale", *FLAGS)


@dataclass(frozen=True)
class Layout:
    id: str | None
    input: str | dict[str, str]  # one column, or the column of each key of an object
    expected: str | None  # a bare reference, or all of them as an object
    references: dict[str, str]  # label field: column
    optional: dict[str, str]  # group, rationale or flag: column
    meta: dict[str, str]  # key: column


def known_columns(config: Config) -> set[str]:
    columns = config.columns
    expected = list(columns.expected.values()) if isinstance(columns.expected, dict) else [columns.expected]
    names = ["id", *INPUT_NAMES, *EXPECTED_NAMES, *_OPTIONAL, *config.fields("label")]
    return {fold(name) for name in (*names, columns.id, *as_list(columns.input), *expected) if name}


def find_layout(columns: tuple[str, ...], config: Config, *, is_table: bool) -> Layout:
    """Raises ValueError where the columns are missing or ambiguous."""
    free = list(columns)

    def take(*names: str) -> str | None:
        column = find_column(free, *names)
        if column is not None:
            free.remove(column)
        return column

    def named(name: str) -> str:
        column = take(name) or find_column(columns, name)
        if column is None:
            raise ValueError(not_one_of("the column", name, columns) + " Correct [columns] in suite.toml.")
        return column

    given, fields = config.columns, config.fields("label")
    references, expected = {}, None
    if isinstance(given.expected, dict):
        references = {field: named(name) for field, name in given.expected.items()}
    elif given.expected:
        expected = named(given.expected)
    id_column = named(given.id) if given.id else take("id")
    source: str | dict[str, str] | None
    if isinstance(given.input, list):
        source = {name: named(name) for name in given.input}
    else:
        source = named(given.input) if given.input else take(*INPUT_NAMES)
    if not source:
        raise ValueError(
            f"no column is named input, ticket or text; there are {listing(map(quoted, columns), 25)}. "
            "Rename one, or name it under [columns] in suite.toml."
        )
    # Beside `expected`, a JSON key that is named like a field is metadata.
    if is_table or not find_column(free, "expected", "expect"):
        for field in fields:
            if field not in references and (column := take(field, f"expected.{field}", f"expected_{field}")):
                references[field] = column
    if not given.expected:
        expected = take(*EXPECTED_NAMES)
    for column in {expected, *references.values()} & set(source.values() if isinstance(source, dict) else [source]):
        raise ValueError(
            f"{quoted(column)} is both the input and a reference, so a candidate would see the answer. "
            "Take it out of `input` under [columns] in suite.toml."
        )
    optional = {name: column for name in _OPTIONAL if (column := take(name))}
    for column in free:
        for flag in FLAGS:
            if _one_slip_apart(fold(column), flag):
                raise ValueError(f'{quoted(column)} would be read as metadata. Did you mean "{flag}"?')
    return Layout(id_column, source, expected, references, optional, {fold(c): c for c in free})


def _one_slip_apart(a: str, b: str) -> bool:
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    return a[1:] == b or a == b[1:] or a[1:] == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
