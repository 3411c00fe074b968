"""A scorecard, from a table with a line for each bin."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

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


def read_scorecard(source: Source, base: float, texts: Collection[str]) -> Scorecard:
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
        table["level"] = levels.groupby(table["feature"]).transform(
            lambda own: _typed(own, own.name in texts)
        )
    return Scorecard(table, base)


def _typed(levels: pd.Series, text: bool) -> pd.Series:
    """One feature's levels are numbers, or truth values, only if all of them are."""
    given: dict[str, Any] = {level: level for level in levels if level}
    if not text and all("." in readings(v) and not re.match(r"0\d", v) for v in given):
        given = {level: readings(level)["."] for level in given}
    elif not text and {level.lower() for level in given} <= {"true", "false"}:
        given = {level: level.lower() == "true" for level in given}
    return pd.Series([given.get(level, np.nan) for level in levels], levels.index, object)
