"""What a candidate's calls took and cost."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from evalkit.core.score.intervals import Numbers
from evalkit.core.score.rates import by_candidate

PERCENTILES = (50, 90, 95, 99)
_TYPES: dict[str, Any] = {
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "cost_usd": float,
    "cost_usd_per_1000": float,
    "spent_usd": float,
    **{f"seconds_p{percentile}": float for percentile in PERCENTILES},
}


def usage(calls: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each candidate in the trial frame or a judge's calls. What is unknown is missing, not zero."""
    rows = [{"candidate": name, **usage_entry(own)} for name, own in by_candidate(calls).items()]
    return pd.DataFrame(rows).astype(_TYPES)


def usage_entry(calls: pd.DataFrame) -> dict[str, Any]:
    """Return what one candidate's calls took and cost, in JSON's types."""
    kinds = calls["kind"].to_numpy(object)
    made = kinds != "not_made"
    completed = calls["completed"].to_numpy()
    attempts = calls["attempts"].to_numpy()
    reused = calls["reused"].to_numpy()
    fees = calls["cost_usd"].to_numpy()

    cost = _total(fees, completed)
    cost_per_1000 = None
    if cost is not None and made.any():
        cost_per_1000 = cost * 1000 / int(made.sum())
    paid_for = ~reused & (attempts > 0)
    return {
        "model": ", ".join(sorted(calls["model"].dropna().unique())) or None,
        "attempts": int(attempts.sum()),
        "retries": int(np.maximum(attempts - 1, 0).sum()),
        "retried_errors": int(calls["retried"].to_numpy().sum()),
        "input_tokens": _tokens(calls["tokens_in"].to_numpy(), completed),
        "output_tokens": _tokens(calls["tokens_out"].to_numpy(), completed),
        "cost_usd": cost,
        "cost_estimated": cost is not None and bool(calls["cost_estimated"].any()),
        "cost_usd_per_1000": cost_per_1000,
        "reused": int(reused.sum()),
        "spent_usd": _total(fees[paid_for], completed[paid_for]) if paid_for.any() else 0.0,
        **_percentiles(calls["seconds"].to_numpy()[made]),
        "seconds_waited": float(calls["waited"].to_numpy().sum().round(6)),
        "errors": counted(kind if isinstance(kind, str) else "error" for kind in kinds[made & ~completed]),
        "failed_attempts": counted(chain.from_iterable(calls["failed_attempts"].to_numpy())),
    }


def _total(amounts: Numbers, completed: Numbers) -> float | None:
    """Return the sum of the calls' amounts, or None if a completed call lacks its amount."""
    unknown = np.isnan(amounts)
    if unknown.all() or (unknown & completed).any():
        return None
    return round(math.fsum(amounts[~unknown]), 10)


def _tokens(counts: Numbers, completed: Numbers) -> int | None:
    total = _total(counts, completed)
    return None if total is None else int(total)


def _percentiles(seconds: Numbers) -> dict[str, float | None]:
    names = [f"seconds_p{percentile}" for percentile in PERCENTILES]
    known = seconds[~np.isnan(seconds)]
    if not len(known):
        return dict.fromkeys(names)
    return dict(zip(names, np.percentile(known, PERCENTILES).round(6).tolist(), strict=True))


def counted(kinds: Iterable[str]) -> dict[str, int]:
    """Return how often each kind occurs, in alphabetical order."""
    return dict(sorted(Counter(kinds).items()))
