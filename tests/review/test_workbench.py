"""The explore panel, driven by the messages that its browser side sends."""

import json
import re
import shutil

import nbformat
import pytest
from chat_server import ChatServer, error, openai
from edited_suites import (
    ROWS,
    TOML,
    WAITING,
    act,
    decide,
    files,
    lines,
    listed,
    log,
    offered,
    said,
    suite_maker,
    workbook,
)
from small_suites import numbered, write

import evalkit
from evalkit import EvalkitError
from evalkit.examples import NOTEBOOKS
from evalkit.review.launcher import latest_run, notebook_for

pytestmark = pytest.mark.thorough

make = pytest.fixture(suite_maker, name="make")


@pytest.fixture
def doubted(tmp_path):
    """Three sure candidates dispute cases 12 and 120. Only "third" fails case 5, and it is unsure of case 6."""
    code = """
        def sure(ticket):
            return {"label": "b" if ticket.split()[1] in ("12", "120") else "a", "confidence": 0.99}
        def third(ticket):
            own = {"5": {"label": "c", "confidence": 0.6}, "6": {"label": "a", "confidence": 0.25}}
            return own.get(ticket.split()[1], sure(ticket))
    """
    output = {"label": {"labels": ["a", "b", "c"]}, "confidence": {"type": "confidence"}}
    candidates = {
        "first": {"python": "bots:sure"},
        "second": {"python": "bots:sure"},
        "third": {"python": "bots:third"},
    }
    cases = [case | {"channel": "chat" if case["id"] in ("5", "12") else "mail"} for case in numbered(120)][::-1]
    costs = {"wrong": 10, "handoff": 1}
    suite = write(tmp_path / "suite", cases, {"bots": code}, output=output, candidates=candidates, costs=costs)
    return evalkit.run(suite, out=tmp_path / "runs" / "first", quiet=True)


def test_the_filters_select_rows(make):
    bench = make()[0].explore()
    assert list(bench.rows["id"]) == ["b"] and bench._panel.state["queue"]["ticket"]["quotes"] == ["$10}"]
    for choice, ids in [
        ({}, "abc"),
        ({"show": "Fails shape"}, ""),
        ({"slice": "channel=chat"}, "ab"),
        ({"show": "Disputed references"}, "b"),
        ({"confusion": "team: billing → bug"}, "b"),
        ({"text": "CHARGE"}, "a"),
        ({"text": "("}, ""),
        ({"candidate": "bot"}, "abc"),
    ]:
        state = act(bench, "filter", **choice)
        assert "".join(bench.rows["id"]) == "".join(sorted(listed(state))) == ids


def test_nothing_leads_to_a_held_out_case(make):
    bench = make(unlabelled=WAITING)[0].explore()
    for id in ("secret", "w2"):
        for state in (act(bench, "filter", text=id), act(bench, "open", id=id), act(bench, "follow", ids=[id])):
            assert not re.search("Hidden|Shh", json.dumps(state)) and id not in listed(state)


def test_each_count_is_what_its_option_would_list(doubted):
    bench = doubted.explore()
    assert offered(act(bench, "filter", show="Failures"), "confusion") == ["Any (3)", "a → b (2)", "a → c (1)"]
    choice = {"show": "Failures", "candidate": "first"}
    state = act(bench, "filter", **choice)
    assert offered(state, "confusion") == ["Any (2)", "a → b (2)"] and "channel=chat (1)" in offered(state, "slice")
    assert f"Suspect references ({len(bench.suspects.query('likely'))})" in offered(state, "show")
    for facet, options in state["filters"]["options"].items():
        for value, text in options:
            assert text.endswith(f"({act(bench, 'filter', **choice | {facet: value})['queue']['total']})")


def test_an_id_and_a_link_open_their_cases(doubted):
    bench = doubted.explore()
    assert listed(act(bench, "filter", show="Failures", text="12")) == ["12", "120"]
    assert act(bench, "filter", show="Failures", text="1")["queue"]["ticket"]["id"] == "1"
    assert listed(act(bench, "follow", ids=["7", "5"], candidate="third")) == ["5", "7"]


