"""A teacher's plans as demonstrations: states on the way, and the changes still to make."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arrays import Batch, Floats
from ..envs.actions import amounts_of
from ..envs.episodes import Episodes
from ..envs.transition import Moves, State, apply_moves
from ..plans.check import cheapest, working
from ..plans.method import Findings, Method

BATCH = 256


@dataclass
class Demonstrations(Batch):
    observations: Tensor
    masks: Tensor
    shares: Tensor  # of the right choice, for each action or, if they are hybrid, each feature
    amounts: Tensor  # for each feature

    def drawn(self) -> Demonstrations:
        return self[torch.randint(len(self), (BATCH,))]

    def surprise(self, logits: Tensor) -> Tensor:
        """The cross-entropy of a policy's choices against the teacher's."""
        choices = logits.masked_fill(~self.masks, -1e9).log_softmax(1)
        return -(choices * self.shares).sum(1).mean()


def make_demonstrations(
    teacher: Method | None, episodes: Episodes, seed: int
) -> Demonstrations | None:
    """Walk each plan in a random order, since any of its changes is a right next one."""
    if teacher is None:
        return None
    denied = episodes.denied
    rng = np.random.default_rng(seed)
    plans = working(
        denied.query, Findings.of(teacher.propose(denied.query), denied.query, teacher).plans
    )
    plans = cheapest(denied.query, plans)
    state = denied.root[plans.row]
    goal = plans.values
    parts = []
    while len(state):
        parts.append(_demonstrations_at(episodes, state, goal))
        feature = np.argmax((goal != state.values) * (1 + rng.random(goal.shape)), axis=1)
        each = np.arange(len(state))
        state = apply_moves(denied.query, state, Moves(each, feature, goal[each, feature]))
        going = (goal != state.values).any(axis=1) & ~state.solved
        state = state[going]
        goal = goal[going]
    if not any(len(observations) for observations, *_ in parts):
        return None
    return Demonstrations(
        *(torch.as_tensor(np.concatenate(field)) for field in zip(*parts, strict=True))
    )


def _demonstrations_at(episodes: Episodes, state: State, goal: Floats) -> list[NDArray[Any]]:
    """Return the fields of `Demonstrations` for the states that have a right choice."""
    action_table = episodes.denied.action_table
    actions = episodes.actions
    masks = action_table.mask(state)
    features = actions.any_by_feature(masks)
    right = (goal != state.values) & features
    if episodes.hybrid:
        masks = features
    else:
        # Stopping short may miss a threshold, while tightening mends going too far.
        past = (action_table.value[state.row] - goal[:, actions.feature]) * actions.sign
        off = np.where(
            masks, np.abs(action_table.value[state.row] - goal[:, actions.feature]), np.inf
        )
        off *= np.where(past < 0, 4, 1)
        nearest = np.column_stack([a + off[:, a:b].argmin(axis=1) for a, b in actions.spans])
        chosen = right
        right = np.zeros_like(masks)
        np.put_along_axis(right, nearest, chosen, axis=1)
    count = right.sum(axis=1, keepdims=True)
    amounts = amounts_of(action_table.query, state.row[:, None], episodes.problem.space.every, goal)
    shares = (right / np.maximum(count, 1)).astype(np.float32)
    arrays = episodes.observer(state, action_table), masks, shares, amounts.astype(np.float32)
    usable = (count[:, 0] > 0) & np.isfinite(state.gap)
    return [array[usable] for array in arrays]
