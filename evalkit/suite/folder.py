"""A loaded suite."""

from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.formatting import listing, plural
from evalkit.suite.case import Case, describe_where, idle_values, selected
from evalkit.suite.case_file import case_rows, read_cases
from evalkit.suite.config import Config
from evalkit.suite.validation import check_never_rules, read_config

PathArg = str | PathLike[str]


@dataclass(repr=False)
class Suite:
    folder: Path
    config: Config
    cases: list[Case]
    has_ids: bool = True

    @property
    def name(self) -> str:
        return self.config.name

    def path(self, name: str) -> Path:
        return resolve(self.folder, name)

    def empty_selections(self) -> list[str]:
        return [
            f"[{section}.{name}]: {problem}"
            for section in ("never", "gates")
            for name, rule in getattr(self.config, section).items()
            if rule.where
            for problem in (
                idle_values(self.cases, rule.where)
                if any(selected(self.cases, rule.where))
                else [f"where {describe_where(rule.where)} selects no case."]
            )
        ]

    def __repr__(self) -> str:
        return f"<Suite {self.name}: {plural(len(self.cases), 'case')}, k = {self.config.trials}>"

    def _repr_html_(self) -> str:
        config = self.config
        facts = {
            "suite": f"{self.name}: {plural(len(self.cases), 'case')}, k = {config.trials}",
            "policy": config.policy,
            "labelled by": config.labelled_by or "not stated",
            **{name: listing(field.allowed, 12) or field.type for name, field in config.output.items()},
            "checks": listing(config.check_names),
            "candidates": listing(config.candidates),
            "gates": listing(config.gates),
        }
        rows = "".join(
            f'<tr><th>{escape(name)}</th><td style="text-align:left">{escape(value)}</td></tr>'
            for name, value in facts.items()
            if value
        )
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'


def resolve(folder: Path, name: str) -> Path:
    """The suite's folder comes first, then the working directory."""
    return Path(name).absolute() if not (folder / name).exists() and Path(name).exists() else folder / name


def load_suite(folder: PathArg) -> Suite:
    """Read and check a suite's folder. Runs none of its code."""
    path = Path(folder).resolve()
    if path.name == "suite.toml":
        path = path.parent
    if not (path / "suite.toml").is_file():
        raise EvalkitError(f"{folder} has no suite.toml. Name a suite's folder, or make one: evalkit init DIR")
    config = read_config(path / "suite.toml")
    config.name = config.name or path.name
    file = resolve(path, config.cases)
    cases, has_ids = read_cases(file, case_rows(file, config), config)
    check_never_rules(config)
    return Suite(path, config, cases, has_ids)
