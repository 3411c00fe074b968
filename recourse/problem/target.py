"""What counts as being accepted."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import ProblemError, is_number, suggest
from ..models.model import Model, last_step, layers
from ..models.thresholds import own_threshold
from .schema import plain

TIE = 1e-12  # added to the score of an earlier class, which wins a tie
_KNOWN_AUTHORS = ("sklearn", "lightgbm", "xgboost", "catboost", "recourse")


@dataclass(frozen=True)
class Target:
    """What counts as accepted: bounds on the probability of a label, or on the model's output.

    Args:
        label: The class that is wanted. With no bound, the model must predict it. Leave it out
            for a regressor or a scorecard.
        at_least, at_most: The lowest and the highest score that is accepted, inclusive.
        margin: A plan must clear the bound by this much. An applicant who meets the bound itself
            needs no plan.

    Example:
        >>> print(rc.Target("good", at_least=0.7))
        P(good) is at least 0.7
        >>> print(rc.Target(at_least=620, margin=5))
        the score is at least 620, with a margin of 5
    """

    label: Any = None
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None
    margin: float = 0.0

    def __post_init__(self) -> None:
        for field in ("label", "at_least", "at_most", "margin"):
            object.__setattr__(self, field, value := plain(getattr(self, field)))
            if (
                field != "label"
                and not is_number(value)
                and (value is not None or field == "margin")
            ):
                raise ProblemError(f"target: {field} must be a finite number, not {value!r}.")
        bounds = [bound for bound in (self.at_least, self.at_most) if bound is not None]
        if self.label is None and not bounds:
            raise ProblemError("target needs a label, at_least or at_most.")
        if self.margin < 0:
            raise ProblemError(f"target: margin must be 0 or more, not {self.margin}.")
        if len(bounds) == 2 and bounds[0] + self.margin > bounds[1] - self.margin:
            raise ProblemError("target: at_least and at_most, less the margin, leave no room.")
        if self.label is not None and not all(0 <= bound <= 1 for bound in bounds):
            raise ProblemError(
                "target: with a label, at_least and at_most are probabilities, from 0 to 1."
            )

    @property
    def bounded(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def two_sided(self) -> bool:
        return self.at_least is not None and self.at_most is not None

    def __str__(self) -> str:
        subject = "the score" if self.label is None else f"P({self.label})"
        limits = [(word, getattr(self, f"at_{word}")) for word in ("least", "most")]
        bounds = " and ".join(f"at {word} {bound:g}" for word, bound in limits if bound is not None)
        text = f"{subject} is {bounds}" if bounds else f"the model predicts {self.label}"
        return f"{text}, with a margin of {self.margin:g}" if self.margin else text


@dataclass(frozen=True)
class Bounds:
    """A closed interval; either end may be infinite."""

    low: float
    high: float

    def gap(self, x: Floats, side: int = 0) -> Floats:
        """Return the distance outside, 0 or less inside. Side 1 drops `high`; -1 `low`."""
        if side > 0 or (self.high == np.inf and not side):
            return self.low - x
        if side < 0 or self.low == -np.inf:
            return x - self.high
        return np.maximum(self.low - x, x - self.high)

    def narrowed(self, by: float) -> Bounds:
        return replace(self, low=self.low + by, high=self.high - by)


class TargetReading:
    """A target read against one model: it is met when `measure` lies within `bounds`."""

    def __init__(self, target: Target, model: Model) -> None:
        self.target = target
        self.by_prediction = not target.bounded
        self.probability = model.form in ("probabilities", "logits")
        self.column = _label_column(target, model)
        self._decisions = model.form == "decisions"
        self.strict = False  # whether a score exactly on the cut-off fails
        low = target.at_least
        high = target.at_most
        if self.by_prediction:
            low, self.strict = _cut_off(model, self.column)
            low = float(np.nextafter(low, np.inf)) if self.strict else low
        elif self._decisions and model.detects_outliers:
            raise ProblemError(
                "target bounds a probability, but an outlier detector has none. To bound its "
                "decision_function, leave the label out: Target(at_least=...)."
            )
        elif self._decisions:
            raise ProblemError(
                "target bounds a probability, but the model has no predict_proba. "
                f"Calibrate it, or use Target({target.label!r}) alone."
            )
        self.bounds = Bounds(-np.inf if low is None else low, np.inf if high is None else high)

    def score(self, outputs: NDArray[Any]) -> Floats:
        return outputs[:, self.column].astype(float)

    def measure(self, outputs: NDArray[Any]) -> Floats:
        """Return the score or, where the label must be predicted, its lead over the best rival."""
        score = self.score(outputs)
        if not self.by_prediction or outputs.shape[1] <= 2:
            return score
        ties = TIE * (np.arange(outputs.shape[1]) < self.column)
        rival = np.delete(outputs + ties, self.column, axis=1).max(axis=1)
        return (score - rival) / 2 if self._decisions else score / (score + rival)


def _label_column(target: Target, model: Model) -> int:
    if model.classes is None:
        return 0
    if target.label is None:
        raise ProblemError(f"target needs a label for a classifier. {suggest('', model.classes)}")
    if target.label not in model.classes:
        known = ", ".join(repr(label) for label in model.classes[:12])
        raise ProblemError(f"target: the model has no label {target.label!r}. It has {known}.")
    return model.classes.index(target.label)


def _cut_off(model: Model, column: int) -> tuple[float, bool]:
    """Return the score from which the model predicts a class, and whether a tie goes against it."""
    assert model.classes is not None
    on_decisions = model.form == "decisions"
    threshold = own_threshold(last_step(model.native))
    if threshold is not None and threshold.on_decisions == on_decisions:
        if model.classes[column] == threshold.positive:
            return threshold.value, not threshold.inclusive
        mirrored = -threshold.value if on_decisions else 1 - threshold.value
        return mirrored, threshold.inclusive
    if on_decisions and model.detects_outliers:
        return 0.0, column == 0  # a score of 0 is an inlier's
    second_of_two = column == 1 and len(model.classes) == 2  # argmax takes the first
    return (0.0 if on_decisions else 0.5), second_of_two


def knows_cut_off(model: Model) -> bool:
    """Say whether the model's `predict` is known to switch labels at the cut-off that is read.

    A `predict` of the user's own may differ from it only between the rows that a test would try,
    so nothing may be proved about it.

    Args:
        model: A model whose target asks only for a label.

    Returns:
        False if any `predict` on the way to the label is not a library's own, or if its
        threshold is on another scale than the model's scores.
    """
    if not model.decides:
        return True
    threshold = own_threshold(last_step(model.native))
    if threshold is not None and threshold.on_decisions != (model.form == "decisions"):
        return False
    authors = [getattr(layer.predict, "__module__", None) for layer in layers(model.native)]
    return all(str(author).partition(".")[0] in _KNOWN_AUTHORS for author in authors)
