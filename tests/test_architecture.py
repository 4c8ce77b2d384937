"""Imports point one way, as docs/architecture.md says."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_folder_imports_only_from_those_above_it():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE)
    rank = {name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    assert {path.parent.name for path in ROOT.glob("evalkit/*/__init__.py")} <= rank.keys()
    backwards = []
    for path in (ROOT / "evalkit").rglob("*.py"):
        home = path.relative_to(ROOT / "evalkit").parts[0].removesuffix(".py")
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for node in tree.body if home in ("results", "comparison") else ast.walk(tree):
            used = re.match(r"evalkit\.(\w+)", node.module or "") if isinstance(node, ast.ImportFrom) else None
            if used and home in rank and rank.get(used[1], 0) > rank[home]:
                backwards.append(f"{path.name} imports {node.module}")
    assert backwards == []
