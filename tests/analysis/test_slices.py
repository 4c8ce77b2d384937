import json
import random

import numpy as np
import pytest
import small_suites
from scipy.stats import fisher_exact

import evalkit
from evalkit.analysis.slices import every_slice, weak_slices

OUTPUT = {"team": {"labels": ["a", "b", "c"], "abstain": "none"}}
WORDS = [f"w{i}" for i in range(150)]


def tickets(n):
    rng = random.Random(0)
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


def run_failing(folder, cases, fails, noise=0.1, k=1, names=("bot",)):
    rng = random.Random(1)
    rows = [
        {"id": case["id"], "team": "none" if fails(case) or rng.random() < noise else case["expected"]}
        for case in cases
    ]
    candidates = {name: {"recorded": "answers.jsonl"} for name in names}
    small_suites.write(folder, cases, output=OUTPUT, candidates=candidates)
    (folder / "answers.jsonl").write_text("".join((json.dumps(row) + "\n") * k for row in rows))
    return evalkit.run(folder, trials=k, out=folder / "run", quiet=True)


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
    run = run_failing(tmp_path, tickets(300), fails)
    (found,) = run.weak_slices().itertuples()
    assert (found.kind, found.slice[: len(name)]) == (kind, name)
    assert found.high < found.rest
    assert found.examples and set(found.examples) <= set(run.failures()["id"])


def test_a_slice_has_the_figures_of_metrics_and_fishers_p(tmp_path):
    cases = [{"id": i, "text": "same", "expected": "a", "channel": "chat" if i < 12 else "mail"} for i in range(40)]
    run = run_failing(tmp_path, cases, lambda case: case["id"] < 9 or case["id"] > 37, noise=0, k=3)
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
    run = run_failing(tmp_path, cases, lambda case: "wire" in case["text"])
    assert run.weak_slices()[["slice", "same_cases"]].values.tolist() == [['word "wire"', ['word "transfer"']]]


def test_a_run_of_many_candidates_asks_more_of_each(tmp_path):
    cases = [{"id": i, "text": "same", "expected": "a", "channel": "chat" if i < 12 else "mail"} for i in range(40)]
    trials = run_failing(tmp_path, cases, lambda case: case["id"] < 6 or case["id"] > 37, noise=0).trials
    assert weak_slices(trials)["slice"].tolist() == ["channel=chat"]
    assert weak_slices(trials, candidates=50).empty


def test_every_slice_lists_its_cases_once(tmp_path):
    cases = [
        {"id": "1", "text": "Card lost, card gone", "expected": "a", "tags": ["vip", "EU"], "critical": True},
        {"id": "2", "text": "card", "expected": "b", "tags": ["eu"], "group": "short"},
    ]
    trials = run_failing(tmp_path, cases, bool, k=2, names=("one", "two")).trials
    found = every_slice(trials).query("kind != 'length'").set_index("slice")["ids"].to_dict()
    assert found == {
        **{name: ["1"] for name in ("tags=vip", "expected.team=a", "critical=true", 'word "lost"', 'word "gone"')},
        **{name: ["2"] for name in ("group=short", "expected.team=b")},
        **{name: ["1", "2"] for name in ("tags=EU", 'word "card"')},
    }


def test_nothing_to_search_is_an_empty_frame_with_its_columns(tmp_path):
    trials = run_failing(tmp_path, tickets(8), bool).trials
    for frame in (trials, trials[:0], trials[:1], trials.assign(ticket="?!")):
        assert weak_slices(frame).empty and "q_value" in weak_slices(frame)


def shuffles_with_a_finding(run, seeds):
    trials, alarms = run.trials, 0
    passed = trials["passed"].to_numpy().reshape(trials["candidate"].nunique(), trials["id"].nunique(), -1)
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        alarms += not weak_slices(trials.assign(passed=np.ravel([rng.permutation(own) for own in passed]))).empty
    return alarms


@pytest.mark.thorough
@pytest.mark.parametrize("k", [1, 4])
def test_shuffled_failures_give_nothing(tmp_path, k):
    run = run_failing(tmp_path, tickets(200), lambda case: case["channel"] == "chat", k=k, names=("bot", "other"))
    assert len(run.weak_slices()) == 2
    assert shuffles_with_a_finding(run, 50) <= 5


def test_hint3_shuffled_gives_nothing(public_data, tmp_path):
    assert shuffles_with_a_finding(evalkit.run(public_data / "hint3", out=tmp_path, quiet=True), 50) <= 5
