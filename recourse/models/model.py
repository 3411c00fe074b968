"""Any fitted model behind one batched call."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..errors import ModelError, suggest
from . import centroids
from .columns import Name

Container = Literal["pandas", "polars", "numpy"]
Form = Literal["probabilities", "logits", "decisions", "labels", "values"]
_TORCH = threading.RLock()  # a call switches the module's mode, and back


def library(model: object) -> str:
    """Name the library whose class `model` is or extends, without importing any."""
    roots = [cls.__module__.partition(".")[0] for cls in type(model).__mro__]
    return next(
        (name for name in ("lightgbm", "xgboost", "catboost", "torch") if name in roots), ""
    )


def last_step(model: Any) -> Any:
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    return model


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
    count = getattr(model, "n_features_in_", None) or len(columns)
    if library(model) == "torch" and protected:
        widths = [part.in_features for part in model.modules() if hasattr(part, "in_features")]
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
    if given == "numpy" or not (hasattr(model, "fit") and hasattr(model, "n_features_in_")):
        return [given]
    if fitted_names(model) is None and library(model) != "catboost":
        return ["numpy"]
    return ["pandas"] if given == "pandas" else ["pandas", given]


def check_usable(model: Any) -> None:
    if isinstance(model, type) or not any(
        hasattr(model, call) for call in ("predict", "predict_proba", "__call__")
    ):
        raise ModelError(
            f"model must be a fitted estimator, a torch module or a function of the rows, "
            f"not {type(model).__name__}."
        )
    if type(last_step(model)).__module__.startswith(("sklearn", "lightgbm.sk", "xgboost.sk")):
        try:
            check_is_fitted(last_step(model))
        except NotFittedError:
            raise ModelError("model is not fitted. Call its fit first.") from None


def fitted_names(model: Any) -> list[str] | None:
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
        self.container = container
        self.form = form
        self.classes: list[Any] | None = classes
        self.columns: list[Name] | None = None  # set if it takes only some, or in another order

    @classmethod
    def inspect(
        cls, native: Any, container: Container, sample: pd.DataFrame, label: Any, bounded: bool
    ) -> Model:
        """Find out, by calling it on training rows, what the model returns.

        `bounded` says whether the target bounds the score, or only asks for the `label`.
        """
        model = cls(native, container, "values", None)
        if fitted_names(native) and (own := input_names(native, list(sample), ())) != list(sample):
            model.columns = own
        if (classes := classes_of(native)) is not None:
            model.classes = classes
            model.form = _classifier_form(native)
            if not bounded and centroids.by_distance(last_step(native)):
                model.form = "decisions"
        elif label is not None:
            model.form, model.classes = _function_form(model, sample, label)
        return model

    @property
    def decides(self) -> bool:
        """Whether the model has a `predict` that may disagree with its scores."""
        scored = self.form in ("probabilities", "decisions")
        return scored and classes_of(self.native) is not None and hasattr(self.native, "predict")

    def outputs(self, rows: pd.DataFrame) -> Array:
        """Return a column for each class, or the model's own outputs. float32 stays float32."""
        given = self.call(rows)
        if isinstance(given, pd.Series | pd.DataFrame) and given.index.sort_values().equals(
            rows.index
        ):
            given = given.loc[rows.index]  # a function may have sorted the rows
        return self._read(np.asarray(given), len(rows))

    def tensor_outputs(self, numbers: Array) -> Array:
        """The same for a torch module, from a matrix on any device and with no table between."""
        return self._read(_call_torch(self.native, numbers), len(numbers))

    def _read(self, answer: Array, count: int) -> Array:
        if count > 1 and answer.shape[:1] != (count,):  # a lone answer may be squeezed
            raise ModelError("The model must return one answer for each row that it is given.")
        answer = answer.reshape(count, -1)
        if self.form == "labels":
            assert self.classes is not None
            flags = np.column_stack([answer[:, 0] == label for label in self.classes])
            return np.where(pd.isna(answer[:, :1]), np.nan, flags)
        values = answer if answer.dtype == np.float32 else answer.astype(float)
        return values if self.form == "values" else per_class(values, self.form)

    def predictions(self, rows: pd.DataFrame) -> Array:
        return np.asarray(self.native.predict(self._contained(rows))).reshape(len(rows))

    def call(self, rows: pd.DataFrame) -> Any:
        model = self.native
        if library(model) == "torch":
            return _call_torch(model, rows.to_numpy(float, na_value=np.nan))
        given = self._contained(rows)
        if library(model) == "xgboost" and hasattr(model, "inplace_predict"):
            return model.predict(sys.modules["xgboost"].DMatrix(given, enable_categorical=True))
        if self.form == "decisions" and centroids.by_distance(last_step(model)):
            return _centroid_scores(model, given)
        if self.form == "decisions":
            return model.decision_function(given)
        if hasattr(model, "predict_proba"):
            return model.predict_proba(given)
        return model.predict(given) if hasattr(model, "predict") else model(given)

    def _contained(self, rows: pd.DataFrame) -> Any:
        rows = rows if self.columns is None else rows[self.columns]
        if self.container == "polars":
            import polars

            return polars.from_pandas(rows)
        # A model may write to what it is given.
        return rows.to_numpy(copy=True) if self.container == "numpy" else rows.copy(deep=False)


