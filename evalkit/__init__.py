"""Says whether a ticket classifier or LLM agent is fit to ship, and why not."""

from importlib import import_module
from typing import TYPE_CHECKING

from evalkit.errors import EvalkitError
from evalkit.version import __version__

if TYPE_CHECKING:
    from evalkit.analysis.audit import audit
    from evalkit.commands.running import run
    from evalkit.comparison import compare
    from evalkit.results import load_run
    from evalkit.store.trial import Result
    from evalkit.suite.folder import load_suite

__all__ = ["EvalkitError", "Result", "__version__", "audit", "compare", "load_run", "load_suite", "run"]

# Imported on first use, so that a worker process or `evalkit --help` starts at once.
_HOMES = {
    "Result": "store.trial",
    "audit": "analysis.audit",
    "compare": "comparison",
    "load_run": "results",
    "load_suite": "suite.folder",
    "run": "commands.running",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'evalkit' has no attribute {name!r}")
    return getattr(import_module(f"evalkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
