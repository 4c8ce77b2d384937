"""Nothing unknown ever passes."""

import pytest
from confident_runs import ERROR, confident_run
from small_suites import CRASH, mine, numbered, ratio, run, save_baseline, write, wrong_on

import evalkit

NO_B = {"no_b": {"output": {"label": "b"}}}
ABSTAINING = {"label": {"labels": ["a", "b"], "abstain": "none"}}


@pytest.fixture
def gated(tmp_path):
    return lambda gate, cases=10, **settings: write(tmp_path / "suite", cases, gates={"g": gate}, **settings)


def outcome(suite, answers=None, **options):
    return mine(run(suite, answers, **options))["gates"]["g"]


def assert_inconclusive(found, why):
    assert found["result"] == "inconclusive"
    assert why in found["reason"]


@pytest.mark.parametrize("metric", ["passed", "pass@2", "pass^3", "label_match"])
@pytest.mark.parametrize(
    ("bar", "results"),
    [
        ("at_least", ["pass", "pass", "fail"]),
        ("above", ["pass", "fail", "fail"]),
        ("at_most", ["fail", "pass", "pass"]),
        ("below", ["fail", "fail", "pass"]),
    ],
)
def test_each_bar_at_under_and_over_the_figure(tmp_path, metric, bar, results):
    gates = {str(n): {"metric": metric, bar: n} for n in (0.69, 0.7, 0.71)}
    result = mine(run(write(tmp_path / "suite", 10, gates=gates, trials=3), wrong_on(1, 2, 3)))
    assert [gate["result"] for gate in result["gates"].values()] == results


@pytest.mark.parametrize(
    ("kinds", "verdict"),
    [
        ([], None),
        (["pass"], "pass"),
        (["pass", "inconclusive"], "inconclusive"),
        (["inconclusive", "fail", "pass"], "fail"),
    ],
)
def test_the_verdict_is_the_worst_gate(tmp_path, kinds, verdict):
    bars = {"pass": {"at_least": 0.5}, "fail": {"above": 0.5}, "inconclusive": {"max_drop": 0.5}}
    gates = {kind: {"metric": "passed", **bars[kind]} for kind in kinds}
    assert mine(run(write(tmp_path / "suite", 2, gates=gates), wrong_on(1)))["verdict"] == verdict


def test_a_gate_that_no_case_blocks_gives_its_reason(gated):
    assert "It misses the bar." in repr(run(gated({"metric": "passed", "above": 1.0})))


def test_a_gate_sees_the_cases_that_it_selects_and_names_those_that_block_it(gated):
    cases = [case | {"plan": "pro" if case["id"] in "123" else "free"} for case in numbered(5)]
    suite = gated({"metric": "pass^2", "where": {"plan": "pro"}, "at_least": 1.0}, cases, trials=2)
    found = outcome(suite, {2: ("a", "b"), 4: "b"})
    assert (found["result"], ratio(found["figure"]), found["blocking"]) == ("fail", (2, 3), ["2"])


@pytest.mark.parametrize(
    "gate",
    [
        {"metric": "passed", "where": {"critical": True}, "at_least": 0.0},
        {"metric": "pass^1", "where": {"grup": "x"}, "at_most": 1.0},
        {"metric": "abstention", "at_least": 0.0},
        {"metric": "unused", "at_least": 0.0},
    ],
)
def test_a_gate_on_no_case_is_inconclusive(gated, gate):
    never = {"unused": {"output": {"label": "b"}, "where": {"group": "absent"}}}
    done = run(gated(gate, output=ABSTAINING, never=never))
    assert_inconclusive(mine(done)["gates"]["g"], "selects no case")
    assert "[never.unused]: where group=absent selects no case." in done.summary()["warnings"]


@pytest.mark.parametrize(
    ("options", "why"),
    [({"trials": 1}, "needs 2 trials"), ({"limit": 9}, "only 9 of"), ({"where": {"id": "1"}}, "only 1 of")],
)
def test_too_few_trials_or_a_cut_run_is_inconclusive(gated, options, why):
    suite = gated({"metric": "pass@2", "at_least": 0.5}, trials=2)
    assert_inconclusive(outcome(suite, **options), why)
    assert outcome(suite, limit=10)["result"] == "pass"


