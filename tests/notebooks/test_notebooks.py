"""The notebooks under papermill, and proof that nbval can fail them. nbval itself runs on notebooks/."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import kernels
import nbformat
import pytest
from bs4 import BeautifulSoup
from checkout import ROOT
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from reports import own_copy, words
from small_suites import command, write

import evalkit
from evalkit import show
from evalkit.core.runner import Stopped
from evalkit.examples import NOTEBOOKS
from evalkit.report.execution import execute
from evalkit.report.pages import write_page

NAMES = ["batch", "compare", "explore", "judge", "report", "tour"]


def views(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    kinds = ("text/html", "image/svg+xml")
    return " ".join(words("<div>" + output.get("data", {}).get(kind, "")) for output in outputs for kind in kinds)


@pytest.mark.parametrize("name", NAMES)
def test_each_has_parameters_and_keeps_only_the_outputs_that_nbval_checks(name):
    cells = [cell for cell in nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells if cell.cell_type == "code"]
    tags = [cell.metadata.get("tags", []) for cell in cells]
    assert sum("parameters" in found for found in tags) == 1
    checked = ["nbval-check-output" in found for found in tags]
    assert any(checked) and checked == [bool(cell.outputs) for cell in cells]


@pytest.mark.slow
def test_nbval_fails_on_a_changed_number(tmp_path):
    source = (ROOT / "notebooks" / "compare.ipynb").read_text(encoding="utf-8")
    (tmp_path / "compare.ipynb").write_text(source.replace("5 fixed", "6 fixed"), encoding="utf-8")
    nbval = [sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", "-p", "no:cacheprovider", "compare.ipynb"]
    done = subprocess.run(nbval, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "1 failed" in done.stdout and "6 fixed" in done.stdout


@pytest.mark.slow
def test_nbval_leaves_the_notebooks_of_earlier_runs_alone(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for folder in ("notebooks", "notebooks/outputs/tickets/first", "notebooks/.ipynb_checkpoints"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(ROOT / "notebooks" / "report.ipynb", tmp_path / folder)
    listed = subprocess.check_output([sys.executable, "-m", "pytest", "--collect-only", "-q"], cwd=tmp_path, text=True)
    assert {line.partition("::")[0] for line in listed.splitlines() if "::" in line} == {"notebooks/report.ipynb"}


def papermill(folder, source, output, **parameters):
    options = [word for name, value in parameters.items() for word in ("-p", name, str(value))]
    return subprocess.run(
        [sys.executable, kernels.__file__, source, output, *options], cwd=folder, capture_output=True, text=True
    )


def leaky_suite(folder):
    """Its candidate's errors quote the tickets."""
    cases = [{"id": str(n), "input": f"zebra {n}", "expected": "a"} for n in range(4)]
    code = {
        "leaky": "def classify(ticket):\n    if ticket[-1] == '0':\n        return 'a'\n    raise ValueError(ticket)"
    }
    return write(folder, cases, code, name="leaky", candidates={"mine": {"python": "leaky:classify"}})


@pytest.mark.slow
def test_under_plain_papermill_the_page_is_the_notebook_that_ran(tmp_path):
    (tmp_path / "copies").mkdir()
    source, suite = own_copy(tmp_path / "copies" / "mine.ipynb"), leaky_suite(tmp_path / "suite")
    done = papermill(tmp_path, source, "copies/out.ipynb", suite=suite, trials=5, tickets="false", reveal="false")
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "outputs" / "leaky").iterdir()
    assert json.loads((folder / "summary.json").read_text(encoding="utf-8"))["k"] == 5
    assert "5/20 · 25%" in views(nbformat.read(tmp_path / "copies" / "out.ipynb", 4))
    page = words((folder / "report.html").read_text(encoding="utf-8"))
    assert all(found in page for found in ("5/20 · 25%", "A question of mine", "A chart of mine", "calls of mine"))
    for file in (tmp_path / "copies" / "out.ipynb", folder / "report.html", *(folder / "tables").iterdir()):
        assert b"zebra" not in file.read_bytes()

    assert "out.html" in command("html", "copies/out.ipynb", cwd=tmp_path).stdout
    assert words((tmp_path / "copies" / "out.html").read_text(encoding="utf-8")).endswith(page.partition("4 cases")[2])


