"""Imports the Python code that a suite names.

Python imports a module once and keeps it. In a notebook that would run a file as it was before an edit, or another
suite's file of the same name. So a suite's code is imported inside `suite_code`, and forgotten afterwards.
"""

import importlib
import importlib.util
import inspect
import marshal
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from evalkit.core.load.source_files import (
    NOT_THE_USERS,
    file_sha256,
    imported_files,
    module_file,
    split_spec,
    top_package,
    users_file,
)
from evalkit.errors import EvalkitError, not_one_of, quoted

Function = Callable[..., Any]
_PYC_HEADER_BYTES = 16


def import_function(spec: str) -> Function:
    """Import the function or estimator that module:function names. Call this inside `suite_code`."""
    module_name, attribute = split_spec(spec)
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise EvalkitError(
            f"python = {quoted(spec)}: importing {module_name} raised {type(error).__name__}: {error}. "
            "Fix it so that it imports on its own."
        ) from error
    found: Any = module
    for part in attribute.split("."):
        found = getattr(found, part, None)
    if not callable(found) and not hasattr(found, "predict"):
        functions = [name for name, member in vars(module).items() if inspect.isfunction(member)]
        raise EvalkitError(f"{module.__file__}: {not_one_of('the function', attribute, functions)}")
    return found  # type: ignore[no-any-return]


@contextmanager
def suite_code(folder: Path, *, afresh: bool = False) -> Iterator[None]:
    """Inside, imports see the files of this suite and of the working directory as they are now.

    A module there that the user has imported stays as they hold it, unless its file has been edited since, or
    `afresh`. The user's modules that are first imported inside, from wherever, are forgotten afterwards.
    """
    home = Path.cwd()
    roots = [str(folder), str(home)]
    packages = _packages_in(folder, home)
    if not afresh:
        packages -= _held_and_current(packages, folder)
    set_aside = {name: sys.modules.pop(name) for name in _loaded(packages)}
    known = set(sys.modules)
    finder = _SourceFinder(packages)
    sys.meta_path.insert(0, finder)
    sys.path[:0] = roots
    importlib.invalidate_caches()
    try:
        yield
    finally:
        os.chdir(home)  # the suite's code may have moved
        with suppress(ValueError):  # or tidied these up itself
            sys.meta_path.remove(finder)
            for root in roots:
                sys.path.remove(root)
        for name in _loaded(packages | _users_new_packages(known)):
            del sys.modules[name]
        sys.modules.update(set_aside)


def session_modules(spec: str, folder: Path) -> list[str]:
    """The modules behind module:function that are used as the user holds them. Call this inside `suite_code`."""
    module, _ = split_spec(spec)
    file = module_file(folder, module)
    if not file:
        return []
    return [name for name in (module, *imported_files(module, file, folder)) if _is_imported_by_user(name)]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of every function, class and comprehension in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _packages_in(folder: Path, home: Path) -> set[str]:
    """The top-level names that can be imported from the suite's folder and the working directory."""
    packages = set()
    for root in (folder, home):
        packages |= {file.stem for file in root.glob("*.py")}
        packages |= {file.parent.name for file in root.glob("*/__init__.py")}
    packages |= {file.parent.name for file in folder.glob("*/*.py")}  # a suite's own need no __init__.py
    return packages - NOT_THE_USERS


def _loaded(packages: set[str]) -> list[str]:
    """The names in `sys.modules` that belong to these packages."""
    loaded = [package for package in packages if package in sys.modules]
    # Thousands of modules may be loaded, so search them only where there is something to find.
    prefixes = tuple(f"{package}." for package in loaded)
    return [*loaded, *(name for name in list(sys.modules) if name.startswith(prefixes))] if loaded else []


def _users_new_packages(known: set[str]) -> set[str]:
    """Those of the user's packages that are not among the `known` modules, but for compiled ones: they load once."""
    files = {name: users_file(name) for name in set(sys.modules) - known if top_package(name) not in known}
    own = {name: file for name, file in files.items() if file}
    compiled = {top_package(name) for name, file in own.items() if file.suffix != ".py"}
    return {top_package(name) for name in own} - compiled


# Importing from source


class _SourceLoader(SourceFileLoader):
    """Ignores cached bytecode. That is dated by the second, so with it a quick edit could go unseen."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _SourceFinder:
    """Has the modules of these packages loaded by a _SourceLoader."""

    def __init__(self, packages: set[str]) -> None:
        self.packages = packages

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if top_package(name) not in self.packages:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


# Modules that the user has imported


def _is_imported_by_user(name: str) -> bool:
    """Whether it was imported in the ordinary way, and not from its source by `suite_code`."""
    loader = getattr(sys.modules.get(name), "__loader__", None)
    return type(loader) is SourceFileLoader


def _held_and_current(packages: set[str], folder: Path) -> set[str]:
    """Those that the user has imported from this suite's files, with no edit since to them or to what they import."""
    files = {}
    for name in _loaded(packages):
        file = getattr(sys.modules[name], "__file__", None)
        if file:
            files[name] = Path(file)
    stale = {top_package(name) for name, file in files.items() if not _is_current(name, file, folder)}
    current = {top_package(name) for name in files} - stale
    if not stale:
        return current
    for name, file in files.items():
        if top_package(name) in current:
            needed = {top_package(helper) for helper in imported_files(name, file, folder)}
            if needed & stale:
                current.remove(top_package(name))
    return current


def _is_current(name: str, file: Path, folder: Path) -> bool:
    """Whether the user has imported this module from this suite's file, as that is now."""
    suites_file = module_file(folder, name)
    if not _is_imported_by_user(name) or suites_file is None or suites_file.resolve() != file.resolve():
        return False
    return held_sha256(name, file) is not None


def held_sha256(name: str, file: Path) -> str | None:
    """The hash of a module's file, or None if the module was imported before the file's last edit."""
    digest = file_sha256(file)
    module = sys.modules.get(name)
    if module is None or module.__spec__ is None or not _is_imported_by_user(name):
        return digest
    # The file's hash is noted on the module's spec, which importlib.reload replaces.
    if module.__spec__.loader_state is None and _was_compiled_from(module, file):
        module.__spec__.loader_state = digest
    return digest if module.__spec__.loader_state == digest else None


def _was_compiled_from(module: ModuleType, file: Path) -> bool:
    """Python does not note the text that it imported. The cached bytecode tells, and the module's functions do."""
    try:
        code = _without_positions(compile(file.read_bytes(), str(file), "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return False
    cached = _cached_bytecode(file)
    if isinstance(cached, CodeType) and _without_positions(cached) != code:
        return False
    members = list(vars(module).values())
    methods = [method for member in members if inspect.isclass(member) for method in vars(member).values()]
    held = {member.__code__ for member in members + methods if inspect.isfunction(member)}
    defined_here = {_without_positions(function) for function in held if function.co_filename == module.__file__}
    return defined_here <= set(nested_code(code))


def _without_positions(code: CodeType) -> CodeType:
    """Patch releases of Python share their cached bytecode, but differ in the lines and columns that they note."""
    constants = tuple(_without_positions(each) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_consts=constants, co_linetable=b"")


def _cached_bytecode(file: Path) -> object:
    """What Python cached when it last imported the file. None if there is none, or it may be from another session."""
    if sys.dont_write_bytecode:
        return None
    try:
        cached = Path(importlib.util.cache_from_source(str(file))).read_bytes()
        return marshal.loads(cached[_PYC_HEADER_BYTES:])
    except (OSError, EOFError, ValueError):
        return None
