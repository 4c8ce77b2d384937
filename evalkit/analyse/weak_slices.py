"""The slices of the cases that fail more than chance would have them, under false-discovery control."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from evalkit.analyse.evaluation import Evaluation
from evalkit.analysis.duplicates import words
from evalkit.formatting import clip
from evalkit.scoring.intervals import Numbers
from evalkit.suite.case import FLAGS
from evalkit.suite.values import as_list, as_text, fold

LEVEL, RUN_LEVEL = 0.05, 0.1  # the false-discovery rate of one candidate, and of all of a run's together
_SMALLEST, _EXAMPLES = 3, 5
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("candidate", "kind", "slice"), "str"),
    **dict.fromkeys(("cases", "count", "of"), int),
    **dict.fromkeys(("value", "low", "high", "rest", "q_value"), float),
    **dict.fromkeys(("examples", "same_cases"), object),
}
_word_indexes: WeakKeyDictionary[Evaluation, dict[str, Numbers]] = WeakKeyDictionary()


class Slice(NamedTuple):
    kind: str
    names: list[str]  # several where they hold the same cases
    members: Numbers  # positions among the shown cases


def weak_slices(run: Evaluation, candidate: str | None = None) -> pd.DataFrame:
    passes = {name: run.rates[name].passes[run.shown] for name in run.named(candidate)}
    uneven = [name for name, counts in passes.items() if len(counts) and np.ptp(counts)]
    slices = _distinct_slices(run) if uneven else []
    level, rows = min(LEVEL, RUN_LEVEL / len(run.candidates)), []
    for name in uneven:
        own = passes[name]
        # One yes or no for each case, since its trials are not independent. With k = 1 this is "it failed".
        for (kind, names, members), q_value in _discoveries(slices, own < own.mean(), level):
            passed = run.rates[name].one("passed", run.shown[members])
            rest = (own.sum() - passed["count"]) / (len(own) * run.k - passed["of"])
            if passed["value"] < rest:
                worst = members[np.argsort(own[members], kind="stable")[:_EXAMPLES]]
                examples = run.shown_ids(run.shown[worst[own[worst] < run.k]])
                figures = {"cases": len(members), **passed, "rest": rest, "q_value": q_value, "examples": examples}
                rows.append({"candidate": name, "kind": kind, "slice": names[0], **figures, "same_cases": names[1:]})
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    return table.sort_values("q_value", kind="stable", ignore_index=True)


def word_index(run: Evaluation) -> dict[str, Numbers]:
    """For each word, the positions among the shown cases of those that have it."""
    if run not in _word_indexes:
        having: dict[str, list[int]] = defaultdict(list)
        for position, i in enumerate(run.shown.tolist()):
            for word in dict.fromkeys(words(run.cases[i].ticket)):
                having[word].append(position)
        _word_indexes[run] = {word: np.array(members) for word, members in having.items()}
    return _word_indexes[run]


def _distinct_slices(run: Evaluation) -> list[Slice]:
    distinct: dict[bytes, Slice] = {}
    for kind, name, found in every_slice(run):
        if _SMALLEST <= len(found) < len(run.shown):
            members = np.array(found)
            distinct.setdefault(members.tobytes(), Slice(kind, [], members)).names.append(name)
    return list(distinct.values())


def every_slice(run: Evaluation) -> Iterator[tuple[str, str, Any]]:
    """Made without a look at the results. Of two with the same cases, the earlier gives its name."""
    keys: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    cases = [run.cases[i] for i in run.shown.tolist()]
    for i, case in enumerate(cases):
        facts = [
            ("group", "group", case.group),
            *(("metadata", key, value) for key, value in case.meta.items()),
            *(("flag", flag, True) for flag in FLAGS if getattr(case, flag)),
            *(("reference", f"expected.{field}", value) for field, value in case.expected.items()),
        ]
        for kind, key, values in facts:
            for value in as_list(values):
                keys[kind, key][as_text(value)].append(i)
    for (kind, key), spellings in keys.items():
        alike: dict[str, tuple[str, set[int]]] = {}
        for value, members in spellings.items():
            if value:
                alike.setdefault(fold(value), (value, set()))[1].update(members)  # as `where` matches
        yield from ((kind, f"{key}={clip(value, 80)}", sorted(members)) for value, members in alike.values())
        if kind == "metadata" and len(alike) > 10:
            numbers = np.full(len(cases), np.nan)
            with suppress(ValueError):  # not all of them are numbers
                for value, same in alike.values():
                    numbers[list(same)] = float(value)
                yield from ((kind, f"{key} {end}", members) for end, members in _ends(numbers))
    for end, members in _ends(np.array([len(case.ticket) for case in cases], float)):
        yield "length", f"length {end} characters", members
    yield from (("word", f'word "{clip(word, 80)}"', members) for word, members in word_index(run).items())


def _ends(numbers: Numbers) -> Iterator[tuple[str, Any]]:
    """The lowest and the highest tenth, quarter and half."""
    known = numbers[np.isfinite(numbers)]
    for cut in np.unique(np.quantile(known, [0.1, 0.25, 0.5, 0.75, 0.9], method="lower")) if len(known) else ():
        yield f"≤ {cut:,.15g}", np.flatnonzero(numbers <= cut)
        yield f"> {cut:,.15g}", np.flatnonzero(numbers > cut)


def _discoveries(slices: list[Slice], failing: Numbers, level: float) -> Iterator[tuple[Slice, float]]:
    """Strongest first, with their q-values."""
    n, failures = len(failing), int(failing.sum())
    log_factorial = np.r_[0, np.cumsum(np.log(np.arange(1, n + 1)))]

    def log_ways(of: Any, taken: Any) -> Any:
        return log_factorial[of] - log_factorial[taken] - log_factorial[of - taken]

    @cache
    def log_p(size: int, failed: int, n: int = n, failures: int = failures) -> float:
        """Fisher's exact test, one-sided. In logarithms, so that very strong slices still have an order."""
        tail = np.arange(failed, min(size, failures) + 1)
        ways = log_ways(failures, tail) + log_ways(n - failures, size - tail)
        return float(np.logaddexp.reduce(ways) - log_ways(n, size))

    # Tarone's rule: a slice that could not be significant whatever its results costs the others no power.
    at_best = np.exp([log_p(len(s.members), min(len(s.members), failures)) for s in slices])
    bars = level / np.arange(1, len(slices) + 1)
    enough = np.searchsorted(np.sort(at_best), bars, side="right") <= np.arange(1, len(slices) + 1)
    tested = [slices[i] for i in np.flatnonzero(at_best <= bars[enough][:1])]
    # The many words get half of the level, so that they do not drown the few other slices.
    families = Counter(s.kind == "word" for s in tested)
    handicaps = np.log([families[s.kind == "word"] * len(families) / len(tested) for s in tested])
    logs = handicaps + [log_p(len(s.members), int(failing[s.members].sum())) for s in tested]
    order = np.argsort(logs, kind="stable")
    # Benjamini and Hochberg.
    q_values = np.minimum.accumulate((np.exp(logs[order]) * len(tested) / np.arange(1, len(tested) + 1))[::-1])[::-1]
    found = int((q_values <= level).sum())
    left, cases_left, failures_left = np.ones(n, bool), n, failures
    for i, q_value in zip(order[:found].tolist(), q_values.tolist(), strict=False):
        # A slice must stand out among the cases that no stronger one holds.
        new = tested[i].members[left[tested[i].members]]
        failed = int(failing[new].sum())
        if handicaps[i] + log_p(len(new), failed, cases_left, failures_left) <= np.log(level * found / len(tested)):
            yield tested[i], q_value
            left[new], cases_left, failures_left = False, cases_left - len(new), failures_left - failed
