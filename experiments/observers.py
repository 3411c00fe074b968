"""Other things for PPO to see, for the ablation. Those that need rows could not be saved."""

from functools import cache

import numpy as np

import recourse as rc
from recourse.attribution.adverse import harms
from recourse.envs.observation import MERIT_FLOOR, Observer


@cache
def explainer(problem):
    return rc.CounterfactualSHAP().fit(problem)


def harm_shares(state, action_table):
    """Each feature's share of the harm, worked out once for a menu's applicants."""
    if not hasattr(action_table, "harm"):
        harm, _ = harms(explainer(action_table.query.problem), action_table.query)
        action_table.harm = (harm / np.maximum(harm.sum(axis=1, keepdims=True), 1e-12)).astype(
            np.float32
        )
    return action_table.harm[state.row]


class Blind(Observer):
    """Sees no merits, so that the agent must find out for itself what helps."""

    def __call__(self, state, action_table):
        seen = super().__call__(state, action_table)
        seen[:, -len(action_table.actions) :] = self.prior(
            state, action_table, seen[:, -len(action_table.actions) :]
        )
        return seen

    def prior(self, state, action_table, merits):
        return 0.0


class PriorAlone(Blind):
    """Favours a feature's actions in proportion to its harm."""

    def prior(self, state, action_table, merits):
        share = (harm_shares(state, action_table) * state.open + 1e-6)[
            :, action_table.actions.feature
        ]
        return np.maximum(np.log(share / share.max(axis=1, keepdims=True)), MERIT_FLOOR)


class Prior(PriorAlone):
    def prior(self, state, action_table, merits):
        return merits + super().prior(state, action_table, merits) / 2


class Informed(Observer):
    """Also sees each feature's harm."""

    def __init__(self, problem, actions, hybrid):
        super().__init__(problem, actions, hybrid)
        self.names = [f"{name} harms" for name in problem.space.names] + self.names

    def __call__(self, state, action_table):
        return np.hstack(
            [4 * harm_shares(state, action_table), super().__call__(state, action_table)]
        )


def seeing(observer):
    return type("PPO", (rc.PPO,), {"observer": observer})
