"""What the notebooks show. Each view takes a run, and gives None where it has nothing to say."""

from importlib import import_module
from typing import Any

# Imported on first use: the terminal and CI files live here too, and must not wait for matplotlib.
_HOMES = {
    "report.overview": "verdict side_by_side",
    "report.rate_views": "checks abstention groups can_and_always judges",
    "report.label_views": "labels confusions",
    "report.explaining": "weak_slices suspect_labels thresholds",
    "report.case_views": "unsteady_cases disagreements failures",
    "report.usage_views": "errors time_and_cost",
    "report.context": "policy provenance limits",
    "report.comparing": "answer moved_cases differences cost_and_latency prompt_diff sides",
    "report.judging": "judge_agreement judge_mistakes",
    "report.batches": "history over_time",
    "report.sweeping": "sweep",
    "report.recording": "flag record",
    "suite.shipped": "example nearest_suite",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'evalkit.show' has no attribute {name!r}")
    return getattr(import_module(f"evalkit.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
