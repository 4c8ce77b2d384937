"""Append-only JSON Lines that survive a kill, or a full disk, at any byte."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evalkit.errors import EvalkitError
from evalkit.load.tables import reading
from evalkit.store.files import writing

T = TypeVar("T")
_encode = msgspec.json.Encoder().encode


def as_line(value: Any) -> bytes:
    return _encode(value) + b"\n"


def read_lines(path: Path, kind: type[T]) -> Iterator[T]:
    """A last line without its line break is torn, and is dropped."""
    if not path.exists():
        return
    decode = msgspec.json.Decoder(kind).decode
    with reading(path), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") or line.isspace():
                continue
            try:
                yield decode(line)
            except (msgspec.DecodeError, UnicodeError) as error:
                raise EvalkitError(
                    f"{path}, line {number} is damaged ({error}). Restore the file; or, for a trial, "
                    "delete that line and use --resume."
                ) from None


def whole_lines(path: Path) -> list[int]:
    """The size of each line but a torn one."""
    if not path.exists():
        return []
    with reading(path), path.open("rb") as file:
        return [len(line) for line in file if line.endswith(b"\n")]


class Appender:
    """Unbuffered, so that a line is the system's as soon as `append` returns. Safe from any thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._torn = False
        with writing(path):
            self._file = path.open("ab", buffering=0)
            self._file.truncate(sum(whole_lines(path)))

    def append(self, value: Any) -> None:
        line = as_line(value)
        with self._lock:
            if self._file.closed or self._torn:
                return  # the run has stopped, and a line after a torn one would damage the file
            try:
                while line:
                    line = line[self._file.write(line) :]
            except OSError:
                self._torn = True
                with writing(self.path):
                    raise

    def close(self) -> None:
        with self._lock, writing(self.path), self._file:
            os.fsync(self._file.fileno())
