"""The one table of metrics: what each counts, which way is better, its unit and its title.

Gates, frames, comparisons and reports all read this table, so a new rate takes only a function that says which
trials count and a row in `BUILT_IN`. The functions get one candidate's rows of the trial frame. They use only its
methods, so that a suite can be checked without importing pandas.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evalkit.core.load.config import Config
from evalkit.formatting import dollars, percent

if TYPE_CHECKING:
    import pandas as pd

_FIELD_PREFIX = "label_match."
Mask = Any  # a boolean for each trial, or one boolean for all of them


class Family(Enum):
    """What a metric is about, which decides where it shows."""

    OVERALL = auto()  # in every run
    CHECK = auto()  # one for each of the suite's checks
    ABSTENTION = auto()  # in every run of a suite that has an abstain label
    TRIES = auto()  # pass@j and pass^j, for each j up to k
    FIELD = auto()  # label_match.FIELD, one for each label field: for gates only
    JUDGE = auto()  # one for each of the suite's judges
    ANSWERS = auto()  # rates that trade answering against handing off: for gates only
    AMOUNT = auto()  # no rates: for gates only


class Unit(Enum):
    RATE = auto()
    PRICE = auto()  # whatever the suite's [costs] are in
    DOLLARS = auto()
    SECONDS = auto()


class Scope(Enum):
    """The cases that a metric is measured on."""

    ALL = auto()
    SHOULD_ABSTAIN = auto()
    SHOULD_ANSWER = auto()


class Counts(NamedTuple):
    """The part that each trial plays in a rate. Trials outside the metric's scope play none.

    Take a check that holds in 7 of 10 trials, does not hold in 1, and could not be run on 2 errors. Then 7 trials are
    `counted`, 8 are in `of`, all 10 are `requested`, and 2 are `unknown`. The rate that is shown is counted / of: 7/8.
    A gate divides by `requested`, and passes or fails only if 7/10 and 9/10 lie on the same side of its bar.
    """

    counted: Mask
    of: Mask = True  # the denominator
    requested: Mask = True  # the denominator, had no call failed
    unknown: Mask = False  # not counted, but might have been without an error or an unreadable output
    doubtful: Mask = False  # counted, although the output is unreadable


class Usage(NamedTuple):
    """How an amount is measured from what the calls used."""

    column: str  # of the trial frame
    factor: float  # turns a cell of that column into the metric's unit
    measure: Callable[[Any, Mask], tuple[float, float]]  # the figure, and the same if errors did not help
    if_unknown: str  # what to tell the user when a cell is missing


class Tries(NamedTuple):
    """pass@j asks whether a case passes at least once in j tries, and pass^j whether it passes in all of them."""

    j: int
    always: bool

    @property
    def name(self) -> str:
        return f"pass^{self.j}" if self.always else f"pass@{self.j}"


@dataclass(frozen=True)
class Metric:
    name: str
    family: Family
    title: str  # in tables and charts
    counts: Callable[[pd.DataFrame], Counts] | None = None  # every rate has this
    lower_is_better: bool = False
    unit: Unit = Unit.RATE
    skill: str | None = None  # completes "B is better at ..."
    scope: Scope = Scope.ALL
    is_accuracy: bool = False  # giving the right labels is what raises it
    # Whether an error counts as a known miss, as in `passed`. Crashing would then be a way to stay under an upper
    # bar, so there a gate takes the errors for unknown.
    error_is_miss: bool = False
    usage: Usage | None = None
    tries: Tries | None = None

    @property
    def is_rate(self) -> bool:
        return self.unit is Unit.RATE

    @property
    def has_interval(self) -> bool:
        return self.usage is None

    def text(self, value: float) -> str:
        """Return a value in the metric's unit: 80%, 0.44, $1.20 or 0.85 s."""
        if self.unit is Unit.RATE:
            return percent(value)
        if self.unit is Unit.DOLLARS:
            return dollars(value)
        if self.unit is Unit.SECONDS:
            return f"{_three_digits(value)} s"
        return _three_digits(value)


def _three_digits(value: float) -> str:
    if abs(value) >= 100:
        text = f"{value:,.0f}"
    else:
        text = np.format_float_positional(value, precision=3, fractional=False, trim="-")
    return text.replace("-", "−")


# What each metric counts


def abstained(trials: pd.DataFrame) -> Mask:
    """Return whether each trial is known to have abstained."""
    if "abstained" not in trials:
        return np.zeros(len(trials), bool)
    return trials["abstained"].to_numpy(bool, na_value=False)


def _answered(trials: pd.DataFrame) -> Mask:
    """An unreadable output is a wrong answer. An error is no answer."""
    return trials["completed"] & ~abstained(trials)


