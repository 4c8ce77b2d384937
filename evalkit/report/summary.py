"""The content of summary.json: a run's frames as plain data, with no ticket text."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from evalkit.analysis.differences import MARGIN, MOVES, difference, fractions, moves, pair_baselines, pair_trials
from evalkit.analysis.failures import bad_outputs
from evalkit.analysis.labels import agreement, field_pairs
from evalkit.analysis.reliability import calibration
from evalkit.analysis.run_warnings import silent_checks, unshared_labels
from evalkit.analysis.usage import PERCENTILES, usage, usage_entry
from evalkit.core.load.case import FLAGS
from evalkit.core.load.values import sha256
from evalkit.core.score.changes import baseline_changes, baseline_differences
from evalkit.core.score.costs import cost_per_ticket
from evalkit.core.score.held_out import shown_ids, worded
from evalkit.core.score.intervals import RATE_KEYS, Figure
from evalkit.core.score.judges import calibration_of, corrected_for_judge, distrust
from evalkit.core.score.outcomes import Outcome, Outcomes, worst
from evalkit.core.score.rates import by_candidate, cases_of, groups_and_flags, rates_by_slice
from evalkit.core.score.tallies import case_tally
from evalkit.core.store.baseline import Baseline
from evalkit.core.store.files import FORMAT
from evalkit.core.store.manifest import Source
from evalkit.core.stored_run import StoredRun
from evalkit.formatting import plural

Summary = dict[str, Any]

_ALL_CASES = ""  # the name of the slice that leaves no case out


def summary_of(run: StoredRun, outcomes: Outcomes) -> Summary:
    """The summary of a run whose gates came out as in `outcomes`."""
    manifest = run.manifest
    cases = cases_of(run.all_trials, ["id", "group", *FLAGS])
    unconfirmed, unconfirmed_held_out = shown_ids(cases.loc[cases["unconfirmed"], "id"].tolist(), run.hidden)
    slices: dict[str, Any] = {_ALL_CASES: slice(None), **groups_and_flags(cases)}
    return {
        "format": FORMAT,
        "k": run.k,
        "complete": run.complete,
        "partial": run.partial,
        "python": manifest.provenance["python"],
        "started": manifest.provenance["started"],
        "note": manifest.provenance["note"],
        "suite": {
            **run.config.model_dump(include={"name", "revision", "labelled_by"}),
            "cases": len(cases),
            "held_out": int(cases["held_out"].sum()),
            "cases_sha256": manifest.cases_sha256,
            "rules_sha256": sha256(manifest.rules),
        },
        "revealed": run.reveal,
        "unconfirmed": unconfirmed,
        "unconfirmed_held_out": unconfirmed_held_out,
        "rescored": _rescoring_entries(run),
        "warnings": _warnings(run),
        "candidates": {name: _candidate_entry(run, name, slices, outcomes[name]) for name in run.candidates},
    }


def usage_of(run: StoredRun) -> pd.DataFrame:
    """Each candidate's usage. A recording's fees were paid when it was made, so this run spent nothing on it."""
    table = usage(run.all_trials)
    is_recorded = [bool(run.config.candidates[name].recorded) for name in table["candidate"]]
    table.loc[is_recorded, "spent_usd"] = 0.0
    return table


def records(frame: pd.DataFrame) -> list[Summary]:
    """A frame's rows in JSON's types: None for what is missing, and a whole `count` as an integer."""
    rows: list[Any] = frame.to_dict("records")
    for row in rows:
        for column, value in row.items():
            if value != value:  # only NaN and NaT differ from themselves
                row[column] = None
        count = row.get("count")
        if isinstance(count, float) and count.is_integer():
            row["count"] = int(count)
    return rows


def rate_entry(row: Summary) -> Figure:
    """The count, total, value and interval out of a row that has more."""
    return {key: row[key] for key in RATE_KEYS}


def _rescoring_entries(run: StoredRun) -> list[Summary]:
    return [
        {
            "time": rescoring.time,
            "source": rescoring.source,
            "changes": worded(rescoring.changes, run.hidden_with(rescoring.held_out)),
        }
        for rescoring in run.manifest.rescored
    ]


def _warnings(run: StoredRun) -> list[str]:
    warnings = list(run.manifest.warnings)
    warnings += [source.warning for source in run.manifest.sources.values() if source.warning]
    return [*warnings, *_reuse_warnings(run), *silent_checks(run), *unshared_labels(run)]


def _reuse_warnings(run: StoredRun) -> list[str]:
    """Where reused trials decide a gate: what could have changed since they were made, without being seen."""
    stress = run.manifest.stress
    if not run.config.gates and not (stress and stress.max_drop is not None):
        return []
    gated_metrics = {gate.metric for gate in run.config.gates.values()}
    warnings = []
    for name in run.gated:
        source = run.manifest.sources[name]
        if source.uncovered:
            warnings += _reuse_warning(f"The gates of {name} rest", run.trials_of[name], "trial", source)
    for name in run.manifest.judges:
        judge = run.manifest.judges[name].source
        if name in gated_metrics and judge and judge.uncovered:
            warnings += _reuse_warning(f"The gate on judge {name} rests", run.judge_calls[name], "verdict", judge)
    return warnings


def _reuse_warning(opening: str, calls: pd.DataFrame, noun: str, source: Source) -> list[str]:
    reused = int(calls["reused"].sum())
    if not reused:
        return []
    return [
        f"{opening} on {plural(reused, f'reused {noun}')}. Reuse cannot see a change to: "
        f"{'; '.join(source.uncovered)}. After such a change, run it without reuse."
    ]


def _usage_entry(calls: pd.DataFrame) -> Summary:
    """What the calls took and cost, with the latencies gathered under "seconds"."""
    entry = usage_entry(calls)
    entry["seconds"] = {f"p{percentile}": entry.pop(f"seconds_p{percentile}") for percentile in PERCENTILES}
    return entry


def _candidate_entry(run: StoredRun, name: str, slices: Summary, outcomes: dict[str, Outcome]) -> Summary:
    config = run.config
    trials = run.trials_of[name]
    rates = rates_by_slice(trials, slices)
    used = _usage_entry(trials)
    if config.candidates[name].recorded:
        used["spent_usd"] = 0.0  # as in `usage_of`
    failed_ids = trials["id"].array[~trials["passed"].to_numpy()]
    failures, failures_held_out = shown_ids(failed_ids.unique().tolist(), run.hidden)
    own_gates = {gate: _gate_entry(outcome) for gate, outcome in outcomes.items()}
    return {
        "implementation_sha256": run.implementation_sha256(name),
        "unidentified": run.manifest.sources[name].unidentified,
        **used,
        "model": used["model"] or config.candidates[name].model,
        **bad_outputs(trials, config),
        "metrics": rates[_ALL_CASES],
        "slices": {title: figures for title, figures in rates.items() if title != _ALL_CASES},
        "labels": {field: agreement(field_pairs(trials, field, config)) for field in config.fields("label")},
        "confidence": calibration(trials),
        "cost_per_ticket": cost_per_ticket(trials, config) if config.costs else None,
        "judges": {judge: _judge_entry(run, judge, name, trials) for judge in run.manifest.judges},
        "failures": failures,
        "failures_held_out": failures_held_out,
        "against_first": _against_first(run, name, trials),
        "against_baseline": _against_baseline(run, name),
        "gate": config.candidates[name].gate,
        "gates": own_gates,
        "verdict": worst(gate["result"] for gate in own_gates.values()),
    }


def _gate_entry(outcome: Outcome) -> Summary:
    return {
        "result": outcome.result,
        "reason": outcome.reason,
        "rule": outcome.rule,
        "figure": _gate_figure(outcome.figure or {}),
        "blocking": outcome.blocking,
        "blocking_held_out": outcome.blocking_held_out,
        "blocking_values": outcome.blocking_values,
        "more_cases": outcome.more_cases,
    }


def _gate_figure(figure: Figure) -> Summary | None:
    """A rate, a paired difference on so many `cases`, an `amount`, or an estimate that has no count."""
    entry: Summary = {key: figure.get(key) for key in ("cases", "amount", *RATE_KEYS)}
    for key in ("value", "low", "high"):
        entry[key] = None if pd.isna(entry[key]) else float(entry[key])
    if entry["of"] is not None:
        return rate_entry(entry)
    known = {key: value for key, value in entry.items() if value is not None}
    return known or None


def _judge_entry(run: StoredRun, judge: str, candidate: str, trials: pd.DataFrame) -> Summary:
    """What one judge said of one candidate's trials, and what that cost."""
    judge_used = run.manifest.judges[judge]
    calibrated = calibration_of(judge_used)
    verdicts = case_tally(trials, judge)
    raw = verdicts.rate()
    unreadable = int(verdicts.unknown.sum())
    no_output = int(verdicts.errors.sum())
    calls = by_candidate(run.judge_calls[judge])[candidate]
    used = usage_entry(calls)
    return {
        "raw": raw,
        "corrected": corrected_for_judge(verdicts, calibrated) if calibrated else None,
        "fail": raw["of"] - raw["count"] - unreadable - no_output,
        "unreadable": unreadable,
        "no_output": no_output,
        "sensitivity": calibrated.sensitivity if calibrated else None,
        "specificity": calibrated.specificity if calibrated else None,
        "distrust": distrust(judge_used),
        **{key: used[key] for key in ("model", "attempts", "cost_usd", "reused", "spent_usd", "errors")},
    }