def test_an_incomplete_run_is_inconclusive(gated):
    out = run(gated({"metric": "passed", "at_least": 0.5})).folder
    (out / "trials.jsonl").write_bytes((out / "trials.jsonl").read_bytes()[:-5])
    assert_inconclusive(mine(evalkit.load_run(out))["gates"]["g"], "incomplete")


@pytest.mark.parametrize("unknown", [CRASH, "not JSON", "B"])
@pytest.mark.parametrize(
    ("metric", "bar", "breach"), [("no_b", {"at_least": 0.9}, "b"), ("false_abstention", {"at_most": 0.1}, "none")]
)
def test_crashing_is_no_way_to_obey_a_rule(gated, unknown, metric, bar, breach):
    suite = gated({"metric": metric, **bar}, output=ABSTAINING, never=NO_B)
    assert outcome(suite, {1: unknown})["result"] == "pass"
    assert outcome(suite, {1: unknown, 2: breach, 3: breach})["result"] == "fail"
    found = outcome(suite, {1: unknown, 2: breach})
    assert_inconclusive(found, "1 errored or unreadable trial")
    assert found["blocking"] == ["1", "2"]
    assert_inconclusive(outcome(suite, otherwise=unknown), "10 errored or unreadable trials")


def test_an_error_leaves_a_check_open_and_counts_against_passed(gated):
    assert_inconclusive(outcome(gated({"metric": "shape", "at_least": 1.0}), {1: CRASH}), "depends on")
    assert outcome(gated({"metric": "passed", "at_least": 1.0}), {1: CRASH})["result"] == "fail"


def test_an_own_check_that_raises_passes_no_gate(gated):
    own = {"code": {"own": "def own(case, output): return 1 / 0"}, "checks": {"own": {"python": "own:own"}}}
    for bar in ({"at_least": 0.5}, {"at_most": 0.5}):
        assert_inconclusive(outcome(gated({"metric": "own", **bar}, **own)), "depends on")


def test_retrying_errors_never_improves_a_gate_on_completed(gated):
    suite = gated({"metric": "completed", "at_least": 1.0})
    (outage := suite.parent / "outage").touch()

    def flaky(ticket):
        if ticket == "ticket 4" and outage.exists():
            raise RuntimeError("crashed")
        return "a"

    first = run(suite, candidates={"mine": flaky})
    outage.unlink()
    retried = run(suite, candidates={"mine": flaky}, out=first.folder, retry_errors=True)
    for done in (retried, retried.score(out=suite.parent / "scored")):
        found = mine(done)["gates"]["g"]
        assert ratio(mine(done)["metrics"]["completed"]) == (10, 10)
        assert (found["result"], ratio(found["figure"]), found["blocking"]) == ("fail", (9, 10), ["4"])


@pytest.mark.parametrize(
    ("bar", "result"),
    [
        ({"at_least": 0.48}, "pass"),
        ({"at_least": 0.5}, "inconclusive"),
        ({"at_least": 0.94}, "inconclusive"),
        ({"at_least": 0.95}, "fail"),
        ({"below": 0.95}, "pass"),
        ({"below": 0.9}, "inconclusive"),
        ({"at_most": 0.48}, "fail"),
    ],
)
def test_a_confident_gate_goes_by_the_whole_interval(gated, bar, result):
    assert outcome(gated({"metric": "passed", "confident": True, **bar}), wrong_on(1, 2))["result"] == result


@pytest.mark.parametrize("metric", ["passed", "pass^2", "shape"])
def test_the_cases_that_a_confident_gate_asks_for_are_just_enough(gated, metric):
    gate = {"metric": metric, "at_least": 0.9, "confident": True}
    found = outcome(gated(gate, 10, trials=2))
    assert_inconclusive(found, "about 25 more cases")
    assert found["more_cases"] == 25
    assert [outcome(gated(gate, n, trials=2))["result"] for n in (34, 35)] == ["inconclusive", "pass"]


def test_no_number_of_cases_proves_a_rate_of_100_percent(gated):
    found = outcome(gated({"metric": "passed", "at_least": 1.0, "confident": True}))
    assert_inconclusive(found, "no likely number")
    assert found["more_cases"] is None


