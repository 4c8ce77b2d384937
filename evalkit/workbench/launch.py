"""evalkit explore: JupyterLab on a copy of the explore notebook that is set to one run."""

import os
from pathlib import Path

import nbformat

from evalkit.errors import EvalkitError
from evalkit.formatting import say
from evalkit.store.files import write_atomically
from evalkit.store.folder import Stored
from evalkit.suite.shipped import NOTEBOOKS
from evalkit.suite.tables import read_text


def latest_run() -> Path:
    runs = list(Path("outputs").rglob("run.json"))
    if not runs:
        raise EvalkitError("There is no run under outputs/. Make one with evalkit run SUITE, or name a run's folder.")
    return max(runs, key=lambda path: path.stat().st_mtime_ns).parent


def notebook_for(run: Path, reveal: bool) -> Path:
    """A copy that is there already may hold the analyst's own cells, so only its parameters are set."""
    copy = Stored(run).folder / "explore.ipynb"
    source = copy if copy.exists() else NOTEBOOKS / copy.name
    try:
        notebook = nbformat.reads(read_text(source), as_version=4)
    except (ValueError, nbformat.ValidationError) as error:
        raise EvalkitError(f"{source} is not a readable notebook ({error}). Delete it to get a fresh copy.") from None
    # Jupyter starts a kernel in the notebook's folder, but a suite may name files in this one.
    parameters = {"run_folder": str(copy.parent), "reveal": reveal, "working_folder": str(Path.cwd())}
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        if "parameters" in tags:
            own = [line for line in cell.source.splitlines() if line.partition("=")[0].strip() not in parameters]
            cell.source = "\n".join([*(f"{name} = {value!r}" for name, value in parameters.items()), *own])
        if cell.cell_type == "code":  # saved outputs may be of other scores, or show held-out cases
            cell.outputs, cell.execution_count = [], None
    write_atomically(copy, [nbformat.writes(notebook).encode()])
    return copy


def explore(run: Path | None, reveal: bool, options: list[str]) -> None:
    notebook = notebook_for(run or latest_run(), reveal)
    say(f"Opening {notebook}. In JupyterLab choose Run > Run All Cells. Stop it here with Ctrl-C.")
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this Python's kernel, not another that the user has installed
    from jupyterlab.labapp import LabApp

    start = f"/lab/workspaces/evalkit/tree/{notebook.name}"  # apart from the user's own open tabs
    arguments = [f"--ServerApp.root_dir={notebook.parent}", f"--LabApp.default_url={start}", *options]
    LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]