def test_a_review_saves_each_decision_at_once_and_makes_one_run(doubted):
    bench, path = doubted.explore(), doubted.suite_folder / "cases.jsonl"
    state = act(bench, "filter", show="Disputed references")
    assert listed(state)[2:] == ["5"] and state["queue"]["ticket"]["fields"][0]["chosen"] == ["b"]
    first, second = listed(state)[:2]
    decide(bench, "b", "label")
    state = decide(bench, "a", "label")
    assert [(entry["action"], entry["id"]) for entry in log(path)] == [("edit", first), ("confirm", second)]
    assert state["queue"]["left"] == 1 and "not yet in these scores" in state["scores"]["notice"]
    assert [folder.name for folder in doubted.folder.parent.iterdir()] == ["first"]
    assert len(bench.run.failures("first")) == 1 and list(bench.suspects["id"]) == ["5"]
    state = decide(bench, "c", "label")
    assert state["scores"]["candidates"][2]["passed"].startswith("119/120") and not state["scores"]["notice"]
    assert sorted(folder.name for folder in doubted.folder.parent.iterdir()) == ["first", "first-edit-1"]
    later = evalkit.load_run(doubted.folder).explore()
    assert later.run.folder == bench.run.folder and later.suspects.empty
    assert listed(act(later, "filter", show="Suspect references")) == []


def test_a_run_that_holds_a_report_is_not_replaced(make):
    bench = make()[0].explore()
    decide(bench, "bug")
    (kept := bench.run.folder / "notes.txt").write_text("Mine")
    act(bench, "undo")
    assert len(bench.run.failures()) == 1 and kept.exists()


def test_a_confirmation_holds_only_for_that_ticket_and_reference(make):
    run, path = make(table := "text,team\nOne crash,billing\nTwo crash,billing\n", "cases.csv")
    decide(run.explore(), "billing")
    assert list(run.explore().suspects["id"]) == ["2"]
    path.write_text(table.replace("One", "New"))
    assert len(evalkit.run(path.parent, quiet=True).explore().suspects) == 2


def test_undo_puts_back_every_byte_and_the_doubt(make):
    run, path = make("id,text,team\r\na,A crash,billing\r\nb,B crash,billing", "cases.csv", unlabelled=WAITING)
    before, bench = files(path.parent), run.explore()
    act(bench, "mark", id="a", critical=True)
    decide(bench, "bug")
    decide(bench, "billing")
    state = act(bench, "filter", show="Waiting for a label")
    assert (listed(state), state["queue"]["held_back"]) == (["w1"], 1)
    decide(bench, "billing")
    assert bench.run._stored.partial
    for id in ("w1", "b", "a", "a"):
        assert act(bench, "undo")["queue"]["ticket"]["id"] == id
    assert "nothing to undo" in said(act(bench, "undo", fails=True))
    assert [entry["action"] for entry in log(path)] == ["edit", "edit", "confirm", "label", *["undo"] * 4]
    assert files(path.parent).items() >= before.items()
    assert bench.run.summary()["candidates"] == run.summary()["candidates"] and len(bench.suspects) == 2


def test_an_undo_or_a_decision_never_overwrites_anothers_edit(make):
    run, path = make(lines([ROWS[1], ROWS[1] | {"id": "d"}]))
    bench = run.explore()
    decide(bench, "bug")
    run.edit("d", expected={"urgency": "high"}, why="Elsewhere.")
    before = path.read_bytes()
    assert "changed elsewhere" in said(decide(bench, "bug", fails=True))
    assert "cannot be undone" in said(act(bench, "undo", fails=True)) and path.read_bytes() == before
    decide(bench, "bug")
    assert evalkit.load_suite(path.parent).cases[1].expected == {"team": "bug", "urgency": "high"}


def test_a_decision_that_is_sent_twice_is_made_once(make):
    run, path = make()
    bench = run.explore()
    first, second = (act(bench, "decide", id="b", labels={"team": ["bug"], "urgency": None}) for _ in range(2))
    assert said(first) == said(second) and len(log(path)) == 1


