"""Every shipped notebook as analysts use it: each cell is run twice, and then all again with a changed parameter."""

import json

import nbformat
import pytest
from checkout import CASES, NOTEBOOKS
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from small_suites import write

import evalkit

pytestmark = pytest.mark.slow

PATIENCE = 300  # seconds for a cell
# For each notebook: lines to add to its parameters, and a text that must show then and not before.
# They can name the suite `own-suite` and its runs `own-run` and `own-stress`, which are in the notebook's folder.
CHANGES = {
    "batch": ('suites = ["own-suite"]\ntrial_counts = [1]', "my-bot"),
    "cascade": ("precision = 0.835", "83.5%"),
    "compare": ('a = "own-run"', "my-bot"),
    "explore": ('working_folder = "own-suite"\nrun_folder = "../own-run"', "my-bot"),
    "improve": ('suite = "own-suite"\ncurrent = "my-bot"\nrevised = "my-other-bot"', "2 fixed, 0 broken"),
    "judge": ('run = "own-run"\npositive = "a"', "my-bot"),
    "labellers": ('out = "my-cases.csv"', "my-cases.csv"),
    "monitor": (f"log = {str(CASES / 'production' / 'week-2.csv')!r}\nsample_file = 'mine.csv'\nn = 37", "37 tickets"),
    "report": ('run = "own-run"', "my-bot"),
    "stress": ('run = "own-stress"', "my-bot"),
    "tour": ("trials = 2", "pass^2"),
}
BOTS = """
def first(ticket):
    return "b" if ticket.endswith(("1", "2")) else "a"
def second(ticket):
    return "a"
"""


def make_own_suite(folder):
    candidates = {"my-bot": {"python": "bots:first"}, "my-other-bot": {"python": "bots:second"}}
    suite = write(folder / "own-suite", 6, {"bots": BOTS}, candidates=candidates)
    evalkit.run(suite, out=folder / "own-run", quiet=True)
    evalkit.stress(suite, "my-bot", kinds="casing", out=folder / "own-stress", quiet=True)


@pytest.fixture(scope="module")
def run():
    """A function that runs a cell, and returns what it printed and all else that it showed.

    The notebooks share one kernel, since its imports take seconds. nbval runs each in a fresh one.
    """
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(extra_arguments=["--HistoryManager.enabled=False"])
    client = manager.client()
    client.start_channels()

    def run(source):
        outputs = []
        reply = client.execute_interactive(source, output_hook=outputs.append, timeout=PATIENCE)["content"]
        assert reply["status"] == "ok", f"{reply['ename']}: {reply['evalue']}\nin the cell:\n{source}"
        contents = [output["content"] for output in outputs if output["msg_type"] != "execute_input"]
        printed = "".join(content["text"] for content in contents if content.get("name") == "stdout")
        return printed, json.dumps(contents, ensure_ascii=False, default=str)

    try:
        client.wait_for_ready(PATIENCE)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def has_tag(cell, tag):
    return tag in cell.metadata.get("tags", [])


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_each_cell_runs_twice_and_then_all_with_a_changed_parameter(path, run, tmp_path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    changed_lines, new_text = CHANGES[path.stem]
    make_own_suite(tmp_path)
    run(f"import os; os.chdir({str(tmp_path)!r}); get_ipython().starting_dir = os.getcwd()")
    run("get_ipython().reset(new_session=True)")

    before = ""
    for cell in cells:
        first_printed, _ = run(cell.source)
        printed, shown = run(cell.source)
        before += shown
        if has_tag(cell, "nbval-check-output"):
            assert first_printed == "".join(output.text for output in cell.outputs), cell.source
            counts_reuse = "reused" in printed  # a second run rightly reuses the first
            assert printed == first_printed or counts_reuse, cell.source

    after = ""
    for cell in cells:
        _, shown = run(f"{cell.source}\n{changed_lines}" if has_tag(cell, "parameters") else cell.source)
        after += shown
    assert (before.count(new_text), new_text in after) == (0, True)
