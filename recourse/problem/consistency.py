"""Refuse a model whose score for a row depends on anything but that row's cells.

The search scores changed rows in batches of its own making, under a fresh index. A plan for such a
model would hold in our batch, and not when its owner scores it.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import ModelError, ServiceError
from ..models.model import Model, last_step

Scorer = Callable[[pd.DataFrame], NDArray[np.float64]]

# A function may work in float32 and return float64, so rounding is always taken to be float32's.
_ROUNDING = 1e-5  # of the size of the scores
_REGROUPING = 1e-3  # of their spread: another batch adds in another order, and sums may cancel
_STRAYS = 1 / 200  # the share of rows that rounding may push over a step, as in whole points
_NEIGHBOUR_TIES = 1 / 2  # the same for nearest neighbours, where the batch decides among ties
_MOST_LONE_GAPS = 8

_RANDOM = (
    "The model scores the same rows differently twice, so no plan could be relied on. "
    "Turn off what is random in it, such as dropout or sampling."
)
READS_INDEX = (
    "The model reads the index of the rows, which changed rows do not keep. "
    "Put what it looks up, or the key that it looks up by, in a column of the data."
)
_READS_POSITION = (
    "The model's score for a row depends on the row's index or on the order of the rows. "
    "It must read only the row's own cells: put anything that it looks up in a column."
)
_READS_OTHERS = (
    "The model's score for a row depends on the other rows in the batch. Compute means, ranks "
    "and encodings once, from the training data, and not from the rows that it is given."
)


def check_consistent(score: Scorer, rows: pd.DataFrame, model: Model) -> float:
    """Score rows again, in another order, and in smaller batches.

    Args:
        score: Gives the model's score for each row of a table.
        rows: Rows that the model scores in one batch.
        model: The model behind `score`.

    Returns:
        The largest difference that was put down to rounding.

    Raises:
        ModelError: If the scores differ by more than rounding. It names the cause.
    """
    expected = _try(score, rows.reset_index(drop=True))
    if not np.isfinite(expected).any():
        return 0.0
    rounding = _rounding(expected)
    allowance = rounding + _REGROUPING * float(np.nanstd(expected))
    by_neighbours = type(last_step(model.native)).__module__.startswith("sklearn.neighbors")
    strays = _NEIGHBOUR_TIES if by_neighbours else _STRAYS
    noise = [0.0]

    def differing(batches: list[NDArray[np.intp]], tolerance: float) -> float:
        """Return the share of the batches' rows whose score has changed."""
        tables = [rows.iloc[batch].reset_index(drop=True) for batch in batches]
        found = np.concatenate([_try(score, table) for table in tables])
        wanted = expected[np.concatenate(batches)]
        same = np.isclose(found, wanted, rtol=0, atol=tolerance, equal_nan=True)
        noise.extend(np.abs(found - wanted)[same])
        return float(np.mean(~same))

    if differing([np.arange(len(rows))], rounding) > 0:
        raise ModelError(_RANDOM)
    if differing([np.random.default_rng(0).permutation(len(rows))], allowance) > strays:
        raise ModelError(_READS_POSITION)
    # The low scorers and the high scorers are as unlike the whole batch as two halves can be.
    halves = [half for half in np.array_split(np.argsort(expected), 2) if len(half)]
    if differing(halves, allowance) > strays:
        raise ModelError(_READS_OTHERS)
    if not by_neighbours and differing(list(_lone_rows(rows, expected)), allowance) > 0:
        raise ModelError(_READS_OTHERS)
    return float(np.nanmax(noise))


def check_same_predictions(model: Model, rows: pd.DataFrame) -> None:
    """Raise `ModelError` if `predict` draws its labels at random, as it may from steady scores."""
    if not np.array_equal(model.predictions(rows), model.predictions(rows)):
        raise ModelError(_RANDOM)


def check_ignores_index(score: Scorer, rows: pd.DataFrame) -> None:
    """Score rows under their own index, and under a fresh one.

    Args:
        score: Gives the model's score for each row of a table.
        rows: Training rows, with the index that the user gave them.

    Raises:
        ModelError: If the model gives scores under the rows' own index, and others without it.
    """
    own = _try(score, rows)
    fresh = _try(score, rows.reset_index(drop=True))
    # A function that works only under a fresh index is no obstacle, since it always gets one.
    scored = np.isfinite(own)
    if scored.any() and not np.allclose(fresh[scored], own[scored], rtol=0, atol=_rounding(own)):
        raise ModelError(READS_INDEX)


def _rounding(scores: NDArray[np.float64]) -> float:
    return _ROUNDING * float(np.nanquantile(np.abs(scores), 0.9) + np.nanstd(scores))


def _try(score: Scorer, rows: pd.DataFrame) -> NDArray[np.float64]:
    """A failure counts as no score. Its text is dropped, since it may quote somebody's row."""
    try:
        return score(rows)
    except ServiceError:
        raise
    except Exception:
        return np.full(len(rows), np.nan)


def _lone_rows(rows: pd.DataFrame, scores: NDArray[np.float64]) -> Iterator[NDArray[np.intp]]:
    """Pick rows to score alone. Those with gaps show a model that fills gaps from the batch."""
    yield np.array([np.nanargmin(scores)])
    yield np.array([np.nanargmax(scores)])
    for position in rows_with_gaps(rows)[:_MOST_LONE_GAPS]:
        yield np.array([position])


def rows_with_gaps(rows: pd.DataFrame) -> NDArray[np.intp]:
    """Return the position of the first row with a missing cell, for each column that has one."""
    missing = rows.isna().to_numpy()
    return np.unique(missing.argmax(axis=0)[missing.any(axis=0)])