def test_outside_changes_are_taken_in_and_remembered(make):
    run, path = make()
    path.write_text(lines([ROWS[0] | {"expected": "bug"}, *ROWS[1:]]), encoding="utf-8")
    bench = run.explore()
    assert bench._panel.state["refusal"]["action"] == "rescore"
    state = act(bench, "rescore")
    assert listed(state) == ["a", "b"] and "3/4 · 75% (30–95) → 2/4" in said(state) and not state["refusal"]
    decide(bench, "bug")
    assert list(evalkit.load_run(run.folder).explore().rows["id"]) == ["a"]
    shutil.rmtree(path.parent)
    bench = run.explore()
    assert "can be read, but not edited" in bench._panel.state["refusal"]["why"] and list(bench.rows["id"]) == ["b"]


def test_the_workbench_opens_at_the_last_scoring_wherever_it_is(make):
    run, path = make()
    run = evalkit.run(path.parent, out="elsewhere/first", quiet=True)
    path.write_text(lines(ROWS[1:]), encoding="utf-8")
    last = run.score().edit("b", expected="bug", why="x").run
    assert run.explore().run.folder == last.folder


def test_a_workbook_is_offered_its_conversion_before_the_form(make):
    run, path = make(workbook("A crash"), "cases.xlsx")
    bench = run.explore()
    assert act(bench, bench._panel.state["refusal"]["action"])["refusal"] is None
    decide(bench, "bug")
    assert path.with_suffix(".csv").read_bytes() == b"\xef\xbb\xbfid,text,team\r\n7,A crash,bug\r\n"


def test_the_slider_shows_each_threshold_and_writes_one(doubted):
    toml = doubted.suite_folder / "suite.toml"
    text = toml.read_text().replace("[output.confidence]", "# How sure\n[output.confidence]").replace("\n", "\r\n")
    toml.write_bytes(text.encode())
    bench = doubted.explore()
    third = act(bench, "sweep", candidate="third")["sweep"]
    (step,) = [step for step in third["steps"] if step["threshold"] == 0.7]
    # Cases 5 and 6 are handed off, and two are wrong: (2 + 20) / 120.
    assert [words.split()[0] for _, words in step["figures"]] == ["0.7", "118/120", "116/118", "0.18"]
    state = act(bench, "threshold", candidate="third", threshold=0.7)
    assert toml.read_bytes().decode() == text.replace('"c"]\r\n', '"c"]\r\nabstain = "abstain"\r\n').replace(
        ':third"\r\n', ':third"\r\nabstain_below = 0.7\r\n'
    )
    (entry,) = log(toml)
    assert entry["new"] == {"candidates.third.abstain_below": 0.7, "output.label.abstain": "abstain"}
    assert state["sweep"]["current"] == 0.7 and bench.run.trials["abstained"].sum() == 2
    (trial,) = act(bench, "filter", text="6")["queue"]["ticket"]["answers"][2]["trials"]
    assert "below abstain_below = 0.7, so its answer a was withheld" in trial["details"]
    assert evalkit.load_run(doubted.folder).explore().run.folder == bench.run.folder


def test_try_it_calls_a_chat_model_once_and_a_ticket_is_added(tmp_path):
    with ChatServer() as server:
        model = {"api": "openai", "model": "m", "base_url": server.url, "prompt": "prompt.md", "retries": 0}
        suite = write(tmp_path / "suite", 1, candidates={"model": model}, trials=2)
        (suite / "prompt.md").write_text("Route it.")
        server.script(*[openai('{"label": "a"}')] * 2, openai('{"label": "b"}'), error(500, "Down."))
        bench, ticket = evalkit.run(suite, out=tmp_path / "run", quiet=True).explore(), {"text": "Ann is stuck"}
        before = files(tmp_path)
        tried = [act(bench, "try", ticket=ticket, candidate="model")["tried"]["answers"][0]["trials"] for _ in range(2)]
    assert [request.ticket for request in server.requests[2:]] == ["Ann is stuck"] * 2 and files(tmp_path) == before
    assert tried[0][0]["answer"] == "b" and tried[1][0]["answer"] == "error" and "Down." in tried[1][0]["faults"]
    form = {"ticket": ticket, "expected": {"label": ["a"]}, "predicted": {}, "names": "Ann, ", "critical": False}
    assert "needs a reason" in said(act(bench, "add", **form, why="", fails=True))
    assert "Stored as: [NAME] is stuck" in said(act(bench, "add", **form, why="It went to b."))


