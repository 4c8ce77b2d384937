"""A run's frames as a reader wants them: the best candidate first, and the tickets behind each figure."""

from collections import defaultdict
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from evalkit.analysis.differences import difference, fractions, pair_trials
from evalkit.analysis.slices import every_slice
from evalkit.core.load.selection import slices
from evalkit.core.load.values import as_list, normalized
from evalkit.core.score.intervals import rate
from evalkit.core.score.rates import by_candidate, case_column, cases_of
from evalkit.core.score.tallies import cases_against
from evalkit.results import Results

_FINDINGS = {"worse": "behind by more than chance", "equivalent": "as good", "inconclusive": "could be chance"}
_USAGE_COLUMNS = r"^(candidate|model|attempts|retries|seconds_p(50|95|99)|.*_tokens|cost_usd.*)$"


def ranking(run: Results) -> list[str]:
    """The candidates, with those that pass most trials first."""
    passed = {name: trials["passed"].sum() for name, trials in run._stored.trials_of.items()}
    return sorted(passed, key=lambda name: -passed[name])


def best_first(run: Results, frame: pd.DataFrame) -> pd.DataFrame:
    """Sort one of a run's frames so that the candidate that passes most trials comes first.

    In charts and tables of the result each candidate keeps its colour, however you then filter it.

    Parameters
    ----------
    run : Run
        The run that ranks the candidates.
    frame : DataFrame
        Any frame with a `candidate` column.

    Returns
    -------
    DataFrame
        The same columns. A candidate's rows keep their order.

    Examples
    --------
    >>> run = evalkit.run(evalkit.show.example("tickets"), quiet=True)
    >>> evalkit.show.best_first(run, run.usage())["candidate"].tolist()
    ['conservative-v2', 'keyword-v1']
    """
    places = {name: place for place, name in enumerate(ranking(run))}
    frame = frame.sort_values("candidate", key=lambda names: names.map(places), kind="stable", ignore_index=True)
    frame.attrs["candidates"] = run.candidates
    return frame


def leads(run: Results) -> pd.DataFrame:
    """Compare each candidate's pass rate with the best one's, case by case.

    The best is picked after seeing the results, so the intervals are widened for all pairs of candidates.

    Parameters
    ----------
    run : Run
        A run of one or more candidates.

    Returns
    -------
    DataFrame
        A row for each `candidate`, best first, with its pass rate as `count`, `of`, `value`, `low` and `high`.
        A complete run also gives the `difference` from the best, its interval from `difference_low` to
        `difference_high`, and the `finding` in words.

    Examples
    --------
    >>> run = evalkit.run(evalkit.show.example("tickets"), quiet=True)
    >>> evalkit.show.leads(run)[["candidate", "value", "finding"]]
             candidate  value                     finding
    0  conservative-v2    0.8         best on these cases
    1       keyword-v1    0.3  behind by more than chance
    """
    results = run.summary()["candidates"]
    rates = [{"candidate": name, **result["metrics"]["passed"]} for name, result in results.items()]
    table = best_first(run, pd.DataFrame(rates))
    if not run.complete:
        return table
    gaps = gaps_to_the_best(run).values()
    return table.assign(
        difference=[np.nan, *(gap["difference"] for gap in gaps)],
        difference_low=[np.nan, *(gap["low"] for gap in gaps)],
        difference_high=[np.nan, *(gap["high"] for gap in gaps)],
        finding=["best on these cases", *(_FINDINGS[gap["verdict"]] for gap in gaps)],
    )


def gaps_to_the_best(run: Results) -> dict[str, dict[str, Any]]:
    """For each candidate after the best, in order: its paired `difference`, `low`, `high` and `verdict`."""
    trials = run._stored.trials_of
    best, *others = ranking(run)
    all_pairs = comb(len(trials), 2)
    gaps = {}
    for name in others:
        pairs = pair_trials(trials[best], trials[name])
        gaps[name] = difference(*fractions(pairs), comparisons=all_pairs)
    return gaps


def passes(run: Results) -> pd.DataFrame:
    """How often each candidate, a column, passed each open case, a row."""
    trials = run._stored.shown
    counts = trials.groupby(["id", "candidate"], sort=False)["passed"].sum().unstack()
    return counts.reindex(index=trials["id"].unique(), columns=run.candidates)


def known_usage(usage: pd.DataFrame) -> pd.DataFrame:
    """The part of `run.usage()` that says something: recordings may have neither times nor fees."""
    known = usage.filter(regex=_USAGE_COLUMNS).dropna(subset=["seconds_p50", "cost_usd", "input_tokens"], how="all")
    # Unknown fees stay, so that nobody takes the calls for free.
    empty = [column for column in known if column not in ("candidate", "cost_usd") and known[column].isna().all()]
    return known.drop(columns=empty)


