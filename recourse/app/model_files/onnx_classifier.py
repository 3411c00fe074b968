"""Give an ONNX classifier its labels, and tell its probabilities from raw scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import FileError, needs
from .onnx_file import OnnxModel
from .probing import answers_or_none

_ROUNDING = 1e-4  # how far sums in float32 may take a probability past 0 or 1
_KEEP_LABELS = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten")


class OnnxLabels:
    """A classifier of which only the predicted label can be trusted."""

    def __init__(self, graph: OnnxModel, classes: list[Any]) -> None:
        self.graph = graph
        self.classes_ = classes
        self.feature_names_in_ = graph.feature_names_in_

    def predict(self, rows: pd.DataFrame) -> NDArray[Any]:
        return self.graph.labels(rows)


class OnnxProbabilities(OnnxLabels):
    def predict_proba(self, rows: pd.DataFrame) -> NDArray[np.float32]:
        scores = np.asarray(self.graph(rows))
        scores = np.where(abs(scores - 0.5) <= 0.5 + _ROUNDING, np.clip(scores, 0, 1), np.nan)
        return scores if scores.shape[1] > 1 else np.hstack([1 - scores, scores])

    def predict(self, rows: pd.DataFrame) -> NDArray[Any]:
        if self.graph.label_output is not None:
            return self.graph.labels(rows)
        return np.array([self.classes_[i] for i in self.predict_proba(rows).argmax(axis=1)])


class OnnxMargin:
    """The raw score of a classifier of two labels, which is above 0 for the second."""

    def __init__(self, graph: OnnxModel, column: int) -> None:
        self.graph = graph
        self.feature_names_in_ = graph.feature_names_in_
        self._column = column

    def __call__(self, rows: pd.DataFrame) -> NDArray[np.float32]:
        return np.asarray(self.graph(rows))[:, self._column]


class OnnxDecisions(OnnxLabels):
    def __init__(self, margin: OnnxMargin, classes: list[Any]) -> None:
        super().__init__(margin.graph, classes)
        self.decision_function: Callable[[pd.DataFrame], NDArray[np.float32]] = margin


def as_estimator(graph: OnnxModel, rows: pd.DataFrame, wants_label: bool) -> Any:
    """Return the graph in the form that its outputs on `rows` call for.

    Without `wants_label` the target bounds the output itself, so a lone score stays as it is.
    """
    graph.learn_blanks(rows)
    trials = (rows.head(1_000), rows.dropna().head(1_000))
    sample = next((own for own in trials if answers_or_none(graph, own) is not None), None)
    if sample is None:
        return graph  # whoever calls it next reports the failure
    answer = graph(sample)
    scores = np.asarray(answer)
    width = scores.shape[1]
    if scores.dtype.kind != "f" or (width == 1 and not wants_label):
        return graph
    if graph.label_output is None:
        named = list(answer) if isinstance(answer, pd.DataFrame) else list(range(max(width, 2)))
        return OnnxProbabilities(graph, named) if _are_probabilities(scores) else graph
    predicted = graph.labels(sample)
    classes = _classes(graph, answer, predicted)
    second = predicted == classes[-1]
    if _are_probabilities(scores) and (width > 1 or np.array_equal(scores[:, 0] > 0.5, second)):
        return OnnxProbabilities(graph, classes)
    # Exporters differ in which column holds the margin, and which its negative.
    agreement = ((scores > 0) == second[:, None]).mean(axis=0)
    if len(classes) > 2 or agreement.max() < 0.99:
        return OnnxLabels(graph, classes)
    margin = OnnxMargin(graph, int(agreement.argmax()))
    return OnnxDecisions(margin, classes) if wants_label else margin


def _are_probabilities(scores: NDArray[np.float32]) -> bool:
    sums_to_one = scores.shape[1] == 1 or np.allclose(scores.sum(axis=1), 1, atol=10 * _ROUNDING)
    return bool(sums_to_one and np.all(abs(scores - 0.5) <= 0.5 + _ROUNDING))


def _classes(graph: OnnxModel, answer: Any, predicted: NDArray[Any]) -> list[Any]:
    """Return the label of each column of scores."""
    if isinstance(answer, pd.DataFrame) and answer.shape[1] > 1:
        return list(answer)
    seen = set(predicted.tolist())
    guesses = [_stored_labels(graph), list(range(max(answer.shape[1], 2)))]
    if answer.shape[1] == 1:
        guesses.append([-1, 1])  # an outlier detector
    for classes in guesses:
        if seen <= set(classes):
            return classes
    raise FileError(
        f"{graph.path} predicts the labels {sorted(seen)[:5]}, and does not say which score is "
        "whose. Export it with a ZipMap, or wrap it in a function and give that as module:name."
    )


def _stored_labels(graph: OnnxModel) -> list[Any]:
    """Follow the predicted label back to the node that picks it from a list."""
    with needs("onnx", extra="onnx"):
        import onnx
    stored = onnx.load(graph.path, load_external_data=False).graph
    maker_of = {name: node for node in stored.node for name in node.output}
    constants = {tensor.name: tensor for tensor in stored.initializer}
    node = maker_of.get(graph.label_output or "")
    while node is not None and node.op_type in _KEEP_LABELS:
        node = maker_of.get(node.input[0])
    if node is None:
        return []
    lists = [a for a in node.attribute if a.name.startswith("classlabels_")]
    labels = [label for attribute in lists for label in (*attribute.ints, *attribute.strings)]
    if node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input[0] in constants:
        labels = onnx.numpy_helper.to_array(constants[node.input[0]]).ravel().tolist()
    return [label.decode() if isinstance(label, bytes) else label for label in labels]
