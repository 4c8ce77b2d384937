"""Finds and hashes the Python files that a suite names, without running them."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType

from evalkit.core.load.text_files import reading
from evalkit.core.load.values import sha256
from evalkit.errors import EvalkitError, quoted

# Packages that no file of the user's may stand in for, and the two names of the running script.
NOT_THE_USERS = {*sys.stdlib_module_names, "evalkit", "__main__", "__mp_main__"}


def split_spec(spec: str) -> tuple[str, str]:
    """The two parts of module:function."""
    module, _, function = spec.partition(":")
    if not module or not function or module.startswith(".") or "/" in module:
        raise EvalkitError(f'python = {quoted(spec)} is not module:function. Write it like "baselines:rules".')
    return module.removesuffix(".py"), function


def top_package(module: str) -> str:
    """The first part of a dotted name: "app" for "app.rules"."""
    return module.partition(".")[0]


def source_file(spec: str, folder: Path) -> Path:
    """The file behind module:function: in the suite's folder, the working directory or anywhere on `sys.path`."""
    module, _ = split_spec(spec)
    file = module_file(folder, module)
    if file:
        return file
    with suppress(ImportError, ValueError):
        found = find_spec(module)
        if found and found.origin and found.has_location:
            return Path(found.origin)
    raise EvalkitError(
        f"python = {quoted(spec)}: there is no module {module} in {folder}, in the working directory "
        "or among the installed packages. Correct the name, or install it."
    )


def module_file(folder: Path, module: str) -> Path | None:
    """A module's file in the suite's folder, or else in the working directory."""
    parts = module.split(".")
    return _file_under(folder, parts) or _file_under(Path.cwd(), parts)


def _file_under(root: Path, parts: list[str]) -> Path | None:
    stem = root.joinpath(*parts)
    for file in (stem / "__init__.py", Path(f"{stem}.py")):
        if file.is_file():
            return file
    return None


def users_file(module: str) -> Path | None:
    """The file that a module of the user's was loaded from, or would be, anywhere on `sys.path`. Runs no code.

    None for an installed module, and for a name that is no module.
    """
    if top_package(module) in NOT_THE_USERS:
        return None
    loaded = sys.modules.get(module)
    origin = _unloaded_origin(module) if loaded is None else _origin(loaded)
    if origin and not _is_in_library(origin) and Path(origin).is_file():
        return Path(origin)
    return None


def _origin(module: object) -> str | None:
    """Its `__file__`, read without waking a module that loads itself lazily."""
    if not issubclass(type(module), ModuleType):
        return None
    origin = object.__getattribute__(module, "__dict__").get("__file__")
    return origin if isinstance(origin, str) else None


def _unloaded_origin(module: str) -> str | None:
    package, *inner = module.split(".")
    try:
        spec = find_spec(package)  # for a dotted name, this would import the package
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    if not inner:
        return spec.origin
    for folder in spec.submodule_search_locations or ():
        file = _file_under(Path(folder), inner)
        if file:
            return str(file)
    return None


def is_installed(module: ModuleType | None) -> bool:
    """Whether a module is Python's own or an installed package's. An editable install is the user's."""
    if module is None or module.__name__ == "__main__":
        return False
    origin = _origin(module)
    if origin:
        return _is_in_library(origin)
    return top_package(module.__name__) in (*sys.stdlib_module_names, *sys.builtin_module_names)


@cache
def _is_in_library(file: str) -> bool:
    return _is_library_folder(Path(file).parent)


@cache
def _is_library_folder(folder: Path) -> bool:
    if any(folder.is_relative_to(library) for library in _libraries()):
        return True
    return "site-packages" in folder.parts or "dist-packages" in folder.parts


@cache
def _libraries() -> list[str]:
    own_package = str(Path(__file__).parents[2])
    return [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), own_package]


def declared_sha256(path: Path) -> str:
    """The hash of one of a candidate's `files`. Of a folder, the names and contents of all files in it count."""
    if not path.is_dir():
        return file_sha256(path)
    return sha256({file.relative_to(path).as_posix(): file_sha256(file) for file in declared_files(path)})


def declared_files(path: Path) -> list[Path]:
    """The file itself, or all files in and under a folder, but for hidden ones and Python's caches."""
    if not path.is_dir():
        return [path]
    inner = [each for each in sorted(path.iterdir()) if not each.name.startswith(".") and each.name != "__pycache__"]
    return [file for each in inner for file in declared_files(each)]


def file_sha256(path: Path) -> str:
    """The hash of a file's content, whichever line endings git checked it out with."""
    with reading(path):
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def spec_sha256(spec: str, folder: Path) -> str:
    """The hash of module:function as its files have it."""
    module, function = split_spec(spec)
    return sha256([function, *module_hashes(module, source_file(spec, folder), folder)])


def module_hashes(module: str, file: Path, folder: Path) -> list[str]:
    """The hash of a module's file, and then of each helper: an edit to one changes its functions as much."""
    helpers = imported_files(module, file, folder)
    return [file_sha256(file), *(file_sha256(helpers[name]) for name in sorted(helpers))]


def imported_files(module: str, file: Path, folder: Path) -> dict[str, Path]:
    """By name, the modules that this one imports, directly or through one another, and that `module_file` finds."""
    found = {module: file}
    unread = [module]
    while unread:
        importer = unread.pop()
        for name in imported_names(importer, found[importer]):
            if name in found or top_package(name) in NOT_THE_USERS:
                continue
            path = module_file(folder, name)
            if path:
                found[name] = path
                unread.append(name)
    del found[module]
    return found


def imported_names(module: str, file: Path) -> Iterator[str]:
    """Every name that may be a module which importing this one runs. To import a.b.c also runs a and a.b."""
    for name in (module, *_import_statements(module, file)):
        parts = name.split(".")
        for length in range(1, len(parts) + 1):
            yield ".".join(parts[:length])


def _import_statements(module: str, file: Path) -> tuple[str, ...]:
    """The full name of all that the file's import statements name, at any depth."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    with reading(file):
        return _imports_in(file.read_bytes(), package)


@lru_cache(maxsize=512)  # a run asks several times, and parsing is slow
def _imports_in(source: bytes, package: str) -> tuple[str, ...]:
    names = []
    with suppress(SyntaxError, ValueError):  # importing it says what is wrong
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    origin = resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{origin}.{alias.name}" for alias in node.names]
    return tuple(names)
