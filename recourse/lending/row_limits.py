"""One call's `freeze` and `bounds`, row by row, as records hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..plans.export import Entry, plain_value
from ..problem.narrowing import bounded_ends, by_row, frozen_rows, in_pandas


@dataclass(frozen=True)
class RowLimits:
    """Both fields have a value for each row, and can be passed wherever the user's own can.

    Attributes:
        freeze: By name, whether each row must keep it.
        bounds: By name, each row's low end and each row's high end, missing where there is none.
    """

    freeze: dict[Any, NDArray[np.bool_]]
    bounds: dict[Any, tuple[list[Any], list[Any]]]

    @classmethod
    def of_call(cls, index: pd.Index, freeze: Any, bounds: Any) -> RowLimits:
        """Read any form that `explain` takes, for rows with the labels `index`."""
        frozen: dict[Any, NDArray[np.bool_]] = {}
        for name, rows in frozen_rows(in_pandas(freeze, index), index):
            frozen.setdefault(name, np.zeros(len(index), bool))[rows] = True
        ends = {
            name: (by_row("bounds", low, index).tolist(), by_row("bounds", high, index).tolist())
            for name, low, high in bounded_ends(in_pandas(bounds, index), index)
        }
        return cls(frozen, ends)

    @classmethod
    def of_records(cls, records: Sequence[Entry]) -> RowLimits:
        """Undo `of_row`. A record of format 1 has no limits."""
        frozen: dict[Any, NDArray[np.bool_]] = {}
        ends: dict[Any, tuple[list[Any], list[Any]]] = {}
        for row, record in enumerate(records):
            for name in record.get("freeze", []):
                if name not in frozen:
                    frozen[name] = np.zeros(len(records), bool)
                frozen[name][row] = True
            for name, (low, high) in record.get("bounds", {}).items():
                if name not in ends:
                    ends[name] = [None] * len(records), [None] * len(records)
                ends[name][0][row] = low
                ends[name][1][row] = high
        return cls(frozen, ends)

    def of_row(self, row: int) -> Entry:
        """Return a record's `freeze` and `bounds`, as plain values."""
        bounds = {
            str(name): [_plain_end(lows[row], -np.inf), _plain_end(highs[row], np.inf)]
            for name, (lows, highs) in self.bounds.items()
        }
        return {
            "freeze": [str(name) for name, flags in self.freeze.items() if flags[row]],
            "bounds": {name: ends for name, ends in bounds.items() if ends != [None, None]},
        }


def _plain_end(end: Any, no_limit: float) -> Any:
    return None if pd.isna(end) or end == no_limit else plain_value(end)
