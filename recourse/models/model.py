"""Any fitted model behind one batched call."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.special import expit, softmax
from sklearn.base import ClusterMixin, DensityMixin, OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..arrays import Bools, Floats
from ..devices import users_torch_settings
from ..errors import ModelError, suggest
from . import centroids
from .columns import Name
from .thresholds import own_threshold
from .torch_modules import TorchCaller, as_module
from .xgboost_levels import require_categories

Container = Literal["pandas", "polars", "numpy"]
Form = Literal["probabilities", "logits", "decisions", "labels", "values"]
Outputs = NDArray[np.floating[Any]]  # float32 if the model works in that
_CALLS = ("predict_proba", "decision_function", "predict", "score_samples", "__call__")
_OUTLIER_LABELS = [-1, 1]  # scikit-learn's, for an outlier and an inlier
_SLACK = 1e-5  # how far rounding in float32 may take a probability past 0 or 1


def library(model: object) -> str:
    """Name the library whose class `model` is or extends, without importing any."""
    roots = [cls.__module__.partition(".")[0] for cls in type(model).__mro__]
    return next(
        (name for name in ("lightgbm", "xgboost", "catboost", "torch") if name in roots), ""
    )


def layers(model: Any) -> list[Any]:
    """List a model and what lies within its pipelines, searches and frozen estimators.

    Args:
        model: Any model.

    Returns:
        The model first, and the estimator that makes the prediction last.
    """
    if isinstance(model, FrozenEstimator):
        return [model, *layers(model.estimator)]
    if isinstance(model, Pipeline):
        return [model, *layers(model[-1])]
    if hasattr(model, "best_estimator_"):
        return [model, *layers(model.best_estimator_)]
    return [model]


def last_step(model: Any) -> Any:
    return layers(model)[-1]


def _fitted(model: Any) -> Any:
    """Look through wrappers that need no `fit` of their own, to what knows the columns."""
    bare_threshold = isinstance(model, FixedThresholdClassifier) and not hasattr(
        model, "estimator_"
    )
    if bare_threshold or isinstance(model, FrozenEstimator):
        return _fitted(model.estimator)
    return model


def quoted(error: BaseException) -> str:
    """Return the kind of a model's error and the first line of its text, to put in a message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:300]}"


def input_names(model: Any, columns: Sequence[Name], protected: Sequence[Name]) -> list[Name]:
    """Return the columns that the model takes, in its order."""
    check_usable(model)
    if (names := fitted_names(model)) is not None:
        # LightGBM stores a space as an underscore.
        known = {str(c).replace(" ", "_"): c for c in columns} | {str(c): c for c in columns}
        for name in names:
            if name not in known:
                raise ModelError(
                    f"The model takes the column {name!r}, which the data lacks. "
                    f"{suggest(name, columns)}"
                )
        return [known[name] for name in names]
    count = getattr(_fitted(model), "n_features_in_", None) or len(columns)
    if library(model) == "torch" and protected:
        widths = [
            part.in_features for part in as_module(model).modules() if hasattr(part, "in_features")
        ]
        count = widths[0] if widths[:1] == [len(columns) - len(protected)] else count
    for candidate in (list(columns), [c for c in columns if c not in protected]):
        if len(candidate) == count:
            return candidate
    raise ModelError(
        f"The model takes {count} unnamed columns and the data has {len(columns)}. "
        "Pass the model's columns, in its order."
    )


def containers(model: Any, given: Container) -> list[Container]:
    """List the kinds of table to try on the model, when the data was of the kind `given`."""
    model = _fitted(model)
    if given == "numpy" or not (hasattr(model, "fit") and hasattr(model, "n_features_in_")):
        return [given]
    if fitted_names(model) is None and library(model) != "catboost":
        return ["numpy"]
    return ["pandas"] if given == "pandas" else ["pandas", given]


def check_usable(model: Any) -> None:
    last = _fitted(last_step(model))
    if isinstance(last, OutlierMixin | ClusterMixin) and not hasattr(last, "predict"):
        mend = (
            "Fit it with novelty=True." if hasattr(last, "novelty") else "Pass one that predicts."
        )
        raise ModelError(
            f"{type(last).__name__} cannot score rows that it was not fitted on. {mend}"
        )
    if isinstance(model, type) or not any(hasattr(model, call) for call in _CALLS):
        raise ModelError(
            f"model must be a fitted estimator, a torch module or a function of the rows, "
            f"not {type(model).__name__}."
        )
    if type(last).__module__.startswith(("sklearn", "lightgbm.sk", "xgboost.sk")):
        try:
            check_is_fitted(last)
        except NotFittedError:
            raise ModelError("model is not fitted. Call its fit first.") from None


def fitted_names(model: Any) -> list[str] | None:
    model = _fitted(model)
    for attribute in ("feature_names_in_", "feature_names_", "feature_names", "feature_name"):
        if (found := getattr(model, attribute, None)) is not None:
            names = [str(name) for name in (found() if callable(found) else found)]
            made_up = library(model) and all(
                name in (f"Column_{i}", str(i)) for i, name in enumerate(names)
            )
            return None if made_up else names
    return None


