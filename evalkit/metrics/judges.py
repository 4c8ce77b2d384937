"""A judge's rate, corrected for the judge's own mistakes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evalkit.scoring.intervals import Metric

Rate = Mapping[str, Any]
_ALL: Rate = {"value": 1, "high": 1}


def corrected(raw: Rate, sensitivity: Rate, specificity: Rate, graded: Rate = _ALL) -> Metric | None:
    """Rogan and Gladen (1978). None where the judge is no better than chance.

    `graded` is the share of trials with a readable verdict. Only those are corrected, and the rest count as
    not passed: a crash is not one of the judge's mistakes.

    The interval holds each true rate t at which raw - t * sensitivity - (graded - t) * (1 - specificity) could
    be zero, with the three rates' own intervals combined as in Zou and Donner (2008).
    """
    if not (raw["of"] and sensitivity["of"] and specificity["of"]):
        return None
    hit, false_pass, share = sensitivity["value"], 1 - specificity["value"], graded["value"]
    if hit - false_pass <= 1e-12:
        return None
    seen = min(max(raw["value"], share * false_pass), share * hit)
    value = round((seen - share * false_pass) / (hit - false_pass), 12)
    t = np.linspace(0, graded["high"], 2001)
    bad = np.maximum(share - t, 0)

    def reach(near: str, far: str) -> Any:
        gaps = (raw[near] - raw["value"], t * (sensitivity[far] - hit), bad * (specificity[near] - 1 + false_pass))
        return np.sqrt(sum(gap**2 for gap in gaps))

    gap = seen - t * hit - bad * false_pass
    plausible = [value, *t[(gap <= reach("low", "high")) & (-gap <= reach("high", "low"))].round(4).tolist()]
    return {"value": value, "low": min(plausible), "high": max(plausible)}
