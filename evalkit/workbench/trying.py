"""One typed ticket, through the same calls and checks as a run's."""

from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from evalkit.analyse.evaluation import Evaluation
from evalkit.commands import running
from evalkit.errors import EvalkitError, not_one_of, quoted
from evalkit.suite.case import Case, ticket_text
from evalkit.suite.folder import Suite, load_suite


def suite_of(run: Evaluation) -> Suite:
    if not ((folder := run.stored.suite_folder) / "suite.toml").is_file():
        raise EvalkitError(f"This run's suite is not at {folder}. If it has moved, name it: run = run.score(FOLDER).")
    return load_suite(folder)


def input_keys(suite: Suite) -> list[str]:
    """The parts of a ticket, where the suite's inputs are objects."""
    model = suite.cases[0].input
    return [] if isinstance(model, str) else [key for key, value in model.items() if isinstance(value, str)]


def as_input(suite: Suite, ticket: Any) -> str | dict[str, str]:
    """In the form that the suite's candidates expect. Plain text goes into `text`, or else the last part."""
    if not isinstance(ticket, str) and not (
        isinstance(ticket, dict) and all(isinstance(v, str) for v in ticket.values())
    ):
        raise EvalkitError(f"The ticket {quoted(ticket)} is not text. Give a string, or a dict of strings.")
    if not ticket_text(ticket).strip():
        raise EvalkitError("The ticket is blank. Type or paste its text.")
    if not (keys := input_keys(suite)):
        return ticket_text(ticket)
    parts = ticket if isinstance(ticket, dict) else {"text" if "text" in keys else keys[-1]: ticket}
    for key in parts.keys() - set(keys):
        raise EvalkitError(not_one_of("The ticket's key", key, keys))
    return dict.fromkeys(keys, "") | parts


def callable_candidates(run: Evaluation, suite: Suite) -> list[str]:
    """Those of the run that can answer a new ticket."""
    known = suite.config.candidates
    return [name for name in run.candidates if (not known[name].recorded if name in known else ":" in name)]


def try_ticket(run: Evaluation, ticket: Any, candidate: str | None) -> pd.DataFrame:
    suite = suite_of(run)
    names = [candidate] if candidate else callable_candidates(run, suite)
    if not names or any(name in suite.config.candidates and suite.config.candidates[name].recorded for name in names):
        raise EvalkitError(
            "A recording cannot answer a new ticket, nor can a function that suite.toml does not name. "
            "Name one of the suite's functions or models."
        )
    # The rest needs a reference, or would call a judge.
    config = suite.config.model_copy(update={"never": {}, "checks": {}, "judges": {}, "gates": {}, "trials": 1})
    alone = replace(suite, config=config, cases=[Case("typed", as_input(suite, ticket), {})])
    with TemporaryDirectory() as folder:
        try:
            trials = running.run(alone, candidates=names, out=folder, quiet=True).trials
        except running.Stopped as stopped:  # there is no run to resume
            raise EvalkitError(stopped.reason) from None
    checks = [f"check_{name}" for name in config.check_names if name != "label_match"]
    return trials[["candidate", *(f"output_{field}" for field in config.output), *checks, "error", "seconds", "output"]]
