"""The thresholds that binary classifiers set for their own `predict`."""

from dataclasses import dataclass
from typing import Any

from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV


@dataclass(frozen=True)
class Threshold:
    """A classifier predicts the label `positive` when that label's score reaches `value`.

    Attributes:
        positive: One of the two labels.
        value: The cut-off.
        on_decisions: Whether the score is the decision function, and not the probability.
        inclusive: Whether a score exactly on the cut-off counts as `positive`.
    """

    positive: Any
    value: float
    on_decisions: bool = False
    inclusive: bool = True


def own_threshold(estimator: Any) -> Threshold | None:
    """Read the threshold of a fitted estimator.

    Args:
        estimator: The last step of a model, without the pipelines and searches around it.

    Returns:
        Its threshold, or None if it has no such setting.
    """
    if isinstance(estimator, FixedThresholdClassifier):
        return _of_scikit_learn(estimator, estimator.threshold, estimator.pos_label)
    if isinstance(estimator, TunedThresholdClassifierCV):
        # Only the scorer holds the positive label, and `predict` reads it there too.
        positive = estimator._curve_scorer._get_pos_label()
        return _of_scikit_learn(estimator, estimator.best_threshold_, positive)
    if hasattr(estimator, "get_probability_threshold") and len(estimator.classes_) == 2:  # CatBoost
        value = estimator.get_probability_threshold()
        return Threshold(estimator.classes_[1], value, inclusive=False)
    return None


def _of_scikit_learn(estimator: Any, value: float | str, positive: Any) -> Threshold:
    asks_for_decisions = estimator.response_method == "decision_function"
    on_decisions = asks_for_decisions or not hasattr(estimator, "predict_proba")
    if value == "auto":
        value = 0.0 if on_decisions else 0.5
    if positive is None:
        positive = estimator.classes_[1]
    return Threshold(positive, float(value), on_decisions=on_decisions)
