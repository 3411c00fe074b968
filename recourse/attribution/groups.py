"""Shapley values whose players are groups of columns (Jullum et al., 2021)."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..errors import SettingError
from ..problem.arguments import listed
from ..problem.problem import Problem
from ..problem.query import Query
from .attributions import Attributions
from .background import OnBackground
from .coalitions import by_mixing, by_orders, check_budget
from .game import Game
from .output import input_names, position


class GroupShapley(OnBackground):
    """Shapley values of groups of columns, each of which counts as one.

    Args:
        groups: For each group's name, its columns. Every other column is a group of its own.
        background: The rows to compare with, or how many training rows to draw.
        budget: About how many mixed rows may be scored for an applicant, as for `Shapley`.
        seed: The same seed gives the same values.

    Example:
        >>> groups = {"money": ["income", "debt"]}
        >>> method = rc.attribution.GroupShapley(groups, background=data).fit(problem)
        >>> method.explain(denied).values["money"].round(1).to_dict()
        {'Ann': -2.5, 'Bob': -12.5}
    """

    def __init__(
        self,
        groups: Mapping[Any, Sequence[Any]],
        *,
        background: Any = 100,
        budget: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(background=background, seed=seed)
        if not isinstance(groups, Mapping):
            raise SettingError(f"groups must map names to lists of columns, not be {groups!r}.")
        self.groups = {name: list(listed("groups", own)) for name, own in groups.items()}
        self.budget = check_budget(budget)

    def prepare(self, problem: Problem) -> None:
        super().prepare(problem)
        named = [name for own in self.groups.values() for name in own]
        alone = {name: [name] for name in input_names(problem) if name not in named}
        self._all = self.groups | alone
        self._group = np.full(self.width, -1)
        for g, (group, own) in enumerate(self._all.items()):
            columns = [position(problem, "groups", name) for name in own]
            if not own or (self._group[columns] >= 0).any() or group in {*alone} & {*self.groups}:
                raise SettingError(
                    f"groups: {group!r} is empty, shares a column with another group, or has the "
                    "name of a column outside it."
                )
            self._group[columns] = g

    def estimate(self, query: Query) -> tuple[Floats, Floats]:
        """A group's columns get equal parts, so that it can guide an agent."""
        game = _Grouped(self.game(query), self._group)
        sampler = partial(by_orders, "antithetic")
        values, errors = by_mixing(game, self.everyone(query), self.budget, self.seed, sampler)
        sizes = np.bincount(self._group)
        return (values / sizes)[:, self._group], (errors / sizes)[:, self._group]

    def explain(self, rows: Any) -> Attributions:
        return super().explain(rows).merged(self._all)


class _Grouped(Game):
    def __init__(self, game: Game, group: Ints) -> None:
        self._game = game
        self._group = group
        self._count = 0
        self.width = int(group.max()) + 1

    def differs(self, background: Ints) -> Bools:
        return self._game.differs(background) @ np.eye(self.width)[self._group] > 0

    def pairs_at_once(self, mixes: int) -> int:
        return self._game.pairs_at_once(mixes)

    def _score(self, applicant: Ints, other: Ints, own: Bools) -> Floats:
        return self._game.masked(applicant, other, own[:, :, self._group])
