"""What a program or a suite may rely on. Lines are added to stored/interface.txt, and never taken out."""

import inspect
from pathlib import Path

import typer

import evalkit
from evalkit import cli, explore, show
from evalkit.comparison import Comparison
from evalkit.explore.effect import Edit
from evalkit.explore.workbench import Workbench
from evalkit.load.config import Table
from evalkit.results import Run

LISTED = set((Path(__file__).parent / "stored" / "interface.txt").read_text(encoding="utf-8").splitlines())


def arguments(name, member):
    yield name
    if inspect.isfunction(member) or member is evalkit.Result:
        given = [p for p in inspect.signature(member).parameters.values() if p.name != "self"]
        for place, parameter in enumerate(given, 1):
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({'*' if parameter.kind is parameter.KEYWORD_ONLY else place}: {parameter.name}{default})"


def offered():
    for module in (evalkit, show, explore):
        for name in module.__all__:
            yield from arguments(f"{module.__name__}.{name}", getattr(module, name))
    for kind in (Run, Comparison, Edit, Workbench):
        for name in {*vars(kind), *inspect.get_annotations(kind)}:
            yield from arguments(f"{kind.__name__}.{name}", vars(kind).get(name)) if name[0] != "_" else ()
    for name, command in typer.main.get_command(cli.app).commands.items():
        yield from (f"evalkit {name} {flag}" for parameter in command.params for flag in parameter.opts)
    for table in Table.__subclasses__():
        yield from (f"suite.toml {table.__name__}.{key}" for key in table.model_fields)


def test_nothing_that_was_offered_is_gone():
    assert sorted(LISTED - set(offered())) == []


def test_nothing_is_offered_by_accident():
    assert sorted(set(offered()) - LISTED) == []
