"""What makes a run's figures mean less than they seem to, and shows only once its trials are scored."""

from collections.abc import Iterator

import pandas as pd

from evalkit.core.load.config import Config
from evalkit.core.score.frame_columns import holds_text
from evalkit.core.score.output_reader import Reader
from evalkit.core.stored_run import StoredRun
from evalkit.errors import quoted
from evalkit.formatting import plural


def silent_checks(run: StoredRun) -> Iterator[str]:
    """Yield a warning for each of the suite's own checks that raised."""
    for check in run.config.checks:
        raised = run.all_trials[f"raised_{check}"].dropna()
        if len(raised):
            yield (
                f"[checks.{check}] gave no answer on {plural(len(raised), 'trial')}, which cannot pass "
                f"({raised.max()}; see checks.jsonl)."
            )


def unshared_labels(run: StoredRun) -> Iterator[str]:
    """Yield a warning for each candidate and field whose answers and references have no label in common.

    That is seldom a bad classifier. More often the two are spelt differently, as with True and 1 or encoded labels.
    """
    for name, trials in run.trials_of.items():
        for field in run.config.fields("label"):
            expected = trials[f"expected_{field}"]
            given = trials[f"proposed_{field}" if f"proposed_{field}" in trials else f"predicted_{field}"]
            wanted = _distinct_labels(expected, run.config, field)
            if not wanted or wanted & _distinct_labels(given, run.config, field):
                continue
            references = _labels(expected, run.config, field)
            valid = _labels(given, run.config, field)
            answers = pd.concat([valid.astype(object), _invalid_answers(trials, run.config, field)])
            if answers.empty:
                continue
            is_shown = ~trials["id"].isin(run.hidden)
            answer = _example(answers[is_shown[answers.index].to_numpy()], trials["id"], run.config, field)
            reference = _example(references[is_shown[references.index].to_numpy()], trials["id"], run.config, field)
            yield (
                f"{name}: in {field}, its answers{answer} and the references{reference} share no label, so none is "
                "right. If they are two names for one thing, list the answers' names under `aliases`."
            )


def _distinct_labels(column: pd.Series, config: Config, field: str) -> set[str]:
    cells = column.unique() if holds_text(column) else column.explode().unique()
    return {cell for cell in cells.tolist() if isinstance(cell, str)} - {config.output[field].abstain}


def _labels(column: pd.Series, config: Config, field: str) -> pd.Series:
    """Return each label in a column, with its trial's index. An abstention says nothing of how labels are spelt."""
    labels = (column if holds_text(column) else column.explode()).dropna()
    return labels[labels != config.output[field].abstain]


def _invalid_answers(trials: pd.DataFrame, config: Config, field: str) -> pd.Series:
    """Return the texts, numbers and booleans that were given in place of one of the field's labels."""
    invalid = trials[trials["completed"] & trials[f"predicted_{field}"].isna()]
    given = invalid[f"output_{field}"].astype(object)
    if Reader(config, lenient=False).bare_field == field:
        given = given.where(invalid["readable"], invalid["output"])
    given = given.explode().dropna()
    return given[[isinstance(value, str | int | float) for value in given]] if len(given) else given


def _example(values: pd.Series, ids: pd.Series, config: Config, field: str) -> str:
    """Return the commonest value, in brackets. Unknown text that only one case got is left out: it may be a ticket."""
    if values.empty:
        return ""
    commonest = values.value_counts().index.tolist()[0]
    cases = ids[values.index[values == commonest]].nunique()
    is_safe = not isinstance(commonest, str) or commonest in config.output[field].allowed or cases > 1
    return f" (such as {quoted(commonest)})" if is_safe else ""
