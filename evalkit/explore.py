"""The analyst's workbench: edits to a suite's cases, and the widgets that make them."""

import atexit
import shutil
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING

import evalkit
from evalkit.suite.shipped import CASES
from evalkit.workbench.editor import add_regressions, convert_workbook
from evalkit.workbench.labelling import label_rows

if TYPE_CHECKING:
    from evalkit.results import Run

__all__ = ["add_regressions", "convert_workbook", "label_rows", "practice_run"]


def practice_run() -> "Run":
    """A run on a copy of the triage example, to try edits on. Both are deleted when Python exits."""
    folder = Path(mkdtemp(prefix="evalkit-practice-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    shutil.copytree(CASES, folder / "cases", copy_function=shutil.copyfile)
    return evalkit.run(folder / "cases" / "triage", out=folder / "run", quiet=True)
