import json
import re
import shutil
from datetime import datetime

import ipywidgets
import nbformat
import pytest

import evalkit
from evalkit import EvalkitError
from evalkit.suite.shipped import NOTEBOOKS
from evalkit.workbench import edits
from evalkit.workbench.launch import latest_run, notebook_for

TOML = """
[output.team]
labels = ["billing", "bug"]
[output.urgency]
labels = ["low", "high"]
[output.quote]
type = "quote"
[candidates.bot]
python = "bot:route"
[gates.all_right]
metric = "passed"
at_least = 1.0
"""
BOT = """
def route(ticket):
    text = ticket if isinstance(ticket, str) else " ".join(ticket.values())
    return {"team": "billing" if "charge" in text else "bug", "urgency": "low", "quote": text.split()[-1]}
"""
ROWS = [
    {"id": "a", "text": "A double charge", "expected": "billing", "channel": "chat"},
    {
        "id": "b",
        "text": "Café <b>crash</b> {$5 and $10}",
        "expected": "billing",
        "rationale": "Old.",
        "channel": "chat",
    },
    {"id": "c", "text": "It hangs", "expected": {"team": "bug", "urgency": "low"}},
    {"id": "secret", "text": "Hidden charge", "expected": "billing", "held_out": True},
]


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows)


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(content=None, name="cases.jsonl", top="", toml=TOML, **files):
        (suite := tmp_path / "suite").mkdir()
        content = lines(ROWS) if content is None else content
        (suite / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (suite / "suite.toml").write_text(f'cases = "{name}"\n{top}\n{toml}')
        (suite / "bot.py").write_text(BOT)
        for stem, rows in files.items():
            (suite / f"{stem}.jsonl").write_text(lines(rows), encoding="utf-8")
        return evalkit.run(suite, quiet=True), suite / name

    return make


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def log(path):
    return [json.loads(line) for line in path.with_name("edits.jsonl").read_bytes().splitlines()]


def test_a_correction_is_written_logged_and_rescored(make):
    run, path = make()
    stored = files(run.folder)
    edit = run.edit("b", expected=" BUG", why="It is a crash.", who="ann")
    assert edit.verdict_moved
    assert edit.figures.loc[0, ["passed_before", "passed_after", "verdict_after"]].tolist() == [0.75, 1, "pass"]
    assert "3/4 · 75% (30–95) → 4/4 · 100% (51–100); the verdict moves from fail to pass" in repr(edit)
    assert "all_right: fail → pass" in edit._repr_html_()
    assert path.read_text("utf-8") == lines(
        [ROWS[0], ROWS[1] | {"expected": "bug", "rationale": "It is a crash."}, *ROWS[2:]]
    )
    (entry,) = log(path)
    assert datetime.fromisoformat(entry.pop("when")).tzinfo
    assert entry == {
        "who": "ann",
        "why": "It is a crash.",
        "action": "edit",
        "id": "b",
        "old": {"expected": {"team": "billing"}, "rationale": "Old."},
        "new": {"expected": {"team": "bug"}, "rationale": "It is a crash."},
        "before": run.summary()["suite"]["cases_sha256"],
        "after": evalkit.run(path.parent, out="again", quiet=True).summary()["suite"]["cases_sha256"],
    }
    assert files(run.folder) == stored and len(run.failures()) == 1
    assert latest_run().resolve() == edit.run.folder


@pytest.mark.parametrize(
    ("name", "encoding", "write"),
    [
        ("cases.jsonl", "utf-8-sig", lambda rows: ("\ufeff# {note}\r\n\r\n" + lines(rows, " \r\n").rstrip()).encode()),
        ("cases.jsonl", "utf-8", lambda rows: "\n".join(json.dumps(r, separators=(",", ":")) for r in rows).encode()),
        ("cases.jsonl", "cp1252", lambda rows: lines(rows).encode("cp1252")),
        ("cases.jsonl", "utf-16", lambda rows: ("\ufeff" + lines(rows)).encode("utf-16-be")),
        ("cases.json", "utf-8", lambda rows: json.dumps(rows).encode()),
        ("cases.json", "utf-8", lambda rows: json.dumps(rows, indent=2).replace("\n", "\r\n").encode()),
    ],
)
def test_a_file_keeps_its_form(make, name, encoding, write):
    run, path = make(write(ROWS), name, f'encoding = "{encoding}"')
    path.chmod(0o640)
    run.edit("b", critical=True, why="x").run.edit("c", expected={"urgency": "high"}, why="y")
    changed = [ROWS[1] | {"critical": True}, ROWS[2] | {"expected": {"team": "bug", "urgency": "high"}}]
    assert path.read_bytes() == write([ROWS[0], *changed, ROWS[3]])
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("top", "given", "expected", "saved"),
    [
        ("", {"Label": "bug"}, {"urgency": "low"}, {"Label": {"team": "bug", "urgency": "low"}}),
        ("", {"expect": {"Team": "bug"}}, ["bug", "billing"], {"expect": {"Team": ["billing", "bug"]}}),
        ("", {"team": "bug"}, {"team": "billing", "urgency": "low"}, {"team": "billing", "urgency": "low"}),
        ("", {"expected": {"team": "bug", "urgency": "low"}}, {"team": None}, {"expected": {"urgency": "low"}}),
        ('columns.expected.team = "Type"', {"Type": "bug"}, "billing", {"Type": "billing"}),
    ],
)
def test_a_reference_stays_under_its_own_key(make, top, given, expected, saved):
    run, path = make(lines([{"text": "No id", **given}]), top=top)
    run.edit(1, expected=expected, why="x")
    assert json.loads(path.read_text()) == {"text": "No id", **saved}


