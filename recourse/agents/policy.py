"""The policy network: it learns what to add to each action's gain per cost."""

import math
from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import Tensor, nn

from ..envs.observation import MERIT_FLOOR


class _Body(MlpExtractor):
    """Runs on the observation without the gains per cost at its end, which bypass it."""

    width: int

    def forward_actor(self, features: Tensor) -> Tensor:
        return torch.cat([self.policy_net(features[:, : self.width]), features[:, self.width :]], 1)

    def forward_critic(self, features: Tensor) -> Tensor:
        return super().forward_critic(features[:, : self.width])


class _Head(nn.Module):
    """One output for each action, and one more: how far to trust the gains per cost here."""

    def __init__(self, width: int, actions: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, actions + 1)
        nn.init.orthogonal_(self.linear.weight, gain=0.01)
        with torch.no_grad():  # at first, the least promising actions together rival the best one
            self.linear.bias.zero_()[-1] = math.log(actions) / -MERIT_FLOOR

    def forward(self, latent: Tensor) -> Tensor:
        width = self.linear.in_features
        outputs: Tensor = self.linear(latent[:, :width])
        return outputs[:, :-1] + outputs[:, -1:] * latent[:, width:]


class ResidualPolicy(MaskableActorCriticPolicy):
    """Starts out near the greedy choice, so that training goes to where greed is wrong."""

    def _build_mlp_extractor(self) -> None:
        width = self.features_dim - self.action_dist.action_dim  # type: ignore[attr-defined]
        self.mlp_extractor = body = _Body(width, self.net_arch, nn.ReLU, torch.get_default_device())
        body.width = width

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        actions = self.action_dist.action_dim  # type: ignore[attr-defined]
        self.action_net = _Head(self.mlp_extractor.latent_dim_pi, actions)
        self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), eps=1e-5, fused=True)

    def networks(self) -> dict[str, list[nn.Module]]:
        body = self.mlp_extractor
        return {
            "actor": [*body.policy_net, *self.action_net.children()],
            "critic": [*body.value_net, self.value_net],
        }

    def logits(self, observations: Tensor) -> Tensor:
        return self.action_net(self.mlp_extractor.forward_actor(observations))
