"""The small files that follow from a run."""

from pathlib import Path

from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.summary import calibration, summarise
from evalkit.store.files import write_atomically, write_json
from evalkit.store.folder import DERIVED
from evalkit.summary import ci


def write_summaries(run: Evaluation) -> None:
    summary = summarise(run)
    write_json(run.folder / "summary.json", summary)
    write_atomically(run.folder / "summary.md", [ci.markdown(summary).encode()])
    write_atomically(run.folder / "junit.xml", [ci.junit(run, summary)])
    if calibrated := calibration(run, summary):
        write_json(run.folder / "calibration.json", calibrated)


def remove_derived(folder: Path) -> None:
    """A report of fewer trials than the folder holds would mislead."""
    for path in [*(folder / name for name in DERIVED), *folder.glob("tables/*.csv")]:
        path.unlink(missing_ok=True)
