"""P-DQN's networks and its update."""

import copy

import torch
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.utils import polyak_update
from torch import Tensor, nn

from .curiosity import Curiosity
from .hybrid import nudges_for, q_values, value_names
from .replay import Transitions
from .teaching import Demonstrations

_FIRST_TRUST = 0.05  # in the gains per cost, so that the untrained agent chooses greedily
_TRAILING = 0.05  # how far the target networks move towards the trained ones at each update
_AMOUNTS_RATE = 0.5  # of the learning rate: amounts follow values, so they must learn more slowly
_RESTRAINT = 0.0005  # on nudges, against chasing the values' errors
_TEMPERATURE = 0.05  # turns values into choices, to compare with a teacher's
_CHOICE_IMITATION = 0.02
_AMOUNT_IMITATION = 0.1


class Networks(nn.Module):
    def __init__(self, width: int, features: list[str], hidden: list[int]) -> None:
        super().__init__()
        self.outputs = {"amounts": features, "values": value_names(features)}
        self.amounts, self.values = (
            nn.Sequential(*create_mlp(width, len(names), hidden)) for names in self.outputs.values()
        )
        with torch.no_grad():
            for parameter in (*self.amounts[-1].parameters(), *self.values[-1].parameters()):
                parameter.zero_()
            self.values[-1].get_parameter("bias")[1] = _FIRST_TRUST

    def q(self, observations: Tensor, nudges: Tensor) -> Tensor:
        return q_values(observations, self.values(observations), nudges)

    def nudges(self, observations: Tensor) -> Tensor:
        """Return the nudges that the agent would act on, which keep amounts from -1 to 1."""
        nudges: Tensor = self.amounts(observations)
        return nudges.clamp(*_limits(observations, nudges))


def targets(reward: Tensor, choosing: Tensor, valuing: Tensor, masks: Tensor) -> Tensor:
    """Add, undiscounted, the value of the next state's best legal feature, if it has one.

    One network's values choose that feature and another's value it, as in double Q-learning.
    """
    best = choosing.masked_fill(~masks, -torch.inf).argmax(1, keepdim=True)
    return reward + torch.where(masks.any(1), valuing.gather(1, best)[:, 0], 0.0)


def inverted(ascent: Tensor, nudges: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Shrink a gradient as its limit nears, and turn it round past it (Hausknecht and Stone)."""
    return ascent * (torch.where(ascent > 0, high - nudges, nudges - low) / 2).clamp(max=1.0)


def _limits(observations: Tensor, nudges: Tensor) -> tuple[Tensor, Tensor]:
    ones = torch.ones_like(nudges)
    return nudges_for(observations, -ones), nudges_for(observations, ones)


class Learner:
    def __init__(
        self,
        networks: Networks,
        width: int,
        rate: float,
        curiosity: float,
        demonstrations: Demonstrations | None,
    ) -> None:
        self.networks = networks
        self._rate = rate
        self._curiosity = curiosity
        self._demonstrations = demonstrations
        self._trailing = copy.deepcopy(networks).requires_grad_(False)
        groups = [{"params": part.parameters()} for part in (networks.values, networks.amounts)]
        self._optimizer = torch.optim.Adam(groups, fused=True)
        self._new_state = Curiosity(width)
        self._new_amounts = Curiosity(width + len(networks.outputs["amounts"]))

    def update(self, batch: Transitions, weights: Tensor, left: float) -> Tensor:
        """Take one step on both networks, and return each transition's error.

        `left` is the share of training to come. Curiosity and imitation fade by halfway, so that
        the second half learns from the reward alone.
        """
        rate = self._rate * max(left, 0.05)
        early = max(2 * left - 1, 0.0)
        if curiosity := self._curiosity * early:
            self._new_state.learn(batch.following)
            self._new_amounts.learn(torch.cat([batch.observations, batch.nudges], 1))
        outputs = self.networks.values(batch.observations)
        taken = q_values(batch.observations, outputs, batch.nudges).gather(
            1, batch.feature[:, None]
        )
        errors: Tensor = taken[:, 0] - self._targets(batch, curiosity)
        loss = (weights * nn.functional.huber_loss(errors, 0 * errors, "none")).mean()
        loss = loss + self._amounts_loss(batch, outputs.detach(), curiosity)
        if self._demonstrations is not None and early:
            loss = loss + early * self._imitation_loss(self._demonstrations.drawn())
        for group, share in zip(self._optimizer.param_groups, (1, _AMOUNTS_RATE), strict=True):
            group["lr"] = share * rate
        self._optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self._optimizer.step()
        polyak_update(self.networks.parameters(), self._trailing.parameters(), _TRAILING)
        return errors.detach()

    @torch.no_grad()
    def _targets(self, batch: Transitions, curiosity: float) -> Tensor:
        following = batch.following
        reward = batch.reward
        if curiosity:  # centred, or else longer plans would earn more
            reward = reward + curiosity * (self._new_state(following) - 1)
        nudges = self._trailing.nudges(following)
        choosing, valuing = (own.q(following, nudges) for own in (self.networks, self._trailing))
        return targets(reward, choosing, valuing, batch.following_masks)

    def _amounts_loss(self, batch: Transitions, outputs: Tensor, curiosity: float) -> Tensor:
        """Move each legal feature's amount up the slope of its value."""
        nudges = self.networks.amounts(batch.observations)
        probe = nudges.detach().requires_grad_()
        worth = (q_values(batch.observations, outputs, probe) * batch.masks).sum()
        if curiosity:
            worth += curiosity * self._new_amounts(torch.cat([batch.observations, probe], 1)).sum()
        (ascent,) = torch.autograd.grad(worth, probe)
        ascent = inverted(ascent, probe.detach(), *_limits(batch.observations, probe))
        return (_RESTRAINT * nudges.square() - ascent * nudges).sum(1).mean()

    def _imitation_loss(self, batch: Demonstrations) -> Tensor:
        nudges = self.networks.amounts(batch.observations)
        wanted = nudges_for(batch.observations, batch.amounts)
        off = (batch.shares * nn.functional.huber_loss(nudges, wanted, "none")).sum(1).mean()
        values = self.networks.q(batch.observations, nudges.detach())
        return _CHOICE_IMITATION * batch.surprise(values / _TEMPERATURE) + _AMOUNT_IMITATION * off
