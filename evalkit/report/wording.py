"""Plain words for the names of metrics and columns, in charts and tables alike."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

CUT_SHORT = {
    "cut_off": "cut off",
    "refused": "refused",
    "empty": "empty",
    "not_storable": "not JSON data",
    "schema_failed": "did not fit the schema",
    "several_tool_calls": "several tool calls",
}
_METRICS = {
    "completed": "gave an output (completed)",
    "shape": "well formed (shape)",
    "evidence": "true quote (evidence)",
    "label_match": "right label (label_match)",
    "abstention": "abstention accuracy",
    "in_scope": "in-scope accuracy",
    "false_abstention": "false abstentions",
}
_COLUMNS = {
    "ids": "Tickets",
    "id": "Case",
    "k": "k",
    "f1": "F1",
    "difference": "Difference, points",
    "weighted_f1": "F1, weighted by tickets",
    "macro_f1": "F1, each label alike (macro)",
    "mcc": "Correlation with the references (MCC)",
    "kappa": "Agreement beyond chance (kappa)",
    "micro_f1": "F1, all labels pooled (micro)",
    "samples_f1": "F1, each ticket alike (samples)",
    "recall": "Found, of those that are (recall)",
    "precision": "Right, of those given (precision)",
    "coverage": "Answered (coverage)",
    "missed": "Missed",
    "mistaken": "Wrongly given",
    "expected": "Reference",
    "predicted": "Answer",
    "value_a": "A",
    "value_b": "B",
    "cheapest_value": "Its cost on these cases",
    "cross_validated": "Its cost, cross-validated",
    "guaranteed_value": "Cost at the proven threshold",
    "rest": "The other cases",
    "same_cases": "The same cases as",
    "attempts": "Calls",
    "seconds_p50": "Median time",
    "seconds_p95": "95% within",
    "seconds_p99": "99% within",
    "input_tokens": "Tokens in",
    "output_tokens": "Tokens out",
    "q_value": "q-value",
    "cost_usd": "Fees",
    "spent_usd": "Spent in this run",
    "cost_usd_per_1000": "Per 1,000 tickets",
}


def metric_title(name: str) -> str:
    if tries := re.fullmatch(r"pass([@^])(\d+)", name):
        sign, k = tries.groups()
        if k == "1":
            return f"right in one try ({name})"
        return f"right at least once in {k} tries ({name})" if sign == "@" else f"right in all {k} tries ({name})"
    return _METRICS.get(name, name)


def column_title(name: str) -> str:
    return _COLUMNS.get(name) or (name[:1].upper() + name[1:]).replace("_", " ")


def number(value: float) -> str:
    """With the digits that a reader can use: 0.0042, 0.86, 12.3, 1,250."""
    size = abs(value)
    text = f"{value:.2g}" if 0 < size < 0.01 else f"{value:,.{2 if size < 10 else 1 if size < 100 else 0}f}"
    return text.replace("-", "−") if size else "0"


def row_in_words(row: Mapping[Any, Any], keys: Sequence[Any]) -> str:
    """Names a row by the values of its key columns."""

    def word(key: Any, value: Any) -> str:
        if isinstance(value, bool):
            return ("" if value else "not ") + str(key).replace("_", " ")
        if pd.isna(value):
            return f"(no {key})"
        return metric_title(str(value)) if key == "metric" else str(value)

    return ", ".join(word(key, row[key]) for key in keys)
