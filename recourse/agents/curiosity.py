"""Curiosity by random network distillation (Burda et al., 2019)."""

import torch
from stable_baselines3.common.torch_layers import create_mlp
from torch import Tensor, nn

_HIDDEN = [64]
_OUTPUTS = 16


class Curiosity:
    """An input is new as far as a trained network fails to match a fixed, random one on it."""

    def __init__(self, width: int) -> None:
        self._fixed, self._student = (
            nn.Sequential(*create_mlp(width, _OUTPUTS, _HIDDEN)) for _ in range(2)
        )
        self._fixed.requires_grad_(False)
        self._optimizer = torch.optim.Adam(self._student.parameters(), 1e-3, fused=True)
        self._usual = 1.0

    def _errors(self, inputs: Tensor) -> Tensor:
        return (self._student(inputs) - self._fixed(inputs)).square().mean(1)

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return the novelty, which is about 1 for inputs like those last learned."""
        return (self._errors(inputs) / self._usual).clamp(max=5.0)

    def learn(self, inputs: Tensor) -> None:
        error = self._errors(inputs).mean()
        self._optimizer.zero_grad()
        error.backward()  # type: ignore[no-untyped-call]
        self._optimizer.step()
        self._usual = error.item() + 1e-12
