"""References against answers: precision and recall, confusions and agreement."""

from typing import Any

import numpy as np
import pandas as pd

from evalkit.scoring.intervals import RATE_KEYS, Numbers, rates
from evalkit.suite.config import Config

ERROR, INVALID = "(error)", "(no valid label)"
AGREEMENT = ("weighted_f1", "macro_f1", "mcc", "kappa")


def label_name(label: Any, joint: str = " + ") -> str:
    """Of a label, of several, or of a missing one."""
    if isinstance(label, list | tuple):
        return joint.join(label) or "(none)"
    return label if isinstance(label, str) else INVALID


def label_pairs(trials: pd.DataFrame, config: Config) -> pd.DataFrame:
    """A row for each trial and label field that has a reference, with the trial's index.

    The columns are `candidate`, `field`, `id`, the names of what was `expected` and `predicted`, whether that is
    `right`, and whether the reference is `single`, as against a choice of acceptable labels.
    """
    frames = []
    for name, field in config.fields("label").items():
        expected, predicted = trials[f"expected_{name}"], trials[f"predicted_{name}"]
        pairs = trials[["candidate", "id"]].assign(
            field=name,
            expected=_names(expected, " + " if field.multiple else " or "),
            predicted=_names(predicted, " + ").where(trials["completed"], ERROR),
            single=True,
        )
        pairs["right"] = pairs["expected"] == pairs["predicted"]
        if expected.dtype == object and not field.multiple:
            choices = expected[[isinstance(reference, list) for reference in expected]]
            pairs.loc[choices.index, "single"] = False
            pairs.loc[choices.index, "right"] = np.array(
                list(map(list.__contains__, choices, predicted[choices.index])), bool
            )
        frames.append(pairs[expected.notna()])
    return pd.concat(frames)


def _names(labels: pd.Series, joint: str) -> pd.Series:
    return labels.fillna(INVALID) if labels.dtype == "str" else labels.map(lambda x: label_name(x, joint)).astype("str")


def confusions(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each pair that differs, each candidate's commonest first."""
    wrong = pairs[~pairs["right"]].groupby(["candidate", "field", "expected", "predicted"], sort=False)["id"]
    ids = [list(dict.fromkeys(group)) for _, group in wrong]
    table = wrong.size().reset_index(name="count").assign(ids=pd.Series(ids, dtype=object))
    return _in_order(table.sort_values("count", ascending=False, kind="stable"), pairs)


def label_rates(pairs: pd.DataFrame, side: str) -> pd.DataFrame:
    """A rate frame by `label`: recall for the side "expected", and precision for "predicted"."""
    single = pairs[pairs["single"]].rename(columns={side: "label"})
    return rates(single, ["candidate", "field", "label"], "right")


def labels(pairs: pd.DataFrame, config: Config) -> pd.DataFrame:
    """A row for each candidate, field and label that was a reference or an answer, in the suite's order."""
    keys, single = ["candidate", "field", "label"], pairs[pairs["single"]]
    # F1 is 2J / (1 + J), where J is the rate right of the trials with the label on either side. J has an interval.
    sides = (
        single.rename(columns={"expected": "label"}),
        single[~single["right"]].rename(columns={"predicted": "label"}),
    )
    overlap = (
        rates(pd.concat(sides), keys, "right").set_index(keys).drop([ERROR, INVALID], level="label", errors="ignore")
    )
    precision, recall = (
        label_rates(pairs, side).set_index(keys).reindex(overlap.index) for side in ("predicted", "expected")
    )
    ends = list(RATE_KEYS[2:])
    table = (
        pd.DataFrame({"support": recall["of"], "given": precision["of"], "right": overlap["count"]})
        .fillna(0)
        .astype(int)
    )
    for name, rate in (("precision", precision), ("recall", recall), ("f1", 2 * overlap[ends] / (1 + overlap[ends]))):
        table[[name, f"{name}_low", f"{name}_high"]] = rate[ends]
    places = {(name, label): n for name, field in config.output.items() for n, label in enumerate(field.allowed)}
    order = sorted(table.index, key=lambda key: (places.get(key[1:], len(places)), key[2]))
    return _in_order(table.loc[order].reset_index(), pairs)


def _in_order(table: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """By candidate and field, as the run has them."""

    def place(column: pd.Series) -> pd.Series:
        return column.map({value: n for n, value in enumerate(pairs[column.name].unique())})

    return table.sort_values(["candidate", "field"], key=place, kind="stable", ignore_index=True)


def agreement(pairs: pd.DataFrame) -> dict[str, Any]:
    """F1, MCC and kappa of one candidate on one field. Errors and invalid labels form one more class."""
    if not (of := int(pairs["single"].sum())):
        return {"of": 0, **dict.fromkeys(AGREEMENT)}
    sides = (pairs.loc[pairs["single"], side].to_numpy(object) for side in ("expected", "predicted"))
    codes, names = pd.factorize(np.concatenate(list(sides)))
    true, given = np.where(np.isin(names, [ERROR, INVALID])[codes], len(names), codes).reshape(2, -1)
    margins = (np.bincount(side, minlength=len(names) + 1) for side in (true, given, true[true == given]))
    found = agreement_from_margins(*margins)
    return {"of": of, **{name: None if np.isnan(value) else float(value) for name, value in found.items()}}


def agreement_from_margins(true: Numbers, given: Numbers, hits: Numbers) -> dict[str, Any]:
    """From each label's counts, on the last axis.

    The tests hold this to scikit-learn, whose import would more than double the time of a small run.
    """
    true, given, hits = (np.asarray(counts, float) for counts in np.broadcast_arrays(true, given, hits))
    n, chance = true.sum(-1), (true * given).sum(-1)
    excess = hits.sum(-1) * n - chance
    spread = (n * n - (true**2).sum(-1)) * (n * n - (given**2).sum(-1))
    f1 = 2 * hits / np.maximum(true + given, 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "weighted_f1": (f1 * true).sum(-1) / n,
            "macro_f1": f1.sum(-1) / (true + given > 0).sum(-1),
            "mcc": excess / np.where(spread, np.sqrt(spread), np.inf),
            "kappa": excess / (n * n - chance),
        }
