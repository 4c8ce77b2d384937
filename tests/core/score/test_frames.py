"""The frames of a run, and that each trial is scored once to make them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from small_suites import CRASH, mine, numbered, run, scripted, write

import evalkit
from evalkit.core.score.checks import Scorer

OUTPUT = {"label": {"labels": ["a", "b", "c"]}}
GATES = {"all": {"metric": "passed", "at_least": 1.0}, "few": {"metric": "completed", "at_least": 0.5}}
ANSWERS = {2: "b", 3: "b", 4: CRASH, 5: "b", 6: "?", 7: "c", 8: "c"}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    references = [*"aaaabb", ["a", "b"], "a"]
    cases = [case | {"expected": reference} for case, reference in zip(numbered(8), references, strict=True)]
    cases[-1]["held_out"] = True
    suite = write(tmp_path_factory.mktemp("frames") / "suite", cases, output=OUTPUT, gates=GATES)
    return run(suite, candidates={"mine": scripted(ANSWERS), "always": scripted()})


def test_gates_give_each_rate_and_name_only_the_open_blockers(done):
    gates = done.gates().set_index(["candidate", "gate"])
    failed = gates.loc["mine", "all"]
    assert failed[["result", "count", "of", "value"]].tolist() == ["fail", 2, 8, 0.25]
    assert (failed["blocking"], failed["blocking_held_out"]) == (["2", "3", "4", "6", "7"], 1)
    assert failed["low"] == mine(done)["metrics"]["passed"]["low"]
    assert gates.loc["mine", "few"][["result", "blocking"]].tolist() == ["pass", []]


def test_labels_are_scikit_learns_with_errors_counted_against_recall(done):
    from sklearn.metrics import precision_recall_fscore_support

    labels = done.labels().query("candidate == 'mine'")
    wanted = precision_recall_fscore_support(list("aaaabb"), list("abb-b-"), labels=["a", "b"], average=None)
    assert labels["label"].tolist() == ["a", "b"]
    for column, values in zip(("precision", "recall", "f1", "support"), wanted, strict=True):
        assert labels[column].tolist() == approx(values)
    for name in ("precision", "recall", "f1"):
        assert (labels[f"{name}_low"] < labels[name]).all() and (labels[name] <= labels[f"{name}_high"]).all()
    never_given = done.labels().set_index(["candidate", "label"]).loc["always", "b"]
    assert pd.isna(never_given["precision"]) and never_given[["recall", "f1"]].tolist() == [0, 0]


def test_confusions_hold_every_wrong_label_of_an_open_case_commonest_first(done):
    assert done.confusions().drop(columns="field").values.tolist() == [
        ["mine", "a", "b", 2, ["2", "3"]],
        ["mine", "a", "(error)", 1, ["4"]],
        ["mine", "b", "(no valid label)", 1, ["6"]],
        ["mine", "a or b", "c", 1, ["7"]],
        ["always", "b", "a", 2, ["5", "6"]],
    ]


def test_usage_is_unknown_where_one_answer_leaves_it_out(tmp_path):
    def result(**usage):
        return evalkit.Result("a", model="m", input_tokens=10, **usage)

    used = run(write(tmp_path / "suite", 3), {1: result(cost_usd=1), 2: result(), 3: CRASH}).usage().iloc[0]
    assert used[["model", "attempts", "input_tokens", "errors"]].tolist() == ["m", 3, 20, {"exception": 1}]
    assert used[["cost_usd", "output_tokens"]].isna().all()


@pytest.mark.parametrize("held_out", [True, False])
def test_a_frame_with_nothing_in_it_keeps_its_columns(tmp_path, done, held_out):
    perfect = run(write(tmp_path / "suite", numbered(2, held_out=held_out)))
    for name in ("gates", "confusions", "failures"):
        frame = getattr(perfect, name)()
        assert frame.empty and frame.columns.tolist() == getattr(done, name)().columns.tolist()
    assert len(perfect.labels()) == len(perfect.metrics(by="id").query("metric == 'passed'")) / 2 == (not held_out)


def test_changing_a_frame_changes_nothing_in_the_run(done):
    before = done.gates(), done.confusions(), done.summary()
    done.gates()["blocking"][0].clear()
    done.confusions()["ids"][0].clear()
    done.trials["expected_label"][6].clear()
    done.trials.loc[:, "passed"] = True
    assert done.gates().equals(before[0]) and done.confusions().equals(before[1]) and done.summary() == before[2]
    assert len(done.failures("mine")) == 5


def test_history_has_a_rate_for_each_run_candidate_and_metric(tmp_path):
    suite = write(tmp_path / "suite", 4)
    folders = [str(run(suite, answers).folder) for answers in ({}, {1: "b"})]
    passed = evalkit.history(tmp_path).query("metric == 'passed'")
    assert passed[["suite", "folder", "candidate", "count", "of"]].values.tolist() == [
        ["suite", folders[0], "mine", 4, 4],
        ["suite", folders[1], "mine", 3, 4],
    ]
    assert evalkit.history(tmp_path / "suite").columns.equals(passed.columns)


def test_each_trial_is_scored_once_however_much_is_asked(tmp_path, monkeypatch):
    scored, score = [], Scorer.score

    def counting(scorer, index, *arguments, **options):
        scored.append(scorer.cases[index].id)
        return score(scorer, index, *arguments, **options)

    monkeypatch.setattr(Scorer, "score", counting)
    suite = write(tmp_path / "suite", 3, output=OUTPUT | {"sure": {"type": "confidence"}}, gates=GATES, trials=2)
    found = run(suite, otherwise={"label": "b", "sure": 0.5})
    for name in ("summary", "metrics", "failures", "labels", "thresholds", "suspect_labels", "weak_slices"):
        getattr(found, name)()
    assert sorted(id for id in scored if id != "self-test") == list("112233")


@pytest.mark.parametrize("wrap", [list, tuple, np.array, pd.Index, pd.Series])
def test_by_takes_its_keys_in_any_kind_of_list(done, wrap):
    keys = ["group", "expected.label"]
    table = done.metrics(by=wrap(keys))
    assert list(table.columns[:3]) == ["candidate", *keys]
    assert table["group"].isna().all() and set(table["expected.label"]) == {"a", "b"}


def test_missing_text_is_missing_and_never_the_word_none(done):
    trials = done.trials
    assert trials[["group", "rationale", "model"]].isna().all(axis=None)
    assert trials["error"].notna().sum() == 1
    assert done.gates()["amount"].isna().all()
    assert done.summary()["candidates"]["mine"]["slices"].keys() == {"held_out=true", "held_out=false"}