@pytest.mark.slow
def test_a_batch_writes_its_index_and_then_fails_with_the_whole_error(tmp_path):
    broken = write(tmp_path / "broken", 2, candidates={"mine": {"python": "a_module_that_nobody_wrote:classify"}})
    with pytest.raises(evalkit.EvalkitError) as refusal:
        evalkit.run(broken, out=tmp_path / "refused")
    (tmp_path / "elsewhere").mkdir()
    given = {"suites": [str(broken), "nowhere", str(leaky_suite(tmp_path / "suite"))], "trial_counts": [1]}
    arguments = [NOTEBOOKS / "batch.ipynb", "elsewhere/out.ipynb", "-y", json.dumps(given), "-p", "tickets", "false"]
    done = subprocess.run([sys.executable, kernels.__file__, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0 and str(refusal.value) in done.stderr and "nowhere has no suite.toml" in done.stderr
    index = BeautifulSoup((tmp_path / "outputs" / "index.html").read_text(encoding="utf-8"), "html.parser")
    (report,) = (tmp_path / "outputs" / link["href"] for link in index.select("table a[href]"))
    assert "1/4 · 25%" in report.read_text(encoding="utf-8") and "a_module_that_nobody_wrote" in index.text
    assert b"zebra" not in report.read_bytes() + (tmp_path / "elsewhere" / "out.ipynb").read_bytes()


def test_without_tickets_a_stopped_run_keeps_its_error_to_itself(capsys):
    with pytest.raises(evalkit.EvalkitError, match=r"The run stopped.*\nGo on") as stop, show.discreetly(False):
        print("zebra", file=sys.stderr)
        raise Stopped("The server refused zebra.", "Go on with --resume.")
    assert "zebra" not in str(stop.value) + capsys.readouterr().err


@pytest.mark.parametrize("name", ["batch", "compare", "judge", "report"])
def test_each_reads_its_switches_as_text_too(name):
    code = "".join(cell.source for cell in nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells)
    assert "show.flag(tickets)" in code and "show.flag(reveal)" in code


def test_a_switch_is_true_or_false_and_nothing_else():
    assert [show.flag(value) for value in ("false", "False", False, 0, "true", True)] == [False] * 4 + [True] * 2
    with pytest.raises(evalkit.EvalkitError, match=r'"flase"\. Give true or false'):
        show.flag("flase")


@pytest.mark.slow
def test_the_suite_may_name_its_own_report(tmp_path):
    code = {"mine": "def classify(ticket):\n    return 'a'"}
    suite = write(tmp_path / "suite", 3, code, report="short.ipynb", candidates={"mine": {"python": "mine:classify"}})
    assert "short.ipynb, does not exist" in command("run", suite, code=2, cwd=tmp_path).stderr
    assert not (tmp_path / "outputs").exists()
    cells = [new_code_cell("run = ''", metadata={"tags": ["parameters"]}), new_code_cell("print('Only', run[-5:])")]
    nbformat.write(new_notebook(cells=cells), suite / "short.ipynb")
    command("run", suite, "--out", tmp_path / "first")
    assert words((tmp_path / "first" / "report.html").read_text(encoding="utf-8")).endswith("Only first")
    # It cannot leave tickets out, so it must not seem to.
    with pytest.raises(evalkit.EvalkitError, match=r'short\.ipynb: the parameter "tickets" is not one of run'):
        evalkit.load_run(tmp_path / "first").report(tickets=False, notebook=suite / "short.ipynb")


def test_a_page_shows_what_went_wrong_and_only_a_notebook_that_ran_becomes_one(tmp_path):
    failure = new_output("error", ename="KeyError", evalue="'<mine>'", traceback=["secret_code()"])
    cell = new_code_cell("secret_code()", metadata={"tags": ["not-in-report"]})
    nbformat.write(new_notebook(cells=[cell]), path := tmp_path / "mine.ipynb")
    with pytest.raises(evalkit.EvalkitError, match="has no outputs"):
        write_page(path)
    cell.outputs = [new_output("stream", name="stderr", text="A warning"), failure]
    nbformat.write(new_notebook(cells=[cell]), path)
    assert words(write_page(path).read_text(encoding="utf-8")) == "mine The notebook stopped here. KeyError: '<mine>'"
    damaged = path.read_bytes().replace(b'"error"', b'"Error"')
    for content in (damaged, b"", b"[]", b"{}", b'{"nbformat": 4}', b'{"nbformat": 4, "cells": [1]}', b"\xff\xfe"):
        path.write_bytes(content)
        with pytest.raises(evalkit.EvalkitError, match="is not a notebook"):
            write_page(path)
    with pytest.raises(evalkit.EvalkitError, match="Cannot read"):
        write_page(tmp_path / "absent.ipynb")


def test_the_contents_have_every_heading_of_a_section_that_shows_something(tmp_path):
    shown = new_code_cell("", outputs=[new_output("stream", name="stdout", text="Something")])
    texts = "## One", "It ends.\n\n## Silent", "## Two\n\n## *Three*"
    first, second, third = map(new_markdown_cell, texts)
    nbformat.write(new_notebook(cells=[first, shown, second, new_code_cell("1;"), third]), path := tmp_path / "a.ipynb")
    assert (
        words(write_page(path).read_text(encoding="utf-8"))
        == "a ContentsOne Two Three One Something It ends. Two Three"
    )


@pytest.mark.slow
def test_an_unknown_parameter_is_refused():
    with pytest.raises(evalkit.EvalkitError, match='Did you mean "trials"'):
        execute(NOTEBOOKS / "report.ipynb", trails=2)


@pytest.mark.slow
def test_a_sweep_goes_on_past_a_bad_run_and_links_each_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    swept = show.sweep([show.example("triage"), show.example("tickets")], ["keyword-v1"], [2])
    assert swept["error"].fillna("").tolist() == ["triage has none of these candidates.", ""]
    evalkit.run(show.example("tickets"), limit=4, quiet=True)
    runs = show.history()
    assert runs[["candidate", "count", "of"]].values.tolist() == [
        ["keyword-v1", 6, 20],
        ["keyword-v1", 2, 4],
        ["conservative-v2", 4, 4],
    ]
    view = show.over_time(runs)
    assert f'href="{swept["report"][1]}"' in view.data and Path(swept["report"][1]).exists()
    assert "In the latest run keyword-v1 is highest, at 6/20" in words(view)


@pytest.mark.slow
def test_the_judge_notebook_reads_llmbar(public_data, tmp_path):
    said = views(execute(NOTEBOOKS / "judge.ipynb", suite=public_data / "llmbar", positive=1, out=tmp_path / "run"))
    assert "40/42 · 95% (84–99)" in said and "55/58 · 95% (86–98)" in said and "gpt-4 0.90" in said
    assert "78/100 · 78% (69–85) 2" in said
