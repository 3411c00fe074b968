"""Plans that lead towards people whom the model accepts (Van Looveren and Klaise, 2021)."""

from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Bools, Floats, Ints, best_in_groups
from ..density.autoencoder import Autoencoder
from ..density.drafts import largest_changes, on_grid
from ..density.embedding import Embedding
from ..density.training import training_rows
from ..devices import check_device
from ..envs.actions import Actions
from ..envs.transition import State, arrived
from ..errors import SettingError, require_count
from ..plans.method import Method, Proposals
from ..plans.passes import PROTOTYPES
from ..problem.meter import check_max_calls
from ..problem.problem import Problem
from ..problem.profile import COMMON
from ..problem.query import Query
from ..search.searcher import Searcher

_MOST_ROWS = 20_000
_PULLS = (0.3, 1.0, 4.0)  # the prototype term's weight, against the size of the change
# Immutable columns stay behind, so the others may have to go further than the prototype.
_STRETCHES = (1.0, 2.0, 5.0, 25.0)
_SPARSITY = 0.1
_RECONSTRUCTION = 0.1
_ITERATIONS = 25


class Prototype(Method):
    """Moves each applicant towards the mean of their nearest accepted rows, then tightens.

    Args:
        encoder: "kdtree" measures nearness on the rows themselves; "autoencoder" on learned codes.
        k: How many rows make a prototype. Means of 4k and 16k rows are tried as well. It is at
            least 5, so that no plan leads to one person's row.
        seed: The seed of the autoencoder's training.
        max_calls: The most rows that the model scores for an applicant's plan.
        device: The torch device on which the autoencoder trains.

    Example:
        >>> rc.Prototype().fit(problem).explain(denied).summary["status"].tolist()
        ['found', 'found']
    """

    thread_safe = True

    def __init__(
        self,
        *,
        encoder: Literal["kdtree", "autoencoder"] = "kdtree",
        k: int = 5,
        seed: int = 0,
        max_calls: int | None = None,
        device: str = "cpu",
    ) -> None:
        if encoder not in ("kdtree", "autoencoder"):
            raise SettingError(f"encoder must be 'kdtree' or 'autoencoder', not {encoder!r}.")
        self.encoder = encoder
        self.k = require_count("k", k, COMMON)
        self.seed = require_count("seed", seed, 0)
        self.max_calls = check_max_calls(max_calls)
        self.device = check_device(device)

    def prepare(self, problem: Problem) -> None:
        query = training_rows(problem, _MOST_ROWS)
        self._embed = Embedding(query)
        points = self._embed(query)
        self._network = (
            Autoencoder.fit(points, self.seed, device=self.device)
            if self.encoder == "autoencoder"
            else None
        )
        accepted = points[query.own_gap <= 0]
        self._accepted = KDTree(self._encode(accepted))
        self._actions = Actions(problem)

    def propose(self, query: Query) -> Proposals:
        max_calls = check_max_calls(self.max_calls)
        search = Searcher(self._actions, beam=4, tighten=True, max_calls=max_calls)
        if self._accepted.n < self.k:  # with so few, only the shared search is safe
            return search(query)
        return search.after(PROTOTYPES, self._towards_prototypes, query)

    def _encode(self, points: Floats) -> Floats:
        return points if self._network is None else self._network.encode(points)

    def _towards_prototypes(self, query: Query) -> State:
        points = self._embed(query)
        most = min(16 * self.k, self._accepted.n)
        _, neighbours = self._accepted.query(self._encode(points), most)
        nearest = self._accepted.data[neighbours]
        free = query.low <= query.high
        shifts = []
        for size in sorted({self.k, min(4 * self.k, most), most}):
            prototype = nearest[:, :size].mean(axis=1)
            for pull in _PULLS:
                shift = self._descend(query, points, prototype, pull=pull, free=free)
                shifts += [stretch * shift for stretch in _STRETCHES]
        shifts += [shifts[-1] * alone for alone in np.eye(free.shape[1])]
        row = np.repeat(np.arange(len(query)), len(shifts))
        shift = np.stack(shifts, axis=1).reshape(len(row), -1)
        states = arrived(query, row, self._values(query, row, shift))
        states = states[states.solved]
        return states[best_in_groups(states.row, states.cost, 2)]

    def _descend(
        self, query: Query, points: Floats, goal: Floats, *, pull: float, free: Bools
    ) -> Floats:
        """Minimise an elastic net on the change plus the distance to the prototype, by FISTA."""
        count = free.shape[1]
        network = self._network
        amounts = query.problem.space.numeric
        scale = self._embed.scale
        low = np.where(amounts, np.minimum(query.low - query.start, 0) / scale, -np.inf)
        high = np.where(amounts, np.maximum(query.high - query.start, 0) / scale, np.inf)
        rate = 1 / (1 + pull)
        iterations = 1  # without a network, one step is exact
        if network is not None:
            rate = 1 / (1 + pull * network.steepness**2 / 4 + _RECONSTRUCTION)
            iterations = _ITERATIONS
        shift = np.zeros(free.shape)
        ahead = shift
        for t in range(iterations):
            moved = np.hstack([points[:, :count] + ahead, points[:, count:]])
            gradient = pull * (moved - goal if network is None else network.pull(moved, goal))
            if network is not None:
                gradient += _RECONSTRUCTION * (moved - network.reconstruct(moved))
            step = ahead - rate * (ahead + gradient[:, :count])
            shrunk = np.sign(step) * np.maximum(np.abs(step) - rate * _SPARSITY, 0)
            before = shift
            shift = np.clip(shrunk, low, high) * free
            ahead = shift + t / (t + 3) * (shift - before)
        return shift

    def _values(self, query: Query, row: Ints, shift: Floats) -> Floats:
        """Turn shifts into permitted values, for the features that shift most."""
        start = query.start[row]
        values = on_grid(query, row, start + shift * self._embed.scale)
        for i, line in self._embed.levels.items():
            levels = np.arange(len(line), dtype=float)
            allowed = query.permits(row[:, None], np.array(i), levels) | (levels == start[:, [i]])
            off = np.abs(line - (line[start[:, i].astype(int)] + shift[:, i])[:, None])
            values[:, i] = np.where(allowed, off, np.inf).argmin(axis=1)
        values = np.where(shift == 0, start, values)  # two levels may lie at the same place
        return largest_changes(query, row, values, sizes=np.abs(shift))
