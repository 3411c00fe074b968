"""The model's output as a torch module on encoded rows, each entry of which has one raw column."""

import copy
from typing import Any

import numpy as np
import torch

from ..arrays import Floats
from ..errors import ProblemError
from ..models.copies.network import Layer, Network
from ..models.model import library
from ..models.torch_modules import as_module, exported_part
from ..problem.query import Query
from .encoded import Encoded
from .output import Output


class Differentiable:
    """Uses the copy of a network if there is one, and otherwise the user's own torch module."""

    def __init__(self, reference: Query, output: Output) -> None:
        problem = reference.problem
        width = len(problem.schema.inputs)
        network = problem.copy and problem.copy.parts[0]
        self._encoded = Encoded(network) if isinstance(network, Network) else None
        if self._encoded is not None:
            self.columns = self._encoded.columns
            body = _chain(self._encoded.layers)
        elif library(problem.model) == "torch" and exported_part(as_module(problem.model)) is None:
            self.columns = np.arange(width)
            body = copy.deepcopy(problem.model).cpu().double().eval()
        else:
            raise ProblemError(
                "Gradients need a torch module, or a copy of a network. Use Shapley."
            )
        weights = output.weights if self._encoded is not None else None
        squashed = self._encoded is None and problem.spec.form == "probabilities"
        if squashed and output.unit == "log-odds" and _squashes_last(body):
            body = body[:-1]
            squashed = False  # undoing it afterwards would defeat DeepLIFT's rule
        head = _Head(
            weights,
            label=problem.gate.reading.column,
            odds=output.unit == "log-odds",
            squashed=squashed,
        )
        self.module = torch.nn.Sequential(body, head)
        self.width = width
        self.background = self.encode(reference)
        with torch.no_grad():
            miss = self.module(self.background)[:, 0].numpy() - output.of(reference)
        if not np.median(abs(miss - np.median(miss))) < 1e-4 * problem.gate.size:
            raise ProblemError("This model's output cannot be differentiated. Use Shapley.")

    def encode(self, query: Query) -> Any:
        own = (
            query.origin[:, : self.width] if self._encoded is None else self._encoded(query.origin)
        )
        return torch.tensor(own)

    def by_column(self, entries: Any) -> Floats:
        return np.asarray(entries.detach().numpy() @ np.eye(self.width)[self.columns])


def _squashes_last(body: Any) -> bool:
    squashes = torch.nn.Sigmoid | torch.nn.Softmax
    return type(body) is torch.nn.Sequential and isinstance(body[-1], squashes)


def _chain(layers: list[Layer]) -> Any:
    parts: list[Any] = []
    for weights, biases in layers:
        linear = torch.nn.Linear(1, 1, device="meta")  # draws no random numbers
        linear.weight, linear.bias = (
            torch.nn.Parameter(torch.tensor(p)) for p in (weights.T, biases)
        )
        parts += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*parts[:-1])


class _Head(torch.nn.Module):
    """From a network's last layer to what `Output` measures, less a constant."""

    def __init__(self, weights: Floats | None, label: Any, odds: bool, squashed: bool) -> None:
        super().__init__()
        self.weights = weights
        self.label = label
        self.odds = odds
        self.squashed = squashed

    def forward(self, last: Any) -> Any:
        last = last.reshape(len(last), -1)
        if self.weights is not None:
            return last @ torch.tensor(self.weights)[:, None]
        if not self.odds:
            return last[:, :1]
        if last.shape[1] == 1:
            return (last.logit(1e-12) if self.squashed else last) * (1 if self.label else -1)
        last = last.clamp(min=1e-300).log() if self.squashed else last
        rivals = last[:, [k for k in range(last.shape[1]) if k != self.label]]
        return last[:, [self.label]] - rivals.logsumexp(1, keepdim=True)
