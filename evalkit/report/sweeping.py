"""Many runs, each through the report notebook."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from evalkit.errors import EvalkitError, not_one_of
from evalkit.report.export import export
from evalkit.report.notebooks import execute
from evalkit.report.spreadsheets import write_tables
from evalkit.results import inside, load_run
from evalkit.store.folder import new_folder
from evalkit.suite.folder import PathArg, load_suite
from evalkit.suite.shipped import NOTEBOOKS


def sweep(
    suites: Sequence[PathArg], candidates: Sequence[str] = (), trials: Sequence[int] = (), outputs: PathArg = "outputs"
) -> pd.DataFrame:
    """Runs report.ipynb for each suite and trial count, with those of the candidates that the suite has.

    Left empty, candidates and trials are the suite's own. A run that fails is listed, and the sweep goes on.
    """
    loaded = [load_suite(folder) for folder in suites]
    known = [name for suite in loaded for name in suite.config.candidates]
    for name in candidates:
        if name not in known and ":" not in name:
            raise EvalkitError(not_one_of("The candidate", name, known))
    rows = []
    for suite, k in product(loaded, trials or [0]):
        names = [name for name in candidates if name in suite.config.candidates or ":" in name]
        row = {"suite": suite.name, "k": k or suite.config.trials, "report": None, "error": None}
        try:
            if candidates and not names:
                raise EvalkitError(f"{suite.name} has none of these candidates.")
            folder = new_folder(None, suite.name, Path(outputs))
            notebook = execute(
                NOTEBOOKS / "report.ipynb",
                suite=suite.folder,
                candidates=names,
                trials=row["k"],
                out=folder,
                html=False,
            )
            write_tables(inside(load_run(folder)), tickets=True)
            row["report"] = str(export(notebook, folder / "report.html", f"{suite.name}: evalkit report"))
        except EvalkitError as error:
            row["error"] = str(error)
        rows.append(row)
    return pd.DataFrame(rows, columns=["suite", "k", "report", "error"])
