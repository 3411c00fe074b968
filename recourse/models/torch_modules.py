"""Call a torch module: a plain one, TorchScript, or a program from `torch.export`."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import ModelError

_MODE_LOCK = threading.RLock()  # a call switches the module's mode, and back


def as_module(model: Any) -> Any:
    """Return the module that runs an exported program, or a module as it is."""
    return (
        model.module() if isinstance(model, sys.modules["torch"].export.ExportedProgram) else model
    )


def exported_part(module: Any) -> Any:
    """Return the module from `torch.export` that `module` is or holds, or None."""
    return next((part for part in module.modules() if hasattr(part, "range_constraints")), None)


class TorchCaller:
    """Runs a module in eval mode, on batches of a size that it takes.

    Args:
        model: A torch module or an exported program, which takes one matrix of floats.

    Example:
        >>> import torch
        >>> TorchCaller(torch.nn.Linear(2, 1))(np.zeros((5, 2))).shape
        (5, 1)
    """

    def __init__(self, model: Any) -> None:
        self._module = as_module(model)
        exported = exported_part(self._module)
        self._batch_sizes = None if exported is None else _batch_sizes(exported)

    def __call__(self, rows: Floats) -> NDArray[Any]:
        """Return the module's outputs for a matrix."""
        torch = sys.modules["torch"]
        weight = next(self._module.parameters(), torch.empty(0))
        inputs = torch.asarray(rows, dtype=weight.dtype, device=weight.device, copy=True)
        with _eval_mode(self._module), torch.no_grad():
            if self._batch_sizes is None:
                return self._forward(inputs)
            smallest, largest = self._batch_sizes
            batches = inputs.split(min(largest, len(inputs)))
            return np.concatenate([self._padded(batch, smallest) for batch in batches])

    def _padded(self, batch: Any, smallest: int) -> NDArray[Any]:
        """Fill a short batch with its last row, and drop the answers to the filling."""
        filling = batch[-1:].expand(max(smallest - len(batch), 0), -1)
        full = sys.modules["torch"].cat([batch, filling])
        return self._forward(full).reshape(len(full), -1)[: len(batch)]

    def _forward(self, inputs: Any) -> NDArray[Any]:
        outputs = self._module(inputs)
        if isinstance(outputs, tuple | list | dict):
            raise ModelError(
                f"The torch module returns a {type(outputs).__name__}, and not one tensor. "
                "Wrap it in a module that returns only the score."
            )
        return np.asarray(outputs.cpu().numpy())


def _batch_sizes(exported: Any) -> tuple[int, int]:
    """Return the fewest and the most rows that an exported module takes in one call."""
    example = exported.graph.find_nodes(op="placeholder")[0].meta["val"]
    size = example.shape[0]
    if isinstance(size, int):
        return size, size
    allowed = exported.range_constraints[size.node.expr]
    return int(allowed.lower), int(min(allowed.upper, 2**31))


@contextmanager
def _eval_mode(module: Any) -> Iterator[None]:
    """Dropout would make the answer random. Flags are set, as an exported `eval` raises."""
    with _MODE_LOCK:
        # A frozen TorchScript module has no such flag.
        training = [part for part in module.modules() if getattr(part, "training", False)]
        for part in training:
            part.training = False
        try:
            yield
        finally:
            for part in training:
                part.training = True
