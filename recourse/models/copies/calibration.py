"""Put scikit-learn's calibration on top of the copy of the classifier that it calibrates."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from ...arrays import Floats
from .copy import PROBABILITIES, VALUES, Copy, Link


def calibrated(inner: Copy, member: Any) -> Copy:
    """Copy one calibrated classifier.

    Args:
        inner: The copy of `member.estimator`.
        member: One of the `calibrated_classifiers_` of a `CalibratedClassifierCV`.

    Returns:
        A copy with the same margins, whose link gives the calibrated probabilities.
    """
    link = partial(_calibrate, _source(inner, member), member.calibrators)
    return Copy(inner.parts, link, inner.single)


def _source(inner: Copy, member: Any) -> Link:
    """Return the link from the margins to what the calibrators take."""
    if not hasattr(member.estimator, "predict_proba"):
        return VALUES
    if member.method == "isotonic":
        return inner.link
    return partial(_logits, inner, member.method)


def _logits(inner: Copy, method: str, margins: Floats) -> Floats:
    probabilities = inner.link(margins)
    if np.array_equal(probabilities[:, -1], margins[:, -1], equal_nan=True):
        # The margins are a forest's votes. Where all trees agree, our sum misses 1 by a rounding
        # error, which the logit would blow up.
        probabilities = np.where(probabilities > 1 - 1e-12, 1.0, probabilities)
        probabilities = np.where(probabilities < 1e-12, 0.0, probabilities)
    probabilities = probabilities.astype(np.float32 if inner.single else np.float64)
    epsilon = np.finfo(probabilities.dtype).eps
    probabilities = probabilities.clip(epsilon, 1 - epsilon).astype(np.float64)
    if method == "sigmoid":
        return logit(probabilities)
    logs = np.log(probabilities)
    return logs - logs.mean(axis=1, keepdims=True)


def _calibrate(source: Link, calibrators: list[Any], margins: Floats) -> Floats:
    scores = source(margins)
    if hasattr(calibrators[0], "beta_"):  # temperature scaling takes all classes at once
        return calibrators[0].predict(scores)
    scores = scores[:, -len(calibrators) :]
    known = np.nan_to_num(scores)
    each = np.column_stack([c.predict(known[:, k]) for k, c in enumerate(calibrators)])
    each[np.isnan(scores)] = np.nan
    if len(calibrators) == 1:
        return PROBABILITIES(each)
    total = each.sum(axis=1, keepdims=True)
    return np.divide(each, total, out=np.full_like(each, 1 / len(calibrators)), where=total != 0)
