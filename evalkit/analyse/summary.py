"""summary.json, from which the terminal, the report and the CI files all speak."""

from collections.abc import Collection
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from evalkit import formatting
from evalkit.analyse.evaluation import Evaluation
from evalkit.gates.pairing import MARGIN, Pairing, difference, moves
from evalkit.gates.verdicts import describe, worst
from evalkit.metrics.labels import agreement, label_pairs, references
from evalkit.metrics.usage import bad_outputs, usage
from evalkit.scoring.intervals import Metric, Numbers, rate
from evalkit.scoring.scores import NO, UNKNOWN
from evalkit.store.calibration import Calibration, JudgeCalibration, verdict_field
from evalkit.store.files import FORMAT
from evalkit.store.manifest import Change, calibration_rules_sha256
from evalkit.suite.values import sha256

Summary = dict[str, Any]
_summaries: WeakKeyDictionary[Evaluation, Summary] = WeakKeyDictionary()


def summarise(run: Evaluation) -> Summary:
    if run not in _summaries:
        _summaries[run] = _summarise(run)
    return _summaries[run]


def _summarise(run: Evaluation) -> Summary:
    config, manifest = run.config, run.manifest
    held_out = {case.id for case in run.cases if case.held_out}
    unconfirmed = run.slices.get("unconfirmed=true", run.every[:0])
    return {
        "format": FORMAT,
        "k": run.k,
        "complete": run.complete,
        "partial": run.partial,
        "python": manifest.provenance["python"],
        "started": manifest.provenance["started"],
        "note": manifest.provenance["note"],
        "suite": {
            "name": config.name,
            "revision": config.revision,
            "labelled_by": config.labelled_by,
            "cases": len(run.cases),
            "held_out": len(held_out),
            "cases_sha256": manifest.cases_sha256,
            "rules_sha256": sha256(manifest.rules),
        },
        "revealed": run.reveal,
        "unconfirmed": run.shown_ids(unconfirmed),
        "unconfirmed_held_out": int((~run.is_shown[unconfirmed]).sum()),
        "rescored": [
            {
                "time": r.time,
                "source": r.source,
                "changes": worded(r.changes, () if run.reveal else {*held_out, *r.held_out}),
            }
            for r in manifest.rescored
        ],
        "warnings": [
            *manifest.warnings,
            *filter(None, (s.warning for s in manifest.sources.values())),
            *_check_warnings(run),
        ],
        "candidates": {name: _candidate(run, name) for name in run.candidates},
    }


def _candidate(run: Evaluation, name: str) -> Summary:
    scores, rates, trials = run.scores[name], run.rates[name], run.stored.recorded[name]
    used, failing = usage(trials), np.flatnonzero(rates.passes < run.k)
    gates = {
        gate: {
            "result": outcome.result,
            "reason": outcome.reason,
            "rule": describe(run.config.gates[gate]),
            "figure": outcome.figure,
            "blocking": run.shown_ids(outcome.blocking),
            "blocking_held_out": int((~run.is_shown[outcome.blocking]).sum()),
            "more_cases": outcome.more_cases,
        }
        for gate, outcome in run.outcomes[name].items()
    }
    return {
        "implementation_sha256": run.implementation_sha256(name),
        **used,
        "model": used["model"] or run.config.candidates[name].model,
        **bad_outputs(trials, scores),
        "metrics": rates.all(run.every),
        "slices": {key: rates.all(cases) for key, cases in run.slices.items()},
        "labels": {field: agreement(label_pairs(scores, field, run.every)) for field in scores.labels},
        "judges": {judge: _judge(run, name, judge) for judge in scores.verdicts},
        "failures": run.shown_ids(failing),
        "failures_held_out": int((~run.is_shown[failing]).sum()),
        "against_first": _against_first(run, name),
        "against_baseline": compared(run.pairings[name], run.reveal) if run.pairings and run.complete else None,
        "gate": run.config.candidates[name].gate,
        "gates": gates,
        "verdict": worst(outcome.result for outcome in run.outcomes[name].values()),
    }


def _judge(run: Evaluation, name: str, judge: str) -> Summary:
    scores, raw = run.scores[name], run.rates[name].one(judge, run.every)
    states, calibration = scores.verdicts[judge], run.trust["calibrations"][judge]
    used = usage(run.stored.verdicts[judge][name])
    return {
        "raw": raw,
        "corrected": run.rates[name].corrected(judge, calibration, run.every) if calibration else None,
        "fail": int(((states == NO) & scores.completed).sum()),
        "unreadable": int((states == UNKNOWN).sum()),
        "no_output": int((~scores.completed).sum()),
        "sensitivity": calibration and calibration.sensitivity,
        "specificity": calibration and calibration.specificity,
        "distrust": run.trust["distrust"][judge],
        **{key: used[key] for key in ("model", "attempts", "cost_usd", "errors")},
    }


