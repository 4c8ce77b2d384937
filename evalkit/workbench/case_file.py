"""Changes one case in its file, in the form that the file gave it. All else stays, byte for byte."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.store.files import exact_codec, rewrite
from evalkit.suite.case import Case
from evalkit.suite.case_file import case_rows, find_layout, from_cell
from evalkit.suite.config import Config
from evalkit.suite.tables import JSON_LINES, TABLES, reading
from evalkit.suite.values import fold

Cells = dict[str, Any]


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in TABLES


def content(path: Path) -> bytes | None:
    with reading(path):
        return path.read_bytes() if path.exists() else None


@contextmanager
def all_or_nothing(*paths: Path) -> Iterator[None]:
    """Puts these files back as they were if anything inside fails."""
    before = {path: content(path) for path in paths}
    try:
        yield
    except BaseException:
        for path, old in before.items():
            if old is None:
                path.unlink(missing_ok=True)
            elif content(path) != old:
                rewrite(path, old)
        raise


def changed_cells(path: Path, config: Config, position: int, old: Case, new: Case) -> tuple[int, Cells, Cells]:
    """The number of the case's row, its cells, and those that must change to make it `new`."""
    number, row = next(islice(case_rows(path, config), position, None))
    layout = find_layout(tuple(row), config, is_table=is_spreadsheet(path))
    cells: Cells = {}
    first = next(iter(config.fields("label")))
    for field in config.fields("label"):
        if (reference := new.expected.get(field)) == old.expected.get(field):
            continue
        if field in layout.references or not layout.expected:
            cells[layout.references.get(field, field)] = reference
        if layout.expected:
            given = from_cell(cells.get(layout.expected, row[layout.expected]))
            named = given if isinstance(given, dict) else {first: given} if given else {}
            key = next((key for key in named if fold(key) == fold(field)), field)
            if key in named or field not in layout.references:
                named = {name: value for name, value in (named | {key: reference}).items() if value is not None}
                bare = list(named) == [first] and not isinstance(given, dict)
                cells[layout.expected] = named[first] if bare else named
    for name in ("critical", "rationale"):
        if getattr(new, name) != getattr(old, name):
            cells[layout.optional.get(name, name)] = getattr(new, name)
    return number, row, cells


def with_row(path: Path, old: bytes, encoding: str, number: int, row: Cells) -> bytes:
    """The content of a JSON Lines file or a JSON array with this in place of its row `number`."""
    codec = exact_codec(encoding, old)
    text, decoder, end = old.decode(codec), json.JSONDecoder(), 0
    if path.suffix.lower() in JSON_LINES:
        end = next(islice(re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text), number - 1, None)).start()
        number = 1
    for _ in range(number):
        start = text.index("{", end)
        end = decoder.raw_decode(text, start)[1]
    was = text[start:end]
    plain = json.dumps(row, ensure_ascii=False)
    # Escaped if it was, if the encoding lacks a character, or if other tools would see the end of a line.
    lossy = plain.encode(codec, "ignore").decode(codec) != plain or re.search("[\x85\u2028\u2029]", plain)
    escaped = bool(lossy) or (was.isascii() and "\\u" in was)
    if spread := re.match(r"\{(\r?\n)([ \t]*)", was):
        margin = re.search(r"([ \t]*)\}$", was)[1]  # type: ignore[index]
        new = json.dumps(row, ensure_ascii=escaped, indent=spread[2].removeprefix(margin))
        new = new.replace("\n", spread[1] + margin)
    else:
        tight = re.match(r'\{"[^"]*":\S', was)
        new = json.dumps(row, ensure_ascii=escaped, separators=(",", ":") if tight else None)
    return (text[:start] + new + text[end:]).encode(codec)


def refusal(path: Path, step: str) -> EvalkitError:
    return EvalkitError(f"{path.name} is a spreadsheet, which evalkit never rewrites, so nothing was changed. {step}")
