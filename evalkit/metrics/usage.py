"""What a candidate's calls took and cost, and how they went wrong."""

import math
from collections import Counter
from operator import attrgetter
from typing import Any

import numpy as np

from evalkit.scoring.reading import Reader
from evalkit.scoring.scores import NO, Scores
from evalkit.store.folder import Trials
from evalkit.store.trial import Trial


def call_seconds(trial: Trial) -> float | None:
    """The time in calls, retries included and waiting left out."""
    total = None
    for attempt in trial.attempts:
        if attempt.seconds is not None:
            total = (total or 0) + attempt.seconds
    return total


def usage(trials: Trials) -> dict[str, Any]:
    begun = [trial for trial in trials.at if trial]
    made = [trial for trial in begun if not trial.unfinished]
    attempts = [attempt for trial in begun for attempt in trial.attempts]
    answered = [attempt for attempt in attempts if attempt.status == "ok"]

    def total(key: str) -> Any:
        """Unknown, not zero, if any answer left it out."""
        known = [value for value in map(attrgetter(key), attempts) if value is not None]
        if not known or None in map(attrgetter(key), answered):
            return None
        return round(math.fsum(known), 10) if key == "cost_usd" else sum(known)

    cost = total("cost_usd")
    seconds = [time for time in map(call_seconds, made) if time is not None]
    percentiles = np.percentile(seconds, [50, 90, 95, 99]).round(6).tolist() if seconds else [None] * 4
    return {
        "model": ", ".join(sorted({attempt.model for attempt in attempts if attempt.model})) or None,
        "attempts": len(attempts),
        "retries": len(attempts) - sum(bool(trial.attempts) for trial in begun),
        "retried_errors": len(trials.retried),
        "cost_usd": cost,
        "cost_estimated": cost is not None and any(attempt.estimated for attempt in attempts),
        "cost_usd_per_1000": cost * 1000 / len(made) if cost is not None and made else None,
        "input_tokens": total("input_tokens"),
        "output_tokens": total("output_tokens"),
        "seconds": dict(zip(("p50", "p90", "p95", "p99"), percentiles, strict=True)),
        "seconds_waited": round(sum(attempt.waited for attempt in attempts), 6),
        "errors": dict(sorted(Counter(t.kind or "error" for t in made if t.error is not None).items())),
        "failed_attempts": dict(sorted(Counter(a.status for a in attempts if a.status != "ok").items())),
    }


def bad_outputs(trials: Trials, scores: Scores) -> dict[str, Any]:
    """The candidate's own failures, as against those of what it runs on."""
    config = scores.scorer.config
    lenient = Reader(config, lenient=True)
    kinds: Counter[str] = Counter()
    rescued = 0
    shape, readable = scores.checks["shape"].ravel().tolist(), scores.readable.ravel().tolist()
    for trial, holds, read in zip(trials.at, shape, readable, strict=True):
        if trial and trial.error is None and not trial.unfinished and (trial.kind or holds == NO):
            kinds[trial.kind or ("wrong_shape" if read else "bad_json")] += 1
            rescued += not read and lenient.read(trial.output) is not None
    return {"bad_outputs": dict(sorted(kinds.items())), "lenient_would_read": rescued}
