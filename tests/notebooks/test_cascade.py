"""cascade.ipynb, on recorded answers whose right plan can be worked out by hand."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from notebook_cells import methods, page_under_papermill, run_cells, words
from small_suites import command, write

import evalkit

pytestmark = pytest.mark.thorough

METHOD = methods("cascade")
OUTPUT = {"label": {"labels": ["a", "b"], "abstain": "none"}, "confidence": {"type": "confidence"}}
GIVEN = {"first": "small", "second": "large", "precision": 0.9, "wrong": 10, "handoff": 2}


def said(label, confidence):
    return {"output": {"label": label, "confidence": confidence}}


def guess(n, confidence):
    return said("ab"[n % 2], confidence)


def small(n):
    """Sure and right on the first 100 tickets, and guessing on the rest."""
    return said("a", 0.953) if n < 100 else guess(n, 0.5)


def large(n):
    """Sure and right on the first 180."""
    return said("a", 0.87) if n < 180 else guess(n, 0.3)


def recorded(folder, first=small, second=large, *, size=200, fees=(0.01, 0.5), case=lambda n: {}, **settings):
    """A run on tickets whose reference is "a"."""
    names = settings.pop("names", ("small", "large"))
    cases = [{"id": f"{n:03}", "input": f"ticket {n}", "expected": {"label": "a"}} | case(n) for n in range(size)]
    candidates = {name: {"recorded": f"{at}.jsonl"} for at, name in enumerate(names)}
    suite = write(folder / "suite", cases, **{"output": OUTPUT, "candidates": candidates} | settings)
    for at, (answer, fee) in enumerate(zip((first, second), fees, strict=True)):
        rows = [json.dumps({"id": f"{n:03}", "cost_usd": fee} | answer(n)) + "\n" for n in range(size)]
        (suite / f"{at}.jsonl").write_text("".join(rows * settings.get("trials", 1)), encoding="utf-8")
    return evalkit.run(suite, out=folder / "run", quiet=True)


def planned(run, **parameters):
    return run_cells("cascade", **GIVEN | {"run": str(run.folder)} | parameters)


def lines_on(page):
    return [block.text for block in BeautifulSoup(page, "html.parser").select("pre")]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("plain"))


def test_a_cascade_that_gains(plain):
    found = planned(plain)
    assert found.plans["cascade"] == {"small": 0.95, "large": 0.87}
    costs = {"person": 2, "first": 0.01 + 1, "second": 0.5 + 0.2, "cascade": 0.01 + 0.25 + 0.2}
    assert found.costs["cost"].to_dict() == pytest.approx(costs)
    assert found.said.startswith("The cascade is cheapest: “small”, then “large”, then a person, for 0.46 a ticket. It")
    assert re.search(r"small 0.95 or more 100/200 .* large 0.87 or more 80/200 .* 80/80 .* a person 20/200", found.said)
    assert "It saves 0.24 (0.096 to 0.38)" in found.said and "If the cases' file has no id column" in found.said


def test_a_lead_within_chance_is_not_sold_as_a_gain(plain):
    assert "Its lead could be chance." in planned(plain, fees={"large": 0.05}).said


def test_a_cascade_that_gains_nothing(plain):
    found = planned(plain, fees={"small": 0.3})
    assert found.said.startswith("The cascade gains nothing. “large” alone is cheapest, at 0.70 a ticket.")
    assert lines_on(found.markup) == ["abstain_below = 0.87"]


def test_people_may_be_cheapest(plain):
    found = planned(plain, handoff=0.001)
    assert "Handing all off is cheapest" in found.said and "95% confidence" not in found.said


def test_a_cascade_that_proves_nothing(plain):
    found = planned(plain, precision=0.977)
    assert found.plans == {"person": {}} and found.said.startswith("Nothing can be proven: on 200 cases")
    assert "to make “small” 97.7% right. About 600 cases" in found.said
    assert re.findall(r"guarantee\(\) does prove one for “(\w+)”", found.said) == ["large"]
    assert lines_on(found.markup) == []


def test_the_second_is_proven_on_the_tickets_that_reach_it(tmp_path):
    """It is 95% right on all tickets, and half right on those that the first leaves."""
    run = recorded(
        tmp_path,
        lambda n: said("a", 0.9) if n < 360 else guess(n, 0.5),
        lambda n: said("a", 0.9) if n < 360 else guess(n, 0.9),
        size=400,
    )
    found = planned(run)
    assert list(found.plans) == ["person", "first", "second"]
    assert found.said.startswith("No cascade can be proven. “small” alone is cheapest")
    assert "for “large” on the 40 tickets that “small” leaves. Even ten times" in found.said


def answers(confidence, wrong, price=10):
    frame = pd.DataFrame({"confidence": confidence, "wrong": wrong})
    return frame.assign(offered=True, loss=frame["wrong"] * price, fee=0.0)


def test_the_cheapest_proven_threshold_need_not_be_the_lowest():
    own = answers([0.9] * 900 + [0.6] * 100, np.arange(1000) >= 970)
    assert METHOD.cheapest_threshold(own, 0.9, handoff=4) == 0.6
    assert METHOD.cheapest_threshold(own, 0.9, handoff=2) == 0.9


def test_the_first_passes_on_more_where_the_second_does_better():
    first = answers([0.9] * 750 + [0.6] * 250, np.arange(1000) >= 980)
    second = answers([0.8] * 1000, np.zeros(1000, bool)).assign(fee=0.1)
    plans = METHOD.proven_plans({"small": first, "large": second}, 0.9, handoff=2)
    assert plans["first"] == {"small": 0.6} and plans["cascade"] == {"small": 0.9, "large": 0.8}


def test_the_proofs_share_the_risk():
    """0.9 to the 44th is the first power below 1%."""
    assert METHOD.cheapest_threshold(answers([0.9] * 43, False), 0.9, 2) is None
    assert METHOD.cheapest_threshold(answers([0.9] * 44, False), 0.9, 2) == 0.9


@pytest.mark.parametrize("target", [0.8, 0.85, 0.99])
def test_at_the_whole_risk_the_proof_is_that_of_guarantee(tmp_path, target):
    random = np.random.default_rng(0)
    confidence = random.integers(50, 100, 300) / 100
    frame = pd.DataFrame({"text": "ticket", "label": "a", "sure": confidence})
    frame["said"] = np.where(random.random(300) < confidence**0.5, "a", "b")
    run = evalkit.evaluate(
        frame, input="text", expected="label", predicted="said", confidence="sure", out=tmp_path / "r"
    )
    steps = METHOD.proven(METHOD.steps_of(METHOD.answers_of(run.trials, {"wrong": 1}, 0)), target, 0.05)
    assert steps["answers"].tolist()[-1:] == run.guarantee(target)["answered"].dropna().tolist()
    assert steps.empty == (target == 0.99)


def test_a_threshold_is_short_and_selects_the_same_answers():
    own = answers([0.5, 0.87654, 0.99991234, 0.99996789, 1.0], False)
    assert [METHOD.shortest(step, own) for step in own["confidence"]] == [0.5, 0.87, 0.99, 0.99996, 1.0]


def test_errors_and_unreadable_outputs_never_help(tmp_path):
    def faulty(n):
        return small(n) if n < 170 else {"error": "crashed"} if n < 185 else {"output": "no JSON"}

    found = planned(recorded(tmp_path, faulty))
    assert list(found.plans) == ["person", "second"]
    assert "“small” failed on 15 of 200 cases, which count as wrong answers" in found.said


def test_more_trials_and_held_out_cases_prove_nothing(tmp_path):
    found = planned(recorded(tmp_path, size=100, trials=2, case=lambda n: {"held_out": n >= 30}))
    assert found.said.startswith("Nothing can be proven: on 30 cases")


def test_the_defaults_come_from_the_suite_and_the_fees(tmp_path):
    settings = {
        "costs": {"wrong": 10, "handoff": 2, "missed": {"b": 60}},
        "gates": {"precise": {"metric": "precision", "at_least": 0.85}},
        "names": ("dear", "free"),
    }
    run = recorded(tmp_path, large, small, fees=(0.5, 0), case=lambda n: {} if n else {"expected": "b"}, **settings)
    found = run_cells("cascade", run=run.folder)
    assert list(found.plans["cascade"]) == ["free", "dear"] and "at least 85%" in found.said
    assert found.costs.loc["cascade", "mistakes"] == 60 / 200
    assert "The run's fees are in USD" in found.said and "[gates." not in found.said


def as_text(answer):
    return lambda n: {"output": json.dumps(answer(n)["output"])}


def untidy(n):
    odd = {3: {"error": "crashed"}, 4: {"output": "no JSON"}, 5: said("none", 0.99), 6: said("a", None)}
    return odd.get(n) or small(n)


def without_confidence(last):
    return lambda n: {"output": {"label": "a" if n < last else "none"}}


def quoting(answer):
    return lambda n: {"output": answer(n)["output"] | {"quote": "ticket", "urgent": "no"}}


SUITES = {
    "raw text, two trials, thresholds of their own": {
        "first": as_text(small),
        "second": as_text(large),
        "trials": 2,
        "candidates": {
            "small": {"recorded": "0.jsonl", "abstain_below": 0.99},
            "large": {"recorded": "1.jsonl", "abstain_below": 0.1},
        },
    },
    "errors and abstentions": {"first": untidy},
    "no label for a hand-off": {"output": OUTPUT | {"label": {"labels": ["a", "b"]}}},
    "no confidence": {
        "first": without_confidence(100),
        "second": without_confidence(180),
        "output": {"label": OUTPUT["label"]},
    },
    "more fields": {
        "first": quoting(small),
        "second": quoting(large),
        "output": OUTPUT | {"quote": {"type": "quote"}, "urgent": {"labels": ["yes", "no"]}},
    },
}


def follow_the_lines(found, suite, monkeypatch):
    """Does what the page says, and returns the run of the new candidate."""
    script, toml = lines_on(found.markup)
    config = (suite / "suite.toml").read_text(encoding="utf-8")
    if added := re.search(r"first add (.*?) under (\S+) in", found.said):
        config = config.replace(added[2], f"{added[2]}\n{added[1]}")
    (suite / "suite.toml").write_text(f"{config}\n{toml}", encoding="utf-8")
    monkeypatch.chdir(suite)
    exec(script, {})
    return evalkit.run(suite, candidates=["cascade"], out=suite.parent / "gated", quiet=True)


@pytest.mark.parametrize("kind", SUITES)
def test_the_printed_lines_reproduce_the_plan(tmp_path, monkeypatch, kind):
    found = planned(recorded(tmp_path, **SUITES[kind]), precision=0.85)
    gated = follow_the_lines(found, tmp_path / "suite", monkeypatch)
    trials, plan = gated.trials.query("trial == 1"), found.tickets_under["cascade"]
    assert trials["abstained"].fillna(False).tolist() == (plan["stage"] == 0).tolist()
    assert trials["passed"].tolist() == ((plan["stage"] > 0) & ~plan["wrong"]).tolist()
    assert trials["cost_usd"].tolist() == pytest.approx(plan["fees"].tolist())
    assert trials.loc[(plan["stage"] == 0).to_numpy(), "check_shape"].all()
    outcomes = gated.costs(wrong=10, handoff=2)["value"].item()
    assert outcomes + gated.trials["cost_usd"].mean() == pytest.approx(found.costs.loc["cascade", "cost"])
    assert gated.gates()["result"].tolist() == ["pass"]


def test_the_printed_lines_answer_held_out_cases_too(tmp_path, monkeypatch):
    found = planned(recorded(tmp_path, case=lambda n: {"held_out": n % 10 == 0}))
    metrics = follow_the_lines(found, tmp_path / "suite", monkeypatch).metrics().set_index("metric")
    assert metrics.loc[["completed", "passed"], "count"].tolist() == [200, 180]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"first": "smal"}, "`first` has 'smal', which is not a candidate of this run. Give one of 'small', 'large'."),
        ({"second": None}, "`second` has None"),
        ({"second": "small"}, "are both 'small'"),
        ({"precision": 90}, "write 90% as 0.9"),
        ({"precision": "90%"}, "write 90% as 0.9"),
        ({"wrong": None}, "no [costs]. Give `wrong`"),
        ({"handoff": -1}, "`handoff` is -1"),
        ({"fees": 0.1}, "`fees` is 0.1"),
        ({"fees": {"huge": 1}}, "`fees` has 'huge'"),
        ({"fees": {"large": "1,5"}}, "The fee of 'large' is '1,5'"),
        ({"run": "nowhere"}, "nowhere"),
    ],
)
def test_a_wrong_parameter_is_named(plain, parameters, message):
    with pytest.raises(evalkit.EvalkitError, match=re.escape(message)):
        run_cells("cascade", **GIVEN | {"run": plain.folder} | parameters)


def test_an_unknown_fee_is_never_taken_for_zero(tmp_path):
    run = recorded(tmp_path, fees=(0, None))
    with pytest.raises(evalkit.EvalkitError, match="no fee for 'large'"):
        planned(run)
    assert planned(run, fees={"large": 1}).costs.loc["cascade", "fees"] == 0.5


def test_a_run_that_cannot_prove_a_cascade_is_refused(plain, tmp_path):
    alone = evalkit.run(plain.suite_folder, candidates=["small"], limit=3, out=tmp_path / "alone", quiet=True)
    with pytest.raises(evalkit.EvalkitError, match="has one candidate"):
        planned(alone)
    log = alone.folder / "trials.jsonl"
    log.write_bytes(log.read_bytes().splitlines(keepends=True)[0])
    with pytest.raises(evalkit.EvalkitError, match="is incomplete"):
        planned(alone)


def test_cells_can_run_twice_and_all_again_with_another_parameter(plain):
    given = GIVEN | {"run": plain.folder}
    twice = run_cells("cascade", times=2, **given)
    assert twice.plans == planned(plain).plans and all(vars(twice)[name] == given[name] for name in given)
    for changed in ({"precision": 0.98}, {"fees": {"small": 0.3}}):
        again, fresh = run_cells("cascade", after=twice, **given | changed), planned(plain, **changed)
        assert (again.said, again.printed) == (fresh.said, fresh.printed)


def test_names_stay_text(tmp_path):
    names = "<img src=x onerror=alert(1)>", "_$5 # $10 '{x}\""
    found = planned(recorded(tmp_path, names=names), first=names[0], second=names[1])
    assert "<img" not in found.markup and f"cheapest: “{names[0]}”, then “{names[1]}”, then" in found.said
    found.ax.figure.draw_without_rendering()
    compile(found.script, "lines", "exec")


@pytest.mark.slow
def test_the_copy_from_init_writes_an_offline_page_that_answers_first(tmp_path):
    command("init", tmp_path / "demo")
    folder = tmp_path / "demo" / "notebooks"
    assert (folder / "labellers.ipynb").exists()
    page = page_under_papermill("cascade", folder, folder / "cascade.ipynb")
    assert "Which mix is cheapest? The cascade is cheapest: “keywords”, then “model”" in words(page)[:150]
    script, toml = lines_on(page)
    assert "{'keywords': 0.71, 'model': 0.58}" in script and toml.startswith("[candidates.cascade]")
    assert "model-labelled" in words(page) and "<svg" in page and "def proven" not in page
    assert not re.search(r"""(src|href)=["']?(https?:)?//""", page)
