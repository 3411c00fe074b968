"""Sweeping a small ReLU network: all options of a state go through it as one matrix.

That runs in float32, which is twice as quick and close enough to steer by. Plans are then checked
and tightened in float64.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints, Singles
from ...kernels import allocating_kernel, inner_kernel
from ...models.copies.network import FirstLayer, Network, add_shift
from ...problem.problem import Problem
from ...problem.query import Query
from ..transition import Moves, State
from . import lists
from .lists import OptionLists, list_options
from .workspace import Places, Sweep

_MOST_WEIGHTS = 20_000  # after the first layer. A larger network is quicker to measure
_NO_END = 1e25  # an end of the target this far out is none


class Layers(NamedTuple):
    """The layers after the first, end to end. The last one gives the shifted score."""

    widths: Ints  # of each layer's input, and then of the last one's output
    weights: Singles
    biases: Singles


class NetworkModel(NamedTuple):
    """The network with a batch of applicants, and working space."""

    lists: OptionLists
    first: FirstLayer
    layers: Layers
    column: Ints  # by feature
    cell: Floats  # by option
    correction: Floats  # by applicant: added to the score
    own_hidden: Floats  # (applicants, units): the first layer's output for their own rows
    shifts: Singles  # (one applicant's options, units): what each adds to that
    hidden: Singles  # (2, units): the state's, and the same without one feature's change
    activations: Singles  # (2, cells): a layer's input and its output, in turn


def is_small_network(problem: Problem) -> bool:
    """Say whether the model is a small network with one output, and every change sets one cell."""
    if problem.copy is None or not problem.formulas.simple or problem.formulas.outliers:
        return False
    network = problem.copy.parts[0]
    if type(network) is not Network or not network.layers:
        return False
    size = sum(weights.size for weights, _ in network.layers)
    return size <= _MOST_WEIGHTS and len(network.layers[-1][1]) == 1


class NetworkTables:
    """The tables of a problem's model, which `is_small_network` must allow."""

    def __init__(self, problem: Problem) -> None:
        assert problem.copy is not None
        network = problem.copy.parts[0]
        assert isinstance(network, Network)
        self._network = network

        bounds = problem.gate.distance.bounds
        rises = bounds.low > -_NO_END
        factor = (1.0 if rises else -1.0) / problem.gate.distance.spread
        self._factor = factor
        edge = bounds.low if rises else bounds.high
        has_two_ends = rises and bounds.high < _NO_END
        self._ceiling = factor * (bounds.high - bounds.low) if has_two_ends else np.inf
        *inner, (last_weights, last_bias) = network.layers
        layers = [*inner, (factor * last_weights, factor * (last_bias - edge))]
        self._layers = Layers(
            widths=np.array([*(len(weights) for weights, _ in layers), 1]),
            weights=np.concatenate([weights.ravel() for weights, _ in layers], dtype=np.float32),
            biases=np.concatenate([biases for _, biases in layers], dtype=np.float32),
        )

    def for_applicants(self, query: Query, root: State, moves: Moves) -> tuple[NetworkModel, Sweep]:
        space = query.problem.space
        ceiling = np.full(len(query), self._ceiling)
        listed, work, options = list_options(query, root, moves, ceiling=ceiling)
        most = int(np.diff(listed.first[:: len(space)]).max(initial=0))
        units = self._layers.widths[0]
        model = NetworkModel(
            lists=listed,
            first=self._network.by_column,
            layers=self._layers,
            column=space.column,
            cell=space.cell(options.feature, options.value),
            correction=self._factor * query.corrections,
            own_hidden=self._network.first_layer(query.origin),
            shifts=np.empty((most, units), np.float32),
            hidden=np.empty((2, units), np.float32),
            activations=np.empty((2, (most + 1) * self._layers.widths.max()), np.float32),
        )
        return model, work


@inner_kernel
def take_up(model: NetworkModel, work: Sweep) -> None:
    """Find what can change for the applicant of `work`, and what each option adds to the units."""
    lists.take_up(model, work)
    offset = _first_option(model, work)
    for feature in work.movable[: work.n_movable[0]]:
        own = model.cell[work.home[feature]]
        for option in range(work.begin[feature], work.end[feature]):
            shift = model.shifts[option - offset]
            for unit in range(len(shift)):
                shift[unit] = 0.0
            add_shift(model.first, shift, model.column[feature], own, model.cell[option])


@inner_kernel
def _first_option(model: NetworkModel, work: Sweep) -> np.uint64:
    return np.uint64(model.lists.first[work.row[0] * len(model.column)])


@inner_kernel
def sweep(model: NetworkModel, work: Sweep, state: Places) -> float:
    """Fill `work.distance` for each option within reach, and return the state's own distance."""
    count = _first_layer(model, work, state)
    scores = _later_layers(model.layers, model.activations, count)
    ceiling = model.lists.ceiling[work.row[0]]
    correction = model.correction[work.row[0]]
    line = 1
    for feature in work.movable[: work.n_movable[0]]:
        nearest = np.inf
        for option in range(work.begin[feature], work.end[feature]):
            score = model.activations[scores, line] + correction
            line += 1
            model.lists.score[option] = score
            work.distance[option] = max(-score, score - ceiling)
            nearest = min(nearest, work.distance[option])
        work.nearest[feature] = nearest
    own = model.activations[scores, 0] + correction
    return float(max(-own, own - ceiling))


@inner_kernel
def _first_layer(model: NetworkModel, work: Sweep, state: Places) -> int:
    """Write a line of activations for the state, and one for each option. Return how many."""
    offset = _first_option(model, work)
    units = model.shifts.shape[1]
    hidden = model.hidden[0]
    others = model.hidden[1]
    movable = work.movable[: work.n_movable[0]]
    for unit in range(units):
        hidden[unit] = model.own_hidden[work.row[0], unit]
    for feature in movable:
        for unit in range(units):
            hidden[unit] += model.shifts[state[feature] - offset, unit]
    for unit in range(units):
        model.activations[0, unit] = max(hidden[unit], np.float32(0))

    count = 1
    for feature in movable:
        for unit in range(units):
            others[unit] = hidden[unit] - model.shifts[state[feature] - offset, unit]
        for option in range(work.begin[feature], work.end[feature]):
            shift = model.shifts[option - offset]
            line = model.activations[0, count * units : (count + 1) * units]
            for unit in range(units):
                line[unit] = max(others[unit] + shift[unit], np.float32(0))
            count += 1
    return count


@allocating_kernel
def _later_layers(layers: Layers, activations: Singles, count: int) -> int:
    """Run `count` lines through the layers. Return which line of `activations` has the scores."""
    first_weight = 0
    first_bias = 0
    depth = len(layers.widths) - 1
    for layer in range(depth):
        inputs = layers.widths[layer]
        outputs = layers.widths[layer + 1]
        weights = layers.weights[first_weight : first_weight + inputs * outputs]
        biases = layers.biases[first_bias : first_bias + outputs]
        before = activations[layer % 2][: count * inputs].reshape(count, inputs)
        after = activations[1 - layer % 2][: count * outputs].reshape(count, outputs)
        np.dot(before, weights.reshape(inputs, outputs), after)
        floor = np.float32(0 if layer + 1 < depth else -np.inf)
        for line in range(count):
            for unit in range(outputs):
                after[line, unit] = max(after[line, unit] + biases[unit], floor)
        first_weight += inputs * outputs
        first_bias += outputs
    return depth % 2