def test_edits_in_a_row_start_from_the_last_scores(make):
    run, path = make()
    run.edit("b", expected="bug", why="one")
    run.edit("b", critical=True, why="two")
    last = run.edit("a", expected="bug", why="three")
    assert last.figures.loc[0, ["passed_before", "passed_after"]].tolist() == [1, 0.75]
    entries = log(path)
    assert [entry["before"] for entry in entries[1:]] == [entry["after"] for entry in entries[:-1]]
    assert last.run.summary()["candidates"]["bot"]["slices"]["critical=true"]["passed"]["of"] == 1


@pytest.mark.parametrize(
    "rows",
    [[ROWS[0] | {"critical": True}, *ROWS[1:]], ROWS[1:], [*ROWS, ROWS[0] | {"id": "new"}]],
    ids=["changed", "removed", "added"],
)
def test_a_file_that_changed_underneath_is_refused_until_rescored(make, tmp_path, rows):
    run, path = make()
    path.write_text(lines(rows), encoding="utf-8")
    before = files(tmp_path)
    with pytest.raises(EvalkitError, match=r"has changed since this run was scored \(1 case .*run\.score\(\)"):
        run.edit("b", expected="bug", why="x")
    assert files(tmp_path) == before
    assert run.score().edit("b", expected="bug", why="x").run.failures().empty


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda run: run.edit("b", expected="bugg", why="x"), 'Did you mean "bug"'),
        (lambda run: run.edit("b", expected={"taem": "bug"}, why="x"), 'Did you mean "team"'),
        (lambda run: run.edit("b", expected={"team": None}, why="x"), "there is no reference"),
        (lambda run: run.edit("b", expected="billing", why="x"), "changes nothing"),
        (lambda run: run.edit("b", expected="bug", why=" "), "needs a reason"),
        (lambda run: run.edit("secre", critical=True, why="x"), "no case with the id .secre.. Check the id"),
        (lambda run: run.edit("secret", critical=True, why="x"), "held out"),
        (lambda run: run.label("a", "bug"), "no waiting row"),
        (lambda run: run.add_regression(" ", "bug", why="x"), "blank"),
        (lambda run: run.add_regression("It  hangs", "bug", why="x"), r'already has this ticket \("c"\)'),
        (lambda run: run.add_regression("Hidden charge", "bug", why="x"), r"\(held out\)"),
        (lambda run: run.add_regression("New", "bug", predicted="billing", why="x"), "no recorded candidate"),
        (lambda run: run.try_ticket("New", "bott"), 'Did you mean "bot"'),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_trace(make, tmp_path, act, message):
    run, _ = make()
    before = files(tmp_path)
    with pytest.raises(EvalkitError, match=message):
        act(run)
    assert files(tmp_path) == before


def test_reveal_allows_an_edit_to_a_held_out_case(make):
    run, _ = make()
    edit = evalkit.load_run(run.folder, reveal=True).edit("secret", expected="bug", why="x")
    assert "secret" in set(edit.run.failures()["id"])


WAITING = [{"id": "w1", "input": "A late charge", "plan": "pro"}, {"id": "w2", "input": "Shh", "held_out": True}]


def test_a_failure_half_way_puts_every_file_back(make, tmp_path, monkeypatch):
    run, _ = make(unlabelled=WAITING)
    before = files(tmp_path)

    def full_disk(*_, **__):
        raise EvalkitError("No space left")

    monkeypatch.setattr(edits, "rescore", full_disk)
    for act in (lambda: run.edit("b", expected="bug", why="x"), lambda: run.label("w1", "billing")):
        with pytest.raises(EvalkitError, match="No space left"):
            act()
        assert files(tmp_path) == before


