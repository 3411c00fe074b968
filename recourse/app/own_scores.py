"""Hold a model to the scores that the lender's own system gave the same rows."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import ModelError, RecourseError, ServiceError
from ..models.model import Model, containers, library, quoted
from ..models.scorecard import Scorecard
from .model_files.reading import toml_value

_ROWS = 10_000  # that are compared, beside one row of each level
_MOST_LEVELS = 200
_NOISE = 1e-5  # relative; two runtimes may add float32 in another order


@dataclass
class Scored:
    """A model's scores on some rows. They are NaN where it fails.

    Attributes:
        rows: The rows that were scored.
        by_label: The scores of each label. A model without labels has them under None.
    """

    rows: pd.DataFrame
    by_label: dict[Any, NDArray[np.float64]]

    def labels_giving(self, own: pd.Series) -> list[Any]:
        """List the labels whose scores are the lender's `own`, to within their rounding."""
        if own[self.rows.index].isna().all():
            return []
        return [label for label in self.by_label if not self.differing(own, label).any()]

    def differing(self, own: pd.Series, label: Any) -> NDArray[np.bool_]:
        """Mark the rows whose score is not the lender's. A blank of theirs is no difference."""
        theirs = own[self.rows.index].to_numpy(float)
        known = np.isfinite(theirs)
        tolerance = _rounding(theirs[known]) + _NOISE * _size(theirs[known])
        differs = np.zeros(len(theirs), bool)
        differs[known] = ~(abs(self.by_label[label][known] - theirs[known]) <= tolerance)
        return differs


def score(model: Any, rows: pd.DataFrame, label: Any) -> Scored:
    """Score a spread of `rows`, which have the model's columns. `label` is the target's."""
    rows = _spread(rows)
    failure: Exception | None = None
    # The data may hold rows that the model refuses, most often for their gaps.
    for trial in (rows, rows.dropna(), rows.dropna().head(1)):
        try:
            called = Model.inspect(
                model,
                container=containers(model, "pandas")[0],
                sample=trial,
                label=label,
                bounded=True,
            )
            width = called.outputs(trial).shape[1]
        except RecourseError:
            raise
        except Exception as error:
            failure = failure or error
            continue
        labels = called.classes or ([None] if width == 1 else list(range(width)))
        outputs = _outputs(called, rows, width)
        return Scored(rows, dict(zip(labels, outputs.T, strict=False)))
    assert failure is not None
    raise ModelError(f"The model cannot score the data. {quoted(failure)}")


def mismatch(model: Any, scored: Scored, own: pd.Series, label: Any) -> str | None:
    """Say how the model's scores for `label` differ from the lender's, or None if they do not."""
    if own[scored.rows.index].isna().all():
        return f"The column {own.name!r} is empty. Fill it, or remove the scores key."
    differs = scored.differing(own, label)
    if not differs.any():
        return None
    theirs = own[scored.rows.index].to_numpy(float)
    ours = scored.by_label[label]
    gaps = np.nan_to_num(abs(ours - theirs), nan=np.inf)
    worst = int(np.argmax(np.where(differs, gaps, -1)))
    given = f"gives {ours[worst]:.6g}" if np.isfinite(ours[worst]) else "fails"
    return (
        f"The model does not reproduce the scores in {own.name!r}: {differs.sum():,} of the "
        f"{np.isfinite(theirs).sum():,} rows compared differ. On row "
        f"{scored.rows.index[worst] + 1:,} of the data it {given}, and the column has "
        f"{theirs[worst]:.6g}. {_likely_cause(model, scored, own, label)}"
    )


