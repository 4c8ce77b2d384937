"""The user's own files that a module imports, found by reading it and running nothing."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path

from evalkit.load.tables import reading

NOT_THE_USERS = {*sys.stdlib_module_names, "evalkit", "__main__"}


def module_file(folder: Path, module: str) -> Path | None:
    """In the suite's folder, or else the working directory."""
    stems = [root.joinpath(*module.split(".")) for root in (folder, Path.cwd())]
    return next((f for stem in stems for f in (stem / "__init__.py", Path(f"{stem}.py")) if f.is_file()), None)


def imported_files(module: str, file: Path, folder: Path) -> dict[str, Path]:
    """By module name, directly or through one another. Installed packages are not followed."""
    found, unread = {module: file}, [module]
    while unread:
        for name in _imports(importer := unread.pop(), found[importer]):
            parts = name.split(".")
            for each in (".".join(parts[:end]) for end in range(1, len(parts) + 1)):
                if each not in found and parts[0] not in NOT_THE_USERS and (path := module_file(folder, each)):
                    found[each] = path
                    unread.append(each)
    del found[module]
    return found


def _imports(module: str, file: Path) -> Iterator[str]:
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    yield module  # which runs its packages' own files
    with reading(file), suppress(SyntaxError, ValueError):  # importing it says what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    source = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{source}.{alias.name}" for alias in node.names)
