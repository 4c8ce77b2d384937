import json
import random
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import evalkit
from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.suspect_labels import suspect_labels
from evalkit.analyse.weak_slices import weak_slices
from evalkit.results import inside
from evalkit.store.folder import Stored
from evalkit.suite.shipped import CASES

CONTRACT = """
[output.team]
labels = ["a", "b", "c"]
abstain = "none"
[output.confidence]
type = "confidence"
"""
WORDS = [f"w{i}" for i in range(150)]


def recorded_run(folder, cases, answers, *, contract=CONTRACT, k=1, settings=""):
    """`answers` gives each candidate's rows."""
    folder.mkdir(exist_ok=True)
    tables = "".join(f'[candidates.{name}]\nrecorded = "{name}.jsonl"\n{settings}\n' for name in answers)
    (folder / "suite.toml").write_text(contract + tables)
    for name, rows in {"cases": cases, **answers}.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return evalkit.run(folder, trials=k, out=folder / "run", quiet=True)


def tickets(n, seed=0):
    rng = random.Random(seed)
    return [
        {
            "id": f"t{i}",
            "text": " ".join(rng.sample(WORDS, rng.randint(5, 15))),
            "expected": rng.choice("abc"),
            "channel": rng.choice(["chat", "mail", "phone"]),
            "seats": rng.randint(1, 500),
        }
        for i in range(n)
    ]


def failing_when(cases, fails, noise=0.1, k=1):
    rng = random.Random(1)
    wrong = [fails(case) or rng.random() < noise for case in cases]
    return [
        {"id": case["id"], "team": "none" if bad else case["expected"], "confidence": 0.5}
        for case, bad in zip(cases, wrong, strict=True)
        for _ in range(k)
    ]


@pytest.mark.parametrize(
    ("fails", "kind", "name"),
    [
        (lambda case: "w7" in case["text"].split(), "word", 'word "w7"'),
        (lambda case: case["channel"] == "chat", "metadata", "channel=chat"),
        (lambda case: case["expected"] == "b", "reference", "expected.team=b"),
        (lambda case: case["seats"] > 380, "metadata", "seats > 3"),
        (lambda case: len(case["text"]) > 55, "length", "length > 5"),
    ],
)
def test_a_planted_slice_is_found_and_nothing_else(tmp_path, fails, kind, name):
    cases = tickets(300)
    run = recorded_run(tmp_path, cases, {"bot": failing_when(cases, fails)})
    (found,) = run.weak_slices().itertuples()
    assert (found.kind, found.slice[: len(name)]) == (kind, name)
    assert found.high < found.rest
    assert found.examples and set(found.examples) <= set(run.failures()["id"])


def test_a_slice_has_the_figures_of_metrics_and_fishers_p(tmp_path):
    from scipy.stats import fisher_exact

    cases = [{"id": i, "text": "same", "expected": "a", "channel": "chat" if i < 12 else "mail"} for i in range(40)]
    rows = failing_when(cases, lambda case: case["id"] < 9 or case["id"] > 37, noise=0, k=3)
    run = recorded_run(tmp_path, cases, {"bot": rows}, k=3)
    found = run.weak_slices().iloc[0]
    metric = run.metrics(by="channel").query("channel == 'chat' and metric == 'passed'").iloc[0]
    assert (found["cases"], found["rest"]) == (12, 26 / 28)
    assert all(found[part] == metric[part] for part in ("count", "of", "value", "low", "high"))
    # Two slices were tested, on 40 cases rather than 120 trials.
    assert found["q_value"] == pytest.approx(2 * fisher_exact([[9, 3], [2, 26]], alternative="greater").pvalue)


def test_words_that_go_together_give_one_row(tmp_path):
    cases = tickets(200)
    for i, case in enumerate(cases[:30]):
        case["text"] += " wire transfer" + " abroad" * (i % 3 > 0)
    run = recorded_run(tmp_path, cases, {"bot": failing_when(cases, lambda case: "wire" in case["text"])})
    assert run.weak_slices()[["slice", "same_cases"]].values.tolist() == [['word "wire"', ['word "transfer"']]]


