"""Parquet files, and folders of them. pyarrow says which files, columns and partitions count."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.dataset
import pyarrow.parquet

from ...errors import FileError
from .names import Spellings
from .text import MOST_HELD


def files_in(path: Path) -> list[Path]:
    """List the files that are read for a folder, in order."""
    return [Path(fragment.path) for fragment in _fragments(_dataset(path))]


def batches(
    path: Path, size: int, most_cells: float, wanted: Sequence[str]
) -> Iterator[tuple[pd.DataFrame, set[str]]]:
    """Yield frames of up to `size` rows, each with the columns that its own file lacks.

    All have the columns of the first file, in its order, and then those of folders such as
    region=north. At least one is given, even if it is empty. An index that only counts rows
    becomes a column if its name is `wanted`.
    """
    dataset = _dataset(path)
    empty = _frame(dataset.schema.empty_table())
    for name in _counting_index(dataset.schema, wanted):
        empty[name] = pd.Series(dtype="int64")
    cells = 0
    for fragment in _fragments(dataset):
        partition = pyarrow.dataset.get_partition_keys(fragment.partition_expression)
        # A dataset's own scanner reads far ahead, so that memory would grow with the file.
        with _open(fragment.path) as file:
            held = file.metadata
            cells += held.num_rows * held.num_columns
            groups = [held.row_group(i).total_byte_size for i in range(held.num_row_groups)]
            if cells > most_cells or max(groups, default=0) > MOST_HELD:
                raise FileError(
                    f"{fragment.path} unpacks to more than the limit of {MOST_HELD >> 20:,} MB."
                )
            index = _counting_index(file.schema_arrow, wanted)
            done = 0
            for batch in file.iter_batches(size, use_threads=False):
                frame = _frame(batch)
                for name, labels in index.items():
                    if len(labels) == held.num_rows:  # a part of a table may have the whole's range
                        frame[name] = labels[done : done + len(frame)]
                done += len(frame)
                for name, value in partition.items():
                    frame[name] = value
                absent = set(empty.columns) - set(frame.columns)
                yield frame.reindex(columns=empty.columns), absent
    if not cells:
        yield empty, set()


def _dataset(path: Path) -> Any:
    if path.is_file():
        return pyarrow.dataset.dataset(path, format="parquet")
    dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    if not dataset.files:
        raise FileError(f"The folder {path} holds no Parquet files.")
    return dataset


def _fragments(dataset: Any) -> list[Any]:
    """Order the files by their numbers, so that part.10 follows part.9, as it was written."""

    def padded(fragment: Any) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), fragment.path)

    return sorted(dataset.get_fragments(), key=padded)


def _open(path: str) -> Any:
    try:
        return pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    except pyarrow.ArrowInvalid as error:
        raise FileError(
            f"{path} is not a Parquet file, or is damaged. In a folder, every file is read unless "
            "its name starts with _ or a dot."
        ) from error


def _counting_index(schema: Any, wanted: Sequence[str]) -> dict[str, range]:
    """pandas stores a RangeIndex, such as the IDs 1 to 500, in the file's metadata alone."""
    spellings = Spellings(wanted)
    return {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict)
        and index["name"] not in (None, *schema.names)
        and spellings.find(index["name"]) is not None
    }


def _frame(batch: Any) -> pd.DataFrame:
    """A named index is a column like any other."""
    frame = batch.to_pandas()
    named = [name for name in frame.index.names if name is not None and name not in frame]
    if named and set(named) <= set(batch.schema.names):
        frame = frame.reset_index(named)
    return frame.reset_index(drop=True)
