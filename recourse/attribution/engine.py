"""Interventional Shapley values against reference rows, by the best way that the model allows."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from ..arrays import Array
from ..models.copies.network import Network
from ..models.copies.trees import Ensemble
from ..problem.query import Query
from .coalitions import by_mixing
from .game import make_game
from .orders import by_orders
from .output import Output
from .trees import TreeShapley


class Engine:
    """`reference` holds the rows that backgrounds are drawn from."""

    def __init__(self, reference: Query, budget: int | None, seed: int, sampling: str) -> None:
        self.reference, self.output = reference, Output(reference.problem)
        sampler = partial(by_orders, sampling)
        self._mixed = partial(by_mixing, budget=budget, seed=seed, sampler=sampler)
        self._width = len(reference.problem.schema.inputs)
        self._outputs = self.output.of(reference)

    def __call__(self, query: Query, background: Array) -> tuple[Array, Array, Array]:
        """Return values, base values and standard errors.

        `background` lists reference rows for each applicant.
        """
        used, place = np.unique(background, return_inverse=True)
        others, place = self.reference.select(used), place.reshape(background.shape)
        if query.on_copy and self._exact is not None:
            parts = (
                weight * part(query.origin, others.origin, place) for weight, part in self._exact
            )
            values = sum(parts, np.zeros(query.origin.shape))[:, : self._width]
            errors = np.zeros(values.shape)
        else:
            values, errors = self._mixed(make_game(query, others, self.output), place)
        return values, self._outputs[background].mean(axis=1), errors

    @cached_property
    def _exact(self) -> list[tuple[float, TreeShapley | partial[Array]]] | None:
        copy, weights = self.reference.problem.copy, self.output.weights
        if copy is None or weights is None:
            return None
        first = copy.parts[0]
        if isinstance(first, Network):
            return None if first.layers else [(1.0, partial(_additive, first, weights))]
        return [
            (weight, TreeShapley(part))
            for weight, part in zip(weights, copy.parts, strict=True)
            if weight and isinstance(part, Ensemble)
        ]


def _additive(
    network: Network, weights: Array, matrix: Array, reference: Array, background: Array
) -> Array:
    own, theirs = (network.terms(rows, weights) for rows in (matrix, reference))
    return own - theirs[background].mean(axis=1)
