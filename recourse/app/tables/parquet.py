"""Parquet files, and folders of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow
import pyarrow.parquet

from ...errors import FileError
from .text import MOST_HELD


def files_in(path: Path) -> list[Path]:
    """List a folder's files in the order of their numbers, so that part.10 follows part.9."""
    found = [p for p in path.glob("**/*.parquet") if p.is_file()] if path.is_dir() else [path]
    return sorted(found, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(12), str(p)))


def batches(path: Path, size: int, most_cells: float) -> Iterator[pd.DataFrame]:
    cells, empty = 0, True
    for part in files_in(path):
        with pyarrow.parquet.ParquetFile(part, buffer_size=2**20, pre_buffer=False) as file:
            held = file.metadata
            cells += held.num_rows * held.num_columns
            groups = [held.row_group(i).total_byte_size for i in range(held.num_row_groups)]
            if cells > most_cells or max(groups, default=0) > MOST_HELD:
                raise FileError(f"{part} unpacks to more than the limit of {MOST_HELD >> 20:,} MB.")
            for batch in file.iter_batches(size, use_threads=False):
                yield _frame(batch, part.relative_to(path).parts[:-1])
                empty = False
            schema = file.schema_arrow
    if empty:
        yield _frame(schema.empty_table(), ())


def _frame(batch: Any, folders: tuple[str, ...]) -> pd.DataFrame:
    """A named index is a column like any other, and so is a folder such as region=north."""
    frame = batch.to_pandas()
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (
        frame.reset_index(named) if named and set(named) <= set(batch.schema.names) else frame
    ).reset_index(drop=True)
    for name, _, value in (folder.partition("=") for folder in folders if "=" in folder):
        frame[unquote(name)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
    return frame