def _centroid_scores(model: Any, rows: Any) -> Array:
    while model is not last_step(model):
        if isinstance(model, Pipeline) and len(model) > 1:
            rows = model[:-1].transform(rows)
        model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    weights, biases = centroids.planes(model, plain=True)
    return (rows if issparse(rows) else np.asarray(rows, float)) @ weights + biases


def per_class(values: Array, form: Form) -> Array:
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


def _classifier_form(model: Any) -> Form:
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
    if library(model.native) == "torch" and values.dtype.kind == "f":
        return ("probabilities" if _torch_is_bounded(model, sample) else "logits"), classes
    if values.dtype.kind == "f" or width > 1:
        if _are_probabilities(values):
            return "probabilities", classes
        if width > 1 or np.any(np.nan_to_num(values) % 1):
            raise ModelError(
                f"target names the label {label!r}, but the model returns neither labels nor "
                "probabilities. To bound its output, leave the label out: Target(at_least=...)."
            )
    seen = pd.Series(values[:, 0]).dropna().unique().tolist()
    # A number may be a label that no training row earns; unseen text is more likely a typo.
    numbers = not any(isinstance(value, str) for value in [*seen, label])
    return "labels", ([label, *(v for v in seen if v != label)] if numbers else seen)


def _are_probabilities(values: Array) -> bool:
    known = values[np.isfinite(values).all(axis=1)]
    sums_to_one = known.shape[1] == 1 or np.allclose(known.sum(axis=1), 1, atol=1e-4)
    return bool(sums_to_one and np.all((known >= 0) & (known <= 1)))


def _torch_is_bounded(model: Model, sample: pd.DataFrame) -> bool:
    """Tell probabilities from logits, which leave [0, 1] on inputs that are large enough."""
    rows = sample.to_numpy(float, na_value=np.nan)
    for probe in (rows, 1e3 * (rows + 1), -1e3 * (rows + 1)):
        try:
            answer = _call_torch(model.native, probe)
        except (IndexError, RuntimeError):  # an embedding takes no such input
            continue
        if not _are_probabilities(answer.reshape(-1, 1)):
            return False
    return True


def _call_torch(module: Any, rows: Array) -> Array:
    torch = sys.modules["torch"]
    weight = next(module.parameters(), torch.empty(0))
    with _TORCH:
        return _in_eval_mode(
            module, torch.asarray(rows, dtype=weight.dtype, device=weight.device, copy=True)
        )


def _in_eval_mode(module: Any, inputs: Any) -> Array:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()  # dropout would make the answer random
    try:
        with sys.modules["torch"].no_grad():
            return module(inputs).cpu().numpy()
    finally:
        for part, training in modes:
            part.training = training