def test_a_suite_keeps_one_notebook_with_the_analysts_cells(make):
    with pytest.raises(EvalkitError, match="no run under outputs"):
        latest_run()
    run, path = make()
    shipped = (NOTEBOOKS / "explore.ipynb").read_bytes()
    notebook = nbformat.reads(shipped, as_version=4)
    notebook.cells.append(nbformat.v4.new_markdown_cell("My note"))
    nbformat.write(notebook, run.folder / "explore.ipynb")  # where the release kept it
    run.edit("b", expected="bug", why="x")
    assert notebook_for(latest_run(), reveal=True) == path.with_name("explore.ipynb")
    again = evalkit.run(path.parent, quiet=True)
    cells = nbformat.read(notebook_for(latest_run(), reveal=False), as_version=4).cells
    exec(cells[1].source, parameters := {})
    assert (parameters["run_folder"], parameters["reveal"], cells[-1].source) == (str(again.folder), False, "My note")
    assert (NOTEBOOKS / "explore.ipynb").read_bytes() == shipped
    path.parent.chmod(0o555)
    assert notebook_for(run.folder, reveal=False).parent == run.folder.parent


def test_the_notebooks_snippets_run_as_copied(capsys):
    cells = nbformat.read(NOTEBOOKS / "explore.ipynb", as_version=4).cells
    (snippet,) = re.findall(r"(?s)```python\n(.*?)```", "".join(cell.source for cell in cells))
    exec(f"from evalkit.explore import practice_run\n{snippet}", {})
    assert capsys.readouterr().out.count("Saved in") == 3


def test_among_failures_the_reference_is_preselected_even_where_it_is_doubted(doubted, monkeypatch):
    monkeypatch.setattr("evalkit.analysis.suspects.LIKELY", 0.5)
    bench = doubted.explore()
    suspect = act(bench, "filter", show="Suspect references")["queue"]["ticket"]["id"]
    (field,) = act(bench, "filter", show="Failures", text=suspect)["queue"]["ticket"]["fields"]
    assert field["chosen"] == field["reference"] != field["suggested"] == ["b"]


def test_a_threshold_says_what_it_did_keeps_the_confusions_and_can_be_undone(doubted):
    toml = doubted.suite_folder / "suite.toml"
    before = toml.read_bytes()
    bench = doubted.explore()
    state = act(bench, "threshold", candidate="third", threshold=0.7)
    assert "It answers 118 of 120, with a precision of 116/118 · 98%" in said(state)
    assert "its pass rate goes from 98% to 97%" in said(state)
    assert state["scores"]["candidates"][2]["routing"].startswith("answers 118 of 120")
    state = act(bench, "filter", candidate="third")
    assert offered(state, "confusion") == ["Any (120)", "a → b (2)"]
    assert {"Failures (4)", "Wrong answers (2)", "Handed off (2)"} <= set(offered(state, "show"))
    assert set(bench.confusions["predicted"]) == {"b"} < set(bench.run.confusions()["predicted"])

    state = act(bench, "undo_form", form="threshold")
    assert toml.read_bytes() == before and state["scores"]["candidates"][2]["passed"].startswith("117/120")
    assert "candidates.third.abstain_below is left out again" in said(state)


def test_an_undo_names_what_holds_again(make):
    bench = make(unlabelled=WAITING)[0].explore()
    act(bench, "mark", id="b", critical=True)
    act(bench, "decide", id="a", labels={"team": ["billing"], "urgency": None})
    act(bench, "decide", id="b", labels={"team": ["bug"], "urgency": ["low"]})
    act(bench, "decide", id="w1", labels={"team": ["bug"]})
    assert [said(act(bench, "undo")) for _ in range(4)] == [
        "Undone: w1 is no longer a case.",
        'Undone: b: team is "billing" again; urgency is left out again.',
        "Undone: a is no longer confirmed.",
        "Undone: b: critical is false again.",
    ]


