"""The levels of pandas categories, which an XGBoost booster holds from version 3.1 on."""

import json
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ModelError


def stored_levels(booster: Any) -> dict[int, list[Any]]:
    """Read the levels that a booster was trained on.

    Args:
        booster: An `xgboost.Booster`.

    Returns:
        For the position of each column that was a pandas category, its levels in the order of
        their codes. A column that held the codes themselves has none.
    """
    if "c" not in (booster.feature_types or ()):
        return {}
    # `get_categories` would need pyarrow, which is optional.
    text = booster.save_raw("json").decode(errors="replace")
    _, found, rest = text.partition('"cats":')  # the trees around it are slow to parse
    columns = json.JSONDecoder().raw_decode(rest)[0]["enc"] if found else []
    return {i: levels for i, column in enumerate(columns) if (levels := _levels(column))}


def _levels(column: dict[str, Any]) -> list[Any]:
    if "offsets" not in column:  # integers
        return list(column["values"])
    # Later versions give the text's bytes a key of their own. Earlier ones write them with a sign.
    content = column["utf8_bytes"] if "utf8_bytes" in column else column["values"]
    text = np.array(content).astype(np.uint8).tobytes()
    return [text[start:end].decode(errors="replace") for start, end in pairwise(column["offsets"])]


def require_categories(booster: Any, rows: pd.DataFrame) -> None:
    """Refuse numbers in place of a category, which a bare booster would take for its codes.

    Args:
        booster: An `xgboost.Booster`.
        rows: The booster's columns, in its order.

    Raises:
        ModelError: If a column's numbers would be read as other levels than they are.
    """
    for position, levels in stored_levels(booster).items():
        cells = rows.iloc[:, position]
        if cells.dtype != "category" and levels != list(range(len(levels))):
            raise ModelError(
                f"The booster was trained with {cells.name!r} as a pandas category, but the data "
                f"holds it as {cells.dtype}. Convert it with astype('category')."
            )
