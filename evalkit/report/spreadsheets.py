"""The report's tables as CSV, whole, and safe to open in a spreadsheet."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.label_tables import Confusions
from evalkit.analyse.summary import summarise
from evalkit.analyse.tables import failure_table, metric_table, trial_table
from evalkit.formatting import printable
from evalkit.scoring.reading import output_text
from evalkit.store.files import write_atomically, writing

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_FREE_TEXT = re.compile(r"ticket|rationale|error|output|output_.*|meta_.*")


def write_tables(run: Evaluation, *, tickets: bool) -> None:
    folder = run.folder / "tables"
    with writing(folder):
        folder.mkdir(exist_ok=True)
    for name, table in _tables(run):
        kept = table if tickets else table[[column for column in table if not _FREE_TEXT.fullmatch(str(column))]]
        words = kept.select_dtypes(exclude=["number", "bool"]).columns
        safe = kept.assign(**{column: kept[column].map(_cell, na_action="ignore") for column in words})
        write_atomically(folder / f"{name}.csv", [safe.rename(columns=_cell).to_csv(index=False).encode("utf-8-sig")])


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        value = output_text(value)
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA.match(value)) + printable(value.replace("\r\n", "\n"))


def _tables(run: Evaluation) -> Iterator[tuple[str, pd.DataFrame]]:
    results = summarise(run)["candidates"]
    yield "metrics", metric_table(run)
    yield "trials", trial_table(run)
    yield "failures", failure_table(run)
    passes = {f"passes_{name}": rates.passes[run.shown] for name, rates in run.rates.items()}
    yield "cases", pd.DataFrame({"id": run.shown_ids(run.shown), "trials": run.k, **passes})
    rows: dict[str, list[dict[str, Any]]] = {"slices": [], "gates": [], "labels": [], "confusions": [], "usage": []}
    for name, result in results.items():
        for key, metrics in result["slices"].items():
            rows["slices"] += [{"candidate": name, "slice": key, "metric": m, **rate} for m, rate in metrics.items()]
        for title, gate in result["gates"].items():
            said = {key: gate[key] for key in ("rule", "result", "reason")}
            rows["gates"].append({"candidate": name, "gate": title, **said, **(gate["figure"] or {})})
        for field in result["labels"]:
            found, place = Confusions(run, name, field), {"candidate": name, "field": field}
            rows["confusions"] += [
                {**place, "reference": t, "answer": a, "trials": n} for (t, a), n in found.counts.items()
            ]
            for metric, rate in (("recall", found.recall), ("precision", found.precision)):
                rows["labels"] += [{**place, "label": label, "metric": metric, **rate(label)} for label in found.labels]
        used = ("model", "attempts", "retries", "input_tokens", "output_tokens", "cost_usd", "cost_estimated")
        seconds = {f"seconds_{key}": value for key, value in result["seconds"].items()}
        rows["usage"].append({"candidate": name, **{key: result[key] for key in used}, **seconds})
    yield from ((name, pd.DataFrame(found)) for name, found in rows.items() if found)
