"""What the report says, and the files that come with it."""

import csv
import json
import shutil
import sys

import numpy as np
import pytest
from bs4 import BeautifulSoup
from chat_server import ChatServer, error, openai
from reports import TICKETS, hostile_run, words

import evalkit
from evalkit import show
from evalkit.metrics.kappa import kappa_interval


def example(name, folder, **options):
    return evalkit.run(show.example(name), out=folder / "run", quiet=True, **options)


def table(run, name):
    with (run.folder / "tables" / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    run = example("tickets", tmp_path_factory.mktemp("{braces} and spaces"), note="First try")
    return run, run.report().read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return hostile_run(tmp_path_factory.mktemp("hostile"))


def test_the_headline_counts_the_error(tickets):
    first_screen = words(tickets[1]).partition("Which checks fail?")[0]
    assert "First try" in first_screen
    assert "conservative-v2 passes the most trials: 8/10 · 80% (49–94)" in first_screen
    assert "did not pass 2 trials: 1 with an error, 1 with a wrong label" in first_screen
    assert "5 fixed, 0 broken: better by 50 points (5 to 78)" in first_screen
    assert "8/9" not in first_screen


def test_eight_of_nine_stands_only_among_completed(tickets):
    cells = [cell for cell in BeautifulSoup(tickets[1], "html.parser")("td") if "8/9" in cell.text]
    assert [cell.div["data-label"] for cell in cells] == ["label_match: among completed"]


def test_a_section_with_nothing_to_say_is_absent_and_no_code_shows(tickets):
    said = words(tickets[1])
    assert "Does it know when to abstain?" in said and "No case is held out" in said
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


def test_the_confusion_matrix_keeps_errors(tickets):
    assert "billing technical abstain (error) billing 2 · · · technical · 2 · 1" in words(show.confusions(tickets[0]))
    errors = [row for row in table(tickets[0], "confusions") if row["answer"] == "(error)"]
    assert [(row["reference"], row["trials"]) for row in errors] == [("technical", "1")] * 2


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
    assert "not fit to ship: it fails 4 of 7 gates" in said
    assert "single_call ✗ fail passed at least 90% 140/180 · 78% (69–85)" in said
    assert "cancel my subscription" in said
    assert "against the baseline (rules): 0 fixed, 1 broken, 22 shifted: worse by 16 points" in said
    assert "rep-35, rep-36" in said
    assert "can pass 92% of cases, but always passes 55%" in words(show.can_and_always(run))
    assert "22 cases passed on some tries" in words(show.unsteady_cases(run))
    assert "124/180 · 69%" in words(show.judges(run))


def test_no_tickets_leaves_no_text_in_any_derived_file(hostile):
    assert "zebra" in hostile.report().read_text(encoding="utf-8")
    formulas = [row for row in table(hostile, "trials") if row["id"] == "formula"]
    assert {row["ticket"] for row in formulas} == {"'" + TICKETS["formula"]}
    for name in ("trials", "failures", "labels", "confusions", "slices", "cases"):
        assert not [cell for row in table(hostile, name) for cell in row.values() if cell.startswith(("=", "@", "+"))]
    derived = [path for path in hostile.folder.rglob("*.*") if path.suffix != ".jsonl"]
    assert not [path.name for path in derived for word in (b"okapi", b"secret-id") if word in path.read_bytes()]

    page = hostile.report(tickets=False).read_text(encoding="utf-8")
    assert "plain-1" in page and "left out of this copy" in page
    assert not [path.name for path in derived if b"zebra" in path.read_bytes()]


def test_held_out_cases_are_counted_and_shown_only_on_request(hostile):
    assert "only the 66 open cases of 67" in words(show.confusions(hostile))
    assert "Passed, open cases Passed, held out" in words(show.side_by_side(hostile))
    assert "4 more failed trials on held-out cases cannot be shown" in words(show.failures(hostile))
    revealed = evalkit.load_run(hostile.folder, reveal=True)
    assert "okapi" in show.failures(revealed).data
    assert "Held-out cases are revealed" in words(show.verdict(revealed))


def test_a_long_list_of_failures_says_where_the_rest_are(tmp_path):
    (tmp_path / "suite.toml").write_text('[output.label]\nlabels = ["a", "b"]\n')
    rows = [{"ticket": f"{n} " + "é" * (200_000 if n < 40 else 1), "label": "a"} for n in range(2500)]
    (tmp_path / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    view = show.failures(evalkit.run(tmp_path, candidates={"b": lambda _: "b"}, out=tmp_path / "run", quiet=True))
    assert len(view.data.encode()) < 7_000_000
    assert "2,500 trials did not pass" in words(view) and "All are in tables/failures.csv" in words(view)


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
        (tmp_path / "suite.toml").write_text(
            f'[output.label]\n[candidates.m]\napi = "openai"\nmodel = "m"\nbase_url = "{server.url}"\nretries = 1\n'
            "price = { input = 1.0, output = 10.0 }\n"
        )
        (tmp_path / "cases.jsonl").write_text("".join(f'{{"ticket": "{t}", "label": "billing"}}\n' for t in replies))
        evalkit.run(tmp_path, out=tmp_path / "run", quiet=True)
        run = evalkit.run(tmp_path, out=tmp_path / "run", retry_errors=True, quiet=True)
    errors = words(show.errors(run))
    assert "m 1 × bad JSON 1 × cut off 1 × server 4 × server 1 × rate limit" in errors
    assert '"lenient", 1 more output of m would have been read' in errors
    usage = words(show.time_and_cost(run))
    assert "served-1 8 4" in usage and "3,000 / 300 $0.006 $1.50" in usage
    assert "1 trial ended in an error, then got another call with --retry-errors" in words(show.verdict(run))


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
    assert "; worse on false_abstention" in words(show.differences(comparison))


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
    assert "10,000 / 1,000" in words(show.cost_and_latency(comparison))

    against = evalkit.compare(
        show.example("triage") / "baseline.json", example("triage", tmp_path), candidate_b="unsteady-simulation"
    )
    assert "adv-04 adversarial broken" in words(against.report(tmp_path / "page").read_text(encoding="utf-8"))


def test_an_always_pass_judge_comes_out_as_useless(tmp_path):
    run = example("reason-judge", tmp_path)
    said = words(show.judge_agreement(run))
    assert "always-pass is useless" in said and "rules is better than chance, with a kappa of 0.76" in said
    assert "22/26 · 85% (66–94) 22/24 · 92% (74–98)" in said
    assert "22/24 · 92% (74–98) 22/26 · 85% (66–94)" in words(show.judge_agreement(run, positive="fail"))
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


def test_the_report_ignores_another_python3_kernel(tickets, tmp_path, monkeypatch):
    (kernel := tmp_path / "kernels" / "python3").mkdir(parents=True)
    spec = {"argv": [sys.executable, "-c", "raise SystemExit(1)"], "display_name": "Other", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    # A file in the working directory must not stand in for a library either.
    (tmp_path / "pandas.py").write_text("raise RuntimeError('not pandas')")
    monkeypatch.chdir(tmp_path)
    assert "8/10" in tickets[0].report().read_text(encoding="utf-8")


def test_a_gate_missed_by_less_than_the_rounding_says_so(tmp_path):
    (tmp_path / "suite.toml").write_text('[output.label]\n[gates.most]\nmetric = "passed"\nat_least = 0.9\n')
    rows = [{"ticket": f"t{n}", "label": "a" if n < 179 else "b"} for n in range(200)]
    (tmp_path / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run = evalkit.run(tmp_path, candidates={"a": lambda _: "a"}, out=tmp_path / "run", quiet=True)
    assert "179/200 · 90% (84–93) Before rounding, at 89.5%, it misses the bar." in words(show.verdict(run))


def test_a_label_in_the_wrong_letter_case_is_named(tmp_path):
    run = example("tickets", tmp_path, candidates={"loud": lambda _: {"label": "BILLING", "evidence": None}})
    assert '"BILLING" is not a label of label. Did you mean "billing"?' in words(show.failures(run))
    assert "all with an invalid field or label" in words(show.verdict(run))