def shuffles_with_a_finding(run, seeds):
    evaluation, alarms = inside(run), 0
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        for rates in evaluation.rates.values():
            rng.shuffle(rates.passes)
        alarms += not weak_slices(evaluation).empty
    return alarms


@pytest.mark.parametrize("k", [1, 4])
def test_shuffled_failures_give_nothing(tmp_path, k):
    cases = tickets(200)
    rows = failing_when(cases, lambda case: case["channel"] == "chat", k=k)
    run = recorded_run(tmp_path, cases, {"bot": rows, "other": rows}, k=k)
    assert len(run.weak_slices()) == 2
    assert shuffles_with_a_finding(run, 50) <= 5


def topical(n):
    rng = random.Random(0)
    topics = {label: WORDS[i * 12 : i * 12 + 12] for i, label in enumerate("abc")}
    labels = [rng.choice("abc") for _ in range(n)]
    return [{"id": f"t{i}", "text": " ".join(rng.sample(topics[x], 6)), "expected": x} for i, x in enumerate(labels)]


def test_a_wrong_reference_outranks_a_wrong_answer(tmp_path):
    cases = topical(90)
    rows, truth = failing_when(cases, lambda case: False, noise=0), cases[5]["expected"]
    cases[5]["expected"] = "none"
    rows[6]["team"] = "none"
    found = recorded_run(tmp_path, cases, {"bot": rows}).suspect_labels()
    assert found[["id", "likely"]].values.tolist() == [["t5", True], ["t6", False]]
    assert (found["reference"][0], found["suggested"][0]) == ("none", truth)
    assert found["why"][0].startswith(f"bot (50% sure) says {truth}; it is the reference of 5 of the 5 most similar")


def test_sets_of_labels_and_alternatives_are_understood(tmp_path):
    contract = '[output.team]\nlabels = ["a", "b"]\n[output.tags]\nlabels = ["x", "y"]\nmultiple = true\n'
    cases = [
        {"id": "1", "text": "one", "expected": {"team": ["a", "b"], "tags": ["x"]}},
        {"id": "2", "text": "two", "expected": {"tags": ["x", "y"]}},
    ]
    rows = [{"id": id, "team": "b", "tags": ["y", "x"]} for id in "12"]
    found = recorded_run(tmp_path, cases, {"bot": rows}, contract=contract).suspect_labels()
    assert found[["id", "field", "reference", "suggested"]].values.tolist() == [["1", "tags", ["x"], ["x", "y"]]]


def test_held_out_cases_reach_no_analysis(tmp_path):
    cases = topical(90)
    for case in cases[:30]:
        case |= {"held_out": True, "text": case["text"] + " secret"}
    run = recorded_run(tmp_path, cases, {"bot": failing_when(cases, lambda case: "secret" in case["text"])})
    hidden = "|".join(rf"\b{case['id']}\b" for case in cases[:30])
    assert run.weak_slices().empty and set(run.thresholds()["trials"]) == {60}
    suspects = run.suspect_labels()
    assert len(suspects) and not (suspects["id"] + " " + suspects["why"]).str.contains(hidden).any()
    assert len(evalkit.load_run(run.folder, reveal=True).weak_slices()) == 1


@pytest.mark.parametrize("held_out", [False, True])
def test_nothing_to_say_is_an_empty_frame_with_its_columns(tmp_path, held_out):
    cases = [{"id": "1", "text": "hello", "expected": "a", "held_out": held_out}]
    run = recorded_run(tmp_path, cases, {"bot": [{"id": "1", "error": "down"}]})
    assert run.weak_slices().empty and "q_value" in run.weak_slices()
    assert run.suspect_labels().query("likely").empty
    assert run.thresholds().query("chosen").empty


