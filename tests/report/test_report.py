"""What the report says, and the files that come with it."""

import csv
import json
import re
import shutil
import sys
import tempfile

import numpy as np
import pytest
from bs4 import BeautifulSoup
from chat_server import ChatServer, error, openai
from reports import TICKETS, hostile_run, links, own_copy, words
from small_suites import CRASH, numbered, scripted, write, wrong_on
from small_suites import run as run_small

import evalkit
from evalkit import show
from evalkit.core.load.config import Gate
from evalkit.core.score.judges import kappa_interval
from evalkit.core.store.files import write_atomically
from evalkit.errors import writing
from evalkit.report.gate_wording import requirement
from evalkit.report.links import link_cases
from evalkit.report.spreadsheets import write_tables

pytestmark = pytest.mark.thorough


def example(name, folder, **options):
    return evalkit.run(show.example(name), out=folder / "run", quiet=True, **options)


def table(run, name):
    with (run.folder / "tables" / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    """From the user's own notebook, on a machine with all that has got in a kernel's way."""
    folder = tmp_path_factory.mktemp("{braces} and spaces")
    run = example("tickets", folder, note="First try")
    (kernel := folder / "kernels" / "python3").mkdir(parents=True)
    spec = {"argv": [sys.executable, "-c", "raise SystemExit(1)"], "display_name": "Other", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    (folder / "pandas.py").write_text("raise RuntimeError('not pandas')")
    (temporary := folder / ("long" * 30)).mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(folder))
        patch.setenv("TMPDIR", str(temporary))
        patch.setattr(tempfile, "tempdir", None)
        patch.chdir(folder)
        return run, run.report(notebook=own_copy(folder / "mine.ipynb")).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return hostile_run(tmp_path_factory.mktemp("hostile"))


@pytest.mark.slow
def test_the_headline_counts_the_error(tickets):
    first_screen = words(tickets[1]).partition("Contents")[0]
    assert "First try" in first_screen
    assert "conservative-v2 passes the most trials: 8/10 · 80% (49–94)" in first_screen
    assert "did not pass 2 trials: 1 with an error, 1 with a wrong label" in first_screen
    assert "conservative-v2 ranks first. Its lead over keyword-v1 is more than chance." in first_screen
    assert "rests on only 5 cases on which the two differ" in first_screen
    assert words(tickets[1]).count("95% interval") == first_screen.count("95% interval") == 1
    assert "8/9" not in first_screen


@pytest.mark.slow
def test_eight_of_nine_stands_only_among_the_checks(tickets):
    page = BeautifulSoup(tickets[1], "html.parser")
    assert [found.find_previous("h2").text for found in page(string=lambda text: "8/9 " in text)] == [
        "Check pass rates"
    ]


@pytest.mark.slow
def test_the_two_named_charts_follow_the_verdict_and_the_contents_list_every_section(tickets):
    page = BeautifulSoup(tickets[1], "html.parser")
    headings = page("h2")
    titles = [heading.text for heading in headings]
    assert titles[:2] == ["Check pass rates", "Abstention accuracy"]
    assert "8/10 · 80% (49–94)" in headings[0].find_next("svg").text
    assert "false abstentions" in headings[1].find_next("svg").text
    assert [link.text for link in page.nav("a")] == titles
    assert [page.find(id=link["href"][1:]).h2 for link in page.nav("a")] == headings
    assert "pass@1" not in words(tickets[1])


@pytest.mark.slow
def test_a_cell_of_the_user_s_own_is_on_the_page(tickets):
    section = words(tickets[1]).rpartition("A question of mine")[2]
    assert "Printed <b>by me</b>" in section
    assert section.index("A chart of mine") < section.index("calls of mine candidate conservative-v2 10")
    assert "groupby" not in tickets[1] and "Axes" not in section


@pytest.mark.slow
def test_a_section_with_nothing_to_say_is_absent_and_no_code_shows(tickets):
    said = words(tickets[1])
    assert "Abstention accuracy" in said and "No case is held out" in said
    for absent in (
        "What do the judges say?",
        "does it always?",
        "threshold",
        "import ",
        "show.",
        "papermill",
        "Warning",
    ):
        assert absent not in said


@pytest.mark.slow
def test_each_section_answers_first_and_only_those_for_the_decision_are_open(tickets):
    sections = BeautifulSoup(tickets[1], "html.parser").select(".section")
    shipped = [section for section in sections if section.h2.text != "A question of mine"]
    assert [section.h2.find_next_sibling()["class"] for section in shipped] == [["finding"]] * len(shipped)
    assert [
        section.h2.text for section in shipped if section.name != "details" and "one-line" not in section["class"]
    ] == [
        "Check pass rates",
        "Abstention accuracy",
        "Which labels does it get right?",
        "Which tickets fail?",
    ]
    checks = shipped[0]
    assert "Every candidate always passes “well formed (shape)”" in words(str(checks.select_one(".finding")))
    assert "shape" not in checks.svg.text and "gave an output" in checks.svg.text


@pytest.mark.slow
def test_the_confusion_matrix_keeps_errors(tickets):
    assert "technical (error) 1 trial c6" in words(show.confusions(tickets[0]))
    errors = [row for row in table(tickets[0], "confusions") if row["answer"] == "(error)"]
    assert [(row["reference"], row["trials"]) for row in errors] == [("technical", "1")] * 2


@pytest.mark.slow
def test_the_tables_are_saved(tickets):
    run = tickets[0]
    assert len(table(run, "trials")) == 20
    assert [row["id"] for row in table(run, "failures") if row["candidate"] == "conservative-v2"] == ["c3", "c6"]
    rates = {
        (r["label"], r["metric"]): (r["count"], r["of"]) for r in table(run, "labels") if r["candidate"] == "keyword-v1"
    }
    assert (rates["billing", "precision"], rates["technical", "recall"]) == (("1", "2"), ("2", "3"))
    assert (
        json.loads((run.folder / "report.ipynb").read_text(encoding="utf-8"))["metadata"]["papermill"]["exception"]
        is None
    )


def test_the_first_screen_names_what_blocks_the_release(tmp_path):
    run = example(
        "triage", tmp_path, candidates="unsteady-simulation", baseline=show.example("triage") / "baseline.json"
    )
    said = words(show.verdict(run))
    assert "not fit to ship: it fails 4 of 7 gates, and this run cannot decide 1 more." in said
    assert "✗All critical cases must be right in all 3 tries, but it gets 9/16 · 56% (33–77). 7 tickets count" in said
    assert "✗At least 90% of trials must pass, but it gets 140/180 · 78% (69–85). 27 tickets count against it." in said
    assert "?All outputs must keep to the rule “never give urgent as the urgency on cases whose group is" in said
    assert "critical=true" not in said
    assert "my account has been hacked pls help" in said
    assert "against the baseline (rules): 0 fixed, 1 broken, 22 shifted" in said and "worse by 16 points" in said
    assert "rep-35, rep-36" in said
    assert "can pass 92% of cases, but always passes 55%" in words(show.can_and_always(run))
    assert "22 cases passed on some tries" in words(show.unsteady_cases(run))
    assert "124/180 · 69%" in words(show.judges(run))


@pytest.mark.slow
def test_no_tickets_leaves_no_text_in_any_derived_file(hostile):
    assert "zebra" in hostile.report().read_text(encoding="utf-8")
    formulas = [row for row in table(hostile, "trials") if row["id"] == "formula"]
    assert {row["ticket"] for row in formulas} == {"'" + TICKETS["formula"]}
    for name in ("trials", "failures", "labels", "confusions", "slices", "cases"):
        assert not [cell for row in table(hostile, name) for cell in row.values() if cell.startswith(("=", "@", "+"))]
    derived = [path for path in hostile.folder.rglob("*.*") if path.suffix != ".jsonl"]
    assert not [path.name for path in derived for word in (b"okapi", b"secret-id") if word in path.read_bytes()]

    page = hostile.report(tickets=False).read_text(encoding="utf-8")
    assert "output_tokens" in table(hostile, "usage")[0]
    assert "plain-1" in page and "left out of this copy" in page
    assert not [path.name for path in derived if b"zebra" in path.read_bytes()]


def test_held_out_cases_are_counted_and_shown_only_on_request(hostile):
    assert "only the 66 open cases of 67" in words(show.confusions(hostile))
    assert "not held out held out" in words(show.side_by_side(hostile))
    assert "4 more failed trials on held-out cases cannot be shown" in words(show.failures(hostile))
    revealed = evalkit.load_run(hostile.folder, reveal=True)
    assert "okapi" in show.failures(revealed).data
    assert "Held-out cases are revealed" in words(show.verdict(revealed))


def test_a_long_list_of_failures_says_where_the_rest_are(tmp_path):
    rows = [{"ticket": f"{n} " + "é" * (200_000 if n < 40 else 1), "label": "a"} for n in range(2500)]
    view = show.failures(run_small(write(tmp_path / "suite", rows), otherwise="b"))
    assert len(view.data.encode()) < 4_100_000
    assert "2,500 trials did not pass" in words(view) and "All are in tables/failures.csv" in words(view)


@pytest.mark.slow
def test_a_run_stopped_before_any_trial_still_has_every_view(tmp_path):
    run = example("triage", tmp_path)
    for name in ("trials", "verdicts"):
        (run.folder / f"{name}.jsonl").write_text("")
    said = words(evalkit.load_run(run.folder).report().read_text(encoding="utf-8"))
    assert "The run is incomplete, so it can pass no gate" in said and "180 trials: all never made" in said


def test_a_model_s_usage_and_failures_are_told_apart(tmp_path):
    replies = {
        "cut": [openai('{"lab', finish="length")],
        "fenced": [openai('```json\n{"label": "billing"}\n```')],
        "busy": [error(429, headers={"retry-after-ms": 20}), openai()],
        "down": [error(500, headers={"retry-after-ms": 1})] * 4,
    }
    with ChatServer() as server:
        server.reply = lambda request: replies[request.ticket].pop(0)
        model = {"api": "openai", "model": "m", "base_url": server.url, "retries": 1}
        model["price"] = {"input": 1.0, "output": 10.0}
        cases = [{"ticket": ticket, "label": "billing"} for ticket in replies]
        write(tmp_path, cases, output={"label": {}}, candidates={"m": model})
        evalkit.run(tmp_path, out=tmp_path / "run", quiet=True)
        run = evalkit.run(tmp_path, out=tmp_path / "run", retry_errors=True, quiet=True)
    errors = words(show.errors(run))
    assert "m 1 trial: bad JSON 1 trial: cut off 1 trial: server 4 calls: server 1 call: rate limit" in errors
    assert '"lenient", 1 more output of m would have been read' in errors
    usage = words(show.time_and_cost(run))
    assert "served-1 8 4" in usage and "3,000 300 $0.006 $1.50" in usage
    assert "1 trial ended in an error, then got another call with --retry-errors" in words(show.verdict(run))


@pytest.mark.slow
def test_a_comparison_opens_in_plain_words_with_broken_cases_first(tickets, tmp_path):
    comparison = evalkit.compare(tickets[0], candidate_a="conservative-v2", candidate_b="keyword-v1")
    said = words(comparison.report(tmp_path).read_text(encoding="utf-8"))
    assert "Is keyword-v1 better than conservative-v2?" in said
    assert "0 fixed, 5 broken: worse by 50 points (5 to 78)" in said
    assert "d3 development broken Can you recommend a good place for lunch" in said
    assert "lunch" not in show.moved_cases(comparison, tickets=False).data


def test_more_false_abstentions_are_worse(tmp_path):
    candidates = {"bold": lambda _: {"label": "billing"}, "shy": lambda _: {"label": "abstain", "evidence": None}}
    comparison = evalkit.compare(example("tickets", tmp_path, candidates=candidates))
    assert re.search(r"false_abstention \+100 \(.*?\) (\w+)", words(show.differences(comparison)))[1] == "worse"


@pytest.mark.slow
def test_a_comparison_shows_the_prompts_diff_and_takes_a_baseline(tmp_path):
    suite = shutil.copytree(show.example("tickets"), tmp_path / "suite")
    with ChatServer() as server:
        toml = (suite / "suite.toml").read_text(encoding="utf-8").replace("http://127.0.0.1:8000/v1", server.url)
        (suite / "suite.toml").write_text(toml, encoding="utf-8")
        for name in ("brief", "<kind>"):
            (suite / "prompt.md").write_text(f"Classify.\nBe {name}.\n")
            evalkit.run(suite, candidates="local-model", out=tmp_path / name.strip("<>"), quiet=True)
    comparison = evalkit.compare(tmp_path / "brief", tmp_path / "kind")
    diff = BeautifulSoup(show.prompt_diff(comparison).data, "html.parser")
    assert (diff.find("del").text, diff.ins.text) == ("-Be brief.", "+Be <kind>.")
    assert "10,000 1,000" in words(show.cost_and_latency(comparison))

    against = evalkit.compare(
        show.example("triage") / "baseline.json", example("triage", tmp_path), candidate_b="unsteady-simulation"
    )
    assert "adv-04 adversarial broken" in words(against.report(tmp_path / "page").read_text(encoding="utf-8"))


def test_an_always_pass_judge_comes_out_as_useless(tmp_path):
    run = example("reason-judge", tmp_path)
    said = words(show.judge_agreement(run))
    assert "always-pass is useless" in said and "rules is better than chance, with a kappa of 0.76" in said
    assert "It passes its suite's gates, but it may not decide a gate yet." in said
    assert "22/26 · 85% (66–94)" in said and "22/24 · 92% (74–98)" in said
    for positive, totals in (("pass", [26, 24]), ("fail", [24, 26])):
        rates = show.judge_rates(run, positive=positive).query("candidate == 'rules'")
        assert dict(zip(rates["metric"], rates["of"], strict=True)) == dict(
            zip(["sensitivity", "specificity"], totals, strict=True)
        )
    with pytest.raises(evalkit.EvalkitError, match='positive "good" is not one of pass, fail'):
        show.judge_agreement(run, positive="good")


@pytest.mark.parametrize(("share", "right"), [(0.5, 0.8), (0.85, 0.9), (0.5, 0.97)])
def test_the_interval_of_kappa_covers_it(share, right):
    says = share * right + (1 - share) * (1 - right)
    chance = share * says + (1 - share) * (1 - says)
    random, covered = np.random.default_rng(1), 0
    for _ in range(300):
        truth = random.random(50) < share
        verdict = truth == (random.random(50) < right)
        low, high = kappa_interval(truth, verdict * 1, ~verdict * 1, 1)
        covered += low <= (right - chance) / (1 - chance) <= high
    assert 0.92 <= covered / 300 <= 0.995


def test_a_gate_missed_by_less_than_the_rounding_says_so(tmp_path):
    suite = write(tmp_path / "suite", 200, gates={"most": {"metric": "passed", "at_least": 0.9}})
    run = run_small(suite, wrong_on(*range(1, 22)))
    assert "179/200 · 90% (84–93). Before rounding, at 89.5%, it misses the bar." in words(show.verdict(run))


def test_a_label_in_the_wrong_letter_case_is_named(tmp_path):
    run = example("tickets", tmp_path, candidates={"loud": lambda _: {"label": "BILLING", "evidence": None}})
    assert '"BILLING" is not a label of label. Did you mean "billing"?' in words(show.failures(run))
    assert "all with an invalid field or label" in words(show.verdict(run))


def test_the_tables_keep_their_released_columns(tmp_path):
    write_tables(run := example("triage", tmp_path))
    headers = {file.stem: ",".join(table(run, file.stem)[0]) for file in (run.folder / "tables").iterdir()}
    rate, trial = "count,of,value,low,high", headers["trials"]
    assert trial.startswith("candidate,id,trial,group,critical,held_out,unconfirmed,ticket,rationale,output,error,")
    assert trial.endswith("check_no_false_page,judge_grounded_reason,meta_channel,meta_plan")
    assert headers == {
        "cases": "id,trials,passes_rules,passes_unsteady-simulation",
        "confusions": "candidate,field,reference,answer,trials",
        "failures": trial,
        "gates": f"candidate,gate,rule,result,reason,{rate}",
        "labels": f"candidate,field,label,metric,{rate}",
        "metrics": f"candidate,metric,{rate}",
        "slices": f"candidate,slice,metric,{rate}",
        "trials": trial,
        "usage": "candidate,model,attempts,retries,input_tokens,output_tokens,cost_usd,cost_estimated,"
        "seconds_p50,seconds_p90,seconds_p95,seconds_p99",
    }


def test_the_best_comes_first_and_its_leads_are_widened_for_all_pairs(tmp_path):
    wrong = {"weak": range(1, 41), "close": range(1, 10), "best": range(1, 3), "level": range(2, 5)}
    candidates = {name: scripted(wrong_on(*ids)) for name, ids in wrong.items()}
    run = run_small(write(tmp_path / "suite", 100), candidates=candidates)
    leads = show.leads(run).set_index("candidate")
    assert list(leads.index) == ["best", "level", "close", "weak"]
    assert leads["difference"].tolist()[1:] == [-0.01, -0.07, -0.38]
    # By itself this gap would be no chance. As the largest of six that could have been picked, it may be.
    assert evalkit.compare(run, candidate_a="best", candidate_b="close").summary()["verdict"] == "worse"
    assert leads.loc["close", "difference_high"] == pytest.approx(
        -7 / 102 + 2.6383 * (9 / 102 - (7 / 102) ** 2) ** 0.5 / 102**0.5, abs=1e-4
    )
    assert "Its lead over weak is more than chance. Its lead over level, close could be chance." in words(
        show.verdict(run)
    )
    assert run.summary()["candidates"]["best"]["against_first"]["a"] == "weak"


def test_every_count_leads_to_just_its_tickets(tmp_path):
    cases = [case | {"group": "Odd" if int(case["id"]) % 2 else "even"} for case in numbered(30)]
    cases[-1] |= {"expected": "b"}
    cases[-2] |= {"held_out": True}
    suite = write(tmp_path / "suite", cases, gates={"all": {"metric": "passed", "at_least": 1.0}})
    mine = scripted(wrong_on(*range(1, 9), 29) | {9: CRASH, 10: {"label": "c"}})
    run = run_small(suite, candidates={"mine": mine, "other": scripted(wrong_on(1, 11, 30))})

    def picked(view, words):
        return [rows for text, rows in links(view, show.failures(run)) if text == words]

    def of_mine(*ids):
        return {("mine", str(id)) for id in ids}

    assert picked(show.verdict(run), "10 with a wrong label") == [of_mine(*range(1, 9), 30)]
    assert picked(show.verdict(run), "11 tickets")[0] == of_mine(*range(1, 11), 30)
    assert picked(show.verdict(run), "1")[0] == {("mine", "1"), ("other", "1")}
    assert picked(show.confusions(run), "8 trials")[0] == of_mine(*range(1, 9))
    assert picked(show.confusions(run), "and 5 more") == [of_mine(*range(1, 9))]
    assert picked(show.labels(run), "10 tickets missed") == [of_mine(*range(1, 11))]
    assert picked(show.labels(run), "8 tickets wrongly given") == [of_mine(*range(1, 9))]
    assert picked(show.checks(run), "1 open ticket failed") == [of_mine(9), of_mine(10)]
    assert picked(show.groups(run), "5 open tickets failed") == [of_mine(1, 3, 5, 7, 9)]
    assert picked(show.errors(run), "1 trial: JSON with an invalid field or label") == [of_mine(10)]
    assert '"29"' not in show.verdict(run).data.replace("&#34;", '"')


def test_no_link_points_past_the_last_row_or_at_a_table_that_is_not_there(tmp_path):
    run = run_small(write(tmp_path / "suite", 2010), otherwise="b")
    some = evalkit.style(run.failures().iloc[[0, -1]][["id"]]).to_html()
    assert not BeautifulSoup(some, "html.parser").select("a[href]")
    page = link_cases(some + show.verdict(run).data + show.failures(run).data)
    assert '<a href="#case=1">1</a>' in page and "<a>2010</a>" in page
    assert "Showing 2,000 of 2,010 cases: mine. The others have no row here." in page


def test_the_first_screen_suggests_only_a_proven_threshold(tmp_path):
    run = example("routing", tmp_path)
    proven = run.guarantee().iloc[0]
    sentence = (
        f"At a confidence of {proven['threshold']} or more, naive-bayes routes {proven['coverage']:.0%} of tickets"
    )
    sentence += " with at most 10% wrong, for 1.40 a ticket against 2.00 by hand."
    assert f"{sentence} That is how it is set." in words(show.verdict(run)) and sentence in words(show.thresholds(run))
    assert "107 trials: all left to a person. It gave no wrong label." in words(show.verdict(run))
    assert "No threshold is proven to make 99.9%" in words(show.thresholds(run, precision=0.999))
    assert "before any threshold, it is 85% sure of its answers on average, and 142/174 · 82%" in words(
        show.confidence(run)
    )


def test_several_labels_at_once_get_the_multi_label_f1(tmp_path):
    cases = [{"id": "1", "input": "t 1", "expected": ["a", "b"]}, {"id": "2", "input": "t 2", "expected": ["b"]}]
    suite = write(tmp_path / "suite", cases, output={"label": {"labels": ["a", "b"], "multiple": True}})
    run = run_small(suite, {1: {"label": ["a"]}, 2: {"label": ["b"]}})
    assert "mine 0.80 0.83 0.78 0.83" in words(show.agreement(run))
    assert links(show.labels(run), show.failures(run))[0] == ("1 ticket missed", {("mine", "1")})


def test_a_comparison_gives_the_paired_difference_in_cost(tmp_path):
    suite = write(tmp_path / "suite", 10, costs={"wrong": 5, "handoff": 1})
    run = run_small(suite, candidates={"old": scripted(wrong_on(1, 2, 3)), "new": scripted(wrong_on(1))})
    comparison = evalkit.compare(run)
    assert "A ticket costs 0.5 against 1.5: a difference of −1" in words(show.answer(comparison))
    assert ("2 fixed", {("", "2"), ("", "3")}) in links(show.answer(comparison), show.moved_cases(comparison))


def test_what_was_reused_is_said_and_what_was_spent_is_kept_apart(tmp_path):
    code = {"priced": "def classify(ticket):\n    return 'a'"}
    suite = write(tmp_path / "suite", 4, code, candidates={"mine": {"python": "priced:classify", "cost": 0.5}})
    first = evalkit.run(suite, limit=3, out=tmp_path / "first", quiet=True)
    said = words(show.time_and_cost(evalkit.run(suite, reuse=first, out=tmp_path / "second", quiet=True)))
    assert "$2.00 $500.00" in said
    assert (
        "mine reused 3 trials from first. Its fees and times include them, but what this run spent on it is $0.50."
        in said
    )


def test_the_page_and_the_summary_need_the_same_number_of_cases(tmp_path):
    candidates = {"old": scripted(wrong_on(*range(1, 21))), "new": scripted(wrong_on(*range(19, 36)))}
    comparison = evalkit.compare(run_small(write(tmp_path / "suite", 100), candidates=candidates))
    needed = comparison.summary()["cases_needed"]
    assert needed % 100 and f"about {needed:,} would settle" in words(show.answer(comparison))


def test_a_plan_that_the_candidate_does_not_follow_says_so(tmp_path):
    suite = shutil.copytree(show.example("routing"), tmp_path / "suite")
    toml = (suite / "suite.toml").read_text(encoding="utf-8")
    for line, words_for_it in (("", "No threshold is set yet"), ("abstain_below = 0.5", "set: abstaining below 0.5.")):
        (suite / "suite.toml").write_text(toml.replace("abstain_below = 0.966", line), encoding="utf-8")
        said = words(show.verdict(evalkit.run(suite, out=tmp_path / f"run{len(line)}", quiet=True)))
        assert "is not fit to ship" in said and words_for_it in said
        assert "At least 90% of answers must be right, but it gets" in said
        assert "The mean cost of a ticket must be less than 2, but it comes to" in said


def test_the_failures_show_fields_with_the_raw_output_a_click_away(tmp_path):
    page = BeautifulSoup(show.failures(example("routing", tmp_path)).data, "html.parser")
    for answer in page.select(".answer"):
        raw = json.loads(answer.details.extract().select_one(".code").text)
        said = re.fullmatch(r"none confidence (0\.\d{1,3}) It proposed (\w+), but below 0\.966\.", words(str(answer)))
        assert 0 <= raw["confidence"] - float(said[1]) < 0.001 and said[2] == raw["queue"]
    assert len(page.select(".answer")) == 107


def test_the_list_of_reports_takes_either_history(tmp_path):
    example("triage", tmp_path)
    said = words(show.reports(show.history(tmp_path)))
    assert said == words(show.reports(evalkit.history(tmp_path)))
    assert said.startswith("triage: in the latest run, rules is fit to ship, unsteady-simulation is not fit to ship.")
    assert show.reports(show.history(tmp_path).head(0)) is None


def test_a_table_that_is_open_elsewhere_stops_only_a_report_without_tickets(tmp_path, monkeypatch, capsys):
    write_tables(run := example("tickets", tmp_path))
    (run.folder / "tables" / "usage.csv").unlink()

    def locked_by_excel(path, chunks):
        with writing(path):
            if path.name == "trials.csv":
                raise PermissionError(13, "Permission denied")
        write_atomically(path, chunks)

    monkeypatch.setattr("evalkit.report.spreadsheets.write_atomically", locked_by_excel)
    write_tables(run)
    assert len(table(run, "usage")) == 2 and "trials.csv: Permission denied" in capsys.readouterr().err
    with pytest.raises(evalkit.EvalkitError, match=r"trials\.csv"):
        write_tables(run, tickets=False)


@pytest.mark.parametrize(
    ("gate", "sentence"),
    [
        ({"metric": "passed", "above": 0.905}, "More than 90.5% of trials must pass"),
        ({"metric": "pass@2", "at_least": 1.0, "where": {"critical": True}}, "All critical cases must be right at"),
        ({"metric": "shape", "at_least": 0.9, "where": {"critical": False}}, "On non-critical cases, at least 90% of"),
        ({"metric": "false_abstention", "at_most": 0.1}, "At most 10% of tickets that it should answer may go to a"),
        ({"metric": "passed", "at_least": 0.8, "each": "expected.queue"}, "For each right queue, at least 80% of"),
        ({"metric": "passed", "max_drop": 0.02}, "The pass rate may fall at most 2 points below the baseline's"),
        ({"metric": "p95_seconds", "below": 1.2345}, "The time within which 95% of calls end must be less than 1.2345"),
        ({"metric": "cost_usd_per_1000", "at_most": 2.0}, "The fees for 1,000 tickets must be at most $2.00"),
        ({"metric": "coverage", "at_least": 0.5, "confident": True}, "without a person, with 95% confidence"),
        ({"metric": "a_new_rate", "at_most": 0.05}, "A_new_rate must be at most 5%"),
    ],
)
def test_a_gate_is_a_plain_sentence(gate, sentence):
    assert sentence in requirement(Gate(**gate), evalkit.load_suite(show.example("routing")).config)


def test_a_finding_is_text_and_a_takeaway_needs_a_frame_that_it_knows(tmp_path):
    assert words(show.finding("<b>*a*</b>", tone="fail")) == "<b>*a*</b>"
    with pytest.raises(evalkit.EvalkitError, match='tone "red" is not one of pass, fail'):
        show.finding("a", tone="red")
    run = example("tickets", tmp_path)
    with pytest.raises(evalkit.EvalkitError, match=r"use show\.finding"):
        show.takeaway(run, run.trials[["id"]])
    offers = show.leads(run).assign(cost_usd_per_1000=[2, 1])
    assert words(show.takeaway(run, offers)) == (
        "keyword-v1 passes 30% at $1.00 for 1,000 tickets, and conservative-v2 passes 80% at $2.00."
    )


def test_the_report_shows_the_promise_for_each_queue_that_the_gates_ask_for(tmp_path):
    suite = shutil.copytree(show.example("routing"), tmp_path / "suite")
    toml = (suite / "suite.toml").read_text(encoding="utf-8").replace("at_least = 0.9", "at_least = 0.7")
    for queue, bar in (("delivery", 0.75), ("fraud", 0.99)):
        toml += f'[gates.{queue}]\nmetric = "precision"\nwhere = {{ predicted.queue = "{queue}" }}\nat_least = {bar}\n'
    (suite / "suite.toml").write_text(toml, encoding="utf-8")
    run = evalkit.run(suite, out=tmp_path / "first", quiet=True)
    rows = run.guarantee({"delivery": 0.75, "fraud": 0.99, "*": 0.7}).set_index("label")
    sentence = (
        f"naive-bayes routes {rows['coverage'].sum():.0%} of tickets under a promise (delivery at least 75% right, "
        "the other queues at least 70% right). These cases prove no threshold for fraud."
    )
    assert f"{sentence} The other figures are for how it is set: abstaining below 0.966." in words(show.verdict(run))
    assert "At least 99% of the answers that give fraud as the queue must be right" in words(show.verdict(run))
    view = show.promises(run, run.guarantee())
    assert sentence in words(view) and "Each row holds with 95% confidence by itself" in words(view)
    assert f"about {rows.loc['fraud', 'cases_needed']:,} cases might prove one" in words(view)

    line = BeautifulSoup(view.data, "html.parser").code.text
    (suite / "suite.toml").write_text(toml.replace("abstain_below = 0.966", line), encoding="utf-8")
    applied = run.score(out=tmp_path / "second")
    assert f"{sentence} That is how it is set." in words(show.verdict(applied))
    assert "1 for fraud" in words(show.provenance(applied))
    assert "It proposed fraud, but below 1." in words(show.failures(applied))


def test_the_failures_say_why_a_check_failed_and_start_with_the_surest_wrong_answer(tmp_path):
    code = {"rules": "def modest(case, output):\n    return output['confidence'] < 0.9, 'Too sure of ' + case['id']"}
    output = {"label": {"labels": ["a", "b"], "abstain": "none"}, "confidence": {"type": "confidence"}}
    suite = write(tmp_path / "suite", 4, code, output=output, checks={"modest": {"python": "rules:modest"}})
    given = {1: ("none", 0.1), 2: ("b", 0.6), 3: ("b", 0.99996), 4: ("a", 0.5)}
    run = run_small(suite, {n: {"label": label, "confidence": sure} for n, (label, sure) in given.items()})
    rows = BeautifulSoup(show.failures(run).data, "html.parser").select("tr[data-case]")
    assert [row["data-case"] for row in rows] == ["3", "2", "1"]
    assert "b confidence 0.999 modest: Too sure of 3" in words(str(rows[0]))
    assert "Too sure" not in words(str(rows[1])) + show.failures(run, tickets=False).data
