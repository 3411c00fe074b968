"""Array types, and a few operations that NumPy lacks."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .kernels import allocating_kernel, inner_kernel, kernel

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type NamedArrays = dict[str, NDArray[Any]]


def pick[Scalar: np.generic](table: NDArray[Scalar], row: Ints) -> NDArray[Scalar]:
    """Return `table[row]`. For a matrix, NumPy's `take` is several times quicker."""
    return table.take(row, axis=0)


def numbered(sizes: Ints) -> tuple[Ints, Ints]:
    """Count from 0 up to each size: list whose each number is, and the number."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]


def ranks_in_groups(group: Ints) -> Ints:
    """Count from 0 within each group. `group` must be sorted."""
    return np.arange(len(group)) - group.searchsorted(group)


def cells[Scalar: np.generic](table: NDArray[Scalar], row: Ints, column: Ints) -> NDArray[Scalar]:
    """Return `table[row, column]`, by one index, which is quicker than by two."""
    return table.reshape(-1)[row * table.shape[1] + column]


def clip(array: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """The same as `np.clip`, which takes several times as long on a small array."""
    return np.minimum(np.maximum(array, low), high)


class Edits(NamedTuple):
    """Rows that each differ in one cell from a row of some matrix."""

    row: Ints
    column: Ints
    cell: Floats

    def applied_to(self, matrix: Floats) -> Floats:
        edited = matrix.take(self.row, axis=0)
        edited[np.arange(len(edited)), self.column] = self.cell
        return edited


class Batch:
    """Base of dataclasses whose fields are arrays with one entry for each item."""

    def _arrays(self) -> list[NDArray[Any]]:
        return list(self.__dict__.values())

    def __len__(self) -> int:
        return int(self._arrays()[0].shape[0])

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*[array[index] for array in self._arrays()])

    def __setitem__(self, index: Any, other: Self) -> None:
        for mine, theirs in zip(self._arrays(), other._arrays(), strict=True):
            mine[index] = theirs

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        columns = zip(*(part._arrays() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays) for arrays in columns))


def best_in_groups(group: Ints, key: Floats | Ints, count: int, tag: Ints | None = None) -> Ints:
    """Index the `count` smallest keys of each group, in order; of equal keys, the earlier.

    `group` must be sorted. Of the items in a group that share a `tag`, only the best counts.
    """
    tags = np.empty(0, np.int64) if tag is None else tag
    return _best_in_groups(group, key.astype(np.float64, copy=False), count, tags)


@inner_kernel
def copy_into(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Do `target[:] = source` in a kernel, where that is slow to run and to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@allocating_kernel
def doubled(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of a vector with as much room again, for a kernel whose list has run full."""
    longer = np.empty(2 * len(array), array.dtype)
    copy_into(array, longer)
    return longer


@inner_kernel
def first_not_below(x: float, ordered: Floats, first: int, end: int) -> int:
    """Search `ordered[first:end]`. With no branch and no sign to check, searches overlap."""
    place = np.uint64(first)
    size = np.uint64(end - first + 1)
    while size > 1:
        half = size >> np.uint64(1)
        # The sign of a difference, because the compiler turns a comparison into a branch.
        lead = np.float64(ordered[place + half - np.uint64(1)] - x + 0.0)
        place += half & np.uint64(lead.view(np.int64) >> 63)
        size -= half
    return np.int64(place)  # type: ignore[return-value]


@kernel
def _best_in_groups(group: Ints, key: Floats, count: int, tag: Ints) -> Ints:
    kept = np.empty(len(group) + 1, np.int64)
    start = 0
    end = 0
    for item in range(len(group)):
        if item and group[item] != group[item - 1]:
            start = end
        if end - start == count and key[item] >= key[kept[end - 1]]:
            continue
        slot = end
        if len(tag):
            slot = start
            while slot < end and tag[kept[slot]] != tag[item]:
                slot += 1
            if slot < end and key[kept[slot]] <= key[item]:
                continue
        if slot == end and end - start < count:
            end += 1
        while slot > start and key[kept[slot - 1]] > key[item]:
            kept[slot] = kept[slot - 1]
            slot -= 1
        kept[slot] = item
    return kept[:end]
