"""The arrays in which a sweep and a search meet."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Ints
from ...kernels import inner_kernel

Places = NDArray[np.uint32]  # unsigned, so that compiled indexing checks no sign

FAR = 1e6  # stands in for the gap of a row that has no score, cannot be made or is not trusted


class Sweep(NamedTuple):
    """One applicant's options, and the result of the latest sweep.

    A feature's options have consecutive numbers. Those of an amount are in rising order.
    """

    row: Ints  # one entry: the applicant
    n_movable: Ints  # one entry: how much of `movable` is filled
    movable: Places  # the features that can change
    home: Places  # by feature: the applicant's own option
    anchor: Places  # by feature: the option of a state to set out from, besides `home`
    begin: Places  # by feature: the options within reach are begin to end
    end: Places
    nearest: Floats  # by feature: the least `distance` of its options
    value: Floats  # by option
    cost: Floats  # by option; inf if it is not allowed
    distance: Floats  # by option: to success, and 0 or less there


def new_workspace(features: int, value: Floats, cost: Floats) -> Sweep:
    return Sweep(
        row=np.zeros(1, np.int64),
        n_movable=np.zeros(1, np.int64),
        movable=np.empty(features, np.uint32),
        home=np.zeros(features, np.uint32),
        anchor=np.zeros(features, np.uint32),
        begin=np.zeros(features, np.uint32),
        end=np.zeros(features, np.uint32),
        nearest=np.empty(features),
        value=value,
        cost=cost,
        distance=np.empty(len(cost) + 1),
    )


@inner_kernel
def narrow(work: Sweep, limit: float, spare: int) -> None:
    """Leave out, from both ends of each feature, the options that cost `limit` or more.

    With a `spare` of 1, the first such option stays at each end.
    """
    for feature in work.movable[: work.n_movable[0]]:
        begin = np.int64(work.begin[feature])
        end = np.int64(work.end[feature])
        while begin < work.home[feature] and work.cost[begin + spare] >= limit:
            begin += 1
        while end - 1 > work.home[feature] and work.cost[end - 1 - spare] >= limit:
            end -= 1
        work.begin[feature] = begin
        work.end[feature] = end


@inner_kernel
def added(distance: float, other: float) -> float:
    """Add the distance to one more gate. Room to spare at one does not make up for the other."""
    return max(distance, 0.0) + other if other > 0 else distance
