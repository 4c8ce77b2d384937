"""The setting of the examples in the package's docstrings. The other tests' fixtures are in tests/conftest.py."""

import pandas as pd
import pytest

import evalkit

# These hold no examples, and some would run if they were imported.
collect_ignore_glob = ["*/conftest.py", "evalkit/__main__.py", "tests/benchmarks", "tests/stored/*.py"]

EXAMPLES_WITH_A_KERNEL = {"evalkit.api.Run.report", "evalkit.comparison_api.Comparison.report", "evalkit.show.sweep"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name in EXAMPLES_WITH_A_KERNEL:
            item.add_marker(pytest.mark.slow)
        elif isinstance(item, pytest.DoctestItem):
            item.add_marker(pytest.mark.thorough)


@pytest.fixture(autouse=True)
def docstring_example(request, doctest_namespace):
    """Each example starts in an empty folder, with `evalkit` and `pd` imported."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        doctest_namespace.update(evalkit=evalkit, pd=pd)
