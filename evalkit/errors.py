"""The one exception that users meet, and the parts of its messages."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from evalkit.formatting import clip, listing


class EvalkitError(Exception):
    """Bad input, or a run that cannot go on. The message names the place, the value and the remedy."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of the stack, which would bury the remedy.
        return [f"EvalkitError: {self}"]


def with_flags(message: str, flags: Mapping[str, str]) -> str:
    """Messages name Python's arguments, as `out=` or `resume=True`. This words one for the command line."""

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        return f"{flags[name]} {value.removesuffix('True')}".strip() if name in flags else match[0]

    return re.sub(r"`(\w+)=([^`]*)`", flag, message)


def quoted(value: object) -> str:
    return clip(json.dumps(value, ensure_ascii=False, default=str), 80)


def suggestion(value: str, known: Iterable[str]) -> str:
    by_fold = {name.casefold(): name for name in known}
    nearest = get_close_matches(value[:200].casefold(), by_fold, n=1)
    return f' Did you mean "{by_fold[nearest[0]]}"?' if nearest else ""


def not_one_of(what: str, value: str, known: Iterable[str]) -> str:
    names = list(known)
    return f"{what} {quoted(value)} is not one of {listing(names, 25) or '(none)'}.{suggestion(value, names)}"


def raise_all(problems: list[str], most: int = 200) -> None:
    if problems:
        rest = [f"... and {len(problems) - most:,} more."] if len(problems) > most else []
        raise EvalkitError("\n".join(problems[:most] + rest))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Free some disk space, check the path and its rights, or close it in other programs."
        raise EvalkitError(f"Cannot write {path}: {error.strerror}. {remedy}") from None
