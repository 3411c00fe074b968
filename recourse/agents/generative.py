"""What the generative methods share: from a network's drafts to plans, and saving."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from ..arrays import Floats, best_in_groups
from ..density.autoencoder import Layers
from ..density.tabular import Points, Tabular
from ..devices import check_device
from ..envs.actions import Actions
from ..envs.transition import State, arrived
from ..errors import require_count
from ..files import FilePath
from ..plans.method import Method, Proposals
from ..plans.passes import DRAFTS
from ..problem.meter import check_max_calls
from ..problem.problem import Problem
from ..problem.query import Query
from ..search.searcher import Searcher
from . import storage
from .training_data import TrainingData
from .weights import Weights

# A network's draft may fall just short, or well past. Tightening takes back what is not needed.
_STRETCHES = np.array([1.0, 1.6, 3.0, 8.0])


class Generative(Method):
    """A method whose network drafts whole plans in one pass. Its subclasses list the settings."""

    thread_safe = True

    kind: ClassVar[str]  # its name in a saved file

    def __init__(
        self,
        *,
        seed: int = 0,
        steps: int = 1_500,
        tighten: bool = True,
        fallback: bool = True,
        max_calls: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.seed = require_count("seed", seed, 0)
        self.steps = require_count("steps", steps)
        self.tighten = bool(tighten)
        self.fallback = bool(fallback)
        self.max_calls = check_max_calls(max_calls)
        self.device = check_device(device)

    @abstractmethod
    def train(self, examples: TrainingData) -> dict[str, Layers]:
        """Return the networks that `drafts` needs."""

    @abstractmethod
    def drafts(
        self, networks: Mapping[str, Layers], tabular: Tabular, points: Points[Floats]
    ) -> Floats:
        """Return a few changes to `points.own` for each row: (drafts, applicants, entries)."""

    def prepare(self, problem: Problem) -> None:
        examples = TrainingData(problem, seed=self.seed, steps=self.steps, device=self.device)
        self._hold(problem, self.train(examples))

    def _hold(self, problem: Problem, networks: dict[str, Layers]) -> None:
        self._networks = networks
        self._tabular = Tabular(problem)
        self._actions = Actions(problem)

    def propose(self, query: Query) -> Proposals:
        max_calls = check_max_calls(self.max_calls)
        search = Searcher(self._actions, beam=4, tighten=self.tighten, max_calls=max_calls)
        return search.after(DRAFTS, self._from_drafts, query, fallback=self.fallback)

    def _from_drafts(self, query: Query) -> State:
        points = self._tabular(query)
        shifts = self.drafts(self._networks, self._tabular, points).swapaxes(0, 1)
        found = []
        wanting = np.arange(len(query))
        for stretch in _STRETCHES:
            row = np.repeat(wanting, shifts.shape[1])
            wanted = points.own[row] + stretch * shifts[wanting].reshape(len(row), -1)
            states = arrived(query, row, self._tabular.values(query, row, points, wanted))
            states = states[states.solved]
            found.append(states[best_in_groups(states.row, states.cost, 2)])
            wanting = np.setdiff1d(wanting, states.row)
            if not len(wanting):
                break
        plans = State.join(found)
        return plans[np.argsort(plans.row, kind="stable")]

    def save(self, path: FilePath) -> None:
        """Write the networks and the problem, without the model or any rows, for `recourse.load`.

        Args:
            path: The file to write.

        Example:
            >>> rc.CSVAE(steps=5).fit(problem).save("csvae.rc")
            >>> rc.load("csvae.rc", model).name
            'csvae'
        """
        problem = self.problem
        saved = ("seed", "steps", "tighten", "fallback", "max_calls")
        settings = {name: getattr(self, name) for name in saved}
        curve = pd.DataFrame({"steps": [self.steps]})
        weights = Weights(networks=self._networks, inputs=[], outputs={})
        stored = storage.Stored(
            kind=self.kind, settings=settings, shares=(), weights=weights, curve=curve
        )
        storage.write(path, stored, problem)

    def restore(self, stored: storage.Stored, problem: Problem) -> Self:
        self._hold(problem, stored.weights.networks)
        self._problem = problem
        return self