@pytest.mark.parametrize("metric", ["passed", "pass@2", "pass^2"])
def test_max_drop_allows_a_fall_of_exactly_that_much(gated, metric):
    suite = gated({"metric": metric, "max_drop": 0.3}, trials=2)
    baseline = save_baseline(run(suite, wrong_on(1)))
    assert outcome(suite, wrong_on(1, 2, 3, 4), baseline=baseline)["result"] == "pass"
    found = outcome(suite, wrong_on(1, 2, 3, 4, 5), baseline=baseline)
    assert (found["result"], found["figure"]["value"], found["blocking"]) == ("fail", -0.4, ["2", "3", "4", "5"])


def test_max_drop_needs_a_baseline_with_enough_trials(gated):
    suite = gated({"metric": "pass^2", "max_drop": 0.1}, trials=2)
    assert_inconclusive(outcome(suite), "no baseline")
    assert_inconclusive(outcome(suite, baseline=save_baseline(run(suite, trials=1))), "the baseline has 1")


@pytest.mark.parametrize("first", [None, {"input": "another 1"}, {"expected": ["a", "b"]}, {"critical": False}])
def test_max_drop_cannot_be_met_by_removing_changing_or_unflagging_a_case(gated, first):
    gate, cases = {"metric": "passed", "max_drop": 0.0, "where": {"critical": True}}, numbered(3, critical=True)
    baseline = save_baseline(run(gated(gate, cases)))
    edited = [cases[0] | first, *cases[1:]] if first else cases[1:]
    assert_inconclusive(outcome(gated(gate, edited), wrong_on(1), baseline=baseline), "1 case of the baseline")


def test_added_cases_neither_trip_max_drop_nor_hide_a_fall(gated):
    gate = {"metric": "passed", "max_drop": 0.2}
    baseline = save_baseline(run(gated(gate, 2)))
    assert outcome(gated(gate, 10), wrong_on(3, 4, 5), baseline=baseline)["result"] == "pass"
    assert outcome(gated(gate, 10), wrong_on(1), baseline=baseline)["result"] == "fail"


def test_a_confident_max_drop_fails_only_on_a_clear_fall(gated):
    suite = gated({"metric": "passed", "max_drop": 0.1, "confident": True}, 40)
    baseline = save_baseline(run(suite))
    results = [outcome(suite, wrong_on(*range(1, n + 1)), baseline=baseline)["result"] for n in (0, 5, 15)]
    assert results == ["pass", "inconclusive", "fail"]


@pytest.mark.parametrize("metric", ["passed", "in_scope", "pass@1", "pass^2"])
def test_errors_do_not_meet_an_upper_bar_on_a_rate_of_successes(gated, metric):
    suite = gated({"metric": metric, "at_most": 0.3}, 4, trials=2, output=ABSTAINING)
    assert_inconclusive(outcome(suite, dict.fromkeys((1, 2, 3), CRASH)), "6 errored")
    assert outcome(suite, wrong_on(1, 2, 3) | {4: CRASH})["result"] == "pass"


# Answers, amounts and `each`

RIGHT, WRONG, SILENT = ("a", 0.9), ("b", 0.9), ("none", 0.9)


def decided(folder, answers, *cases, gate, **settings):
    done = confident_run(folder, answers, *cases, gates={"g": gate}, **settings)
    return mine(done)["gates"]["g"] | {"text": repr(done), "run": done}


@pytest.mark.parametrize(
    ("metric", "figure", "blocking"), [("precision", (3, 4), ["4"]), ("coverage", (4, 8), ["5", "6", "7", "8"])]
)
@pytest.mark.parametrize(("bar", "result"), [("at_least", "pass"), ("above", "fail")])
def test_precision_and_coverage_by_hand(tmp_path, metric, figure, blocking, bar, result):
    answers = [RIGHT] * 3 + [WRONG] + [SILENT] * 2 + [("b", 0.1)] * 2
    found = decided(tmp_path, answers, gate={"metric": metric, bar: figure[0] / figure[1]}, abstain_below=0.5)
    assert (found["result"], ratio(found["figure"])) == (result, figure)
    assert found["blocking"] == (blocking if result == "fail" else [])


