"""evalkit init: a first suite to edit, with the notebooks beside it."""

import shutil
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.formatting import listing
from evalkit.store.files import writing
from evalkit.suite.shipped import CASES, NOTEBOOKS


def init(folder: Path) -> None:
    copies = {folder / path.name: path for path in (CASES / "tickets").iterdir() if path.is_file()}
    copies |= {folder / "notebooks" / path.name: path for path in NOTEBOOKS.glob("*.ipynb")}
    if taken := sorted(path.name for path in copies if path.exists()):
        raise EvalkitError(f"{folder} already has {listing(taken)}. Name a new folder.")
    with writing(folder):
        (folder / "notebooks").mkdir(parents=True, exist_ok=True)
        for copy, original in copies.items():
            shutil.copyfile(original, copy)
