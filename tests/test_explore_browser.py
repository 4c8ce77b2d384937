"""`evalkit explore` in real JupyterLab, driven through Chromium."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect
from real_runs import write_suite

import evalkit
from evalkit.suite.shipped import CASES

PATIENCE = 120  # seconds
TICKET = "Zebra <img src=x> plan: is it $5 or $10? The app *crashes* when I look."


@contextmanager
def jupyterlab(folder):
    """Yields the address that the command prints. Nothing of the user's own Jupyter is read or written."""
    home = folder / "jupyter"
    home.mkdir(exist_ok=True)
    offline = {
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "news_url": None,
        "extension_manager": "readonly",
    }
    (home / "jupyter_lab_config.json").write_text(json.dumps({"LabApp": offline}))
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [sys.executable, "-m", "evalkit", "explore", "--no-browser", "--port", "0", *["--allow-root"] * as_root]
    with (log := home / "log").open("w") as output:
        environment = os.environ | dict.fromkeys(places, str(home))
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        while not (address := re.search(r"http://127\.0\.0\.1:\d+/\S*token=\w+\s", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address[0].strip()
    finally:
        server.terminate()
        server.wait(PATIENCE)


@contextmanager
def workbench(browser, folder):
    """The page, once Run All Cells has drawn the widgets."""
    with jupyterlab(folder) as address:
        page = browser.new_page(viewport={"width": 1400, "height": 1600})
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        idle = page.get_by_text(re.compile(r"\| Idle"))
        page.goto(address)
        try:
            idle.wait_for(timeout=30_000)
        except PlaywrightTimeout:  # on a busy machine the page can miss the kernel's first status
            page.goto(address)
            idle.wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
        page.locator(".ek-count").wait_for(state="attached")
        page.locator(".ek-bench").scroll_into_view_if_needed()
        yield page
        page.close()


def test_filter_correct_a_reference_and_see_the_new_figure(browser, tmp_path):
    suite = shutil.copytree(CASES / "tickets", tmp_path / "suite")
    others = (suite / "cases.jsonl").read_bytes()
    wrong = {"id": "z1", "input": {"text": TICKET}, "expected": "billing"}
    (suite / "cases.jsonl").write_bytes(others + json.dumps(wrong).encode() + b"\n")

    def always_technical(case):
        return {"label": "technical", "evidence": case["text"][-22:]}

    run = evalkit.run(suite, candidates=[always_technical], out=tmp_path / "outputs" / "first", quiet=True)
    passed = int(run.trials["passed"].sum())
    with workbench(browser, tmp_path) as page:
        bench = page.locator(".ek-bench")
        expect(bench.locator(".ek-count")).to_have_text(f"{11 - passed} of 11 cases")
        bench.get_by_label("Search").fill("zebra")
        expect(bench.locator(".ek-count")).to_have_text("1 of 11 cases")
        expect(bench.locator(".ek-case .ticket")).to_have_text(TICKET)
        expect(bench.locator(".ek-case mark")).to_have_text("*crashes* when I look.")
        assert bench.locator("img, mjx-container").count() == 0

        bench.get_by_label("label", exact=True).first.select_option(label="technical")
        bench.get_by_label("Why").fill("It is about the crash.")
        bench.get_by_role("button", name="Save").click()
        expect(bench.locator(".ek-outcome")).to_contain_text(f"{passed + 1}/11")
        expect(bench.locator(".ek-count")).to_have_text("0 of 11 cases")
        assert page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count() == 0
    corrected = json.dumps(wrong | {"expected": "technical"}).encode()
    assert (suite / "cases.jsonl").read_bytes() == others + corrected + b"\n"
    assert json.loads((suite / "edits.jsonl").read_text())["why"] == "It is about the crash."


def test_the_answers_of_many_candidates_all_fit_the_panel(browser, tmp_path):
    label = "A_LONG_LABEL_WITH_NOWHERE_TO_BREAK"
    suite = write_suite(
        tmp_path / "suite", {"python": "builtins:str"}, output={"label": {"labels": ["billing", label]}}
    )
    candidates = {f"a_candidate_with_a_long_name_{n}": lambda ticket: label for n in range(7)}
    evalkit.run(suite, candidates=candidates, out=tmp_path / "outputs" / "first", quiet=True)
    with workbench(browser, tmp_path) as page:
        panel = page.locator(".ek-case")
        expect(panel.get_by_text(f"✗ {label}")).to_have_count(7)
        room = panel.bounding_box()
        for answer in panel.locator(".who, .mark").all():
            box = answer.bounding_box()
            assert box["x"] + box["width"] <= room["x"] + room["width"]