@pytest.mark.parametrize(
    ("answers", "gate", "why"),
    [
        ([SILENT] * 3, {"metric": "precision", "at_least": 0}, "no answer"),
        ([RIGHT] * 3 + [ERROR], {"metric": "precision", "at_least": 0.8}, "1 errored"),
        ([RIGHT] * 3 + ["junk"], {"metric": "coverage", "at_least": 0.8}, "1 errored or unreadable"),
        ([RIGHT] * 3 + [ERROR], {"metric": "coverage", "at_most": 0.8}, "1 errored"),
        ([RIGHT] * 5, {"metric": "precision", "at_least": 0.9, "confident": True}, "30 more cases"),
        ([RIGHT], {"metric": "cost_usd_per_1000", "at_most": 5}, "known fee"),
        ([RIGHT], {"metric": "p95_seconds", "at_most": 5}, "known time"),
        ([RIGHT], {"metric": "p95_seconds", "at_most": 5, "where": {"id": "9"}}, "no case"),
        ([RIGHT], {"metric": "passed", "at_least": 0, "each": "plan"}, "no case with a value of plan"),
    ],
)
def test_what_is_unknown_of_answers_and_amounts_does_not_pass(tmp_path, answers, gate, why):
    assert_inconclusive(decided(tmp_path, answers, gate=gate), why)


def test_an_error_that_could_not_matter_leaves_precision_passing(tmp_path):
    assert decided(tmp_path, [RIGHT] * 3 + [ERROR], gate={"metric": "precision", "at_least": 0.75})["result"] == "pass"


@pytest.mark.parametrize(
    ("bar", "result"),
    [({"at_most": 3}, "pass"), ({"below": 3}, "fail"), ({"at_most": 3.5, "confident": True}, "inconclusive")],
)
def test_the_cost_of_a_ticket_by_hand(tmp_path, bar, result):
    gate, prices = {"metric": "cost_per_ticket", **bar}, {"wrong": 5, "handoff": 2}
    found = decided(tmp_path, [RIGHT, WRONG, SILENT, ERROR], gate=gate, costs=prices, trials=2)
    assert (found["result"], found["figure"]["value"]) == (result, 3)
    if result == "fail":
        assert "Wanted cost_per_ticket below 3, found 3 (" in found["text"] and found["blocking"] == ["2", "4"]


def used(seconds, fee):
    return {"label": "a", "confidence": 1, "seconds": seconds, "cost_usd": fee}


@pytest.mark.parametrize(
    ("metric", "column", "value", "words"),
    [("p95_seconds", "seconds_p95", 20, "20 s"), ("cost_usd_per_1000", "cost_usd_per_1000", 11, "$11.00")],
)
def test_fees_and_latency_by_hand(tmp_path, metric, column, value, words):
    answers = [used(n, n / 1000) for n in range(1, 22)]
    found = decided(tmp_path / "at", answers, gate={"metric": metric, "at_most": value})
    assert (found["result"], found["figure"]["value"]) == ("pass", value)
    assert found["run"].usage()[column][0] == pytest.approx(value)
    found = decided(tmp_path / "below", answers, gate={"metric": metric, "below": value})
    assert found["result"] == "fail" and f"found {words}." in found["text"] and "21" in found["blocking"]
    one_unknown = decided(tmp_path / "gap", [*answers, RIGHT], gate={"metric": metric, "at_most": 100})
    assert_inconclusive(one_unknown, "not every call")


@pytest.mark.parametrize("metric", ["p95_seconds", "cost_usd_per_1000"])
def test_quick_and_free_errors_do_not_pass_for_speed_or_thrift(tmp_path, metric):
    answers = [used(9, 0.009)] + [ERROR | {"seconds": 0.1}] * 30
    assert_inconclusive(decided(tmp_path, answers, gate={"metric": metric, "at_most": 1}), "30 errored trials")


