"""Records what a running notebook shows, so that it can write its own page. A kernel cannot read that from a file."""

import json
import sys
from pathlib import Path
from typing import Any

from evalkit.core.load.suite import PathArg
from evalkit.errors import EvalkitError, writing
from evalkit.formatting import say
from evalkit.report.chart_images import as_svg
from evalkit.report.html_export import export
from evalkit.report.notebook_file import RanCell, find_cells, position_of

_OUTPUTS = ("stream", "display_data", "execute_result", "error")  # the messages that a front end keeps


class Recording:
    """What the running notebook has shown since `record()`."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._cells: dict[str, RanCell] = {}  # by the id of the request that ran each, in order
        self._start_cell(shell.get_parent())

        # Every version of ipykernel sends all output through this method, and only the newest have hooks for it.
        session = shell.kernel.session
        send = type(session).send

        def send_and_note(*arguments: Any, **options: Any) -> Any:
            message = send(session, *arguments, **options)
            if message:
                self._note(message)
            return message

        session.send = send_and_note  # this also ends any earlier recording

    def _start_cell(self, request: dict[str, Any]) -> None:
        """A cell that runs again keeps its place, and loses what it showed before."""
        cell = RanCell(request["content"]["code"].strip(), id=request.get("metadata", {}).get("cellId"))
        request_id = request["header"]["msg_id"]
        cells = {}
        for earlier_id, earlier in self._cells.items():
            is_the_same = earlier.id == cell.id if cell.id else earlier.source == cell.source
            if not is_the_same:
                cells[earlier_id] = earlier
            else:
                cells[request_id] = cell
        self._cells = cells | {request_id: cell}

    def _note(self, message: dict[str, Any]) -> None:
        kind = message["header"]["msg_type"]
        if kind == "execute_input":
            self._start_cell(self._shell.get_parent())
            return
        cell = self._cells.get(message["parent_header"].get("msg_id"))
        if cell is None:
            return
        if kind == "clear_output":
            cell.messages.clear()
        elif kind in _OUTPUTS:
            cell.messages.append(message)

    def save(self, path: PathArg, title: str | None = None) -> Path:
        """Write the cells that have run as one offline page, without their code.

        The text between the cells comes from the notebook's file, so save that first.

        Parameters
        ----------
        path : str or Path
            The HTML file to write.
        title : str, optional
            The page's title. By default it is the notebook's first heading.

        Returns
        -------
        Path
            The file that was written.
        """
        from nbformat.v4 import new_code_cell, new_notebook

        sys.stdout.flush()
        ran = list(self._cells.values())
        cells = find_cells(ran, self._shell)
        if not cells:
            say("No saved file was found for this notebook, so its page has the outputs without the text between them.")

        position = -1
        for cell in ran:
            saved_at = position_of(cell, cells)
            if saved_at is None:  # not saved yet, so it follows the cell that ran before it
                position += 1
                cells.insert(position, new_code_cell(cell.source))
            else:
                position = saved_at
            cells[position].outputs = _outputs(cell.messages)

        path = Path(path)
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        notebook = new_notebook()
        notebook.cells = cells
        return export(notebook, path, title)


def record() -> Recording:
    """Start to record what this notebook shows, so that it can later write its own page.

    Call it in the notebook's first cell. From then on, charts are sharp and follow the notebook's theme.

    Returns
    -------
    Recording
        Its `save(path)` writes the page.

    Examples
    --------
    In a notebook, `page = show.record()` comes first and `page.save("page.html")` last. Elsewhere it is refused:

    >>> evalkit.show.record()
    Traceback (most recent call last):
    evalkit.errors.EvalkitError: show.record() works in a notebook only. ...
    """
    from IPython.core.getipython import get_ipython
    from matplotlib.figure import FigureBase

    shell: Any = get_ipython()
    if not hasattr(shell, "kernel"):
        raise EvalkitError("show.record() works in a notebook only. For one that has run, use evalkit html NOTEBOOK.")
    # The inline back end resets what is registered for Figure whenever it starts, but leaves its base class alone.
    shell.run_line_magic("config", "InlineBackend.figure_formats = []")
    shell.display_formatter.formatters["image/svg+xml"].for_type(FigureBase, as_svg)
    return Recording(shell)


def _outputs(messages: list[dict[str, Any]]) -> list[Any]:
    """A cell's messages as its outputs, as a front end would save them."""
    from jupyter_client.jsonutil import json_default
    from nbformat.v4 import output_from_msg

    outputs: list[Any] = []
    for message in messages:
        content = json.loads(json.dumps(message["content"], default=json_default))  # images become base64
        output = output_from_msg({"header": message["header"], "content": content})
        if output.output_type == "stream" and outputs and outputs[-1].get("name") == output.name:
            outputs[-1].text += output.text
        else:
            outputs.append(output)
    return outputs
