"""Read a torch module that is a chain of linear layers and ReLUs."""

import copy
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from ...arrays import Floats
from ..model import Form
from ..torch_modules import as_module, exported_part
from .copy import LOGITS, VALUES, Copy, dense
from .inputs import Input, NoCopy
from .network import Layer

_IDLE = {"dropout", "identity", "flatten", "squeeze", "view", "reshape", "float"}
_SQUASHES = {"sigmoid", "softmax", "logsoftmax", "log_softmax"}


def read(module: Any, inputs: list[Input], form: Form) -> Copy:
    if isinstance(module, torch.jit.ScriptModule) or exported_part(as_module(module)) is not None:
        raise NoCopy("a scripted or exported torch module has no copy")
    layers: list[Layer] = [(np.eye(len(inputs)), np.zeros(len(inputs)))]
    steps = _steps(module)
    squash = steps.pop()[0] if steps[-1][0] in _SQUASHES else None
    for name, part in steps:
        weights, biases = layers[-1]
        if name == "relu":
            layers.append((np.eye(len(biases)), np.zeros(len(biases))))
        elif name in ("linear", "batchnorm1d") and part is not None:
            matrix, offset = _affine(part, len(biases))
            layers[-1] = (weights @ matrix, biases @ matrix + offset)
        else:
            raise NoCopy(f"the torch operation {name} has no copy")
    if form != "values":
        return dense(inputs, layers, LOGITS)
    return dense(inputs, layers, expit if squash == "sigmoid" else VALUES)


def _steps(module: Any) -> list[tuple[str, Any]]:
    """List the module's operations in order, each with its submodule if it has one."""
    traced = torch.fx.symbolic_trace(torch.nn.Sequential(copy.deepcopy(module)).eval())
    steps = []
    for node in list(traced.graph.nodes)[1:-1]:
        part = traced.get_submodule(node.target) if node.op == "call_module" else None
        name = (
            getattr(node.target, "__name__", node.target) if part is None else type(part).__name__
        )
        if len(node.all_input_nodes) != 1 or len(node.users) != 1:
            raise NoCopy("a torch module that branches has no copy")
        if name.lower() not in _IDLE:
            steps.append((name.lower(), part))
    return steps


def _affine(part: Any, width: int) -> tuple[Floats, Floats]:
    basis = torch.cat([torch.zeros(1, width), torch.eye(width)]).double()
    with torch.no_grad():
        image = part.cpu().double()(basis).numpy()
    return image[1:] - image[0], image[0]