def test_a_small_run_imports_no_scipy_or_scikit_learn(tmp_path):
    script = f"""
import sys, evalkit
run = evalkit.run({str(CASES / "tickets")!r}, out="run", quiet=True)
run.weak_slices(), run.suspect_labels(), run.thresholds()
assert not {{"scipy", "sklearn"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def untidy_run(folder, settings=""):
    rng, cases, rows = random.Random(2), tickets(40), []
    for case in cases:
        right = case["expected"]
        case["expected"] = rng.choice([right, right, "none", [right, "none"]])
        for _ in range(2):
            row = {"team": rng.choice([right, right, "b", "none", "junk"]), "quote": rng.choice(["w", "w", "made up"])}
            row["confidence"] = rng.choice([rng.randrange(11) / 10, rng.random(), rng.random(), 7])
            rows.append({"id": case["id"], **({"error": "down"} if rng.random() < 0.1 else row)})
    contract = CONTRACT + '[output.quote]\ntype = "quote"\n'
    return recorded_run(folder, cases, {"bot": rows}, contract=contract, k=2, settings=settings)


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.55, 1.0])
def test_a_threshold_gives_what_abstain_below_gives(tmp_path, threshold):
    (row,) = untidy_run(tmp_path / "a", "abstain_below = 0.4").thresholds(at=[threshold]).itertuples()
    real = untidy_run(tmp_path / "b", f"abstain_below = {threshold}")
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
    assert (row.answered, row.answered_right, row.trials) == (len(answered), answered["passed"].sum(), 80)


def test_the_lowest_threshold_that_reaches_the_precision_is_chosen(tmp_path):
    cases = [{"id": i, "text": "x", "expected": "a"} for i in range(5)]
    answers = [("b", 0.11), ("a", 0.22), ("b", 0.61), ("a", 0.63), ("a", 0.97)]
    rows = [{"id": i, "team": team, "confidence": sure} for i, (team, sure) in enumerate(answers)]
    run = recorded_run(tmp_path, cases, {"bot": rows}, contract=CONTRACT.replace('abstain = "none"', ""))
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
    hits = hint3.suspect_labels()["id"].isin(corrected)
    assert hits[: len(hits) // 10].mean() >= 5 * len(corrected) / 397


def test_hint3_shuffled_gives_nothing(hint3):
    assert shuffles_with_a_finding(evalkit.load_run(hint3.folder), 50) <= 5


def planted_references(folder, seeds):
    """Gives 5% of the cases another label at random, and counts how many of the first as many rows are those."""
    counts = Counter()
    for seed in range(seeds):
        stored, rng = Stored(folder), random.Random(seed)
        field, output = next(iter(stored.config.fields("label").items()))
        plain = [case for case in stored.cases if not case.held_out and isinstance(case.expected.get(field), str)]
        planted = rng.sample(plain, max(len(plain) // 20, 1))
        for case in planted:
            case.expected[field] = rng.choice([label for label in output.allowed if label != case.expected[field]])
        found = suspect_labels(Evaluation(stored))
        hits = found["id"].isin([case.id for case in planted]) & (found["field"] == field)
        counts.update(planted=len(planted), first=int(hits[: len(planted)].sum()))
        counts.update(likely=int(found["likely"].sum()), likely_planted=int(hits[found["likely"]].sum()))
    return counts


def test_references_planted_in_the_triage_suite_are_found(tmp_path):
    run = evalkit.run(CASES / "triage", out=tmp_path, quiet=True)
    counts = planted_references(run.folder, 20)
    assert counts["first"] >= 5 * 0.05 * counts["planted"]


def test_references_planted_in_banking77_are_found(public_data, tmp_path):
    suite = shutil.copytree(public_data / "banking77", tmp_path / "suite")
    counts = planted_references(evalkit.run(suite, out=tmp_path / "run", quiet=True).folder, 1)
    assert counts["first"] > 0.7 * counts["planted"]
    assert counts["likely_planted"] > 0.7 * counts["likely"]
