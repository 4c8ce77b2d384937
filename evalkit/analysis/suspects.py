"""Ranks the references that the candidates dispute by how likely they are wrong.

The score rests on self-confidence (Northcutt et al. 2021): the mean probability that the candidates give the reference.
"""

from typing import Any

import numpy as np
import pandas as pd

from evalkit.formatting import listing, percent
from evalkit.suite.config import Config, OutputField
from evalkit.suite.values import as_list

LIKELY = 0.75
_COLUMNS: dict[str, Any] = {
    **{"id": "str", "field": "str", "reference": object, "suggested": object, "score": float},
    **{"why": "str", "ticket": "str", "likely": bool},
}


def suspect_labels(trials: pd.DataFrame, config: Config) -> pd.DataFrame:
    """A row for each reference that some candidate disputes, the likeliest to be wrong first."""
    rows = [row for name, field in config.fields("label").items() for row in _suspects(trials, name, field)]
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _suspects(trials: pd.DataFrame, name: str, field: OutputField) -> list[list[Any]]:
    # What a candidate thought, before `abstain_below` silenced it.
    label = trials[f"proposed_{name}" if "confidence" in trials else f"predicted_{name}"]
    votes = trials[["id", "candidate", "ticket"]].assign(
        label=label, reference=trials[f"expected_{name}"], confidence=trials.get("confidence", np.nan)
    )
    votes = votes.dropna(subset=["label", "reference"])
    accepted = [[tuple(r)] if field.multiple else as_list(r) for r in votes["reference"]]
    votes["agrees"] = np.array([given in right for given, right in zip(votes["label"], accepted, strict=True)], bool)
    votes["sure"] = votes["confidence"].fillna(1)
    rows = []
    for id, case in votes[votes["id"].isin(votes["id"][~votes["agrees"]])].groupby("id", sort=False):
        against = case[~case["agrees"]].groupby("label", sort=False)["sure"].sum()
        best, reference = against.idxmax(), case["reference"].iloc[0]
        score = (1 + (against.max() - case["sure"][case["agrees"]].sum()) / len(case)) / 2
        backers = case[[given == best for given in case["label"]]]
        why = f"{listing(backers['candidate'].unique())} gave {best}, {percent(backers['sure'].mean())} sure."
        suggested = list(best) if isinstance(best, tuple) else best
        rows.append([id, name, reference[:], suggested, score, why, case["ticket"].iloc[0], score >= LIKELY])
    return rows
