"""Imports point one way and form no circle, as docs/architecture.md says."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| (`.*?`) \|", PAGE, re.MULTILINE)
RANK = {name: n for n, row in enumerate(ROWS) for name in re.findall(r"`(\w+)", row)}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for path in (ROOT / "evalkit").rglob("*.py")
}


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (full if (full := f"{node.module}.{a.name}") in TREES else node.module for a in node.names)


def own(nodes):
    return {name for name in imported(nodes) if name in TREES}


def rank(module):
    return RANK[module.partition(".")[2].partition(".")[0] or "__init__"]


def test_imports_point_up_the_table_wherever_they_stand():
    pairs = [(module, used) for module, tree in TREES.items() for used in own(ast.walk(tree))]
    assert [(module, used) for module, used in pairs if rank(used) > rank(module)] == []


def test_imports_form_no_circle():
    order = TopologicalSorter({module: own(ast.walk(tree)) for module, tree in TREES.items()}).static_order()
    assert set(order) == set(TREES)


def test_an_import_inside_a_function_only_puts_off_a_slow_or_optional_library():
    slow = set(re.findall(r"`(\w+)`", re.search(r"slow or optional libraries:(.*?)\n\n", PAGE, re.DOTALL)[1]))

    def loads_one(name):
        return any(map(loads_one, imported(TREES[name].body))) if name in TREES else name.partition(".")[0] in slow

    functions = [(m, node) for m, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    assert {(m, name) for m, node in functions for name in imported(ast.walk(node)) if not loads_one(name)} == set()
