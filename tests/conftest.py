import gc
import os
import shutil
from pathlib import Path

import pytest
from kernels import use_unix_sockets

use_unix_sockets()
# As the command does. With the default, up to a tenth of the tests' time goes on scanning the libraries' objects.
gc.set_threshold(100_000, 50, 100)

# These cells of released notebooks must still run, but what they print is worded otherwise today.
REWORDED_CELLS = {"tests/stored/notebooks-0.2/improve.ipynb::Cell 6"}
# These start first, so that the others run beside them.
SLOWEST_FILES = {"test_live_model.py", "test_explore_browser.py", "test_running_again.py"}


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("EVALKIT_PUBLIC_DATA")
    if not folder:
        pytest.skip("EVALKIT_PUBLIC_DATA does not name the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="module")
def browser():
    found = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.suffix == ".ipynb" or "browser" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)
        if "public_data" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.thorough)
        if item.nodeid in REWORDED_CELLS:
            item.options["check"] = False
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)
