"""L-Shapley and C-Shapley (Chen et al., 2019): each column plays only with its neighbours."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree
from scipy.special import beta

from ..arrays import Bools, Floats
from ..density.training import training_rows
from ..errors import SettingError, require_count
from ..problem.arguments import listed
from ..problem.problem import Problem
from ..problem.query import Query
from .background import OnBackground
from .coalitions import shapley_weights
from .game import subsets
from .output import position

_MOST_PLAYERS = 10  # in a neighbourhood, the nearest first


class _OnGraph(OnBackground):
    """
    Args:
        graph: Pairs of columns. By default, the tree that links the most correlated ones.
        hops: How far a neighbourhood reaches.
    """

    adds_up = False

    def __init__(
        self,
        *,
        graph: Sequence[tuple[Any, Any]] | None = None,
        hops: int = 1,
        background: Any = 100,
    ) -> None:
        super().__init__(background=background)
        self.graph = graph
        self.hops = require_count("hops", hops)

    @abstractmethod
    def _weights(self, linked: Bools) -> Floats:
        """Weigh each subset of a neighbourhood, for the value of its first column."""

    def prepare(self, problem: Problem) -> None:
        super().prepare(problem)
        linked = self._links(problem)
        sets: dict[tuple[int, ...], int] = {}
        entries = []
        for j, far in enumerate(dijkstra(linked, unweighted=True, limit=self.hops)):
            near = np.argsort(far, kind="stable")[: min(np.isfinite(far).sum(), _MOST_PLAYERS)]
            weights = self._weights(linked[np.ix_(near, near)])
            for own, weight in zip(subsets(len(near)), weights, strict=True):
                if weight:
                    entries.append(
                        (weight, sets.setdefault(tuple(sorted(near[own])), len(sets)), j)
                    )
        self._members = np.array([np.isin(np.arange(self.width), own) for own in sets])
        weight, row, column = zip(*entries, strict=True)
        self._sums = coo_array((weight, (row, column))).tocsr()

    def _links(self, problem: Problem) -> Bools:
        linked = np.zeros((self.width, self.width), bool)
        if self.graph is None:
            cells = training_rows(problem, 2_000).origin[:, : self.width]
            strength = pd.DataFrame(cells).rank().corr().abs().fillna(0).to_numpy()
            linked = minimum_spanning_tree(np.triu(2 - strength, 1)).toarray() > 0
        for edge in listed("graph", self.graph):
            if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
                raise SettingError(f"graph must hold pairs of columns, not {edge!r}.")
            linked[position(problem, "graph", edge[0]), position(problem, "graph", edge[1])] = True
        return linked | linked.T

    def estimate(self, query: Query) -> tuple[Floats, None]:
        game = self.game(query)
        worth = (game.against_all(row, self._members).mean(axis=0) for row in range(len(query)))
        return np.array([own @ self._sums for own in worth]), None


class LShapley(_OnGraph):
    """The exact Shapley value within a column's neighbourhood. All else is the background's.

    Args:
        graph: Pairs of columns that are neighbours. By default, the tree that links the most
            correlated ones.
        hops: How far a neighbourhood reaches.
        background: The rows to compare with, or how many training rows to draw.

    Example:
        >>> method = rc.attribution.LShapley(background=data).fit(problem)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
    """

    def _weights(self, linked: Bools) -> Floats:
        return shapley_weights(len(linked))[:, 0]


class CShapley(_OnGraph):
    """As `LShapley`, from only the connected sets of the neighbourhood.

    Args:
        graph: Pairs of columns that are neighbours. By default, the tree that links the most
            correlated ones.
        hops: How far a neighbourhood reaches.
        background: The rows to compare with, or how many training rows to draw.

    Example:
        >>> method = rc.attribution.CShapley(background=data).fit(problem)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
    """

    def _weights(self, linked: Bools) -> Floats:
        sets = subsets(len(linked))[1::2]  # those with the first column
        reached = sets & (np.arange(len(linked)) == 0)
        for _ in linked:
            reached |= (reached @ linked) & sets
        # The chance that the set's other columns join before the first, and its border after.
        border = ((sets @ linked) & ~sets).sum(axis=1)
        chance = beta(sets.sum(axis=1), border + 1) * (reached == sets).all(axis=1)
        return np.column_stack([-chance, chance]).ravel()
