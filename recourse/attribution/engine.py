"""Interventional Shapley values against reference rows, by the best way that the model allows."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ..arrays import Floats, Ints
from ..models.copies.copy import Copy
from ..models.copies.network import Network
from ..models.copies.trees import Ensemble
from ..problem.query import Query
from .coalitions import by_mixing, by_orders
from .game import make_game
from .output import Output
from .trees import TreeShapley

# Takes applicants, reference rows, and those of each applicant's background, or of everyone's.
Exact = Callable[[Floats, Floats, Ints], Floats]


class Engine:
    """`reference` holds the rows that backgrounds are drawn from."""

    def __init__(self, reference: Query, budget: int | None, seed: int, sampling: str) -> None:
        self.reference = reference
        self.output = Output(reference.problem)
        sampler = partial(by_orders, sampling)
        self._mixed = partial(by_mixing, budget=budget, seed=seed, sampler=sampler)
        self._width = len(reference.problem.schema.inputs)
        self._outputs = self.output.of(reference)

    def __call__(self, query: Query, background: Ints) -> tuple[Floats, Floats, Floats]:
        """Return values, base values and standard errors.

        `background` lists reference rows for each applicant.
        """
        used, place = np.unique(background, return_inverse=True)
        others = self.reference.select(used)
        place = place.reshape(background.shape)
        if query.on_copy and self._exact is not None:
            shared = (place == place[0]).all()
            values = self._exact(query.origin, others.origin, place[:1] if shared else place)
            values = values[:, : self._width]
            errors = np.zeros(values.shape)
        else:
            values, errors = self._mixed(make_game(query, others, self.output), place)
        return values, self._outputs[background].mean(axis=1), errors

    @cached_property
    def _exact(self) -> Exact | None:
        return exact_values(self.reference.problem.copy, self.output.weights)


def exact_values(copy: Copy | None, weights: Floats | None) -> Exact | None:
    """Return what attributes a weighted sum of a copy's margins exactly, if anything does."""
    if copy is None or weights is None:
        return None
    first = copy.parts[0]
    if isinstance(first, Network):
        return None if first.layers else partial(_additive, first, weights)
    parts = [
        (weight, TreeShapley(part))
        for weight, part in zip(weights, copy.parts, strict=True)
        if weight and isinstance(part, Ensemble)
    ]
    return partial(_weighted, parts)


def _weighted(
    parts: list[tuple[float, TreeShapley]], matrix: Floats, reference: Floats, background: Ints
) -> Floats:
    each = (weight * part(matrix, reference, background) for weight, part in parts)
    return sum(each, np.zeros(matrix.shape))


def _additive(
    network: Network, weights: Floats, matrix: Floats, reference: Floats, background: Ints
) -> Floats:
    own, theirs = (network.terms(rows, weights) for rows in (matrix, reference))
    return np.asarray(own - theirs[background].mean(axis=1))
