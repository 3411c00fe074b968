"""Turn the table of optbinning's `Scorecard.table` into lines of feature, bin and points."""

import ast
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from ..errors import ModelError

COLUMNS = ("Variable", "Bin", "Points")
SPECIAL = "Special"
_END = r"\s*([-+]?(?:inf|[\d.]+(?:e[-+]?\d+)?))\s*"
_RANGE = re.compile(rf"([\[(]){_END},{_END}\)")
# A file holds a list as Python printed it. pandas puts its type before or after the brackets.
_LIST = re.compile(
    r"(?:<\w+>\s*|Index\()?\[(.*?)\](?:$|\s+Length:|\s+Categories |,\s+dtype=)", re.S
)
# pandas does not escape a quotation mark, so text ends only at one that the next level follows.
_LEVEL = re.compile(
    r"""(?:np\.\w+\()?(?:(?P<text>(['"]).*?\2)(?=\)|$|,?\s+(?:['"\d]|\.\.\.))|(?P<word>[^\s,()]+))"""
)
_WORDS = {"True": True, "False": False, "np.True_": True, "np.False_": False}


def is_optbinning(table: pd.DataFrame) -> bool:
    return set(COLUMNS) <= set(table.columns)


def special_bins(table: pd.DataFrame) -> list[tuple[Any, str]]:
    """List the variable and the name of each bin for special codes. The table lacks the codes."""
    bins = [_bin(held) for held in table["Bin"]]
    pairs = list(zip(table["Variable"], bins, strict=True))
    # optbinning puts even one level in a list. A table made by hand may name its levels bare.
    binned = {variable for variable, held in pairs if isinstance(held, list | pd.Interval)}
    return [
        (variable, held)
        for variable, held in pairs
        if isinstance(held, str) and (held == SPECIAL or variable in binned)
    ]


def plain_lines(table: pd.DataFrame, special: Any) -> pd.DataFrame:
    """Return the table in `Scorecard`'s own columns. `special` is its argument of that name."""
    for_codes = special_bins(table)
    _check_names(special, for_codes)
    lines = []
    for line in table.to_dict("records"):
        variable = line["Variable"]
        held = _bin(line["Bin"])
        if isinstance(held, str) and (variable, held) in for_codes:
            held = _codes(special, variable, held, line.get("Count"))
        lines.append({"feature": variable, "bin": held, "points": line["Points"]})
    return pd.DataFrame(lines, columns=["feature", "bin", "points"], dtype=object)


def _check_names(special: Any, for_codes: list[tuple[Any, str]]) -> None:
    known = {name for pair in for_codes for name in pair}
    for name in special if isinstance(special, Mapping) else ():
        if name not in known:
            raise ModelError(f"Scorecard: {name!r} is no special bin, nor a variable with one.")


def _codes(special: Any, variable: Any, name: str, count: Any) -> list[Any]:
    if isinstance(special, Mapping):
        codes = special.get(variable, special.get(name)) if name == SPECIAL else special.get(name)
    else:
        codes = special if name == SPECIAL else None
    if codes is None and (name != SPECIAL or (pd.notna(count) and count > 0)):
        raise ModelError(
            f"Scorecard: the table does not say which codes of {variable!r} fall in its bin "
            f"{name!r}. Give them as special={{{name!r}: [...]}} or, in a problem file, as "
            f'special_bins = {{ "{name}" = [...] }}.'
        )
    if codes is None:
        return []
    return list(codes) if is_list_like(codes) else [codes]


def _bin(held: Any) -> Any:
    """Return an interval, a list of levels, None for missing values, or a name."""
    if is_list_like(held):
        return np.asarray(list(held), object).tolist()
    if not isinstance(held, str):
        return held
    text = held.strip()
    if ends := _RANGE.fullmatch(text):
        return _interval(ends)
    if listed := _LIST.match(text):
        return _levels(listed[1])
    if re.fullmatch(rf"\({_END},{_END}\]", text):
        raise ModelError(
            f"Scorecard: the bin {text} holds its upper end, as none of optbinning's do."
        )
    return None if text == "Missing" else text


def _interval(ends: re.Match[str]) -> pd.Interval:
    low = float(ends[2])
    high = float(ends[3])
    if low >= high:
        raise ModelError(
            f"Scorecard: the bin {ends[0]} is empty, as its ends were rounded. Fit optbinning's "
            "Scorecard with a larger show_digits."
        )
    return pd.Interval(low, high, "left" if ends[1] == "[" or low == -np.inf else "neither")


def _levels(text: str) -> list[Any]:
    words = [found["text"] or found["word"] for found in _LEVEL.finditer(text)]
    if "..." in words:
        raise ModelError(
            "Scorecard: a list of levels was cut short with ... when the table was saved. Before "
            'saving, make each list a Python list: table["Bin"].map(lambda b: b if '
            "isinstance(b, str) else b.tolist())."
        )
    try:
        return [_level(word) for word in words]
    except ValueError, SyntaxError:  # as a table shows it: [own, for free]
        return [level.strip() for level in text.split(",")]


def _level(word: str) -> Any:
    if word[0] in "'\"" and "\\" not in word:
        return word[1:-1]
    return _WORDS[word] if word in _WORDS else ast.literal_eval(word)
