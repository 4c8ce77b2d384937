"""What the explore and monitor notebooks call, besides a run's own methods."""

import atexit
import shutil
from pathlib import Path
from tempfile import mkdtemp

from evalkit.api import Run, run
from evalkit.suite.shipped import CASES
from evalkit.workbench.editor import add_regressions, convert_workbook
from evalkit.workbench.labelling import label_rows

__all__ = ["add_regressions", "convert_workbook", "label_rows", "practice_run"]


def practice_run() -> Run:
    """A run on a copy of the triage example, to try edits on. Both are deleted when Python exits."""
    folder = Path(mkdtemp(prefix="evalkit-practice-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for path in (path for path in CASES.rglob("*") if path.is_file()):
        # Without their modes, since an installed package may be read-only.
        (copy := folder / "cases" / path.relative_to(CASES)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return run(folder / "cases" / "triage", out=folder / "run", quiet=True)
