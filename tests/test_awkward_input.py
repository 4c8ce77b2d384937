"""Seeded awkward frames and arguments. The result equals pandas', or is an EvalkitError: never another exception."""

import inspect
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from small_suites import numbered, scripted, write

import evalkit
from evalkit import EvalkitError

ROWS = 12
LABELS = [
    ["billing", "bug", "other"],
    [0, 1, 2],
    [0.5, 1.5, 2.0],
    [True, False],
    ["NA", "None", "null"],
    ["1", "01", "one"],
    ["请求", "é", "🙂"],
    ["a,b", 'say "x"', "=1+1"],
    ["two\nlines", "<b>", "$5"],
    [10**15, 10**15 + 1],
]
TEXTS = ["Refund me", "50% of $5 # $10", "a\r\nb", "nul\x00", "half \ud83d", "  padded ", "ü" * 3000, "[1]", "007"]
COLUMN_NAMES = [
    ["text", "label", "answer", "plan"],
    [0, 1, 2, 3],
    ["Ticket ID*+", "expected", "output", "count"],
    ["input", "id", "error", "candidate"],
    ["a.b", "a b", "a/b", "Größe"],
    [("ticket", "text"), ("gold", "label"), ("model", "label"), ("customer", "plan")],
]
METADATA = [["free", "paid"], [1, 2, 3], [True, False], [0.5, 2.5], list(pd.to_datetime(["2025-01-01", "2025-02-01"]))]
INDEXES = [
    pd.RangeIndex(ROWS),
    pd.RangeIndex(100, 100 - ROWS, -1),
    pd.Index([f"t{n}" for n in range(ROWS)], name="ticket"),
    pd.date_range("2025-01-01", periods=ROWS),
    pd.MultiIndex.from_product([["a", "b"], range(ROWS // 2)]),
    pd.Index([n // 2 for n in range(ROWS)]),
]


def stored_as(values, chance):
    """The same values under one of the dtypes that can hold them."""
    column = pd.Series(values)
    return chance.choice([column, column.astype(object), column.astype("category"), column.convert_dtypes()])


def awkward_frame(seed):
    """A frame of tickets, references, answers and one more column, and whether each answer is right."""
    chance = random.Random(seed)
    labels = chance.choice(LABELS)
    references = chance.choices(labels, k=ROWS)
    answers = [label if chance.random() < 0.6 else chance.choice(labels) for label in references]
    texts = pd.Series(chance.choices(chance.sample(TEXTS, 3), k=ROWS), dtype=object)
    plans = chance.choices(chance.choice(METADATA), k=ROWS)
    columns = [texts, stored_as(references, chance), stored_as(answers, chance), stored_as(plans, chance)]
    frame = pd.DataFrame(dict(zip(chance.choice(COLUMN_NAMES), columns, strict=True)))
    frame.index = chance.choice(INDEXES)
    return frame, pd.Series(references) == pd.Series(answers)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_evaluate_counts_as_pandas_does(seed):
    frame, right = awkward_frame(seed)
    text, label, answer, plan = frame.columns
    untouched = frame.copy()
    try:
        run = evalkit.evaluate(frame, input=text, expected=label, predicted=answer, quiet=True)
    except EvalkitError as error:
        # Only these are wrong with a frame. Refusing any other would be a fault too.
        assert not frame.index.is_unique or any("\ud83d" in ticket for ticket in frame[text]), error
        return
    pd.testing.assert_frame_equal(frame, untouched)
    assert run.trials["passed"].tolist() == right.tolist()
    assert evalkit.load_run(run.folder).summary() == run.summary()

    (key,) = [column.removeprefix("meta_") for column in run.trials if column.startswith("meta_")]
    by_plan = run.metrics(by=key).query("metric == 'passed'")
    wanted = right.groupby(frame[plan].astype(object).to_numpy()).agg(["sum", "size"])
    assert sorted(zip(by_plan["count"], by_plan["of"], strict=True)) == sorted(map(tuple, wanted.to_numpy()))
    assert run.confusions()["count"].sum() == len(run.failures()) == (~right).sum()


@pytest.mark.parametrize("seed", range(24))
def test_a_sample_of_every_row_estimates_what_pandas_counts(seed):
    frame, right = awkward_frame(seed)
    _, label, answer, _ = frame.columns
    drawn = evalkit.sample(frame, np.int64(ROWS), seed=seed)
    assert sorted(map(str, drawn.index)) == sorted(map(str, frame.index))
    (value,) = evalkit.estimate(drawn, predicted=answer, expected=label)["value"]
    assert value == approx(right.mean())


@pytest.mark.parametrize("seed", range(6))
def test_a_frame_has_not_drifted_from_itself_and_can_be_styled(seed):
    frame, _ = awkward_frame(seed)
    text, _, _, plan = frame.columns
    assert evalkit.drift(frame, frame.iloc[::-1], input=[text], columns=[plan]).empty
    assert evalkit.style(frame).to_html().count("<tr") > ROWS


AWKWARD_VALUES = [
    None,
    True,
    -1,
    2.5,
    float("nan"),
    np.int64(2),
    np.float32(0.5),
    "",
    "nothing",
    [],
    ("group",),
    np.array(["group", "id"]),
    pd.Series([0.5, 0.7]),
    {},
    {"group": ("x",)},
    {1: None},
    Path("nowhere"),
    object(),
]


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """For each public function, a call that works: the function and its arguments."""
    folder = tmp_path_factory.mktemp("awkward")
    fields = {"label": {"labels": ["a", "b"], "abstain": "none"}, "sure": {"type": "confidence"}}
    suite = write(folder / "suite", numbered(2, group="x"), output=fields, costs={"wrong": 2, "handoff": 1})
    candidates = {name: scripted(otherwise={"label": name, "sure": 0.5}) for name in "ab"}
    run = evalkit.run(suite, candidates=candidates, out=folder / "run", quiet=True)
    log = pd.DataFrame({"text": ["x", "y"], "label": ["a", "b"], "answer": "a", "sure": 0.5, "group": "x"})
    running = {"suite": suite, "candidates": {"a": candidates["a"]}, "quiet": True}
    answers = {"expected": "label", "predicted": "answer"}
    return {
        "run": (evalkit.run, running),
        "stress": (evalkit.stress, running | {"kinds": "casing"}),
        "evaluate": (evalkit.evaluate, answers | {"frame": log, "input": "text", "quiet": True}),
        "load_run": (evalkit.load_run, {"folder": run.folder}),
        "load_suite": (evalkit.load_suite, {"folder": suite}),
        "compare": (lambda **given: evalkit.compare(**given).summary(), {"a": run}),
        "history": (evalkit.history, {"outputs": folder}),
        "audit": (evalkit.audit, {"suite": suite}),
        "sample": (evalkit.sample, {"log": log, "n": 2}),
        "estimate": (evalkit.estimate, answers | {"labelled": evalkit.sample(log, 2)}),
        "drift": (evalkit.drift, {"before": log, "after": log, "input": "text"}),
        "style": (evalkit.style, {"frame": log}),
        **{f"Run.{name}": (getattr(run, name), {}) for name in RUN_METHODS},
    }


RUN_METHODS = ["metrics", "failures", "weak_slices", "thresholds", "guarantee", "costs", "score"]
FUNCTIONS = ["run", "stress", "evaluate", "load_run", "load_suite", "compare", "history", "audit"]
FUNCTIONS += ["sample", "estimate", "drift", "style"]
# A flag is true or false whatever it is given, and an address would be dialled.
NOT_TRIED = {"self", "quiet", "reveal", "resume", "retry_errors", "scheduler"}


def parameters():
    named = {name: getattr(evalkit, name) for name in FUNCTIONS}
    named |= {f"Run.{name}": getattr(evalkit.Run, name) for name in RUN_METHODS}
    for name, function in named.items():
        for parameter in inspect.signature(function).parameters:
            is_as_for_run = name == "stress" and parameter not in ("suite", "candidates", "kinds", "seed", "max_drop")
            if parameter not in NOT_TRIED and not is_as_for_run:
                yield name, parameter


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "parameter"), list(parameters()))
def test_an_awkward_argument_works_or_is_refused_in_words(calls, name, parameter):
    function, working = calls[name]
    crashes = []
    for value in AWKWARD_VALUES:
        try:
            with suppress(EvalkitError):
                function(**working | {parameter: value})
        except Exception as error:
            crashes.append(f"{value!r:.30}: {type(error).__name__}: {error!s:.80}")
    assert not crashes, "\n".join(crashes)


def test_the_calls_that_are_varied_work_as_they_are(calls):
    for function, working in calls.values():
        assert function(**working) is not None
