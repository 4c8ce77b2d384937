"""What the command owes its process: a clean standard output, the right exit code and a prompt exit."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import NoReturn

from evalkit.errors import EvalkitError
from evalkit.formatting import say

_signals: list[int] = []
_results: list[str] = []


def emit(result: str) -> None:
    """Prints on standard output once the command is over."""
    _results.append(result.rstrip("\n") + "\n")


def _interrupt(number: int, _: object) -> None:
    _signals.append(number)
    raise KeyboardInterrupt


@contextmanager
def only_results_on_stdout() -> Iterator[None]:
    """A candidate may print, from Python, from C or from a thread that outlives its trial."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace") as results:
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            with suppress(BrokenPipeError), results:
                results.write("".join(_results))


def execute(command: Callable[[], object]) -> NoReturn:
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    # A run keeps millions of small objects that hold no cycles, and the default would scan them over and over.
    gc.set_threshold(100_000, 50, 100)
    try:
        command()
        code: object = 0
    except EvalkitError as error:
        say(str(error))
        code = 2
    except KeyboardInterrupt:
        code = 130
    except SystemExit as exit:
        code = exit.code or 0
    status = 128 + _signals[0] if _signals else code if isinstance(code, int) else 2
    # A candidate that hangs may have left a thread that Python would wait for.
    deadline = threading.Timer(1, os._exit, [status])
    deadline.daemon = True
    deadline.start()
    gc.freeze()
    sys.exit(status)