class Model:
    """Calls the user's model, and gives class probabilities or plain outputs as a matrix.

    `form` says what the model returns. `classes` is None when outputs are plain values.
    """

    def __init__(self, native: Any, container: Container, form: Form, classes: Any) -> None:
        self.native = native
        self.library = library(native)
        self.container = container
        self.form = form
        self.classes: list[Any] | None = classes
        self.columns: list[Name] | None = None  # set if it takes only some, or in another order

    @classmethod
    def plain(cls, native: Any, container: Container) -> Model:
        """Return a model of which nothing is known yet, to see whether it can be called."""
        return cls(native, container, "values", None)

    @classmethod
    def inspect(
        cls, native: Any, container: Container, sample: pd.DataFrame, label: Any, bounded: bool
    ) -> Model:
        """Find out, by calling it on training rows, what the model returns.

        `bounded` says whether the target bounds the score, or only asks for the `label`.
        """
        model = cls.plain(native, container)
        last = last_step(native)
        if fitted_names(native) and (own := input_names(native, list(sample), ())) != list(sample):
            model.columns = own
        if model._is_bare_xgboost and container == "pandas":
            require_categories(native, model._contained(sample))
        if isinstance(last, ClusterMixin):
            _check_cluster(last, label)
        if (classes := classes_of(native)) is not None:
            model.classes = classes
            model.form = _classifier_form(native, bounded)
        elif label is not None and isinstance(last, OutlierMixin):
            model.classes = list(_OUTLIER_LABELS)
            model.form = "decisions"
        elif label is not None:
            model.form = "labels"  # until its answers show what they are
            model.form, model.classes = _function_form(model, sample, label)
        return model

    @cached_property
    def decides(self) -> bool:
        """Whether the model has a `predict` that may disagree with its scores."""
        scored = self.form in ("probabilities", "decisions")
        has_labels = self.detects_outliers or classes_of(self.native) is not None
        return scored and has_labels and hasattr(self.native, "predict")

    @property
    def detects_outliers(self) -> bool:
        return isinstance(last_step(self.native), OutlierMixin)

    @property
    def _is_bare_xgboost(self) -> bool:
        return self.library == "xgboost" and hasattr(self.native, "inplace_predict")

    def outputs(self, rows: pd.DataFrame) -> Outputs:
        """Return a column for each class, or the model's own outputs."""
        given = self.call(rows)
        labelled = isinstance(given, pd.Series | pd.DataFrame) and rows.index.is_unique
        if labelled and given.index.sort_values().equals(rows.index):
            given = given.loc[rows.index]  # a function may have sorted the rows
        return self._read(np.asarray(given), len(rows))

    def tensor_outputs(self, numbers: Floats) -> Outputs:
        """The same for a torch module, from a matrix on any device and with no table between."""
        with users_torch_settings():
            return self._read(self._torch(numbers), len(numbers))

    def _read(self, answer: NDArray[Any], count: int) -> Outputs:
        if count > 1 and answer.shape[:1] != (count,):  # a lone answer may be squeezed
            raise ModelError(
                f"The model must return one answer for each row, but for {count} rows it "
                f"returned the shape {answer.shape}. If it has several outputs, pass a function "
                "that returns one."
            )
        answer = answer.reshape(count, -1)
        if self.form == "labels":
            assert self.classes is not None
            flags = np.column_stack([_one_label_each(answer) == label for label in self.classes])
            return np.where(pd.isna(answer[:, :1]), np.nan, flags)
        values = answer if answer.dtype == np.float32 else answer.astype(float)
        if self.form == "probabilities" and ((values < 0) | (values > 1)).any():
            values = np.where(_nearly_in_unit_range(values), values.clip(0, 1), values)
        return values if self.form == "values" else per_class(values, self.form)

    def predictions(self, rows: pd.DataFrame) -> NDArray[Any]:
        with users_torch_settings():
            answer = self.native.predict(self._contained(rows))
        dense = answer.toarray() if issparse(answer) else np.asarray(answer)
        return _one_label_each(dense.reshape(len(rows), -1))

    def call(self, rows: pd.DataFrame) -> Any:
        """Return the model's answer as it gives it."""
        model = self.native
        with users_torch_settings():
            if self.library == "torch":
                return self._torch(rows.to_numpy(float, na_value=np.nan))
            given = self._contained(rows)
            if self._is_bare_xgboost:
                return model.predict(sys.modules["xgboost"].DMatrix(given, enable_categorical=True))
            if self.form == "decisions" and centroids.by_distance(last_step(model)):
                return _centroid_scores(model, given)
            return getattr(model, self._method_name())(given)

    def _method_name(self) -> str:
        if self.form == "decisions":
            return "decision_function"
        if self.form == "values" and isinstance(last_step(self.native), DensityMixin):
            return "score_samples"  # a mixture's probabilities are those of its components
        names = _CALLS if self.form == "values" else ("predict_proba", "predict", *_CALLS)
        return next(name for name in names if hasattr(self.native, name))

    @cached_property
    def _torch(self) -> TorchCaller:
        return TorchCaller(self.native)

    def _contained(self, rows: pd.DataFrame) -> Any:
        rows = rows if self.columns is None else rows[self.columns]
        if self.container == "polars":
            import polars

            return polars.from_pandas(rows)
        # A model may write to what it is given.
        return rows.to_numpy(copy=True) if self.container == "numpy" else rows.copy(deep=False)


