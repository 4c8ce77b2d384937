"""Writes that cannot be half done, and reads of small versioned files."""

import codecs
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evalkit.errors import EvalkitError, quoted
from evalkit.load.tables import read_text
from evalkit.load.values import parse_json

FORMAT = 1
T = TypeVar("T")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EvalkitError(
            f"Cannot write {path}: {error.strerror}. Free some disk space, or check the path and its rights."
        ) from None


def write_atomically(path: Path, parts: Iterable[bytes], *, durable: bool = False) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.writelines(parts)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def rewrite(path: Path, new: bytes) -> None:
    """For the user's own files: keeps a link a link and the file's rights, and outlasts a power cut."""
    with writing(path):
        mode = path.stat().st_mode if path.exists() else None
        write_atomically(path.resolve(), [new], durable=True)
        if mode:
            path.chmod(mode)


def exact_codec(encoding: str, content: bytes) -> str:
    """Decodes and encodes the content back to the same bytes: a byte-order mark stays, and none is added."""
    codec = codecs.lookup(encoding).name.removesuffix("-sig")
    if codec == "utf-16" and content:
        codec += "-be" if content.startswith(codecs.BOM_UTF16_BE) else "-le"
    return codec


def as_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, [as_json(value).encode()])


def read_versioned(path: Path, kind: type[T], remedy: str) -> T:
    try:
        content = parse_json(read_text(path))
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise EvalkitError(f"{path} has format {quoted(version)}, from a later evalkit. Upgrade evalkit.")
        return msgspec.convert(content, kind)
    except (ValueError, msgspec.ValidationError) as error:
        raise EvalkitError(f"{path} is not a readable {kind.__name__.lower()} ({error}). {remedy}") from None
