"""A stand-in that is a linear model or a ReLU network, for a model whose score moves smoothly."""

from functools import partial
from itertools import count, takewhile

import numpy as np

from ...arrays import Floats, NamedArrays
from ...density.standard import Standardiser
from ...devices import training_on
from ...models.copies.copy import VALUES, Copy, dense
from ...models.copies.inputs import Input, Line
from ...models.copies.network import Layer
from ...problem.problem import Problem
from ...problem.profile import Profile, blank

_HIDDEN = (128, 48)  # small enough for the search to sweep
_BATCH = 512
_ROWS_AN_UPDATE = 25
_FEWEST_UPDATES = 200
_RATE = 4e-3
_ROBUST = 0.02  # past this error the loss is linear, so that far-out rows do not take over
_ON_THE_LINE = 0.7  # the share of rows that a linear model is fitted to, nearest the target first


def fit_linear(problem: Problem, matrix: Floats, leads: Floats) -> NamedArrays:
    """Fit a linear model to the leads of some rows. Far from the target, scores may level off."""
    near = np.abs(leads) <= np.quantile(np.abs(leads), _ON_THE_LINE)
    points = _points(problem, matrix[near])
    solution, *_ = np.linalg.lstsq(np.column_stack([points, np.ones(len(points))]), leads[near])
    return _as_arrays([(solution[:-1, None], solution[-1:])])


def fit(
    problem: Problem, matrix: Floats, leads: Floats, *, effort: int, seed: int, device: str
) -> NamedArrays:
    """Fit a network to the leads of some rows."""
    import torch  # slow to import
    from torch import nn

    from ...muon import Muon

    points = _points(problem, matrix)
    updates = max(effort * len(points) // _ROWS_AN_UPDATE, _FEWEST_UPDATES)
    with torch.random.fork_rng(), training_on(device):
        torch.manual_seed(seed)
        inputs = torch.tensor(points, dtype=torch.float32)
        wanted = torch.tensor(leads[:, None], dtype=torch.float32)
        first, second = _HIDDEN
        layers = [nn.Linear(points.shape[1], first), nn.Linear(first, second), nn.Linear(second, 1)]
        network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
        optimizer = Muon([network])
        for update in range(updates):
            batch = torch.randint(len(inputs), (_BATCH,))
            loss = nn.functional.smooth_l1_loss(network(inputs[batch]), wanted[batch], beta=_ROBUST)
            optimizer.step(loss, rate=_RATE * (1 - update / updates))
    return _as_arrays([(m.weight.numpy(force=True).T, m.bias.numpy(force=True)) for m in layers])


def as_copy(problem: Problem, arrays: NamedArrays) -> Copy:
    """Build the network from what `fit` or `fit_linear` returned."""
    numbers = takewhile(lambda i: f"{i}.weights" in arrays, count())
    (weights, biases), *later = [(arrays[f"{i}.weights"], arrays[f"{i}.biases"]) for i in numbers]
    coordinates, inputs = zip(*_inputs(problem), strict=True)
    return dense(list(inputs), [(weights[list(coordinates)], biases), *later], VALUES)


def _as_arrays(layers: list[Layer]) -> NamedArrays:
    arrays = {}
    for i, (weights, biases) in enumerate(layers):
        arrays[f"{i}.weights"] = weights.copy()
        arrays[f"{i}.biases"] = biases.copy()
    return arrays


def _standardiser(problem: Problem) -> Standardiser:
    return Standardiser(problem, only=set(range(len(problem.schema.inputs))))


def _codes(problem: Problem) -> list[tuple[int, float]]:
    """List the special codes among amounts, each with its column."""
    inputs = enumerate(problem.schema.inputs)
    numbers = [j for j, column in inputs if column.kind == "number"]
    return [(j, code) for j in numbers for code in problem.spec.profiles[j].special]


def _points(problem: Problem, matrix: Floats) -> Floats:
    """Standardise rows. Each special code gets its own flag, as a model may tell them apart."""
    flags = [matrix[:, j] == code for j, code in _codes(problem)]
    return np.column_stack([_standardiser(problem).points(matrix), *flags])


def _inputs(problem: Problem) -> list[tuple[int, Input]]:
    """Restate each coordinate of `_points` as a sum of the inputs that copies have."""
    standardise = _standardiser(problem)
    inputs: list[tuple[int, Input]] = []
    for k, j in enumerate(standardise.columns.tolist()):
        profile = problem.spec.profiles[j]
        raw = Line(j, single=False)
        code = standardise.codes[k]
        if not np.isnan(code):
            table = raw.as_levels(np.array([code]))
            inputs.append((k, table.holding(standardise.rates[k] * (table.values == code))))
            continue
        table = raw.cut_at(np.array(profile.special))
        is_blank = blank(table.values, profile.special)
        if not standardise.rates[k]:  # the flag of a blank cell
            inputs.append((k, table.holding(is_blank)))
            continue
        line = raw.then(partial(_standard_score, profile))
        inputs.append((k, line))
        if profile.special:  # a code is no amount, so take off what the line gives it
            inputs.append((k, table.holding(np.where(is_blank, -line(table.values), 0.0))))
    for k, (j, code) in enumerate(_codes(problem), start=standardise.width):
        table = Line(j, single=False).cut_at(np.array([code]))
        inputs.append((k, table.holding(table.values == code)))
    return inputs


def _standard_score(profile: Profile, raw: Floats) -> Floats:
    return np.where(np.isnan(raw), 0.0, (raw - profile.centre) / profile.scale)
