"""Executes a shipped notebook with papermill, and exports it as one HTML file."""

import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from traitlets.config import Config

from evalkit.errors import EvalkitError, not_one_of
from evalkit.formatting import printable
from evalkit.report import markup
from evalkit.store.files import write_atomically
from evalkit.suite.shipped import NOTEBOOKS


class _ThisPython(AsyncKernelManager):
    """papermill would take any python3 kernel on the machine before this interpreter."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))


def execute(name: str, **parameters: Any) -> Any:
    source = NOTEBOOKS / f"{name}.ipynb"
    known = papermill.inspect_notebook(str(source))
    for parameter in parameters.keys() - known.keys():
        raise EvalkitError(f"{source.name}: {not_one_of('the parameter', parameter, known)}")
    notebook = nbformat.read(source, as_version=4)
    # An open port would let other users of the machine reach the kernel's messages, which hold tickets.
    with TemporaryDirectory(prefix="evalkit") as sockets:
        transport = {"transport": "ipc", "ip": str(Path(sockets) / "kernel")} if os.name == "posix" else {}
        logging.getLogger("papermill").setLevel(logging.ERROR)
        try:
            return papermill.execute_notebook(
                notebook,
                None,
                parameters={key: str(value) if isinstance(value, Path) else value for key, value in parameters.items()},
                progress_bar=False,
                request_save_on_cell_execute=False,
                kernel_manager_class=_ThisPython,
                config=Config(KernelManager=transport),
                shutdown_kernel="immediate",
                extra_arguments=["--HistoryManager.enabled=False", "--IPKernelApp.ignore_cwd=True"],
            )
        except papermill.PapermillExecutionError as error:
            cause = (
                error.evalue if error.ename == "EvalkitError" else f"{source.name} raised {error.ename}: {error.evalue}"
            )
            raise EvalkitError(cause) from None


def export(notebook: Any, path: Path, title: str) -> Path:
    """Saves the notebook beside a page of its views. A heading with no view under it is dropped."""
    from nbconvert import TemplateExporter

    write_atomically(path.with_suffix(".ipynb"), [nbformat.writes(notebook).encode()])
    sections: list[list[Any]] = [[]]
    for cell in notebook.cells:
        if "not-in-report" in cell.metadata.get("tags", []):
            continue
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            sections.append([])
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if "text/html" in output.get("data", {})]
        sections[-1].append(cell)
    notebook.cells = [cell for cells in sections if any(c.get("outputs") for c in cells) for cell in cells]
    template = Path(markup.__file__).with_name("page.html.j2")
    exporter = TemplateExporter(template_file=str(template), exclude_input=True, template_name="base")
    exporter.register_filter("filter_data_type", lambda data: ["text/html"])
    page, _ = exporter.from_notebook_node(notebook, {"title": printable(title), "style": markup.STYLE})
    write_atomically(path, [page.encode()])
    return path
