"""What XGBoost's own dump of a model shows of the data that it was trained on."""

from __future__ import annotations

import json
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

_MOST_LEAVES = 20_000_000  # rows times trees that are replayed
_FEW_TREES = 10  # that are replayed when no column is in doubt
_LOGISTIC = ("binary:logistic", "reg:logistic")


class XGBoostDump:
    """
    Attributes:
        types: Each column's type, of which "c" is a category. It may be empty.
        levels: Each column's levels by code. There are none before version 3.1, for a column that
            was not a pandas category, or where they cannot be read.
        thresholds: By column, the limits of the splits by size.
        missing_goes_left: By column, the directions that those splits give to a missing cell.
        largest_code: By column, the largest category that a split names.
    """

    def __init__(self, model: Any) -> None:
        self.booster = model.get_booster() if hasattr(model, "get_booster") else model
        learner = json.loads(self.booster.save_raw("json"))["learner"]
        forest = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
        stored = forest.get("cats", {}).get("enc", [])
        self.types: list[str] = learner["feature_types"]
        self.levels = [_levels(column) for column in stored]
        self.thresholds: dict[int, set[float]] = defaultdict(set)
        self.missing_goes_left: dict[int, set[bool]] = defaultdict(set)
        self.largest_code: dict[int, int] = defaultdict(int)
        self._stored = stored
        self._objective = learner["objective"]["name"]
        self._trees = forest.get("trees", [])
        for tree in self._trees:
            self._note_splits(tree)

    def _note_splits(self, tree: dict[str, Any]) -> None:
        columns = tree["split_indices"]
        limits = np.array(tree["split_conditions"], np.float32).tolist()
        spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
        listed = dict(zip(tree["categories_nodes"], spans, strict=True))
        for node in np.flatnonzero(np.array(tree["left_children"]) >= 0).tolist():
            column = columns[node]
            if node in listed:
                start, size = listed[node]
                codes = tree["categories"][start : start + size]
                self.largest_code[column] = max([self.largest_code[column], *codes])
            else:
                self.thresholds[column].add(limits[node])
                self.missing_goes_left[column].add(bool(tree["default_left"][node]))

    def splits_on(self, column: int) -> bool:
        return not self._trees or column in self.thresholds or column in self.largest_code

    def garbles_as(self, column: int, levels: list[Any]) -> bool:
        """Say whether what is stored for a column, and cannot be read, came from these levels."""
        if column >= len(self._stored) or not self._stored[column].get("offsets"):
            return False
        stored = self._stored[column]
        lengths = [len(str(level)) for level in levels]
        text = "".join(map(str, levels)).encode()
        return np.diff(stored["offsets"]).tolist() == lengths and text.startswith(_bytes(stored))

    def was_trained_on(self, rows: pd.DataFrame, missing: float, columns: set[int]) -> bool:
        """Say whether these very rows, read in this way, grew the trees.

        Each leaf records the weight of the training rows that reached it. Under the two usual
        losses that weight follows from the earlier trees, so training can be replayed without the
        outcomes. False proves nothing: the model may have had other rows, weights or subsamples.
        `columns` are those in doubt, which the trees that are replayed must split on.
        """
        import xgboost

        rounds = self.booster.num_boosted_rounds()
        one_tree_a_round = len(self._trees) == rounds > 0
        if not one_tree_a_round or self._objective not in (*_LOGISTIC, "reg:squarederror"):
            return False
        count = min(rounds, max(_MOST_LEAVES // len(rows), 1))
        if not columns:
            count = min(count, _FEW_TREES)
        if not columns <= {column for tree in self._trees[:count] for column in _split(tree)}:
            return False
        matrix = xgboost.DMatrix(rows, missing=missing, enable_categorical=True)
        # The first tree alone rules out most wrong readings, at little cost.
        return self._replays(matrix, 1) and self._replays(matrix, count)

    def _replays(self, matrix: Any, count: int) -> bool:
        def predict(rounds: int, **kind: bool) -> NDArray[np.float32]:
            answer = self.booster.predict(
                matrix, iteration_range=(0, rounds), validate_features=False, **kind
            )
            return np.reshape(answer, (matrix.num_row(), -1))

        leaves = predict(count, pred_leaf=True)
        first_values = np.array(self._trees[0]["split_conditions"])  # at a leaf, its value
        margins = predict(1, output_margin=True)[:, 0] - first_values[leaves[:, 0].astype(int)]
        for tree, reached in zip(self._trees, leaves.T, strict=False):
            leaf = reached.astype(int)
            chance = expit(margins)
            weights = chance * (1 - chance) if self._objective in _LOGISTIC else None
            recorded = np.array(tree["sum_hessian"])
            replayed = np.bincount(leaf, weights=weights, minlength=len(recorded))
            if not np.allclose(replayed[leaf], recorded[leaf], rtol=1e-4):
                return False
            margins += np.array(tree["split_conditions"])[leaf]
        return True


def _split(tree: dict[str, Any]) -> list[int]:
    pairs = zip(tree["split_indices"], tree["left_children"], strict=True)
    return [column for column, left in pairs if left >= 0]


def _levels(stored: dict[str, Any]) -> list[Any]:
    if "offsets" not in stored:
        return list(stored["values"])
    text = _bytes(stored)
    # From pandas, XGBoost cuts the levels' bytes by their lengths in characters. That garbles
    # them from the first letter that is not ASCII.
    if not text.isascii():
        return []
    return [text[start:end].decode() for start, end in pairwise(stored["offsets"])]


def _bytes(stored: dict[str, Any]) -> bytes:
    return bytes(value % 256 for value in stored["values"])  # they are stored signed