def _against_first(run: StoredRun, name: str, trials: pd.DataFrame) -> Summary | None:
    first, *others = run.candidates
    if name == first or not run.complete or run.manifest.stress:
        return None
    pairs = pair_trials(run.trials_of[first], trials)
    return _paired_entry(first, name, pairs, run.hidden, comparisons=len(others))


def _against_baseline(run: StoredRun, name: str) -> Summary | None:
    if not run.baselines or not run.complete:
        return None
    baseline, own = run.baselines[name]
    return baseline_entry(baseline, own, run.hidden_with(baseline.held_out))


def _paired_entry(
    a: str, b: str, pairs: pd.DataFrame, hidden: Collection[str], margin: float = MARGIN, comparisons: int = 1
) -> Summary:
    """Candidate `b` against candidate `a`: the difference in pass rate, and the cases that moved."""
    move_of_case = moves(pairs)
    moved = {move: pairs.loc[move_of_case == move, "id"].tolist() for move in MOVES}
    passes_a, passes_b = fractions(pairs)
    return {
        "a": a,
        "b": b,
        **difference(passes_a, passes_b, margin, comparisons),
        **{move: _shown(ids, hidden) for move, ids in moved.items()},
        "counts": {move: len(ids) for move, ids in moved.items()},
        "shifted_up": int((passes_b > passes_a)[move_of_case == "shifted"].sum()),
    }


def baseline_entry(a: Baseline, b: Baseline, hidden: Collection[str], margin: float = MARGIN) -> Summary:
    """`b` against `a` on the cases that they share, and how their cases and rules differ."""
    cases = baseline_differences(a, b)
    return {
        **_paired_entry(a.candidate, b.candidate, pair_baselines(a, b), hidden, margin),
        "added": _shown(cases.added, hidden),
        "removed": _shown(cases.removed, hidden),
        "changed": _shown(cases.changed, hidden),
        "left_out": {
            "changed": len(cases.changed),
            "added": len(cases.added),
            "removed": len(cases.removed),
            "failing": sum(b.cases[id].passes < b.k for id in (*cases.changed, *cases.added)),
        },
        "changes": worded(baseline_changes(a, b), hidden),
    }


def _shown(ids: list[str], hidden: Collection[str]) -> list[str]:
    shown, _ = shown_ids(ids, hidden)
    return shown
