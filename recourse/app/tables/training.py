"""Type the training data as the model saw it. A text file does not say, so the model is asked."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ...arrays import Floats
from ...errors import FileError
from ..model_files.levels import Levels
from .blocks import Block
from .names import as_text, is_blank, key, to_levels
from .numbers import Numbers, readings
from .percents import is_percentage, two_readings
from .workbook import unstored_formulas

_LOOK = 2_000  # cells by which a column is judged


def training_rows(
    block: Block, used: Collection[str], texts: Collection[str], levels: Levels, decimal: str | None
) -> pd.DataFrame:
    """`used` columns must be clean. Those in `texts` are text, whatever they look like."""
    if block.faults:
        raise FileError(f"{block.where}: {block.faults[min(block.faults)]} Mend or delete it.")
    if block.typed:
        exact = [n for n, cells in block.cells.items() if infer_dtype(cells) == "decimal"]
        return levels.as_categories(block.cells.astype(dict.fromkeys(exact, float)))
    for name in used:
        if faults := unstored_formulas(block.cells[name]):
            raise FileError(f"{block.where}: {faults[min(faults)]}")
    known = {name: levels.of(name, _sample(block.cells[name])) for name in block.cells}
    amounts = [
        name
        for name in block.cells
        if name not in {*texts, *levels.texts}
        and not any(isinstance(v, str) for v in known[name])
        and _looks_numeric(block.cells[name])
    ]
    numbers = Numbers(decimal)
    columns = {}
    for name, cells in block.cells.items():
        if name in amounts and name in used:
            columns[name] = _strict_numbers(block, name, numbers, amounts)
        elif name in used:
            columns[name] = _levels(cells, known[name], flags=name not in texts)
        else:
            columns[name] = cells
    return levels.as_categories(pd.DataFrame(columns))


def _sample(cells: pd.Series) -> list[Any]:
    filled = cells.dropna()[cells.dropna() != ""]
    return list(filled.iloc[:: max(len(filled) // _LOOK, 1)])


def _looks_numeric(cells: pd.Series) -> bool:
    filled = [cell for cell in _sample(cells) if not is_blank(cell)]
    return sum(map(_is_number, filled)) > len(filled) / 2 or not len(_sample(cells))


def _is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(readings(cell)) or is_percentage(cell)
    return not isinstance(cell, bool)


def _strict_numbers(block: Block, name: str, numbers: Numbers, amounts: Sequence[str]) -> Floats:
    values, bad = numbers(block, name, amounts)
    if bad.any():
        row = int(bad.argmax())
        cell = block.cells[name].iloc[row]
        if is_percentage(cell):
            cause = f"which the model may have seen as {two_readings(cell)}. Write the column as "
            cause += "it did, without the % sign,"
        else:
            cause = "where most lines have a number. Mend the cell"
        raise FileError(
            f"{block.where}, line {block.lines[row]}: {name} is {cell!r}, {cause} or, if the model "
            "takes this column as text, list it in the text option."
        )
    whole = np.all(abs(values) < 2**53) and not np.any(values % 1)
    return values.astype(np.int64) if whole else values


def _levels(cells: pd.Series, known: list[Any], flags: bool) -> pd.Series:
    """Where the model does not know "NA" or "None", it was trained with those cells missing."""
    if (
        flags
        and not known
        and {key(c) for c in cells.dropna().unique()} - {""} <= {"true", "false"}
    ):
        known = [False, True]
    return pd.Series(to_levels(cells, known, gaps=bool(known))[0]).infer_objects()


def by_look(block: Block, name: str, decimal: str | None) -> pd.Series:
    """Type a column that no model reads. Spellings of one level are merged into the commonest."""
    cells = block.cells[name]
    if block.typed:
        return cells
    if _looks_numeric(cells):
        values, bad = Numbers(decimal)(block, name, [name])
        if not bad.any():
            return pd.Series(values)
    spellings = cells.astype(object).map(as_text).value_counts().index
    commonest = {key(text): text for text in reversed(spellings) if text}
    merged = {text: commonest.get(key(text)) for text in spellings}
    return cells.astype(object).map(as_text).map(merged)
