"""What XGBoost's own dump of a model shows of the data that it was trained on."""

import json
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from ...models.xgboost_levels import stored_levels

_MOST_LEAVES = 20_000_000  # rows times trees that are replayed
_FEW_TREES = 10  # that are replayed when no column is in doubt
_LOGISTIC = ("binary:logistic", "reg:logistic")


def booster_of(model: Any) -> Any:
    return model.get_booster() if hasattr(model, "get_booster") else model


def readable_levels(model: Any) -> dict[int, list[Any]]:
    """Return the levels that a model holds, by column, less those that it may have garbled."""
    stored = stored_levels(booster_of(model))
    return {i: own for i, own in stored.items() if all(str(level).isascii() for level in own)}


def garbled(levels: list[Any]) -> list[str]:
    """Return levels as XGBoost stores them from pandas: it cuts their bytes by characters."""
    texts = list(map(str, levels))
    content = "".join(texts).encode()
    ends = accumulate(map(len, texts), initial=0)
    return [content[start:end].decode(errors="replace") for start, end in pairwise(ends)]


class XGBoostDump:
    """
    Attributes:
        thresholds: By column, the limits of the splits by size.
        missing_goes_left: By column, the directions that those splits give to a missing cell.
        largest_code: By column, the largest category that a split names.
    """

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        learner = json.loads(self.booster.save_raw("json"))["learner"]
        forest = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
        self.thresholds: dict[int, set[float]] = defaultdict(set)
        self.missing_goes_left: dict[int, set[bool]] = defaultdict(set)
        self.largest_code: dict[int, int] = defaultdict(int)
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
