"""Is B better than A?"""

import re
import shutil

import pytest
from bs4 import BeautifulSoup
from chat_server import ChatServer
from pytest import approx
from small_suites import CRASH, mine, numbered, run, save_baseline, scripted, write, wrong_on

import evalkit
from evalkit import show


def pair(tmp_path, a, b, cases=10, **settings):
    return run(write(tmp_path / "suite", cases, **settings), candidates={"a": scripted(a), "b": scripted(b)})


def test_five_fixed_is_better_and_the_reverse_is_worse(tmp_path):
    both = pair(tmp_path, wrong_on(1, 2, 3, 4, 5), {})
    better, worse = evalkit.compare(both), evalkit.compare(both, candidate_a="b")
    found = better.summary()
    assert [found[key] for key in ("cases", "difference", "low", "high")] == approx([10, 0.5, 0.0545, 0.7788], abs=1e-3)
    assert [found[key] for key in ("verdict", "fixed", "broken", "shifted")] == ["better", list("12345"), [], []]
    assert repr(better) == "b against a: 5 fixed, 0 broken: better by 50 points (5 to 78)."
    assert repr(worse) == "a against b: 0 fixed, 5 broken: worse by 50 points (5 to 78)."


def test_too_few_cases_says_how_many_would_do(tmp_path):
    def two_in_ten(cases):
        return evalkit.compare(pair(tmp_path, wrong_on(*range(1, cases // 5 + 1)), {}, cases))

    needed = two_in_ten(10).summary()["cases_needed"]
    assert f"too few cases to tell; about {needed} would settle a gap this size" in repr(two_in_ten(10))
    assert 20 < needed <= 25
    assert [two_in_ten(n).summary()["verdict"] for n in (20, 25)] == ["inconclusive", "better"]


def test_the_same_results_are_equivalent_only_on_enough_cases(tmp_path):
    few, many = pair(tmp_path, {}, {}, 100), pair(tmp_path, {}, {}, 140)
    assert evalkit.compare(few).summary()["verdict"] == "inconclusive"
    assert evalkit.compare(few, margin=0.05).summary()["verdict"] == "equivalent"
    assert "the same to within 2 points" in repr(evalkit.compare(many))


@pytest.mark.parametrize("margin", [-0.1, 2, float("nan")])
def test_a_margin_is_a_fraction(tmp_path, margin):
    with pytest.raises(evalkit.EvalkitError, match=r"0\.02 for 2 points"):
        evalkit.compare(pair(tmp_path, {}, {}), margin=margin)


def test_changes_put_broken_cases_first_and_critical_ones_on_top(tmp_path):
    cases = [case | {"critical": case["id"] in "14"} for case in numbered(5)]
    both = pair(tmp_path, {1: "b", 5: ("a", "b")}, {2: ("a", "b"), 3: "b", 4: CRASH, 5: ("b", "a")}, cases, trials=2)
    changes = evalkit.compare(both).changes()
    assert changes["id"].tolist() == ["4", "3", "2", "1"]
    assert changes["change"].tolist() == ["broken", "broken", "shifted", "fixed"]
    assert changes.loc[2, ["ticket", "outputs_a", "outputs_b"]].tolist() == ["ticket 2", ["a", "a"], ["a", "b"]]
    assert "crashed" in changes.loc[0, "outputs_b"][0]


def test_cases_are_paired_by_id_and_the_rest_are_listed(tmp_path):
    one, two, three, four, five, six = numbered(6)
    a = run(write(tmp_path / "suite", [one, two, three, four, five]), wrong_on(1, 3, 5))
    edited = [six, four | {"input": "new 4"}, three | {"expected": "b"}, two | {"rationale": "Why."}, one]
    b = run(write(tmp_path / "suite", edited), trials=3)
    found = evalkit.compare(a, b.folder).summary()
    assert (found["cases"], found["difference"], found["fixed"]) == (2, 0.5, ["1"])
    assert (found["added"], found["removed"], found["changed"]) == (["6"], ["5"], ["4", "3"])
    assert "k was 1, is 3" in found["changes"]


@pytest.mark.parametrize(("edit", "why"), [({"id": "x"}, "no id is in both"), ({"expected": "b"}, "another input")])
def test_no_case_in_common_is_an_error(tmp_path, edit, why):
    a, b = run(write(tmp_path / "a", 1)), run(write(tmp_path / "b", numbered(1, **edit)))
    with pytest.raises(evalkit.EvalkitError, match=f"no case in common: .*{why}"):
        evalkit.compare(a, b)


def test_either_side_may_be_a_baseline_file(tmp_path):
    suite = write(tmp_path / "suite", 10)
    a, b = run(suite, wrong_on(1, 2)), run(suite, wrong_on(3))
    wanted = evalkit.compare(a, b).summary()
    for sides in [(save_baseline(a), b), (a, save_baseline(b)), (save_baseline(a), save_baseline(b))]:
        assert evalkit.compare(*sides).summary() == wanted
        assert evalkit.compare(*sides).changes()["id"].tolist() == ["3", "1", "2"]


def test_candidates_are_chosen_only_where_there_is_no_doubt(tmp_path):
    suite = write(tmp_path / "suite", 2)
    three, one = run(suite, candidates={name: scripted() for name in ("x", "mine", "z")}), run(suite)

    def sides(*runs, **names):
        found = evalkit.compare(*runs, **names).summary()
        return found["a"], found["b"]

    assert sides(three, one) == sides(one, three) == ("mine", "mine")
    assert sides(three, three, candidate_b="z") == ("z", "z")
    assert sides(three, one, candidate_a="x") == ("x", "mine")
    for runs, names, said in [
        ([three], {}, "Name two"),
        ([three], {"candidate_a": "x"}, "Name two"),
        ([one], {}, "second run"),
        ([three, three], {}, "Name one with `candidate_a=`"),
        ([three, one], {"candidate_a": "mien"}, 'Did you mean "mine"'),
        ([save_baseline(one), one], {"candidate_a": "x"}, "not one of mine"),
        ([tmp_path / "baseline.json", one], {}, "does not exist.*baseline file"),
    ]:
        with pytest.raises(evalkit.EvalkitError, match=said):
            sides(*runs, **names)


def test_an_incomplete_run_is_not_compared(tmp_path):
    out = pair(tmp_path, {}, {}).folder
    (out / "trials.jsonl").write_bytes((out / "trials.jsonl").read_bytes()[:-1])
    with pytest.raises(evalkit.EvalkitError, match="resume=True"):
        evalkit.compare(out)
    assert mine(evalkit.load_run(out), "b")["against_first"] is None


def test_differences_by_slice_use_the_slices_of_the_summary(tmp_path):
    cases = [case | {"group": group} for case, group in zip(numbered(4), "xXyy", strict=True)]
    both = pair(tmp_path, wrong_on(1), wrong_on(3, 4), cases)
    rows = evalkit.compare(both).differences().query("kind == 'slice'").set_index("name")
    assert rows["difference"].to_dict() == {"group=x": 0.5, "group=y": -1}


def test_by_check_errors_do_not_flatter_and_more_false_abstentions_are_worse(tmp_path):
    fields = {"label": {"labels": ["a", "b"], "abstain": "none"}}
    both = pair(tmp_path, {}, dict.fromkeys(range(1, 9), "none") | {9: CRASH}, output=fields)
    rows = evalkit.compare(both).differences().set_index("name").to_dict("index")
    assert (rows["shape"]["count_b"], rows["shape"]["of_b"]) == (9, 10)
    assert (rows["false_abstention"]["difference"], rows["false_abstention"]["verdict"]) == (0.8, "worse")
    assert rows["label_match"]["verdict"] == "worse"


def test_each_of_several_candidates_meets_the_first_with_a_wider_interval(tmp_path):
    from scipy.stats import norm

    candidates = {"first": scripted(wrong_on(1, 2, 3, 4, 5)), "x": scripted(), "y": scripted(), "z": scripted()}
    done = run(write(tmp_path / "suite", 10), candidates=candidates)
    alone, among = (
        evalkit.compare(done, candidate_a="first", candidate_b="z").summary(),
        mine(done, "z")["against_first"],
    )
    widening = (among["high"] - among["low"]) / (alone["high"] - alone["low"])
    assert widening == approx(norm.ppf(1 - 0.025 / 3) / norm.ppf(0.975))
    assert (alone["verdict"], among["verdict"]) == ("better", "inconclusive")
    assert mine(done, "first")["against_first"] is None


def text_of(view):
    return " ".join(BeautifulSoup(view.data, "html.parser").select_one(".ek").get_text(" ").split())


def banners(comparison):
    page = BeautifulSoup(show.answer(comparison).data, "html.parser")
    return [(banner["class"][-1], banner.get_text()) for banner in page.select(".banner:not(.caution)")]


@pytest.fixture(scope="module")
def with_and_without_threshold(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routing")
    copy = shutil.copytree(show.example("routing"), folder / "copy")
    toml = copy / "suite.toml"
    toml.write_text(toml.read_text(encoding="utf-8").replace("abstain_below =", "# "), encoding="utf-8")
    a = evalkit.run(show.example("routing"), out=folder / "a", quiet=True)
    return a, evalkit.run(copy, out=folder / "b", quiet=True)


@pytest.mark.thorough
def test_a_higher_pass_rate_that_fails_gates_leads_with_the_gates_and_is_not_green(with_and_without_threshold):
    comparison = evalkit.compare(*with_and_without_threshold)
    gates, cost, precision, hand_offs, pass_rate, settings = repr(comparison).splitlines()
    assert gates == "naive-bayes (B) fails 2 gates that naive-bayes (A) passes (precise, cheaper_than_people)."
    assert "costs 3.53 against 1.4" in cost and "2.5 times as much" in cost
    assert "down from 100% (93–100) to 82% (75–87)" in precision
    assert "answers 18% of tickets wrongly and hands 2% to a person" in hand_offs and "0% and 70%" in hand_offs
    assert "better by 42 points" in pass_rate
    assert settings == "Settings that differ: abstain_below is 0.966 in A and unset in B."
    assert [tone for tone, _ in banners(comparison)] == ["fail", "fail", "fail", "none", "none"]
    assert banners(comparison)[0][1] == "naive-bayes (B) fails 2 gates that naive-bayes (A) passes."
    assert "Trials answered wrongly 0/178 · 0% (0–2) 32/178 · 18%" in text_of(show.answer(comparison))


def test_a_lower_pass_rate_that_passes_the_gates_is_not_red(with_and_without_threshold):
    comparison = evalkit.compare(*reversed(with_and_without_threshold))
    assert "passes all 3 gates, and naive-bayes (A) fails 2" in repr(comparison).splitlines()[0]
    assert [tone for tone, _ in banners(comparison)] == ["pass", "pass", "pass", "none", "none"]


@pytest.mark.parametrize(
    ("bar_a", "wrong_a", "bar_b", "wrong_b", "tone", "said"),
    [
        (0.9, (), 0.9, (), "none", "Both pass the gate."),
        (0.9, (1, 2), 0.9, (1, 2), "fail", "mine (B) fails 1 gate that mine (A) fails too."),
        (0.9, (1, 2), 0.5, (1, 2), "inconclusive", "mine (B) passes the gate, but mine (A) was held to other rules."),
        (0.5, (1, 2), 0.9, (1, 2), "fail", "mine (B) fails 1 gate."),
        (0.9, (), None, (1, 2), "inconclusive", "mine (A) has gates, and nothing shows that mine (B) passes them."),
    ],
)
def test_a_gate_is_won_or_lost_only_under_the_same_rule(tmp_path, bar_a, wrong_a, bar_b, wrong_b, tone, said):
    def gated(bar, wrong):
        gates = {"g": {"metric": "passed", "at_least": bar}} if bar else {}
        return run(write(tmp_path / "suite", 10, gates=gates), wrong_on(*wrong))

    assert banners(evalkit.compare(gated(bar_a, wrong_a), gated(bar_b, wrong_b)))[0] == (tone, said)


def test_cases_that_are_left_out_are_in_the_headline_with_their_failures(tmp_path):
    a = run(write(tmp_path / "suite", 200))
    renamed = [case | {"expected": "b"} if int(case["id"]) <= 40 else case for case in numbered(200)]
    b = run(write(tmp_path / "suite", renamed), baseline=save_baseline(a))
    said = "40 of 200 cases are left out of the comparison (40 changed in input or reference)"
    comparison = evalkit.compare(a, b)
    assert repr(comparison).splitlines()[0] == f"{said}. mine (B) fails 40 of them."
    assert banners(comparison)[0] == ("inconclusive", f"{said}. mine (B) fails 40 of them.")
    assert f"no change on any of 160 cases. {said}." in repr(b)


def test_shifted_cases_have_a_direction(tmp_path):
    half = ("a", "b")
    comparison = evalkit.compare(pair(tmp_path, {1: half, 2: half, 4: "b"}, {3: half}, trials=2))
    assert "1 fixed, 0 broken, 3 shifted (2 up, 1 down)" in repr(comparison)
    listed = text_of(show.moved_cases(comparison))
    assert (listed.count("shifted up"), listed.count("shifted down")) == (2, 1)


def test_every_setting_that_differs_is_listed(tmp_path):
    def asked(server, prompt, **keys):
        candidate = {"api": "openai", "model": "m", "base_url": server.url, "prompt": "prompt.md", **keys}
        suite = write(tmp_path / "suite", 1, candidates={"mine": candidate})
        (suite / "prompt.md").write_text(prompt, encoding="utf-8")
        return run(suite, candidates=None)

    with ChatServer() as server:
        a = asked(server, "Be brief.", params={"temperature": 0})
        b = asked(server, "Be kind.", params={"temperature": 0.7, "seed": 1}, retries=1)
    said = "params.seed was unset, is 1; params.temperature was 0, is 0.7; "
    said += "the prompt's text changed; retries was 3, is 1"
    comparison = evalkit.compare(a, b)
    for shown in (repr(comparison), text_of(show.answer(comparison))):
        assert "params.seed is unset in A and 1 in B; params.temperature is 0 in A and 0.7 in B; " in shown
        assert "the prompt's text; retries is 3 in A and 1 in B." in shown
    assert evalkit.history(tmp_path)[["model", "changed"]].iloc[-1].tolist() == [mine(b)["model"], said]


def test_a_merge_of_labels_is_credited_to_neither_side_and_the_comparison_says_so(tmp_path):
    a = run(write(tmp_path / "suite", 4, output={"label": {"labels": ["a", "b", "c"]}}), wrong_on(1, 2))
    merged = {"label": {"labels": ["a", "c"], "aliases": {"b": "a"}}}
    b = run(write(tmp_path / "suite", 4, output=merged), wrong_on(1, 2))
    for sides, older in (((a, b), "A"), ((b, a), "B")):
        comparison = evalkit.compare(*sides)
        assert (comparison.summary()["cases"], comparison.summary()["difference"]) == (4, 0)
        assert f"{older} was scored again" in repr(comparison)
        assert f"{older} was scored again" in text_of(show.answer(comparison))
    assert evalkit.compare(save_baseline(a), b).summary()["fixed"] == []


@pytest.mark.slow
def test_among_many_groups_the_page_keeps_the_largest_gains_and_falls_and_drops_the_zeros(tmp_path):
    cases = [case | {"group": f"team-{case['id']}."} for case in numbered(60)]
    both = pair(tmp_path, wrong_on(59, 60), wrong_on(*range(1, 31)), cases)
    page = BeautifulSoup(evalkit.compare(both).report(tmp_path / "page").read_text(encoding="utf-8"), "html.parser")
    said = page.get_text(" ")
    assert "The pass rate fell in 30 and rose in 2 of 60 groups." in said
    groups = {int(number) for number in re.findall(r"group=team-(\d+)\.", page.get_text())}
    assert groups >= {59, 60} and len(groups) == 14 and not groups & set(range(31, 59))


def test_in_a_plain_suite_hand_offs_come_first_only_if_more_passes_came_with_more_wrong_answers(tmp_path):
    fields = {"label": {"labels": ["a", "b"], "abstain": "none"}}
    cautious = dict.fromkeys(range(1, 9), "none")
    bold = evalkit.compare(pair(tmp_path, cautious, wrong_on(1), output=fields))
    assert "b answers 10% of tickets wrongly and hands 0% to a person. For a that is 0% and 80%." in repr(bold)
    assert "not by the pass rate alone" in text_of(show.answer(bold))
    simply_better = evalkit.compare(pair(tmp_path, cautious, {}, output=fields))
    assert repr(simply_better).startswith("b against a: 8 fixed, 0 broken: better")


def test_a_run_of_part_of_the_suite_decides_no_gate_and_the_comparison_says_why(tmp_path):
    suite = write(tmp_path / "suite", 4, gates={"g": {"metric": "passed", "at_least": 0.5}})
    both = run(suite, candidates={"a": scripted(), "b": scripted()}, limit=2)
    assert banners(evalkit.compare(both))[0] == (
        "none",
        "No gate is decided for b, since the run has only 2 of the suite's 4 cases.",
    )


@pytest.mark.parametrize(
    ("instead", "forward", "backward"), [("a", "better", "worse"), (CRASH, "inconclusive", "inconclusive")]
)
def test_crashing_is_no_way_to_have_fewer_false_abstentions(tmp_path, instead, forward, backward):
    fields = {"label": {"labels": ["a", "b"], "abstain": "none"}}
    both = pair(tmp_path, dict.fromkeys(range(1, 9), "none"), dict.fromkeys(range(1, 9), instead), output=fields)
    for first, verdict in (("a", forward), ("b", backward)):
        comparison = evalkit.compare(both, candidate_a=first)
        assert comparison.differences().set_index("name").loc["false_abstention", "verdict"] == verdict
        said = text_of(show.answer(comparison))
        assert (f"is {verdict} on false abstentions (fewer is better)" in said) == (instead == "a")


def test_crashing_on_the_hard_tickets_is_not_shown_as_a_gain_in_precision(tmp_path):
    fields = {"label": {"labels": ["a", "b"], "abstain": "none"}}
    hard = range(1, 21)
    comparison = evalkit.compare(pair(tmp_path, wrong_on(*hard), dict.fromkeys(hard, CRASH), 40, output=fields))
    assert "Another 50% end in an error, against 0%." in repr(comparison)
    assert "pass" not in [tone for tone, _ in banners(comparison)]
