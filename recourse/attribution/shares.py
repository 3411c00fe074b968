"""`Shares`: an attribution as arrays, and what is known of the method that made it."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ..arrays import Batch, Floats
from ..problem.query import Query


@dataclass
class Shares(Batch):
    """What an attribution method's `attribute` returns, with a line for each applicant.

    Args:
        values: What each column that the model reads adds to the output.
        base: The output, less the sum of the values.
        towards: For each column, the background's mean amount or ordinal position, or NaN.
        errors: The standard errors of the values. By default they are NaN, for unknown.

    Example:
        >>> values = np.array([[-20.0, 17.5, -5.0]])
        >>> towards = np.array([[47.5, 11.0, np.nan]])
        >>> len(rc.attribution.Shares(values, base=np.array([37.5]), towards=towards))
        1
    """

    values: Floats
    base: Floats  # the output, less the sum of the values
    towards: Floats  # the background's mean amount or ordinal position; NaN if there is none
    errors: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        if self.errors is None or not np.size(self.errors):
            self.errors = np.full(np.shape(self.values), np.nan)


class SharesSource(Protocol):
    """What code that takes `Shares` further needs of an `Attributor`, which describes each."""

    @property
    def name(self) -> str: ...

    @property
    def signed(self) -> bool: ...

    @property
    def adds_up(self) -> bool: ...

    @property
    def freedom(self) -> float: ...

    def shares(self, query: Query) -> Shares: ...
