"""Whether a stated confidence can be believed: how often the answers that state it are right."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from evalkit.core.score.intervals import RATE_KEYS, Numbers, rate, rates
from evalkit.core.score.tallies import per_case
from evalkit.formatting import percent

_EDGES = np.arange(11) / 10
_BANDS = np.array([f"{low:g}–{high:g}" for low, high in pairwise(_EDGES)])


def _answers(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the answers with a valid confidence, as they were before `abstain_below`.

    Abstentions are left out, since candidates do not agree on what the confidence of one means.
    """
    columns = ["candidate", "id", "confidence", "passed_if_kept"]
    if "confidence" not in trials:
        return pd.DataFrame(columns=columns).astype({"confidence": float, "passed_if_kept": bool})
    return trials.loc[_is_answer(trials), columns]


def _is_answer(trials: pd.DataFrame) -> Numbers:
    has_confidence: Numbers = ~np.isnan(trials["confidence"].to_numpy())
    return trials["answered_if_kept"].to_numpy() & has_confidence


def _band_of(confidences: Numbers) -> Numbers:
    return np.searchsorted(_EDGES[1:-1], confidences, side="right")


def reliability(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the rate of right answers by `candidate` and `band`, a tenth wide, with the band's mean `confidence`."""
    answers = _answers(trials)
    band = _band_of(answers["confidence"].to_numpy())
    candidate, _ = pd.factorize(answers["candidate"])
    by_candidate_then_band = np.lexsort((band, candidate))
    answers = answers.assign(band=_BANDS[band]).iloc[by_candidate_then_band]

    keys = ["candidate", "band"]
    table = rates(answers, keys, "passed_if_kept")
    table["confidence"] = answers.groupby(keys, sort=False)["confidence"].mean().to_numpy()
    return table[[*keys, "confidence", *RATE_KEYS]]


def calibration(trials: pd.DataFrame) -> dict[str, Any] | None:
    """Return one candidate's `mean` confidence, its rate of `right` answers and its expected `calibration_error`."""
    if "confidence" not in trials:
        return None
    is_answer = _is_answer(trials)
    if not is_answer.any():
        return None
    is_right = is_answer & trials["passed_if_kept"].to_numpy()
    confidences = trials["confidence"].to_numpy()[is_answer]
    bands = _band_of(confidences)
    sizes = np.bincount(bands)
    in_use = sizes > 0
    stated = pd.Series(confidences).groupby(bands).mean().to_numpy()
    observed = np.bincount(bands, weights=is_right[is_answer])[in_use] / sizes[in_use]
    return {
        "mean": float(confidences.mean()),
        "right": rate(per_case(trials, is_right), per_case(trials, is_answer)),
        "calibration_error": float(np.average(np.abs(stated - observed), weights=sizes[in_use])),
    }


def calibration_sentence(found: Mapping[str, Any]) -> str:
    """Return what `calibration` found, in words. It blames the confidence only for a gap that is more than chance."""
    mean = found["mean"]
    right = found["right"]
    sentence = f"It says {percent(mean)} on average and is right {percent(right['value'])} of the time"
    if mean < right["low"]:
        return f"{sentence}, so it is better than it says."
    if mean > right["high"]:
        return f"{sentence}, so it is surer than it should be."
    return f"{sentence}, which agrees within chance."
