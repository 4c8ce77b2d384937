"""Finds, hashes and imports the Python that a suite names."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError, not_one_of, quoted
from evalkit.suite.tables import reading
from evalkit.suite.values import sha256

Function = Callable[..., Any]


def _local_modules(roots: list[Path]) -> list[str]:
    names = {path.stem for root in roots for path in root.glob("*.py")}
    names |= {path.parent.name for root in roots for path in root.glob("*/__init__.py")}
    names |= {path.parent.name for path in roots[0].glob("*/*.py")}
    names -= NOT_THE_USERS
    return [name for name in list(sys.modules) if name.partition(".")[0] in names]


@contextmanager
def suite_code(folder: Path) -> Iterator[None]:
    """Inside, imports see this suite's files as they are now, not another suite's or an earlier save."""
    roots = [folder, Path.cwd()]
    set_aside = {name: sys.modules.pop(name) for name in _local_modules(roots)}
    sys.path[:0] = map(str, roots)
    # Bytecode is trusted by the second, so a quick edit could go unseen.
    bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = bytecode
        os.chdir(roots[1])  # the suite's code may have moved
        for root in roots:
            with suppress(ValueError):
                sys.path.remove(str(root))
        for name in _local_modules(roots):
            del sys.modules[name]
        sys.modules.update(set_aside)


def _split(spec: str) -> tuple[str, str]:
    module, _, function = spec.partition(":")
    if not module or not function or module.startswith(".") or "/" in module:
        raise EvalkitError(f'python = {quoted(spec)} is not module:function. Write it like "baselines:rules".')
    return module.removesuffix(".py"), function


def source_file(spec: str, folder: Path) -> Path:
    """The file behind module:function, found without running it."""
    module, _ = _split(spec)
    if file := module_file(folder, module):
        return file
    with suppress(ImportError, ValueError):
        if (found := importlib.util.find_spec(module)) and found.origin and found.has_location:
            return Path(found.origin)
    raise EvalkitError(
        f"python = {quoted(spec)}: there is no module {module} in {folder}, in the working directory "
        "or among the installed packages. Correct the name, or install it."
    )


def import_function(spec: str) -> Function:
    """Call inside suite_code."""
    name, attribute = _split(spec)
    try:
        module: Any = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise EvalkitError(
            f"python = {quoted(spec)}: importing {name} raised {type(error).__name__}: {error}. "
            "Fix it so that it imports on its own."
        ) from error
    function: Any = reduce(lambda owner, part: getattr(owner, part, None), attribute.split("."), module)
    if not callable(function):
        known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise EvalkitError(f"{module.__file__}: {not_one_of('the function', attribute, known)}")
    return function  # type: ignore[no-any-return]


def file_sha256(path: Path) -> str:
    with reading(path):
        # git may check a file out with other line endings.
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _module_hashes(module: str, file: Path, folder: Path) -> list[str]:
    """An edit to a helper changes a function as much as one to its own file."""
    helpers = imported_files(module, file, folder)
    return [file_sha256(file), *(file_sha256(helpers[name]) for name in sorted(helpers))]


def spec_sha256(spec: str, folder: Path) -> str:
    module, function = _split(spec)
    return sha256([function, *_module_hashes(module, source_file(spec, folder), folder)])


def function_sha256(function: Function, folder: Path) -> str:
    """For a function passed in directly. Its module counts, unless that is the script or notebook itself."""
    if isinstance(function, partial):
        bound = [*function.args, *sorted(function.keywords.items())]
        return sha256([function_sha256(function.func, folder), [r for r in map(repr, bound) if " at 0x" not in r]])
    target: Any = inspect.unwrap(function)
    target = target if inspect.isroutine(target) else type(target)
    try:
        source = [inspect.getsource(target)]
    except (OSError, TypeError):
        code = getattr(target, "__code__", None)
        constants = [c for c in code.co_consts if not inspect.iscode(c)] if code else []
        source = [code.co_code.hex(), repr(code.co_names), repr(constants)] if code else []
    file = getattr(inspect.getmodule(target), "__file__", None)
    if file and target.__module__ != "__main__":
        source += _module_hashes(target.__module__, Path(file), folder)
    return sha256([target.__qualname__, source])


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
