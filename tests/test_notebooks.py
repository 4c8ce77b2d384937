"""The notebooks under papermill, and proof that nbval can fail them. nbval itself runs on notebooks/."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from reports import words

import evalkit
from evalkit import show
from evalkit.report.notebooks import execute

ROOT = Path(__file__).parent.parent
NAMES = ["batch", "compare", "explore", "judge", "report", "tour"]


def views(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return " ".join(words(output.get("data", {}).get("text/html", "")) for output in outputs)


@pytest.mark.parametrize("name", NAMES)
def test_each_has_parameters_and_keeps_only_the_outputs_that_nbval_checks(name):
    cells = [cell for cell in nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells if cell.cell_type == "code"]
    tags = [cell.metadata.get("tags", []) for cell in cells]
    assert sum("parameters" in found for found in tags) == 1
    checked = ["nbval-check-output" in found for found in tags]
    assert any(checked) and checked == [bool(cell.outputs) for cell in cells]


def test_nbval_fails_on_a_changed_number(tmp_path):
    source = (ROOT / "notebooks" / "compare.ipynb").read_text(encoding="utf-8")
    (tmp_path / "compare.ipynb").write_text(source.replace("5 fixed", "6 fixed"), encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", "-p", "no:cacheprovider", "compare.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "1 failed" in done.stdout and "6 fixed" in done.stdout


def test_nbval_leaves_the_notebooks_of_earlier_runs_alone(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for folder in ("notebooks", "notebooks/outputs/tickets/first", "notebooks/.ipynb_checkpoints"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(ROOT / "notebooks" / "report.ipynb", tmp_path / folder)
    listed = subprocess.check_output([sys.executable, "-m", "pytest", "--collect-only", "-q"], cwd=tmp_path, text=True)
    assert {line.partition("::")[0] for line in listed.splitlines() if "::" in line} == {"notebooks/report.ipynb"}


def test_plain_papermill_is_a_batch_run(tmp_path):
    arguments = [
        ROOT / "notebooks" / "report.ipynb",
        "out.ipynb",
        "-p",
        "suite",
        ROOT / "cases/triage",
        "-p",
        "trials",
        "5",
    ]
    subprocess.run([sys.executable, "-m", "papermill", *arguments], cwd=tmp_path, capture_output=True, check=True)
    (folder,) = (tmp_path / "outputs" / "triage").iterdir()
    assert json.loads((folder / "summary.json").read_text(encoding="utf-8"))["k"] == 5
    assert "280/300 · 93%" in views(nbformat.read(tmp_path / "out.ipynb", 4))
    assert "280/300 · 93%" in (folder / "report.html").read_text(encoding="utf-8")


def test_an_unknown_parameter_is_refused():
    with pytest.raises(evalkit.EvalkitError, match='Did you mean "trials"'):
        execute("report", trails=2)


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
    assert "in the latest run keyword-v1 passes most, 6/20" in words(view)


def test_the_judge_notebook_reads_llmbar(public_data, tmp_path):
    said = views(execute("judge", suite=public_data / "llmbar", positive=1, out=tmp_path / "run"))
    assert "gpt-4 40/42 · 95% (84–99) 55/58 · 95% (86–98) 0.90" in said
    assert "78/100 · 78% (69–85) 2" in said
