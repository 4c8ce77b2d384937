"""References against answers: each label's precision and recall, the confusions, and overall agreement.

All three start from *pairs*, which `label_pairs` makes from the trial frame.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalkit.core.load.config import Config
from evalkit.core.score.frame_columns import TEXT, as_frame, holds_text, text_column
from evalkit.core.score.intervals import Numbers, rates

ERROR = "(error)"
INVALID = "(no valid label)"
AGREEMENT = ("weighted_f1", "macro_f1", "mcc", "kappa")


def label_name(label: Any, joint: str = " + ") -> str:
    """Return the text that stands for a label, for several, or for a missing one."""
    if isinstance(label, list | tuple):
        return joint.join(label) or "(none)"
    return label if isinstance(label, str) else INVALID


def label_pairs(trials: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Return a row for each trial and each label field in which it has a reference, with the trial's index.

    The columns are `candidate`, `field`, `id`, the names of what was `expected` and `predicted`, whether that is
    `right`, and whether the reference is `single`, as against a choice of acceptable labels.
    A `multiple` field also has the labels themselves, in `expected_set` and `predicted_set`.
    """
    return pd.concat([field_pairs(trials, field, config) for field in config.fields("label")])


def field_pairs(trials: pd.DataFrame, field: str, config: Config) -> pd.DataFrame:
    """Return the `label_pairs` of one field."""
    multiple = config.output[field].multiple
    references = trials[f"expected_{field}"].to_numpy(object)
    answers = trials[f"predicted_{field}"].to_numpy(object)
    expected = _names(references, " + " if multiple else " or ")
    predicted = np.where(trials["completed"].to_numpy(), _names(answers, " + "), ERROR)
    right = expected == predicted
    is_choice = np.zeros(len(trials), bool)
    if not multiple and not holds_text(references):
        is_choice = np.array([isinstance(reference, list) for reference in references], bool)
        choices = zip(answers[is_choice], references[is_choice], strict=True)
        right[is_choice] = [answer in choice for answer, choice in choices]

    columns = {
        "candidate": trials["candidate"].values,
        "id": trials["id"].values,
        "field": text_column([field]).repeat(len(trials)),
        "expected": text_column(expected),
        "predicted": text_column(predicted),
        "single": ~is_choice,
        "right": right,
    }
    if multiple:
        columns |= {"expected_set": references, "predicted_set": answers}
    pairs = as_frame(columns).set_axis(trials.index)
    return pairs[pd.notna(references)]


def _names(labels: Numbers, joint: str) -> Numbers:
    if holds_text(labels):
        return np.where(pd.notna(labels), labels, INVALID)
    return np.fromiter((label_name(label, joint) for label in labels), object)