def add(bench, text="It froze", **options):
    form = {"expected": {"team": ["bug"]}, "predicted": {}, "names": "", "critical": False, "why": "Misrouted."}
    return act(bench, "add", ticket={"text": text}, **form, **options)


def test_a_new_ticket_warns_of_the_recordings_and_can_be_undone(make):
    toml = '[output.team]\nlabels = ["billing", "bug"]\n[candidates.luis]\nrecorded = "luis.jsonl"'
    run, path = make(lines(ROWS[:1]), toml=toml, luis=[{"id": "a", "team": "billing"}])
    bench = run.explore()
    assert "counts an error for luis" in bench._panel.state["form"]["caution"]
    state = add(bench)
    assert state["scores"]["candidates"][0]["passed"].startswith("1/2")
    state = act(bench, "undo_form", form="new_ticket")
    assert path.read_text() == lines(ROWS[:1]) and state["scores"]["candidates"][0]["passed"].startswith("1/1")
    assert not state["refusal"] and not state["undoable_forms"]
    assert "counts an error for luis" in repr(run.add_regression("It froze", "bug", why="x"))


@pytest.mark.parametrize(
    ("name", "plain", "numbered"),
    [
        ("cases.csv", 'text,team\n"A,\nb",bug\n\nC,bug\n', 'text,team,id\n"A,\nb",bug,1\n\nC,bug,2\n'),
        ("cases.jsonl", '# Note\n{"text": "A", "team": "bug"}\n', '# Note\n{"text": "A", "team": "bug", "id": "1"}\n'),
    ],
)
def test_cases_without_ids_are_offered_those_that_the_queue_shows(make, name, plain, numbered):
    run, path = make(plain, name)
    bench = run.explore()
    assert "Write the ids" in said(add(bench, fails=True))
    state = act(bench, bench._panel.state["form"]["refusal"]["action"])
    assert path.read_text() == numbered and not state["form"]["refusal"] and not state["scores"]["notice"]
    assert log(path)[0]["after"] == run.summary()["suite"]["cases_sha256"]
    assert "Added reg-" in said(add(bench))


def test_the_panel_points_to_a_newer_run_of_its_suite(make):
    old, path = make()
    old.edit("b", expected="bug", why="A later scoring is no newer run.")
    assert old.explore()._panel.state["scores"]["newer"] is None
    new = evalkit.run(path.parent, quiet=True)
    manifest = json.loads((new.folder / "run.json").read_text())
    manifest["provenance"]["started"] = "2999-01-01T00:00:00+00:00"  # a run's time is in whole seconds
    (new.folder / "run.json").write_text(json.dumps(manifest))
    assert new.folder.name in old.explore()._panel.state["scores"]["newer"]
    assert evalkit.load_run(new.folder).explore()._panel.state["scores"]["newer"] is None


def test_the_panel_shows_and_writes_labels_under_their_aliases(make):
    toml = TOML.replace('labels = ["billing", "bug"]', 'labels = ["billing", "fault"]\naliases = { bug = "fault" }')
    run, path = make(toml=toml)
    bench = run.explore()
    (team, _) = bench._panel.state["queue"]["ticket"]["fields"]
    assert (team["labels"], team["answered"]) == (["billing", "fault"], ["fault"])
    assert run.edit("b", expected="bug", why="By its old name.").run.failures().empty
    run.edit("c", expected={"urgency": "high"}, why="Its team stays as it was written.")
    written = [json.loads(line)["expected"] for line in path.read_text("utf-8").splitlines()]
    assert written[1:3] == ["fault", {"team": "bug", "urgency": "high"}]
    assert not run.explore()._panel.state["refusal"]