def with_tickets(run: Results, frame: pd.DataFrame) -> pd.DataFrame:
    """A frame of metrics, labels or weak slices, with the ids of the open cases that count against each row."""
    if "ids" in frame or frame.empty or run._stored.shown.empty:
        return frame
    if "label" in frame:
        return _labels_with_tickets(run, frame)
    if "slice" in frame:
        return _slices_with_tickets(run, frame)
    if "metric" in frame:
        return _metrics_with_tickets(run, frame)
    return frame


def slice_keys(metrics: pd.DataFrame) -> list[str]:
    """The columns that `by` added to `run.metrics()`. They stand before `metric`."""
    columns = list(metrics.columns)
    return [column for column in columns[: columns.index("metric")] if column != "candidate"]


def _metrics_with_tickets(run: Results, metrics: pd.DataFrame) -> pd.DataFrame:
    shown = run._stored.shown
    trials = by_candidate(shown)
    columns = {key: case_column(shown, key) for key in slice_keys(metrics)}
    cases = cases_of(shown, list(dict.fromkeys(["id", *columns.values()])))
    members = {key: _members_by_value(cases[column]) for key, column in columns.items()}

    ids = []
    for row in metrics.to_dict("records"):
        against = cases_against(trials[row["candidate"]], row["metric"])
        for key in columns:
            value = "" if pd.isna(row[key]) else normalized(str(row[key]))
            against &= cases.index.isin(members[key].get(value, []))
        ids.append(list(cases.loc[against, "id"]))
    return metrics.assign(ids=pd.Series(ids, metrics.index))


def _members_by_value(column: "pd.Series[Any]") -> dict[str, Any]:
    """The positions of the cases that have each value, whatever its letter case."""
    return {normalized(value): positions for value, positions in slices(column.to_numpy(object)).items()}


def _slices_with_tickets(run: Results, weak: pd.DataFrame) -> pd.DataFrame:
    """Weak slices with their failing cases, and with the count and interval of the other cases' rate."""
    members = every_slice(run._stored.shown).drop_duplicates("slice").set_index("slice")["ids"]
    counts = passes(run)
    rows = []
    for name, key in zip(weak["candidate"], weak["slice"], strict=True):
        inside = counts.loc[members[key], name]
        outside = counts[name].drop(members[key]).to_numpy(int)
        rest = rate(outside, np.full(len(outside), run.k))
        row: dict[str, Any] = {f"rest_{part}": rest[part] for part in ("count", "of", "low", "high")}
        row["ids"] = list(inside.index[inside < run.k])
        rows.append(row)
    added = pd.DataFrame(rows, weak.index)
    return weak.assign(**{column: added[column] for column in added.columns})


def _labels_with_tickets(run: Results, labels: pd.DataFrame) -> pd.DataFrame:
    """Labels with the cases that should have got them, `missed`, and those that should not have, `mistaken`."""
    missed = defaultdict(list)
    mistaken = defaultdict(list)
    shown = run._stored.shown
    failed = shown[~shown["passed"]]
    for name, field in run._stored.config.fields("label").items():
        sides = failed[["candidate", "id", f"expected_{name}", f"predicted_{name}"]].dropna(subset=f"expected_{name}")
        for candidate, id, expected, predicted in sides.to_numpy():
            if not field.multiple and not isinstance(expected, str):
                continue  # a case that accepts several labels counts for none of them
            wanted = set(as_list(expected))
            given = set(predicted) if isinstance(predicted, tuple) else {predicted}
            for label in wanted - given:
                missed[candidate, name, label].append(id)
            for label in given - wanted:
                mistaken[candidate, name, label].append(id)

    keys = list(zip(labels["candidate"], labels["field"], labels["label"], strict=True))

    def column(ids: dict[Any, list[str]]) -> "pd.Series[Any]":
        return pd.Series([list(dict.fromkeys(ids[key])) for key in keys], labels.index)

    return labels.assign(missed=column(missed), mistaken=column(mistaken))


def unbeaten(candidates: pd.DataFrame) -> Any:
    """For each row, whether no other is as good on both `value` and `cost_usd_per_1000`, and better on one."""
    fees = candidates["cost_usd_per_1000"].to_numpy(float)
    value = candidates["value"].to_numpy(float)
    as_good = (fees <= fees[:, None]) & (value >= value[:, None])  # the column's candidate, as the row's
    better = as_good & ~as_good.T
    return ~better.any(axis=1)
