"""Suspect references, and what each threshold would give."""

import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tomlkit
from benchmarks.suspects import planted
from small_suites import write

import evalkit
from evalkit.examples import CASES

CONTRACT = {"team": {"labels": ["a", "b", "c"], "abstain": "none"}, "confidence": {"type": "confidence"}}
WORDS = [f"w{i}" for i in range(150)]


def recorded_run(folder, cases, rows, *, output=CONTRACT, k=1, **candidate):
    write(folder, cases, output=output, candidates={"bot": {"recorded": "bot.jsonl", **candidate}})
    (folder / "bot.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return evalkit.run(folder, trials=k, out=folder / "run", quiet=True)


def answers(cases, abstains=lambda case: False):
    return [{"id": c["id"], "team": "none" if abstains(c) else c["expected"], "confidence": 0.8} for c in cases]


def topical(n):
    rng = random.Random(0)
    topics = {label: WORDS[i * 12 : i * 12 + 12] for i, label in enumerate("abc")}
    labels = [rng.choice("abc") for _ in range(n)]
    return [{"id": f"t{i}", "text": " ".join(rng.sample(topics[x], 6)), "expected": x} for i, x in enumerate(labels)]


@pytest.mark.thorough
@pytest.mark.parametrize("confident", [True, False])
def test_a_wrong_reference_outranks_a_wrong_answer(tmp_path, confident):
    cases = topical(90)
    rows, truth = answers(cases), cases[5]["expected"]
    cases[5]["expected"] = "none"
    rows[4]["team"] = "none"
    if not confident:
        rows = [{"id": row["id"], "team": row["team"]} for row in rows]
    found = recorded_run(tmp_path, cases, rows, output=CONTRACT if confident else {"team": CONTRACT["team"]})
    found = found.suspect_labels()
    assert found[["id", "likely"]].values.tolist() == [["t5", True], ["t4", False]]
    assert (found["reference"][0], found["suggested"][0]) == ("none", truth)
    bot = "bot (80% sure)" if confident else "bot"
    assert found["why"][0].startswith(f"{bot} says {truth}; it is the reference of 5 of the 5 most similar")


@pytest.mark.parametrize(("abstain", "scores"), [({"abstain": "none"}, [1, 0.6]), ({}, [0.7, 0.6])])
def test_the_score_is_the_probability_that_the_reference_does_not_get(tmp_path, abstain, scores):
    cases = [{"id": 1, "text": "x", "expected": "none"}, {"id": 2, "text": "y", "expected": "a"}]
    rows = [{"id": 1, "team": "b", "confidence": 0.6}, {"id": 2, "team": "b", "confidence": 0.7}]
    output = CONTRACT | {"team": {"labels": ["a", "b", "none"], **abstain}}
    found = recorded_run(tmp_path, cases, rows, output=output).suspect_labels()
    assert found["id"].tolist() == ["2", "1"]
    assert found["score"].tolist() == pytest.approx(scores)


def test_tickets_without_words_have_no_neighbours(tmp_path):
    cases = [{"id": i, "text": "?" * i, "expected": "a"} for i in range(1, 41)]
    found = recorded_run(tmp_path, cases, answers(cases, lambda case: case["id"] == 3)).suspect_labels()
    assert found["why"].tolist() == ["bot (80% sure) says none."]


def test_sets_of_labels_and_alternatives_are_understood(tmp_path):
    output = {"team": {"labels": ["a", "b"]}, "tags": {"labels": ["x", "y"], "multiple": True}}
    cases = [
        {"id": "1", "text": "one", "expected": {"team": ["a", "b"], "tags": ["x"]}},
        {"id": "2", "text": "two", "expected": {"tags": ["x", "y"]}},
    ]
    rows = [{"id": id, "team": "b", "tags": ["y", "x"]} for id in "12"]
    found = recorded_run(tmp_path, cases, rows, output=output).suspect_labels()
    assert found[["id", "field", "reference", "suggested"]].values.tolist() == [["1", "tags", ["x"], ["x", "y"]]]


def test_held_out_cases_reach_no_analysis(tmp_path):
    cases = topical(90)
    for case in cases[:30]:
        case |= {"held_out": True, "text": case["text"] + " secret"}
    run = recorded_run(tmp_path, cases, answers(cases, lambda case: "secret" in case["text"] or case["id"][-1] == "7"))
    hidden = "|".join(rf"\b{case['id']}\b" for case in cases[:30])
    assert run.weak_slices().empty and set(run.thresholds()["trials"]) == {60}
    assert run.guarantee()["cases"][0] == 60 and run.reliability()["of"].sum() == 54
    suspects = run.suspect_labels()
    assert len(suspects) and not (suspects["id"] + " " + suspects["why"]).str.contains(hidden).any()
    assert len(evalkit.load_run(run.folder, reveal=True).weak_slices()) == 1


@pytest.mark.parametrize("held_out", [False, True])
def test_nothing_to_say_is_an_empty_frame_with_its_columns(tmp_path, held_out):
    cases = [{"id": "1", "text": "hello", "expected": "a", "held_out": held_out}]
    run = recorded_run(tmp_path, cases, [{"id": "1", "error": "down"}])
    assert run.guarantee().empty and run.reliability().empty and run.labels()["right"].sum() == 0
    assert run.costs(wrong=5, handoff=1)["value"].tolist() == [5]
    assert run.suspect_labels().query("likely").empty
    assert run.thresholds().query("chosen").empty


@pytest.mark.slow
def test_a_small_run_imports_no_scipy_or_scikit_learn(tmp_path):
    script = f"""
import sys, evalkit
run = evalkit.run({str(CASES / "tickets")!r}, out="run", quiet=True)
run.suspect_labels(), run.thresholds(), run.guarantee(), run.costs(wrong=5, handoff=1)
assert not {{"scipy", "sklearn"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def untidy_run(folder, abstain_below):
    rng, cases, rows = random.Random(2), topical(40), []
    for case in cases:
        right = case["expected"]
        case["expected"] = rng.choice([right, right, "none", [right, "none"]])
        for _ in range(5):
            row = {"team": rng.choice([right, right, "b", "none", "junk"]), "quote": rng.choice(["w", "w", "made up"])}
            row["confidence"] = rng.choice([rng.randrange(11) / 10, rng.random(), rng.random(), 7])
            rows.append({"id": case["id"], **({"error": "down"} if rng.random() < 0.1 else row)})
    output = CONTRACT | {"quote": {"type": "quote"}}
    return recorded_run(folder, cases, rows, output=output, k=5, abstain_below=abstain_below)


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.55, 1.0])
def test_a_threshold_gives_what_abstain_below_gives(tmp_path, threshold):
    (row,) = untidy_run(tmp_path / "a", 0.4).thresholds(at=[threshold]).itertuples()
    real = untidy_run(tmp_path / "b", threshold)
    result = real.summary()["candidates"]["bot"]
    metrics, labels = result["metrics"], result["labels"]["team"]
    assert (row.accuracy, row.abstention_accuracy, row.in_scope_accuracy, row.weighted_f1, row.mcc) == pytest.approx(
        [
            *(metrics[name]["value"] for name in ("passed", "abstention", "in_scope")),
            labels["weighted_f1"],
            labels["mcc"],
        ]
    )
    answered = real.trials.query("error.isna() and output_team != 'none'")
    assert (row.answered, row.answered_right, row.trials) == (len(answered), answered["passed"].sum(), 200)
    gates = {name: {"metric": name, "at_least": 0} for name in ("coverage", "precision")}
    settings = tomlkit.loads((tmp_path / "b" / "suite.toml").read_text())
    (tmp_path / "b" / "suite.toml").write_text(tomlkit.dumps(settings.unwrap() | {"gates": gates}))
    for gate in real.score(out=tmp_path / "gated").gates().itertuples():
        swept = [getattr(row, gate.gate + end) for end in ("", "_low", "_high")]
        assert swept == pytest.approx([gate.value, gate.low, gate.high])


def test_the_lowest_threshold_that_reaches_the_precision_is_chosen(tmp_path):
    cases = [{"id": i, "text": "x", "expected": "a"} for i in range(5)]
    given = [("b", 0.11), ("a", 0.22), ("b", 0.61), ("a", 0.63), ("a", 0.97)]
    rows = [{"id": i, "team": team, "confidence": sure} for i, (team, sure) in enumerate(given)]
    run = recorded_run(tmp_path, cases, rows, output=CONTRACT | {"team": {"labels": ["a", "b"]}})
    (chosen,) = run.thresholds().query("chosen").itertuples()
    assert (chosen.threshold, chosen.coverage, chosen.accuracy) == (0.63, 0.4, 0.4)
    assert "these same cases" in chosen.note and "2/2 · 100% (34–100)" in chosen.note
    assert run.thresholds(precision=0.75).query("chosen")["threshold"].tolist() == [0.15]
    assert not run.thresholds(at=[0.1, 1])["chosen"].any()
    for bad in ({"precision": 90}, {"at": [0.5, "high"]}):
        with pytest.raises(evalkit.EvalkitError, match="not a number from 0 to 1"):
            run.thresholds(**bad)


@pytest.fixture(scope="module")
def hint3(public_data, tmp_path_factory):
    return evalkit.run(public_data / "hint3", out=tmp_path_factory.mktemp("hint3"), quiet=True)


def test_hint3s_published_thresholds(hint3, public_data):
    published = pd.read_csv(public_data / "hint3" / "published_thresholds.csv")
    ours = hint3.thresholds().set_index(["candidate", "threshold"])
    ours = ours.loc[list(zip(published["system"], published["Threshold"], strict=True))]
    columns = ["accuracy", "weighted_f1", "in_scope_accuracy", "abstention_accuracy", "mcc"]
    np.testing.assert_allclose(ours[columns], published.iloc[:, 2:], atol=1e-9)


def test_hint3s_corrected_references_come_first(hint3, public_data):
    corrected = pd.read_csv(public_data / "hint3" / "label_corrections.csv", dtype=str)["id"]
    found = hint3.suspect_labels()
    hits = found["id"].isin(corrected)
    assert hits[:40].mean() >= 3 * len(corrected) / 397
    assert hits[found["likely"]].mean() >= 5 * len(corrected) / 397


@pytest.mark.thorough
@pytest.mark.parametrize("suite", ["triage", "routing"])
def test_references_planted_in_the_shipped_suites_are_found(tmp_path, suite):
    run = evalkit.run(CASES / suite, out=tmp_path, quiet=True)
    counts = planted(run.trials, run._stored.config, 20)
    assert counts["found"] >= 5 * 0.05 * counts["planted"]


def test_banking77s_planted_references_promise_and_confidence(public_data, tmp_path):
    run = evalkit.run(shutil.copytree(public_data / "banking77", tmp_path / "suite"), out=tmp_path / "run", quiet=True)
    counts = planted(run.trials, run._stored.config, 3)
    assert counts["found"] >= 0.75 * counts["planted"]
    assert counts["likely_planted"] > 0.7 * counts["likely"]
    assert run.guarantee()["coverage"][0] > 0.85
    confidence = run.summary()["candidates"]["tfidf"]["confidence"]
    assert (confidence["mean"], confidence["right"]["value"]) == pytest.approx((0.83, 0.9), abs=0.01)
