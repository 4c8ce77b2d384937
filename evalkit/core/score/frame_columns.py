"""Makes columns whose types do not depend on what a run happens to hold, and whose values suit pandas 2 and 3."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd

Column = Any  # an array of NumPy's or of pandas'
Columns = dict[str, Column]

# The type that this pandas gives to text. Asking for "str" would make pandas 2 write a missing value as "None".
TEXT = pd.Series([""]).dtype
# The same, but pointing to Python's own strings. Arrow would hold a copy of the text for every row.
_SHARED_TEXT = pd.StringDtype("python", na_value=np.nan) if isinstance(TEXT, pd.StringDtype) else TEXT


def object_column(values: Iterable[Any]) -> Column:
    """Return the values as they are. A list or a tuple stays one cell."""
    return np.fromiter(values, object)


def text_column(values: Iterable[str | None]) -> Column:
    """Return a column of text, in which what is missing is NaN."""
    return _as_text(object_column(values))


def long_text_column(values: Iterable[str | None]) -> Column:
    """Return a column of text that takes no more memory than the strings already do, however often they repeat."""
    return _as_text(object_column(values), _SHARED_TEXT)


def _as_text(cells: Column, dtype: Any = TEXT) -> Column:
    cells[pd.isna(cells)] = np.nan
    return pd.Series(cells, dtype=dtype, copy=False).values


def inferred_column(values: Iterable[Any]) -> Column:
    """Return a column of text or of numbers where all the values are such, and otherwise one of objects."""
    cells = object_column(values)
    if holds_text(cells):
        return _as_text(cells)
    return pd.Series(cells, dtype=object, copy=False).infer_objects().to_numpy()


def holds_text(column: Column) -> bool:
    """Return whether all that is not missing in a column is text."""
    return pd.api.types.infer_dtype(column, skipna=True) == "string"


def flag_column(values: Iterable[bool | None]) -> Column:
    """Return a column of True, False and, for None, missing."""
    states = np.array([-1 if value is None else value for value in values], np.int8)
    return pd.arrays.BooleanArray(states == 1, mask=states == -1)


def as_frame(columns: Mapping[Any, Column]) -> pd.DataFrame:
    """Return a frame of the columns, without copying them or guessing their types."""
    kept = dict(columns)
    for name, column in columns.items():
        if column.dtype == object:  # a frame would guess the type of such an array, but keeps that of a Series
            kept[name] = pd.Series(column, dtype=object, copy=False)
    return pd.DataFrame(kept, copy=False)


def own_copy(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy for a user, who may change even a list or a dict in a cell without changing the run."""

    def copied(cell: Any) -> Any:
        return msgspec.to_builtins(cell) if isinstance(cell, dict | list) else cell

    columns = dict(frame.items())
    for name, column in frame.items():
        if column.dtype == object and not holds_text(column):
            columns[name] = pd.Series(object_column(map(copied, column)), index=frame.index, dtype=object)
    return as_frame(columns).copy()
