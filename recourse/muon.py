"""The Muon optimiser (Jordan et al., 2024). torch's own works in bfloat16, which is slow on a CPU.

A hidden layer moves along its momentum with all singular values made about equal. These small
networks then fit the sharp edges of a value in fewer updates than with Adam alone.
"""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_DECAY = 0.05
# Of the learning rate.
_HIDDEN_RATE = 3.0
_OTHER_RATE = 2.0
# The paper's Newton-Schulz iteration: its steps, and the coefficients of its odd polynomial.
_STEPS = 5
_LINEAR = 3.4445
_CUBIC = -4.775
_QUINTIC = 2.0315


class Muon:
    """Trains perceptrons. Their biases and last layers are left to Adam."""

    def __init__(self, networks: list[nn.Sequential]) -> None:
        self._networks = networks
        layers = [layer for network in networks for layer in list(network)[:-1]]
        self._hidden = [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
        self._momenta = [torch.zeros_like(weight) for weight in self._hidden]
        hidden = set(self._hidden)
        others = [p for network in networks for p in network.parameters() if p not in hidden]
        self._adam = torch.optim.Adam(others, fused=True)

    def step(self, loss: Tensor, rate: float) -> None:
        """Move every weight down the gradient of `loss`."""
        for network in self._networks:
            network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self._adam.param_groups[0]["lr"] = _OTHER_RATE * rate
        self._adam.step()
        size = _HIDDEN_RATE * rate
        with torch.no_grad():
            for weight, momentum in zip(self._hidden, self._momenta, strict=True):
                assert weight.grad is not None
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                direction = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM))
                weight.mul_(1 - size * _DECAY).sub_(direction, alpha=size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:  # the smaller of the two Gram matrices will do
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_STEPS):
        gram = matrix @ matrix.T
        odd_terms = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrix = torch.addmm(matrix, odd_terms, matrix, beta=_LINEAR)
    return matrix