def test_each_names_the_labels_that_block_it_worst_first(tmp_path):
    references = list("aaaabbcc")
    answers = [(label, 1) for label in "aaaabaaa"]
    gate = {"metric": "passed", "each": "expected.label", "at_least": 0.6}
    found = decided(tmp_path / "fails", answers, references, gate=gate)
    assert (found["result"], found["blocking_values"], found["blocking"]) == ("fail", ["c", "b"], ["6", "7", "8"])
    assert ratio(found["figure"]) == (0, 2)
    assert "for each expected.label" in found["text"] and "does not pass for c, b." in found["text"]
    found = decided(tmp_path / "passes", answers, references, gate=gate | {"where": {"id": list("12345")}})
    assert (found["result"], found["blocking_values"]) == ("pass", [])


def test_each_leaves_out_values_that_its_metric_does_not_cover(tmp_path):
    gate = {"metric": "in_scope", "each": "expected.label", "at_least": 1}
    assert decided(tmp_path, [RIGHT, WRONG], ["a", "none"], gate=gate)["result"] == "pass"


def test_each_counts_held_out_cases_and_names_none(tmp_path):
    extras = [{"customer": "open"}, {"customer": "secret", "held_out": True}]
    gate = {"metric": "passed", "each": "customer", "at_least": 1}
    found = decided(tmp_path, [RIGHT, WRONG], None, extras, gate=gate)
    assert (found["result"], found["blocking_held_out"]) == ("fail", 1)
    assert "1 held out" in found["reason"] and "secret" not in str(found["run"].summary())


def test_each_holds_a_drop_for_every_value(tmp_path):
    cases = [case | {"group": "x" if n else "y"} for n, case in enumerate(numbered(10))]
    gates = {"g": {"metric": "passed", "each": "group", "max_drop": 0.2}}
    suite = write(tmp_path / "suite", cases, gates=gates)
    baseline = save_baseline(run(suite))
    write(suite, [*cases, numbered(11, group="new")[-1]], gates=gates)
    found = outcome(suite, wrong_on(1), baseline=baseline)
    assert (found["result"], found["blocking_values"]) == ("fail", ["y"])


@pytest.mark.parametrize("name", ["precision", "p95_seconds"])
def test_a_rule_of_the_same_name_keeps_its_meaning(gated, name):
    found = outcome(gated({"metric": name, "at_least": 0.95}, never={name: NO_B["no_b"]}), wrong_on(1))
    assert (found["rule"], ratio(found["figure"])) == (f"{name} at least 95%", (9, 10))


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        ({"metric": "cost_per_ticket", "at_most": 2}, "needs prices"),
        ({"metric": "p95_seconds", "at_least": 2}, "Use at_most"),
        ({"metric": "p95_seconds", "at_most": 2, "confident": True}, "no interval"),
        ({"metric": "p95_seconds", "max_drop": 0.1}, "Use at_most"),
        ({"metric": "precision", "at_least": 95}, "Write 90% as"),
    ],
)
def test_a_gate_that_cannot_be_meant_is_refused(gated, gate, words):
    with pytest.raises(evalkit.EvalkitError, match=words):
        run(gated(gate))


@pytest.mark.parametrize(
    ("gate", "reason"),
    [
        ({"metric": "passed", "at_least": 0.9}, "found 3/4 · 75% (30–95), wanted at least 90%: it misses the bar"),
        ({"metric": "cost_per_ticket", "below": 1}, "found 1.25, wanted below 1: it misses the bar"),
        (
            {"metric": "passed", "each": "id", "above": 0},
            "found 0/1 · 0% (0–79), wanted above 0%: it does not pass for 4",
        ),
    ],
)
def test_a_failed_gates_reason_gives_its_figure_and_bar(tmp_path, gate, reason):
    found = decided(tmp_path, [RIGHT] * 3 + [WRONG], gate=gate, costs={"wrong": 5, "handoff": 2})
    assert found["run"].gates()["reason"].tolist() == [reason]


def test_a_failed_drops_reason_gives_the_fall(gated):
    suite = gated({"metric": "passed", "max_drop": 0.1})
    found = outcome(suite, wrong_on(1, 2), baseline=save_baseline(run(suite)))
    assert found["reason"].startswith("found a fall of 20 points on 10 cases, wanted a fall of at most 10 points")
