"""A judge's rate, corrected for the judge's own mistakes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evalkit.metrics.rates import Metric

Rate = Mapping[str, Any]


def corrected(raw: Rate, sensitivity: Rate, specificity: Rate) -> Metric | None:
    """Rogan and Gladen (1978). None where the judge is no better than chance.

    The interval holds each true rate t at which raw - t * sensitivity - (1 - t) * (1 - specificity) could be
    zero, with the three rates' own intervals combined as in Zou and Donner (2008).
    """
    if not (raw["of"] and sensitivity["of"] and specificity["of"]):
        return None
    hit, false_pass = sensitivity["value"], 1 - specificity["value"]
    if hit - false_pass <= 1e-12:
        return None
    seen = min(max(raw["value"], false_pass), hit)
    value = (seen - false_pass) / (hit - false_pass)
    t = np.linspace(0, 1, 2001)

    def reach(near: str, far: str) -> Any:
        gaps = (
            raw[near] - raw["value"],
            t * (sensitivity[far] - hit),
            (1 - t) * (specificity[near] - 1 + false_pass),
        )
        return np.sqrt(sum(gap**2 for gap in gaps))

    gap = seen - t * hit - (1 - t) * false_pass
    plausible = [value, *t[(gap <= reach("low", "high")) & (-gap <= reach("high", "low"))].round(4).tolist()]
    return {"value": value, "low": min(plausible), "high": max(plausible)}
