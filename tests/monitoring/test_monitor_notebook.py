"""monitor.ipynb, as papermill runs it and as an analyst does."""

import shutil
import tempfile

import nbformat
import pandas as pd
import pytest
from notebook_cells import run_cells

from evalkit.examples import CASES, NOTEBOOKS
from evalkit.report.execution import execute

pytestmark = pytest.mark.thorough


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_default_finds_the_new_fault_and_changes_no_shipped_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", tempfile.mkdtemp(dir=tmp_path))
    monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
    before = files_under(CASES / "production") | files_under(CASES / "triage")
    execute(NOTEBOOKS / "monitor.ipynb", add_misses=True)
    (path,) = tmp_path.rglob("*.html")
    page = path.read_text(encoding="utf-8")
    first_screen = page[: page.rindex("What is new in the tickets?")]
    for said in ("made up", "fell from 88% in week-2 to about 69% (62–76)", "100 of the sample", "300 tickets", "Date"):
        assert said in first_screen
    for said in ("suite: rules", "Worse: ", "48/300", "week-1", "It is weakest on", "[NAME]", " added"):
        assert said in page
    assert "Okafor" not in page and "@example.com" not in page
    assert "evalkit-monitor-" in str(path) and all(file.read_bytes() == old for file, old in before.items())
    assert "Production missed it in week-3.csv" in (path.parents[2] / "triage" / "cases.jsonl").read_text("utf-8")


@pytest.mark.slow
def test_without_tickets_neither_the_page_nor_the_notebook_has_their_words(tmp_path):
    folder = shutil.copytree(CASES / "production", tmp_path / "logs")
    logs = {"log": folder / "week-3.csv", "earlier": folder / "week-2.csv", "html": tmp_path / "page.html"}
    notebook = nbformat.writes(execute(NOTEBOOKS / "monitor.ipynb", **logs, n=100, tickets="false"))
    page = logs["html"].read_text(encoding="utf-8")
    assert "about 69% (62–76)" in page and "1 cannot be shown" in page and "made up" not in page
    assert not any(word in page + notebook for word in (" sync", "Good morning", "[NAME]"))
    assert (folder / "samples/week-3.csv").read_bytes() == (CASES / "production/samples/week-3.csv").read_bytes()


def label_next(file, count):
    """Agree with production on the next tickets."""
    sheet = pd.read_csv(file)
    rows = sheet.index[sheet["label"].isna()][:count]
    sheet["label"] = sheet["label"].astype(object).mask(sheet.index.isin(rows), sheet["predicted"])
    sheet.to_csv(file, index=False)


def test_cells_can_run_twice_and_all_again_with_another_parameter(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    twice = run_cells("monitor", times=2)
    assert "made up" in twice.said and "100 of the sample's 300 tickets" in twice.said and twice.log is None

    label_next(twice.file, 5)
    again = run_cells("monitor", after=twice, add_misses=True)
    assert "105 of the sample's 300 tickets" in again.said and "36 added" in again.said

    pd.read_csv(CASES / "production" / "week-2.csv").to_csv(tmp_path / "mine.csv.gz", index=False)
    mine = run_cells("monitor", after=again, log=str(tmp_path / "mine.csv.gz"), n=100)
    assert mine.file == tmp_path / "samples" / "mine.csv" and "Label 10 more" in mine.said
    assert not any(left_over in mine.said for left_over in ("made up", "suite", "week-", "added"))

    label_next(mine.file, 10)
    more = run_cells("monitor", after=mine, log=str(tmp_path / "mine.csv.gz"), n=120)
    assert "accuracy is about 100% (" in more.said and "10 of the sample's 120 tickets" in more.said
