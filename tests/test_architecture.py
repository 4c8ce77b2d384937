"""The package has the shape that docs/architecture.md describes."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter

import pytest
from checkout import CASES, ROOT

PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "evalkit").rglob("*.py")
}
CORE = [module for module in FILES if module.startswith("evalkit.core")]
BASICS = {"evalkit.errors", "evalkit.formatting", "evalkit.version"}


def imports_of(module):
    """The package's modules that this one imports, at the top, inside a function or for typing."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import, which these tests cannot follow"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                found.add(submodule if submodule in FILES else node.module)
    return found & FILES.keys()


IMPORTS = {module: imports_of(module) for module in FILES}


def part_of(module):
    """The folder or file under evalkit/ that holds a module."""
    return module.split(".")[1] if "." in module else "__init__"


def test_the_core_imports_nothing_else_but_errors_and_wording():
    outside = {(module, used) for module in CORE for used in IMPORTS[module] - BASICS - set(CORE)}
    assert outside == set()
    assert set().union(*(IMPORTS[module] for module in BASICS)) <= BASICS


def test_imports_form_no_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(FILES)


def test_a_modules_name_stands_once():
    names = Counter(path.name for path in FILES.values() if path.name != "__init__.py")
    assert [name for name, count in names.items() if count > 1] == []


def test_the_page_names_every_part_and_every_file_of_the_core():
    parts = {part_of(module) for module in FILES}
    assert [part for part in parts if not re.search(rf"`{part}(/|\.py)`", PAGE)] == []
    files = [FILES[module].name for module in CORE if FILES[module].name != "__init__.py"]
    assert [name for name in files if not re.search(rf"[`/]{name}`", PAGE)] == []


def test_every_file_that_the_page_names_exists():
    paths = [
        path.relative_to(ROOT).as_posix() for folder in ("evalkit", "tests") for path in (ROOT / folder).rglob("*")
    ]
    named = re.findall(r"`([\w/]+\.py)`", PAGE)
    assert [name for name in named if not any(f"/{path}".endswith(f"/{name}") for path in paths)] == []


def modules_loaded_by(script, folder):
    command = [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"]
    return subprocess.check_output(command, cwd=folder, text=True).split()


@pytest.mark.slow
def test_a_plain_run_loads_under_half_of_the_package(tmp_path):
    script = f"import evalkit; evalkit.run({str(CASES / 'triage')!r}, quiet=True)"
    loaded = FILES.keys() & modules_loaded_by(script, tmp_path)
    assert "evalkit.core.runner" in loaded
    assert len(loaded) < len(FILES) / 2, sorted(loaded)
    assert {part_of(module) for module in loaded}.isdisjoint(["importer", "privacy", "review", "stress_testing", "cli"])


@pytest.mark.slow
def test_the_process_that_writes_a_page_does_not_load_matplotlib(tmp_path):
    script = (
        "import pathlib, nbformat, evalkit.report.pages\n"
        "evalkit.report.pages.export(nbformat.v4.new_notebook(), pathlib.Path('page.html'))"
    )
    loaded = modules_loaded_by(script, tmp_path)
    assert (tmp_path / "page.html").exists()
    assert "matplotlib" not in loaded