def _one_label_each(predictions: NDArray[Any]) -> NDArray[Any]:
    if predictions.shape[1] > 1:
        raise ModelError(
            f"The model predicts {predictions.shape[1]} labels for each row, as a multilabel or "
            "multi-output model does. Pass a function that returns the one output that decides."
        )
    return predictions[:, 0]


def _check_cluster(clusterer: Any, label: Any) -> None:
    name = type(clusterer).__name__
    if label is None:
        raise ModelError(
            f"{name} returns the number of a cluster, which is no score to bound. "
            "Name the cluster to reach, as in Target(0)."
        )
    if hasattr(clusterer, "labels_") and label not in clusterer.labels_.tolist():
        raise ModelError(f"{name} has no cluster {label!r}. Its clusters are numbered from 0.")


def _centroid_scores(model: Any, rows: Any) -> Outputs:
    for layer in layers(model):
        if isinstance(layer, Pipeline) and len(layer) > 1:
            rows = layer[:-1].transform(rows)
    weights, biases = centroids.planes(last_step(model), plain=True)
    return np.asarray((rows if issparse(rows) else np.asarray(rows, float)) @ weights + biases)


def per_class(values: Outputs, form: Form) -> Outputs:
    """Spread the one column of a binary model over two, and turn logits into probabilities."""
    if values.shape[1] > 1:
        return softmax(values, axis=1) if form == "logits" else values
    if form == "decisions":
        return np.hstack([-values, values])
    positive = expit(values) if form == "logits" else values
    return np.hstack([1 - positive, positive])


def classes_of(model: Any) -> list[Any] | None:
    classes = getattr(model, "classes_", None)
    if classes is None or len(classes) == 0:
        return None
    if np.ndim(classes[0]):
        raise ModelError("The model has several outputs. Pass a function that returns one.")
    return list(np.asarray(classes).tolist())


def _classifier_form(model: Any, bounded: bool) -> Form:
    """Where the target asks only for a label, use the scores that `predict` itself goes by."""
    threshold = own_threshold(last_step(model))
    by_decisions = threshold is not None and threshold.on_decisions
    if not bounded and (by_decisions or centroids.by_distance(last_step(model))):
        return "decisions"
    if hasattr(model, "predict_proba"):
        return "probabilities"
    one_a_class = getattr(last_step(model), "decision_function_shape", "ovr") == "ovr"
    return "decisions" if hasattr(model, "decision_function") and one_a_class else "labels"


def _function_form(model: Model, sample: pd.DataFrame, label: Any) -> tuple[Form, list[Any]]:
    """Read the answers of a model that does not list its classes."""
    answer = model.call(sample)
    values = np.asarray(answer).reshape(len(sample), -1)
    width = values.shape[1]
    named = isinstance(answer, pd.DataFrame) and width > 1
    classes = list(answer.columns) if named else list(range(max(width, 2)))
    if model.library == "torch" and values.dtype.kind == "f":
        return ("probabilities" if _torch_is_bounded(model, sample) else "logits"), classes
    if values.dtype.kind == "f" or width > 1:
        if _are_probabilities(values):
            return "probabilities", classes
        if width > 1:
            raise ModelError(
                "The model has several outputs, which are not the probabilities of one set of "
                "classes. Pass a function that returns the one output that decides."
            )
        if np.any(np.nan_to_num(values) % 1):
            raise ModelError(
                f"target names the label {label!r}, but the model returns neither labels nor "
                "probabilities. To bound its output, leave the label out: Target(at_least=...)."
            )
    seen = pd.Series(values[:, 0]).dropna().unique().tolist()
    # A number may be a label that no training row earns; unseen text is more likely a typo.
    numbers = not any(isinstance(value, str) for value in [*seen, label])
    return "labels", ([label, *(v for v in seen if v != label)] if numbers else seen)


def _are_probabilities(values: NDArray[Any]) -> bool:
    if values.dtype.kind not in "biuf":
        return False
    known = values[np.isfinite(values).all(axis=1)]
    sums_to_one = known.shape[1] == 1 or np.allclose(known.sum(axis=1), 1, atol=1e-4)
    return bool(sums_to_one and np.all(_nearly_in_unit_range(known)))


def _nearly_in_unit_range(values: Outputs) -> Bools:
    return (values >= -_SLACK) & (values <= 1 + _SLACK)


def _torch_is_bounded(model: Model, sample: pd.DataFrame) -> bool:
    """Tell probabilities from logits, which leave [0, 1] on inputs that are large enough."""
    rows = sample.to_numpy(float, na_value=np.nan)
    for probe in (rows, 1e3 * (rows + 1), -1e3 * (rows + 1)):
        try:
            answer = model._torch(probe)
        except Exception:  # an embedding takes no such input, and TorchScript has its own errors
            continue
        if not _are_probabilities(answer.reshape(-1, 1)):
            return False
    return True
