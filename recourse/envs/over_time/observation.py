"""What an agent sees in a problem with actions."""

import numpy as np

from ...arrays import Floats, Ints, Singles
from ...density.standard import Standardiser
from ...problem.actions.dynamics import States
from ...problem.problem import Problem
from ..observation import LIMIT

# The best action changes sharply with the gap and with the last steps, so each is also given in
# bands. The gap's are narrowest near approval.
_BANDS = np.arange(16, dtype=np.float32)
_BANDS_A_UNIT = 10  # of the root of the gap
_LAST_STEPS = np.arange(1, 7)


class ActionObserver:
    """The row and its states, the gap, the steps left, and what each action still allows.

    Only the state itself is scored, and none of the states that it could lead to.

    A subclass changes `__call__`, which gives a line for each state, and `size` to match.

    Args:
        problem: A problem with actions.

    Attributes:
        names: What each number of an observation is.

    Example:
        >>> from recourse.envs import ActionObserver, RecourseEnv
        >>> class OnlyTheGap(ActionObserver):
        ...     size = 1
        ...     def __call__(self, states, ranges):
        ...         return np.tanh(states.gap[:, None]).astype(np.float32)
        >>> actions = {"ask for a raise": rc.Action(sets={"income": "income + 5"}, chance=0.5)}
        >>> asking = rc.Problem(model, data, target=target, actions=actions)
        >>> RecourseEnv(asking, observer=OnlyTheGap).reset(seed=0)[0].shape
        (1,)
    """

    def __init__(self, problem: Problem) -> None:
        dynamics = problem.dynamics
        self._dynamics = dynamics
        self._standardise = Standardiser(problem, scales=_scales(problem))
        self._counted = np.flatnonzero(dynamics.remembered)
        self._with_amount = np.flatnonzero(dynamics.has_amount)
        numbers, blanks, levels = self._standardise.names

        def each(actions: Ints, words: str) -> list[str]:
            return [f"{dynamics.names[action]} {words}" for action in actions]

        self.names = [
            *numbers,
            "gap left",
            "root of gap left",
            "steps left",
        ]
        self.names += [f"gap in band {band:.0f}" for band in _BANDS]
        self.names += [f"over {count} steps left" for count in _LAST_STEPS]
        self.names += [*blanks, *levels]
        self.names += each(self._counted, "has been tried")
        self.names += each(np.arange(len(dynamics)), "is allowed")
        self.names += each(self._with_amount, "at least") + each(self._with_amount, "at most")

    @property
    def size(self) -> int:
        return len(self.names)

    def __call__(self, states: States, ranges: Ints) -> Singles:
        """Observe states, given their `World.ranges`. The result has a line for each."""
        dynamics = self._dynamics
        numbers, blanks, levels = self._standardise(states.cells)
        gap = np.maximum(states.gap, 0.0)
        root = np.sqrt(gap).astype(np.float32)
        steps_left = dynamics.horizon - states.steps
        measures = np.column_stack([2 * gap, 2 * root, 4 * steps_left / dynamics.horizon - 2])
        most = dynamics.remembered[self._counted]
        allowed = ranges[:, :, 0] <= ranges[:, :, 1]
        ends = ranges[:, self._with_amount] * allowed[:, self._with_amount, None]
        shares = ends / np.maximum(dynamics.sizes[self._with_amount, None] - 1, 1)
        parts = [
            numbers,
            measures,
            np.clip(root[:, None] * _BANDS_A_UNIT - _BANDS, 0, 1),
            steps_left[:, None] > _LAST_STEPS,
            blanks,
            levels,
            np.minimum(states.taken[:, self._counted] / most, 1.0),
            allowed,
            shares[:, :, 0],
            shares[:, :, 1],
        ]
        observations = np.concatenate(parts, axis=1, dtype=np.float32, casting="same_kind")
        return np.clip(observations, -LIMIT, LIMIT, out=observations)


def _scales(problem: Problem) -> Floats:
    """Widen a column's scale until a plan's worth of its usual step fits within the limit."""
    dynamics = problem.dynamics
    scales = np.array([profile.scale for profile in problem.spec.profiles])
    states, choices, branches = dynamics.typical_trials
    moved = np.abs(branches.states.cells[branches.outcome[:, 0]] - states.cells[choices.state])
    repeats = np.maximum(dynamics.times[choices.action] / LIMIT, 1.0)
    for j, profile in enumerate(problem.spec.profiles):
        steps = (moved[:, j] * repeats)[moved[:, j] > 0]
        is_constant = profile.points[0] == profile.points[-1]  # so the data gives it no scale
        if len(steps):
            scales[j] = max(float(np.median(steps)), 0.0 if is_constant else scales[j])
    return scales
