"""A scorecard, from a table with a line for each bin."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...errors import FileError
from ...models.scorecard import Scorecard
from ..tables.blocks import Source, read_whole
from ..tables.header import Wanted
from ..tables.names import as_text
from ..tables.numbers import Numbers, readings

SCORECARDS = (".csv", ".tsv", ".xlsx")
_NUMBERS = ("low", "high", "points")


def read_scorecard(source: Source, base: float) -> Scorecard:
    block = read_whole(source, Wanted(["feature", "points"], ["low", "high", "level"]))
    if block.faults:
        raise FileError(f"{block.where}: {block.faults[min(block.faults)]} Mend or delete it.")
    if "bin" in block.cells:
        raise FileError(f"{block.where}: state each bin in the columns low and high, or level.")
    amounts, numbers = [name for name in _NUMBERS if name in block.cells], Numbers(source.decimal)
    table = pd.DataFrame({"feature": block.cells["feature"].map(as_text)})
    for name in amounts:
        table[name], bad = numbers(block, name, amounts)
        if bad.any():
            raise FileError(f"{block.where}, line {block.lines[bad][0]}: {name} is not a number.")
    if "level" in block.cells:
        levels = block.cells["level"].astype(object).map(as_text).astype(object)
        coded = levels.map(lambda text: not text or "." in readings(text))
        coded = coded.groupby(table["feature"]).transform("all")  # then the column holds numbers
        values = levels.map(lambda text: readings(text).get(".", np.nan))
        table["level"] = levels.mask(coded, values).mask(levels == "", np.nan)
    return Scorecard(table, base)