def test_a_spreadsheet_gets_instructions_and_is_not_touched(make, tmp_path):
    run, path = make("id;text;Team\na;A charge;billing\n\nb;A crash;billing\n", "cases.csv")
    before = files(tmp_path)
    with pytest.raises(EvalkitError) as refusal:
        run.edit("b", expected="bug", critical=True, why="x")
    assert 'In row 4, put bug in the column "Team" and put true in a new column "critical".' in str(refusal.value)
    assert "the verdict moves from fail to pass" in str(refusal.value)
    with pytest.raises(EvalkitError, match=r"(?s)Add a row with the id reg-.*Mail \[EMAIL\]"):
        run.add_regression("Mail ann@shop.io", "bug", why="x")
    assert files(tmp_path) == before
    path.write_text(path.read_text().replace("crash;billing", "crash;bug"))
    assert run.score().failures().empty


def test_a_waiting_row_becomes_a_case_that_needs_a_new_run(make):
    run, path = make(unlabelled=WAITING)
    assert run.waiting().values.tolist() == [["w1", "A late charge"]]
    with pytest.raises(EvalkitError, match="held out"):
        run.label("w2", "bug")
    edit = run.label("w1", "billing")
    assert "w1 has no stored output" in repr(edit) and edit.figures["verdict_after"][0] == "inconclusive"
    assert run.waiting().empty and path.with_name("unlabelled.jsonl").read_text() == lines(WAITING[1:])
    assert path.read_text("utf-8").startswith(lines(ROWS))
    run.edit("w1", critical=True, why="It is in the suite, though not in the run.")
    row = evalkit.run(path.parent, quiet=True).trials.iloc[-1]
    assert row[["id", "passed", "critical", "meta_plan"]].tolist() == ["w1", True, True, "pro"]


def test_a_regression_case_is_redacted_and_fails_production(make, tmp_path):
    rows = [{"id": "a", "input": {"subject": "Hi", "body": "A charge"}, "expected": "billing"}]
    toml = '[output.team]\nlabels = ["billing", "bug"]\n[candidates.production]\nrecorded = "production.jsonl"'
    run, path = make(lines(rows), toml=toml, production=[{"id": "a", "team": "billing"}])
    ticket = "Ann Lee here (ann@shop.io), it froze."
    edit = run.add_regression(ticket, "bug", predicted="billing", why="Ann got billing.", names=["Ann Lee"])
    assert re.fullmatch("reg-[0-9a-f]{8}", edit.id)
    assert not re.search(rb"Ann|shop\.io", b"".join(files(tmp_path).values()))
    assert evalkit.load_suite(path.parent).cases[-1].input == {
        "subject": "",
        "body": "[NAME] here ([EMAIL]), it froze.",
    }
    failures = edit.run.failures()
    assert edit.run.summary()["candidates"] == evalkit.run(path.parent, quiet=True).summary()["candidates"]
    assert edit.run.summary()["rescored"][0]["changes"] == [f"1 case added: {edit.id}"]
    with pytest.raises(EvalkitError, match="already has this ticket"):
        run.add_regression("A charge", "bug", why="Only its body.")
    assert failures[["id", "output_team", "rationale"]].values.tolist() == [[edit.id, "billing", "[NAME] got billing."]]
    with pytest.raises(EvalkitError, match="A recording cannot answer"):
        run.try_ticket("Hello")


def test_an_added_case_names_recorded_answers_that_changed_since_the_run(make):
    toml = '[output.team]\nlabels = ["billing", "bug"]\n[candidates.production]\nrecorded = "production.jsonl"'
    run, path = make(lines(ROWS[:1]), toml=toml, production=[{"id": "a", "team": "bug"}])
    path.with_name("production.jsonl").write_text(lines([{"id": "a", "team": "billing"}]))
    edit = run.add_regression("It froze.", "bug", predicted="billing", why="x")
    assert "production has another recorded answer in 1 trial" in repr(edit)
    assert "production has another recorded answer in 1 trial" in edit.run.summary()["rescored"][0]["changes"]


def test_a_typed_ticket_is_answered_and_not_stored(make, tmp_path):
    run, _ = make()
    before = files(tmp_path)
    tried = run.try_ticket("An odd charge")
    assert tried[["candidate", "output_team", "check_evidence"]].values.tolist() == [["bot", "billing", True]]
    assert files(tmp_path) == before


def widgets(root):
    yield root
    for child in getattr(root, "children", ()):
        yield from widgets(child)


def control(bench, title, nth=0):
    return [widget for widget in widgets(bench._box) if getattr(widget, "description", "") == title][nth]


def page(bench):
    return " ".join(
        w.value if isinstance(w, ipywidgets.HTML) else str(getattr(w, "options", "")) for w in widgets(bench._box)
    )