def _check_warnings(run: Evaluation) -> list[str]:
    errors: dict[str, list[str]] = {}
    for lines in run.stored.checked.values():
        for position, line in lines.items():
            for check, error in line.errors.items():
                errors.setdefault(check, []).append(error if run.is_shown[position // run.k] else "")
    # Only the kind of error, since its message may quote a ticket.
    return [
        f"[checks.{check}] gave no answer on {formatting.plural(len(found), 'trial')}, which cannot pass "
        f"({max(found).partition(':')[0] or 'held out'}; see checks.jsonl)."
        for check, found in errors.items()
    ]


def worded(changes: list[Change], hidden: Collection[str]) -> list[str]:
    def sentence(change: Change) -> str:
        ids = [id for id in change.ids if id not in hidden]
        parts = [formatting.listing(ids, 20)] * bool(ids) + [f"{len(change.ids) - len(ids)} held out"] * (
            ids != change.ids
        )
        return f"{formatting.plural(len(change.ids), 'case')} {change.what}: {' and '.join(parts)}"

    return [sentence(change) if change.ids else change.what for change in changes]


def _moved(a: Numbers, b: Numbers, ids: list[str], hidden: Collection[str]) -> Summary:
    moved = {kind: [ids[i] for i in np.flatnonzero(mask)] for kind, mask in moves(a, b).items()}
    shown = {kind: [id for id in found if id not in hidden] for kind, found in moved.items()}
    return {**shown, "counts": {kind: len(found) for kind, found in moved.items()}}


def _against_first(run: Evaluation, name: str) -> Summary | None:
    first = run.candidates[0]
    if name == first or not run.complete:
        return None
    a, b = run.rates[first].passes / run.k, run.rates[name].passes / run.k
    hidden = () if run.reveal else {case.id for case in run.cases if case.held_out}
    interval = difference(a, b, comparisons=len(run.candidates) - 1)
    return {"a": first, "b": name, **interval, **_moved(a, b, [case.id for case in run.cases], hidden)}


def compared(pairing: Pairing, reveal: bool, margin: float = MARGIN) -> Summary:
    a, b = pairing.passes_a / pairing.a.k, pairing.passes_b / pairing.b.k
    hidden = () if reveal else pairing.held_out
    unknown = {"cases": 0, "verdict": "inconclusive", **dict.fromkeys(("difference", "low", "high"))}
    left_out = {"added": pairing.added, "removed": pairing.removed, "changed": pairing.changed}
    return {
        "a": pairing.a.candidate,
        "b": pairing.b.candidate,
        **(difference(a, b, margin) if pairing.ids else unknown),
        **_moved(a, b, pairing.ids, hidden),
        **{kind: [id for id in ids if id not in hidden] for kind, ids in left_out.items()},
        "changes": worded(pairing.changes(), hidden),
    }


def recall(run: Evaluation, name: str, field: str, label: object, cases: Numbers) -> Metric:
    """Of the trials on cases with this reference, those that gave it."""
    scores = run.scores[name]
    every = references(scores, field)
    mine = np.array([i for i in cases.tolist() if every[i] == label], int)
    hits = np.array([labels.count(label) for labels in scores.labels[field][mine].tolist()], int)
    return rate(hits, np.full(len(mine), run.k))


def calibration(run: Evaluation, summary: Summary) -> Calibration | None:
    """For a whole run of a suite whose references are verdicts."""
    if not (field := verdict_field(run.config)) or run.partial:
        return None
    judges = {
        name: JudgeCalibration(
            result["implementation_sha256"],
            sensitivity=recall(run, name, field, "pass", run.every),  # type: ignore[arg-type]
            specificity=recall(run, name, field, "fail", run.every),  # type: ignore[arg-type]
            kappa=result["labels"][field]["kappa"],
            gates={gate: outcome["result"] for gate, outcome in result["gates"].items()},
        )
        for name, result in summary["candidates"].items()
    }
    hashes = run.manifest.cases_sha256, calibration_rules_sha256(run.manifest.rules)
    return Calibration(FORMAT, run.config.name, *hashes, run.config.labelled_by, judges)
