"""How one call to a function ended: with an answer, an exception or a timeout."""

import traceback
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from evalkit.core.classify.secrets import scrub
from evalkit.core.classify.storable import plain
from evalkit.core.store.trial import Attempt, Result
from evalkit.formatting import clip, plural, printable

_LONGEST_ERROR = 2000  # characters


class Outcome(msgspec.Struct, gc=False):
    """It holds only plain types, so that it can cross between processes."""

    attempt: Attempt
    output: Any = None
    whole: bool = True  # False where part of the output could only be described, since JSON cannot hold it
    parts: tuple["Outcome", ...] = ()  # one for each input of a batch that was answered


def returned(value: Any, seconds: float, batch_size: int | None = None) -> Outcome:
    """The outcome of a call that returned. `batch_size` is the number of inputs, where the function got a list."""
    if batch_size is None:
        return _answered(value, seconds)
    if not _is_list_like(value):
        return failed("exception", f"With batch_size, return a list of outputs, not a {type(value).__name__}", seconds)
    if len(value) != batch_size:
        counts = f"{plural(len(value), 'output')} for {plural(batch_size, 'input')}"
        return failed("exception", f"The function returned {counts}. With batch_size, return one for each", seconds)
    parts = tuple(_answered(output, seconds / batch_size) for output in value)
    return Outcome(Attempt("ok", _to_microseconds(seconds)), parts=parts)


def _to_microseconds(seconds: float) -> float:
    """`round(seconds, 6)` goes through text, which shows in a run of instant calls."""
    return round(seconds * 1e6) / 1e6


def _is_list_like(value: Any) -> bool:
    is_frame = hasattr(value, "columns")
    return hasattr(value, "__len__") and not is_frame and not isinstance(value, str | bytes | Mapping | set)


def _answered(value: Any, seconds: float) -> Outcome:
    if isinstance(value, Result):
        try:
            attempt = _reported_attempt(value, seconds)
        except msgspec.ValidationError as error:
            return failed("exception", f"evalkit.Result: {error}", seconds)
        value = value.output
    else:
        attempt = Attempt("ok", _to_microseconds(seconds))
    output, is_whole = plain(value)
    return Outcome(attempt, output, is_whole)


def _reported_attempt(result: Result, seconds: float) -> Attempt:
    """The attempt with the model, tokens and cost that the candidate reported. Raises if one has the wrong type."""
    facts: dict[str, Any] = {"status": "ok", "seconds": _to_microseconds(seconds)}
    for name, reported in vars(result).items():
        if name != "output":
            facts[name], _ = plain(reported)
    if isinstance(result.cost_usd, Decimal) and result.cost_usd.is_finite():
        facts["cost_usd"] = float(result.cost_usd)
    return msgspec.convert(facts, Attempt)


def failed(kind: str, message: str, seconds: float | None) -> Outcome:
    """The outcome of a call that gave no answer. The message is stored, so any key in it is hidden."""
    error = printable(clip(scrub(message), _LONGEST_ERROR))
    return Outcome(Attempt(kind, None if seconds is None else _to_microseconds(seconds), error=error))


def raised(error: BaseException, seconds: float) -> Outcome:
    """The outcome of a call that raised, with the place in the user's code."""
    message = "".join(traceback.format_exception_only(error)).strip()
    frames = traceback.extract_tb(error.__traceback__)[1:]  # the first is our own call
    if frames:
        message += f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
    kind = "timeout" if isinstance(error, TimeoutError) else "exception"
    return failed(kind, message, seconds)


def timed_out(timeout: float, seconds: float) -> Outcome:
    """The outcome of a call that took longer than it may."""
    return failed("timeout", f"TimeoutError: no answer within the timeout of {timeout:g} s", seconds)