def _completed(trials: pd.DataFrame) -> Counts:
    return Counts(trials["completed"])


def _passed(trials: pd.DataFrame) -> Counts:
    return Counts(trials["passed"])


def _false_abstentions(trials: pd.DataFrame) -> Counts:
    must_answer = ~trials["may_abstain"].to_numpy()
    return Counts(abstained(trials) & must_answer, unknown=trials["abstained"].array.isna() & must_answer)


def _precision(trials: pd.DataFrame) -> Counts:
    answered = _answered(trials)
    return Counts(trials["passed"] & answered, of=answered, unknown=~trials["completed"])


def _coverage(trials: pd.DataFrame) -> Counts:
    readable = trials["abstained"].notna() if "abstained" in trials else trials["readable"]
    return Counts(_answered(trials), unknown=~trials["completed"], doubtful=trials["completed"] & ~readable)


def _mean_fee(fees: Any, completed: Mask) -> tuple[float, float]:
    """Errors are often free, so at worst only the completed calls share the bill."""
    total = math.fsum(np.nan_to_num(fees))
    at_worst = total / completed.sum() if completed.any() else math.inf
    return total / len(fees), at_worst


def _p95(seconds: Any, completed: Mask) -> tuple[float, float]:
    """Errors are often quick, so at worst each of them takes for ever."""
    for_ever = np.finfo(np.float32).max  # a percentile cannot interpolate towards infinity
    at_worst = np.percentile(np.where(completed, seconds, for_ever), 95)
    return np.nanpercentile(seconds, 95).round(6), at_worst.round(6)


def check_metric(name: str, title: str | None = None, skill: str | None = None) -> Metric:
    """Return the rate at which a check holds, of the completed trials that it applies to."""

    def counts(trials: pd.DataFrame) -> Counts:
        holds = trials[f"check_{name}"].array
        applies = trials[f"applies_{name}"].to_numpy() if f"applies_{name}" in trials else True
        return Counts(
            holds.to_numpy(bool, na_value=False),
            of=trials["completed"].to_numpy() & applies,
            requested=applies,
            unknown=holds.isna() & applies,
        )

    return Metric(name, Family.CHECK, title or name, counts, skill=skill)


def is_right(reference: Any, label: Any) -> bool:
    """Return whether a label matches its reference.

    A `multiple` field's label is a tuple, and has to be the whole list of references. Any other label may be any one
    of such a list.
    """
    if isinstance(label, tuple):
        label = list(label)
    elif isinstance(reference, list):
        return label in reference
    return bool(label == reference)


def field_metric(field: str) -> Metric:
    """Return the rate at which one label field is right, of all the trials that have a reference for it."""

    def counts(trials: pd.DataFrame) -> Counts:
        references = trials[f"expected_{field}"]
        has_reference = references.notna()
        right = list(map(is_right, references.tolist(), trials[f"predicted_{field}"].tolist()))
        return Counts(has_reference & np.array(right, bool), of=has_reference, requested=has_reference)

    name = f"{_FIELD_PREFIX}{field}"
    title = f"right {field} ({name})"
    return Metric(name, Family.FIELD, title, counts, is_accuracy=True, error_is_miss=True)


def judge_metric(name: str) -> Metric:
    """Return the rate at which a judge says "pass", before any correction for its mistakes."""

    def counts(trials: pd.DataFrame) -> Counts:
        verdicts = trials[f"judge_{name}"]
        return Counts(verdicts.to_numpy(bool, na_value=False), unknown=verdicts.isna())

    return Metric(name, Family.JUDGE, name, counts, error_is_miss=True)


def tries_metric(tries: Tries) -> Metric:
    """Return pass@j or pass^j, which are worked out from each case's passes."""
    if tries.j == 1:
        title = "right in one try"
    elif tries.always:
        title = f"right in all {tries.j} tries"
    else:
        title = f"right at least once in {tries.j} tries"
    return replace(PASSED, name=tries.name, family=Family.TRIES, title=f"{title} ({tries.name})", tries=tries)


# The table

COMPLETED = Metric(
    "completed", Family.OVERALL, "gave an output (completed)", _completed, skill="giving an output at all"
)
PASSED = Metric("passed", Family.OVERALL, "passed", _passed, is_accuracy=True, error_is_miss=True)
PRECISION = Metric("precision", Family.ANSWERS, "precision", _precision)
COST_PER_TICKET = Metric("cost_per_ticket", Family.AMOUNT, "cost_per_ticket", lower_is_better=True, unit=Unit.PRICE)

