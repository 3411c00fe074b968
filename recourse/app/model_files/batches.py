"""Feed any number of rows to a graph that was exported for batches of a certain size."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


def padded_batches(count: int, size: int) -> Iterator[NDArray[np.intp]]:
    """Yield the row numbers of batches of exactly `size`. The last row fills up the last batch."""
    for start in range(0, count, size):
        yield np.minimum(np.arange(start, start + size), count - 1)
