"""Every number and list is worded here, so that the terminal, the report and the gates agree."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

# Control and direction characters could redraw a terminal or disguise a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def listing(items: Iterable[str], most: int = 8) -> str:
    names = list(items)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def command_line(words: Iterable[object]) -> str:
    """Quoted for this system's shell: cmd.exe does not read single quotes."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return printable(join(list(map(str, words))))


def shown_path(path: Path) -> str:
    path = path.resolve()
    return printable(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def named(ids: list[str], held_out: int, most: int = 8) -> str:
    """a, b and 3 held out"""
    return " and ".join(filter(None, [listing(ids, most), f"{held_out:,} held out" if held_out else ""]))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def points(fraction: float) -> str:
    """Percentage points, with the digits it takes not to pass for 0 or 100."""
    for digits in range(5):
        text = f"{fraction * 100:.{digits}f}"
        if abs(float(text)) not in (0, 100) or abs(fraction) in (0, 1):
            break
    return "0" if float(text) == 0 else text.replace("-", "−")


def signed(fraction: float) -> str:
    return ("+" if fraction > 0 and points(fraction) != "0" else "") + points(fraction)


def percent(fraction: float) -> str:
    return f"{points(fraction)}%"


def exact_points(fraction: float) -> str:
    return f"{round(fraction * 100, 6):g}"


def exact_percent(fraction: float) -> str:
    return f"{exact_points(fraction)}%"


def between(interval: Mapping[str, Any]) -> str:
    return f"({points(interval['low'])} to {points(interval['high'])})"


def estimate(metric: Mapping[str, Any]) -> str:
    return f"{percent(metric['value'])} ({points(metric['low'])}–{points(metric['high'])})"


def rate(metric: Mapping[str, Any]) -> str:
    """8/10 · 80% (49–94)"""
    if not metric["of"]:
        return "0/0"
    count = f"{metric['count']:,.1f}".removesuffix(".0")
    return f"{count}/{metric['of']:,} · {estimate(metric)}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.6f}".rstrip("0")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds < 0.001:
        return "<1 ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"