BUILT_IN = (
    COMPLETED,
    PASSED,
    check_metric("shape", "well formed (shape)", "giving a well-formed output"),
    check_metric("evidence", "true quote (evidence)", "quoting the ticket"),
    replace(check_metric("label_match", "right label (label_match)", "choosing the label"), is_accuracy=True),
    Metric(
        "abstention",
        Family.ABSTENTION,
        "abstention accuracy",
        _passed,
        skill="leaving alone the tickets that it should not act on",
        scope=Scope.SHOULD_ABSTAIN,
        is_accuracy=True,
        error_is_miss=True,
    ),
    Metric(
        "in_scope",
        Family.ABSTENTION,
        "in-scope accuracy",
        _passed,
        skill="the tickets that it should act on",
        scope=Scope.SHOULD_ANSWER,
        is_accuracy=True,
        error_is_miss=True,
    ),
    Metric(
        "false_abstention",
        Family.ABSTENTION,
        "false abstentions",
        _false_abstentions,
        lower_is_better=True,
        scope=Scope.SHOULD_ANSWER,
    ),
    PRECISION,
    Metric("coverage", Family.ANSWERS, "coverage", _coverage),
    COST_PER_TICKET,
    Metric(
        "cost_usd_per_1000",
        Family.AMOUNT,
        "cost_usd_per_1000",
        lower_is_better=True,
        unit=Unit.DOLLARS,
        usage=Usage(
            column="cost_usd",
            factor=1000,
            measure=_mean_fee,
            if_unknown="not every call has a known fee; give the candidate a `price` or `cost`, or its recording "
            "`cost_usd`",
        ),
    ),
    Metric(
        "p95_seconds",
        Family.AMOUNT,
        "p95_seconds",
        lower_is_better=True,
        unit=Unit.SECONDS,
        usage=Usage(
            column="seconds",
            factor=1,
            measure=_p95,
            if_unknown="not every call has a known time; a recording needs the column `seconds`",
        ),
    ),
)

# Never add to these: a suite may already have a check of the new name. Any other built-in name gives way to the
# suite's own rule, check or judge.
_RESERVED = {"completed", "passed", "shape", "evidence", "label_match", "abstention", "in_scope", "false_abstention"}
_TRIES = re.compile(r"pass(?P<sign>[@^])(?P<j>[1-9][0-9]{0,5})")


# Finding a metric


def lookup(name: str, suite: Config | pd.DataFrame | None = None) -> Metric:
    """Return the metric of that name. An unknown name is taken for one of a suite's own checks.

    A suite's own rules, checks and judges come before the built-in metrics, so give its config or its trial frame.
    Leave that out only where there is neither, as in a chart of a bare frame. A check that is named like a built-in
    metric then gets that one's title.
    """
    checks, judges = _own_names(suite)
    if name in judges:
        return judge_metric(name)
    if name in checks and not is_reserved(name):
        return check_metric(name)
    tries = _TRIES.fullmatch(name)
    if tries:
        return tries_metric(Tries(int(tries["j"]), always=tries["sign"] == "^"))
    if name.startswith(_FIELD_PREFIX):
        return field_metric(name.removeprefix(_FIELD_PREFIX))
    for metric in BUILT_IN:
        if metric.name == name:
            return metric
    return check_metric(name)


def _own_names(suite: Config | pd.DataFrame | None) -> tuple[list[str], list[str]]:
    """Return the names of a suite's checks, and those of its judges."""
    if suite is None:
        return [], []
    if isinstance(suite, Config):
        return suite.check_names, list(suite.judges)
    columns = suite.columns.tolist()
    checks = [column.removeprefix("check_") for column in columns if column.startswith("check_")]
    judges = [column.removeprefix("judge_") for column in columns if column.startswith("judge_")]
    return checks, judges


def is_reserved(name: str) -> bool:
    """Return whether a suite may not give that name to a rule, check or judge of its own."""
    return name in _RESERVED or bool(_TRIES.fullmatch(name))


def names_in(*families: Family) -> list[str]:
    """Return the names of the built-in metrics of those families, in the table's order."""
    return [metric.name for metric in BUILT_IN if metric.family in families]


def reported_names(checks: Sequence[str], *, can_abstain: bool) -> list[str]:
    """Return the rates that a run with those checks always reports, but for pass@j and pass^j."""
    abstention = names_in(Family.ABSTENTION) if can_abstain else []
    return list(dict.fromkeys([*names_in(Family.OVERALL), *checks, *abstention]))


def gate_names(config: Config) -> list[str]:
    """Return every metric that a gate of the suite may name, but for pass@j and pass^j."""
    reported = reported_names(config.check_names, can_abstain=config.abstain_field is not None)
    of_fields = [field_metric(field).name for field in config.fields("label")]
    return list(dict.fromkeys([*reported, *of_fields, *config.judges, *names_in(Family.ANSWERS, Family.AMOUNT)]))
