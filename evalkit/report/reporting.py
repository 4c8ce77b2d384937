"""Writes the HTML report of a run or of a comparison."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from evalkit.analyse.contest import Contest
from evalkit.analyse.evaluation import Evaluation
from evalkit.commands.derived import write_summaries
from evalkit.report.export import export
from evalkit.report.notebooks import execute, save
from evalkit.store.folder import locked, new_folder
from evalkit.suite.folder import PathArg
from evalkit.suite.shipped import NOTEBOOKS


def write_report(run: Evaluation, *, tickets: bool) -> Path:
    def write_files() -> None:
        from evalkit.report.spreadsheets import write_tables

        write_summaries(run)
        write_tables(run, tickets=tickets)
        import_module("nbconvert")  # slow, and needed next

    # The notebook has a process of its own, so the tables are written meanwhile.
    with locked(run.folder), ThreadPoolExecutor(1) as meanwhile:
        files = meanwhile.submit(write_files)
        notebook = execute(NOTEBOOKS / "report.ipynb", run=run.folder, reveal=run.reveal, tickets=tickets)
        files.result()
        save(notebook, run.folder / "report.ipynb")
        return export(notebook, run.folder / "report.html", f"{run.config.name}: evalkit report")


def write_comparison(contest: Contest, out: PathArg | None, *, tickets: bool) -> Path:
    a, b = contest.paths
    names = {"candidate_a": contest.a.name, "candidate_b": contest.b.name}
    notebook = execute(
        NOTEBOOKS / "compare.ipynb", a=a, b=b, **names, margin=contest.margin, reveal=contest.reveal, tickets=tickets
    )
    title = f"{contest.b.title} against {contest.a.title}: evalkit comparison"
    return export(notebook, new_folder(out, "comparisons") / "compare.html", title)