def test_a_review_goes_on_through_a_rename(make):
    run, path = make()
    decide(run.explore(), "bug")
    act(run.explore(), "decide", id="c", labels={"team": ["bug"], "urgency": ["low"]})
    toml = path.with_name("suite.toml")
    toml.write_text(toml.read_text().replace('"bug"]', '"fault"]\naliases = { bug = "fault" }'))
    bench = run.explore()
    state = act(bench, "rescore")
    assert not state["refusal"] and not state["scores"]["notice"] and bench.run.failures().empty
    decided = [item["id"] for item in act(bench, "filter")["queue"]["list"] if item["decided"]]
    assert decided == ["b", "c"]
    assert bench.run.corrections()[["id", "old", "new"]].values.tolist() == [["b", "billing", "fault"]]


@pytest.fixture
def promised(tmp_path):
    """Its answers "a" are right from a confidence of 0.8, and its answers "b" from 0.4."""
    code = """
        def route(ticket):
            label, confidence, _ = ticket.split()
            return {"label": label, "confidence": float(confidence)}
    """
    kinds = [("a", 0.9, "a"), ("a", 0.8, "a"), ("a", 0.6, "b"), ("b", 0.5, "b"), ("b", 0.4, "b"), ("b", 0.2, "a")]
    cases = [
        {"id": f"{label}-{confidence}-{n}", "input": f"{label} {confidence} {n}", "expected": reference}
        for label, confidence, reference in kinds
        for n in range(50)
    ]
    output = {"label": {"labels": ["a", "b"], "abstain": "none"}, "confidence": {"type": "confidence"}}
    gates = {label: {"metric": "precision", "where": {"predicted.label": label}, "at_least": 0.9} for label in "ab"}
    candidates = {"bot": {"python": "bot:route", "abstain_below": 0.1, "gate": True}}
    suite = write(tmp_path / "suite", cases, {"bot": code}, output=output, candidates=candidates, gates=gates)
    return evalkit.run(suite, out=tmp_path / "runs" / "first", quiet=True)


def test_the_slider_writes_a_threshold_for_one_label(promised):
    bench = promised.explore()
    sweep = act(bench, "sweep", candidate="bot", label="a")["sweep"]
    (step,) = [step for step in sweep["steps"] if step["threshold"] == 0.7]
    assert [words.split()[0] for _, words in step["figures"][1:3]] == ["100/300", "100/100"]
    assert (sweep["proven"], sweep["current"]) == (0.8, 0.1)
    act(bench, "threshold", candidate="bot", label="a", threshold=0.8)
    toml = promised.suite_folder / "suite.toml"
    assert 'abstain_below = {a = 0.8, "*" = 0.1}\ngate = true' in toml.read_text()
    (trial,) = act(bench, "filter", text="a-0.6-0")["queue"]["ticket"]["answers"][0]["trials"]
    assert "below abstain_below = 0.8, so its answer a was withheld" in trial["details"]

    others = act(bench, "sweep", candidate="bot", label="")["sweep"]
    assert others["steps"][0]["figures"][1][1].startswith("150/300") and others["current"] == 0.1
    act(bench, "threshold", candidate="bot", label=None, threshold=0.3)
    assert 'abstain_below = {a = 0.8, "*" = 0.3}' in toml.read_text()
    assert bench.run.gates()["result"].tolist() == ["pass", "pass"]


def test_one_button_writes_the_thresholds_that_the_gates_ask_for(promised):
    bench = promised.explore()
    assert act(bench, "sweep")["sweep"]["has_label_promises"]
    state = act(bench, "proven_thresholds", candidate="bot")
    assert 'abstain_below = {a = 0.8, b = 0.4, "*" = 0.1}' in said(state)
    assert state["scores"]["candidates"][0]["verdict"] == "pass"

    toml = promised.suite_folder / "suite.toml"
    toml.write_text(toml.read_text().replace("at_least = 0.9", "at_least = 0.999", 1))
    act(bench, "rescore")
    message = said(act(bench, "proven_thresholds", candidate="bot"))
    assert '{a = 1.0, b = 0.4, "*" = 0.1}' in message and "prove no threshold for a," in message