def confusions(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each reference and wrong answer to it, with its `count` and `ids`, the commonest first."""
    wrong = pairs[~pairs["right"]].groupby(["candidate", "field", "expected", "predicted"], sort=False)["id"]
    ids = [list(dict.fromkeys(group)) for _, group in wrong]
    table = wrong.size().reset_index(name="count").assign(ids=pd.Series(ids, dtype=object))
    return _in_run_order(table.sort_values("count", ascending=False, kind="stable"), pairs)


def _in_run_order(table: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Sort by candidate and field, in the order that the run has them."""

    def places(column: pd.Series) -> pd.Series:
        return column.map({value: place for place, value in enumerate(pairs[column.name].unique())})

    return table.sort_values(["candidate", "field"], key=places, kind="stable", ignore_index=True)


# Each label's precision and recall


def label_rates(pairs: pd.DataFrame, side: str) -> pd.DataFrame:
    """Return a rate for each `label`: its recall for the side "expected", and its precision for "predicted"."""
    single = pairs[pairs["single"]].rename(columns={side: "label"})
    return rates(single, ["candidate", "field", "label"], "right")


def labels(pairs: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Return a row for each candidate, field and label that was a reference or an answer, in the suite's order."""
    keys = ["candidate", "field", "label"]
    mentions = _mentions(pairs)
    precision = rates(mentions, keys, "right", of="given").set_index(keys)
    recall = rates(mentions, keys, "right", of="expected").set_index(keys)
    # F1 is 2J / (1 + J), where J is the share that is right of the trials with the label on either side.
    # Since J is a rate, it has an interval, and so has F1.
    jaccard = rates(mentions, keys, "right").set_index(keys)
    ends = ["value", "low", "high"]
    f1 = 2 * jaccard[ends] / (1 + jaccard[ends])

    table = pd.DataFrame({"support": recall["of"], "given": precision["of"], "right": jaccard["count"]}, dtype=int)
    for name, figures in {"precision": precision, "recall": recall, "f1": f1}.items():
        table[[name, f"{name}_low", f"{name}_high"]] = figures[ends]

    places = {name: {label: at for at, label in enumerate(field.allowed)} for name, field in config.output.items()}

    def suite_order(key: tuple[str, str, str]) -> tuple[float, str]:
        _, field, label = key
        return places[field].get(label, np.inf), label

    return _in_run_order(table.loc[sorted(table.index, key=suite_order)].reset_index(), pairs)


def _mentions(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each `pair` and each `label` in it: whether that was `expected`, `given`, or both: `right`."""
    single = pairs[pairs["single"]].reset_index(drop=True)
    mentions = _labels_on(single, "expected").merge(_labels_on(single, "predicted"), how="outer", indicator="side")
    side = mentions.pop("side")
    mentions = mentions.assign(expected=side != "right_only", given=side != "left_only", right=side == "both")
    return mentions.astype({"label": TEXT}).join(single[["candidate", "field", "id"]], on="pair")


def _labels_on(pairs: pd.DataFrame, side: str) -> pd.DataFrame:
    """Return a row for each `pair` and each valid `label` on one side of it."""
    found = pairs[side].where(~pairs[side].isin([ERROR, INVALID]))
    if "expected_set" in pairs:
        is_multiple = pairs["expected_set"].notna()
        found = pd.concat([found[~is_multiple].astype(object), pairs.loc[is_multiple, f"{side}_set"].explode()])
    # As objects, since pandas cannot merge two empty frames on text that Arrow holds.
    return found.dropna().astype(object).rename("label").rename_axis("pair").reset_index()


# Agreement over all labels


class Terms(NamedTuple):
    """What one label adds to each of the sums that agreement is made of.

    Since they are sums over labels, a sweep of thresholds can update them two labels at a time.
    """

    references: Any
    hits: Any
    references_squared: Any
    given_squared: Any
    chance_hits: Any
    weighted_f1: Any
    f1: Any
    in_use: Any


def agreement(pairs: pd.DataFrame) -> dict[str, Any]:
    """Return F1, MCC and kappa of one candidate on one field. Errors and invalid labels form one more class."""
    is_single = pairs["single"].to_numpy(bool)
    if not is_single.any():
        return {"of": 0, **dict.fromkeys(AGREEMENT)}
    sides = [pairs[side].to_numpy(object)[is_single] for side in ("expected", "predicted")]
    codes, names = pd.factorize(np.concatenate(sides))
    no_label = len(names)
    codes[np.isin(names, [ERROR, INVALID])[codes]] = no_label
    expected, given = np.split(codes, 2)

    def count_by_label(labels: Numbers) -> Numbers:
        return np.bincount(labels, minlength=no_label + 1)

    terms = agreement_terms(count_by_label(expected), count_by_label(given), count_by_label(given[given == expected]))
    entry: dict[str, Any] = {"of": len(expected)}
    for name, value in agreement_from_terms(terms.sum(axis=1)).items():
        entry[name] = None if np.isnan(value) else float(value)
    if "expected_set" in pairs and pairs["expected_set"].notna().any():
        entry["multilabel"] = _multilabel(pairs)
    return entry


def agreement_terms(references: Numbers, given: Numbers, hits: Numbers) -> Numbers:
    """Return a row for each of the Terms and a column for each label, from how often each label was those things."""
    f1 = _f1(references, given, hits)
    terms = Terms(
        references=references,
        hits=hits,
        references_squared=references**2,
        given_squared=given**2,
        chance_hits=references * given,
        weighted_f1=f1 * references,
        f1=f1,
        in_use=references + given > 0,
    )
    return np.array(terms, float)


def agreement_from_terms(summed_terms: Numbers) -> dict[str, Any]:
    """Return the figures of AGREEMENT, which are NaN where there is no reference.

    The tests hold this to scikit-learn, whose import would more than double the time of a small run.
    """
    has_references = Terms(*summed_terms).references > 0
    sums = Terms(*np.where(has_references, summed_terms, np.nan))
    all_pairs = sums.references * sums.references
    beyond_chance = sums.hits * sums.references - sums.chance_hits
    spread = (all_pairs - sums.references_squared) * (all_pairs - sums.given_squared)
    with np.errstate(invalid="ignore"):
        return {
            "weighted_f1": sums.weighted_f1 / sums.references,
            "macro_f1": sums.f1 / sums.in_use,
            "mcc": beyond_chance / np.where(spread == 0, np.inf, np.sqrt(spread)),  # 0 where one side never varies
            "kappa": beyond_chance / (all_pairs - sums.chance_hits),
        }


def _f1(references: Any, given: Any, hits: Any) -> Any:
    return 2 * hits / np.maximum(references + given, 1)


def _multilabel(pairs: pd.DataFrame) -> dict[str, float]:
    """Return scikit-learn's four averages of F1, in which each label counts by itself. An error gives no label."""
    mentions = _mentions(pairs)
    parts = ["expected", "given", "right"]
    references, given, hits = mentions.groupby("label")[parts].sum().to_numpy().T
    f1_of_labels = _f1(references, given, hits)
    f1_of_trials = _f1(*mentions.groupby("pair")[parts].sum().to_numpy().T)
    return {
        "micro_f1": float(_f1(references.sum(), given.sum(), hits.sum())),
        "macro_f1": float(f1_of_labels.sum() / max(len(references), 1)),
        "weighted_f1": float(f1_of_labels @ references / max(references.sum(), 1)),
        "samples_f1": float(f1_of_trials.sum() / len(pairs)),
    }
