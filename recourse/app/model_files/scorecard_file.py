"""A scorecard, from a table with a line for each bin."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from ...errors import FileError
from ...models.optbinning_table import SPECIAL, is_optbinning, special_bins
from ...models.scorecard import Scorecard
from ...problem.profile import suspected_codes
from ..problem_keys import ProblemFile
from ..tables.blocks import Block, Source, read_whole
from ..tables.header import Wanted
from ..tables.names import as_text
from ..tables.numbers import Numbers, readings
from .reading import Question, toml_value

SCORECARDS = (".csv", ".tsv", ".xlsx")


def read_table(source: Source, texts: Collection[str]) -> pd.DataFrame:
    """Return a scorecard's table, in its own columns or in optbinning's."""
    known = ["feature", "low", "high", "level", "variable", "bin", "count"]
    block = read_whole(source, Wanted(["points"], known))
    if block.faults:
        raise FileError(f"{block.where}: {block.faults[min(block.faults)]} Mend or delete it.")
    if {"variable", "bin"} <= set(block.cells):
        table = _amounts(block, ["points", "count"], source.decimal)
        table["variable"] = block.cells["variable"].map(as_text)
        table["bin"] = block.cells["bin"].map(as_text)
        return table.rename(columns=str.title)
    if "feature" not in block.cells:
        raise FileError(f"{block.where} lacks the column 'feature', or Variable and Bin.")
    if "bin" in block.cells:
        raise FileError(f"{block.where}: state each bin in the columns low and high, or level.")
    table = _amounts(block, ["low", "high", "points"], source.decimal)
    table["feature"] = block.cells["feature"].map(as_text)
    if "level" in block.cells:
        levels = block.cells["level"].astype(object).map(as_text).astype(object)
        table["level"] = levels.groupby(table["feature"]).transform(
            lambda own: _typed(own, own.name in texts)
        )
    return table


def scorecard_of(table: pd.DataFrame, keys: ProblemFile) -> Scorecard:
    """Make the scorecard. optbinning's "Special" lines get the codes that the file declares."""
    if not is_optbinning(table):
        return Scorecard(table, keys.base_points, special=keys.special_bins or None)
    special = {}
    for variable, name in special_bins(table):
        if name == SPECIAL and name not in keys.special_bins and keys.declares_codes(variable):
            special[variable] = keys.codes(variable)
    return Scorecard(table, keys.base_points, special=special | keys.special_bins)


def special_questions(table: pd.DataFrame, keys: ProblemFile, rows: pd.DataFrame) -> list[Question]:
    """Ask about what look like special codes, where a "Special" line has been given none."""
    if not is_optbinning(table) or "Count" in table:  # the counts say whether any row had one
        return []
    suspects = {}
    for variable, name in special_bins(table):
        answered = {variable, name} & set(keys.special_bins) or keys.declares_codes(variable)
        if not answered and rows[variable].dtype.kind in "iuf":
            suspects[variable] = suspected_codes(rows[variable].dropna().to_numpy(float))
    codes = sorted({code for own in suspects.values() for code in own})
    if not codes:
        return []
    names = ", ".join(name for name, own in suspects.items() if own)
    doubt = f'The scorecard does not say which codes are "Special", and {names} may hold some.'
    answers = {
        f"special = {toml_value(codes)}": "the special_codes that optbinning was given",
        "special = []": "if it was given none",
    }
    return [Question(doubt, answers)]


def _amounts(block: Block, names: list[str], decimal: str | None) -> pd.DataFrame:
    present = [name for name in names if name in block.cells]
    numbers = Numbers(decimal)
    table = pd.DataFrame(index=block.cells.index)
    for name in present:
        table[name], bad = numbers(block, name, present)
        if bad.any():
            raise FileError(f"{block.where}, line {block.lines[bad][0]}: {name} is not a number.")
    return table


def _typed(levels: pd.Series, text: bool) -> pd.Series:
    """One feature's levels are numbers, or truth values, only if all of them are."""
    given: dict[str, Any] = {level: level for level in levels if level}
    if not text and all("." in readings(v) and not re.match(r"0\d", v) for v in given):
        given = {level: readings(level)["."] for level in given}
    elif not text and {level.lower() for level in given} <= {"true", "false"}:
        given = {level: level.lower() == "true" for level in given}
    return pd.Series([given.get(level, np.nan) for level in levels], levels.index, object)