def _spread(rows: pd.DataFrame) -> pd.DataFrame:
    """A misreading may touch only a rare level or code, so each of those gets a row."""
    chosen = np.zeros(len(rows), bool)
    chosen[:: len(rows) // _ROWS + 1] = True
    for _, cells in rows.items():
        first = ~cells.duplicated().to_numpy()
        if first.sum() <= _MOST_LEVELS:
            chosen |= first
        elif cells.dtype.kind in "iuf":
            chosen |= first & (cells.isna() | cells.isin([cells.min(), cells.max()])).to_numpy(bool)
    return rows[chosen]


def _outputs(called: Model, rows: pd.DataFrame, width: int) -> NDArray[np.float64]:
    try:
        return np.asarray(called.outputs(rows), float)
    except ServiceError:
        raise
    except Exception:
        if len(rows) == 1:
            return np.full((1, width), np.nan)
    middle = len(rows) // 2
    halves = (rows.iloc[:middle], rows.iloc[middle:])
    return np.vstack([_outputs(called, half, width) for half in halves])


def _size(scores: NDArray[np.float64]) -> float:
    """Return the scale of the scores, which is 1 for probabilities."""
    return float(np.abs(scores).max(initial=1.0))


def _rounding(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return how far each score may be off for the way it was written.

    A column is written to a number of decimals or of significant digits. Zeros at the end may be
    lost, so the longest cell says which number.
    """
    as_float32 = scores.astype(np.float32)
    shortest = (
        as_float32 if np.array_equal(as_float32, scores) else scores
    )  # 0.12 is not 0.11999999
    written = [Decimal(f"{float(str(value)):.12g}").normalize() for value in shortest]
    decimals = max([0, *(-int(number.as_tuple().exponent) for number in written)])
    digits = max([1, *(len(number.as_tuple().digits) for number in written)])
    last_digits = [number.adjusted() - digits + 1 if number else -decimals for number in written]
    # So few digits are what a coarse score looks like, and not a way of rounding.
    places = np.maximum(last_digits, -decimals) if digits >= 3 else np.full(len(scores), -decimals)
    return np.asarray(0.5 * 10.0**places, float)


def _likely_cause(model: Any, scored: Scored, own: pd.Series, label: Any) -> str:
    if others := scored.labels_giving(own):
        return (
            f"They are the scores of the label {others[0]!r}. If that is meant, put this above the "
            f"first [table]: scores_label = {toml_value(others[0])}"
        )
    theirs = own[scored.rows.index].to_numpy(float)
    ours = scored.by_label[label]
    both = np.isfinite(theirs) & np.isfinite(ours)
    if cause := _other_scale(model, ours[both], theirs[both]):
        return cause
    known = np.isfinite(theirs)
    if cause := _telling_cells(scored.rows[known], scored.differing(own, label)[known]):
        return cause
    if isinstance(model, Scorecard):
        return "Check the table's points and special codes, and that its edges were not rounded."
    advice = ", or missing and categories" * (library(model) == "xgboost")
    return (
        "Either they come from another model, such as an older one or a fold, or this one is given "
        f"its columns in another way. Check the keys inputs and text{advice}."
    )


def _other_scale(model: Any, ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> str | None:
    if len(np.unique(ours)) < 3 or len(np.unique(theirs)) < 2:
        return None
    shift = theirs - ours
    if np.ptp(shift) <= _NOISE * _size(theirs) + 2 * _rounding(theirs).max() < np.ptp(ours) / 10:
        mend = " Add that to base_points." if isinstance(model, Scorecard) else ""
        return f"They are all {np.median(shift):.6g} more than the model's.{mend}"
    # Ties from rounding do not spoil an order.
    steps = [np.diff(own[np.lexsort((own, ours))]) for own in (theirs, -theirs)]
    if any(np.all(own >= -_NOISE * _size(theirs)) for own in steps):
        return (
            "They rank the rows as the model does, so they are on another scale, such as percent, "
            "log-odds or points, or were calibrated. Give the model's own output."
        )
    return None


def _telling_cells(rows: pd.DataFrame, differs: NDArray[np.bool_]) -> str | None:
    """Find a column with a few values that the differing rows all have, and most others lack."""
    best_share = 0.5  # of the rows that agree, the most that may have such a value too
    cause = None
    for name, cells in rows.items():
        values = cells[differs].drop_duplicates()
        if len(values) > 3 or differs.sum() < 3 or differs.all():
            continue
        share = cells[~differs].isin(values).mean()
        if share < best_share:
            best_share = share
            shown = " or ".join("missing" if pd.isna(v) else repr(v) for v in values.tolist())
            cause = (
                f"In all of them {name} is {shown}, so your own system reads that in another way "
                "than this model's file does."
            )
    return cause