def test_the_filters_select_rows(make):
    bench = make()[0].explore()
    assert list(bench.rows["id"]) == ["b"]
    assert "&lt;b&gt;crash&lt;/b&gt; {$5 and <mark>$10}</mark>" in page(bench)
    for title, value, ids in [
        ("Show", "", "abc"),
        ("Show", "Fails shape", ""),
        ("Slice", "channel=chat", "ab"),
        ("Slice", "Suspect references", "b"),
        ("Reference → answer", "team: billing → bug", "b"),
        ("Search", "CHARGE", "a"),
        ("Search", "(", ""),
        ("Candidate", "bot", "abc"),
    ]:
        control(bench, title).value = value
        assert "".join(bench.rows["id"]) == ids
        assert f"{len(ids)} of 3 cases" in page(bench) and "secret" not in page(bench)
        control(bench, title).value = ""


def test_each_button_makes_its_edit(make):
    run, path = make(unlabelled=WAITING)
    bench = run.explore()
    control(bench, "team").value = "bug"
    control(bench, "Save").click()
    assert "needs a reason" in page(bench)
    control(bench, "Why").value = "A crash."
    control(bench, "Save").click()
    assert bench.run.failures().empty and "4/4" in page(bench)
    control(bench, "team", 1).value = "billing"
    control(bench, "Add as a case").click()
    assert "No open row is waiting" in page(bench) and "Held out, and waiting too: 1 row" in page(bench)
    control(bench, "Ticket").value = "Charged <i>again</i>"
    control(bench, "Try it").click()
    assert "<mark>&lt;i&gt;again&lt;/i&gt;</mark>" in page(bench)
    control(bench, "Right team").value, control(bench, "What went wrong").value = "billing", "It went to bugs."
    control(bench, "Add as a regression case").click()
    assert [entry["action"] for entry in log(path)] == ["edit", "label", "add_regression"]


def test_the_workbench_takes_in_outside_changes_and_survives_a_lost_suite(make):
    run, path = make()
    path.write_text(lines([ROWS[0] | {"expected": "bug"}, *ROWS[1:]]), encoding="utf-8")
    bench = run.explore()
    assert "Press Re-score" in page(bench)
    control(bench, "Re-score").click()
    assert list(bench.rows["id"]) == ["a", "b"]
    shutil.rmtree(path.parent)
    bench = run.explore()
    assert "can be read, but not edited" in page(bench) and list(bench.rows["id"]) == ["b"]


def test_explore_sets_up_a_copy_and_keeps_the_analysts_cells(make):
    with pytest.raises(EvalkitError, match="no run under outputs"):
        latest_run()
    run, _ = make()
    shipped = (NOTEBOOKS / "explore.ipynb").read_bytes()
    copy = notebook_for(latest_run(), reveal=True)
    notebook = nbformat.read(copy, as_version=4)
    notebook.cells.append(nbformat.v4.new_markdown_cell("My note"))
    nbformat.write(notebook, copy)
    cells = nbformat.read(notebook_for(run.folder, reveal=False), as_version=4).cells
    exec(cells[1].source, parameters := {})
    assert (parameters["run_folder"], parameters["reveal"], cells[-1].source) == (str(run.folder), False, "My note")
    assert (NOTEBOOKS / "explore.ipynb").read_bytes() == shipped


def test_an_edit_in_a_copied_project_leaves_the_original_alone(make, tmp_path, tmp_path_factory):
    run, path = make()
    copy, before = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "project"), files(tmp_path)
    edit = evalkit.load_run(copy / run.folder.relative_to(tmp_path)).edit("b", expected="bug", why="x")
    assert files(tmp_path) == before and f"Saved in {copy / 'suite' / path.name}" in repr(edit)
    assert evalkit.load_suite(copy / "suite").cases[1].expected == {"team": "bug"}


def test_personal_data_in_a_reason_is_replaced(make, tmp_path):
    run, _ = make(unlabelled=WAITING)
    run.edit("b", expected="bug", why="gus@corp.io said so")
    run.label("w1", "bug", why="Call +44 20 7946 0958")
    assert not re.search(rb"gus@|7946 ", b"".join(files(tmp_path).values()))


def test_a_critical_mark_that_no_gate_enforces_says_so(make):
    run, path = make()
    assert "No gate selects critical cases" in repr(run.edit("a", critical=True, why="x"))
    with path.with_name("suite.toml").open("a") as file:
        file.write("where = { critical = true }")
    assert "No gate selects" not in repr(run.edit("b", critical=True, why="x"))


def test_a_second_addition_is_not_taken_for_another_change(make):
    run, _ = make()
    run.add_regression("One", "bug", why="x")
    assert "other changes" not in repr(run.add_regression("Two", "bug", why="x"))


def test_the_workbench_opens_at_the_last_edit_and_a_filter_at_its_first_case(make):
    run, _ = make()
    run.edit("b", expected="bug", why="x")
    bench = evalkit.load_run(run.folder).explore()
    assert "4/4" in page(bench) and "Press Re-score" not in page(bench)
    bench._list.value = "b"
    control(bench, "Slice").value = "channel=chat"
    assert bench._list.value == "a"
