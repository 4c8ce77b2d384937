"""A run's rates, for each candidate and on any slice of the cases."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from evalkit.core.load.case import FLAGS
from evalkit.core.load.selection import Positions, slices
from evalkit.core.load.values import normalized
from evalkit.core.metrics import Tries, reported_names
from evalkit.core.score.frame_columns import as_frame, inferred_column
from evalkit.core.score.intervals import RATE_KEYS, Figure, Numbers, pass_j, rate
from evalkit.core.score.tallies import case_tally, per_case
from evalkit.errors import EvalkitError, not_one_of


def by_candidate(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return each candidate's rows. They stand together and are equally many, so unlike groupby this copies nothing."""
    names = trials["candidate"].unique().tolist()
    if len(names) == 1:
        return {names[0]: trials}
    size = len(trials) // max(len(names), 1)
    return {name: trials.iloc[place * size : (place + 1) * size] for place, name in enumerate(names)}


def cases_of(trials: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return a row for each case, with these of the columns that describe it."""
    first_trials = np.flatnonzero(trials["trial"].to_numpy() == 1)
    candidates = max(len(trials["candidate"].unique()), 1)
    of_first_candidate = first_trials[: len(first_trials) // candidates]
    return trials.reindex(columns=columns).take(of_first_candidate).reset_index(drop=True)


def metric_names(trials: pd.DataFrame) -> list[str]:
    """Return the rates that the run reports, but for pass@j, pass^j and the judges'."""
    checks = [column.removeprefix("check_") for column in trials.columns.tolist() if column.startswith("check_")]
    return reported_names(checks, can_abstain="abstained" in trials)


def metrics(trials: pd.DataFrame, among: Mapping[Any, Positions | slice]) -> pd.DataFrame:
    """Return a rate for each `candidate`, `slice` and `metric`. `among` has each slice's positions among the cases."""
    rows = []
    for candidate, own in by_candidate(trials).items():
        for key, figures in rates_by_slice(own, among).items():
            rows += [{"candidate": candidate, "slice": key, "metric": name} | figures[name] for name in figures]
    table = pd.DataFrame(rows, columns=["candidate", "slice", "metric", *RATE_KEYS])
    return table.astype({"value": float, "low": float, "high": float})


def rates_by_slice(trials: pd.DataFrame, among: Mapping[Any, Positions | slice]) -> dict[Any, dict[str, Figure]]:
    """Return one candidate's rates, by slice and then by metric."""
    figures: dict[Any, dict[str, Figure]] = {key: {} for key in among}
    for name in metric_names(trials):
        counted = case_tally(trials, name)
        for key, cases in among.items():
            figures[key][name] = rate(counted.count[cases], counted.of[cases])

    k = int(trials["trial"].max())
    passes = per_case(trials, trials["passed"])
    every_tries = [Tries(j, always) for always in (False, True) for j in range(1, k + 1)]
    for key, cases in among.items():
        figures[key] |= {tries.name: pass_j(passes[cases], k, tries) for tries in every_tries}
    return figures


def metrics_by(trials: pd.DataFrame, by: Mapping[str, str]) -> pd.DataFrame:
    """Return the rates for each combination of some columns' values. `by` maps a title in the result to its column."""
    cases = cases_of(trials, list(dict.fromkeys(by.values())))
    among: dict[tuple[Hashable, ...], Positions] = {(): np.arange(len(cases))}
    for column in by.values():
        values = cases[column].to_numpy(object)
        finer = {}
        for key, members in among.items():
            for value, part in _split(values[members], column).items():
                finer[(*key, value)] = members[part]
        among = finer

    table = metrics(trials, among)
    keys = as_frame({title: inferred_column(key[place] for key in table["slice"]) for place, title in enumerate(by)})
    return pd.concat([table[["candidate"]], keys, table[["metric", *RATE_KEYS]]], axis="columns")


def _split(values: Numbers, column: str) -> dict[Hashable, Positions]:
    """Return the positions that have each value. Those that have none come last, under None."""
    by_value = slices(values)
    if column in FLAGS:
        return {value == "true": members for value, members in by_value.items()}
    parts: dict[Hashable, Positions] = {value: members for value, members in by_value.items() if value}
    has_none = np.ones(len(values), bool)
    for members in parts.values():
        has_none[members] = False
    if has_none.any():
        parts[None] = np.flatnonzero(has_none)
    return parts


def case_column(trials: pd.DataFrame, key: str) -> str:
    """Return the column that a key of `by` stands for. It may be written as in `where`, or as the column's name."""
    columns = {name: name for name in ("id", "group", *FLAGS, "variation") if name in trials}
    for column in trials.columns:
        family, _, name = column.partition("_")
        if family == "expected":
            columns.setdefault(normalized(f"expected.{name}"), column)
        elif family == "meta":
            columns.setdefault(normalized(name), column)

    wanted = normalized(key)
    for spelling in (wanted, wanted.removeprefix("meta_"), wanted.replace("expected_", "expected.", 1)):
        if spelling in columns:
            return columns[spelling]
    raise EvalkitError(not_one_of("by", key, columns))


def groups_and_flags(cases: pd.DataFrame) -> dict[str, Positions]:
    """Return the slices that are coarse enough to count held-out cases: each group, and each flag that is set."""
    groups = slices(cases["group"].to_numpy(object))
    found = {f"group={group}": members for group, members in groups.items() if group}
    for flag in FLAGS:
        if flag in cases and cases[flag].any():
            found[f"{flag}=true"] = np.flatnonzero(cases[flag])
    if "held_out=true" in found:
        found["held_out=false"] = np.flatnonzero(~cases["held_out"])
    return found
