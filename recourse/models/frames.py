"""From polars' tables to pandas'."""

from typing import Any

import pandas as pd


def with_exact_integers(table: Any) -> pd.DataFrame:
    """Convert a polars table. By default, integers with a gap would become floats."""
    frame = table.to_pandas()
    for cells in table:
        if cells.dtype.is_integer() and cells.null_count():
            frame[cells.name] = pd.array(cells.to_list(), dtype=str(cells.dtype))
    return frame
