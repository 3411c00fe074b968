"""A program that `torch.export.save` wrote, as a torch module."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from ...errors import FileError
from .batches import padded_batches


class ExportedFile(torch.nn.Module):
    """Takes any number of rows, whatever batch size the program was exported for."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        program = torch.export.load(path)
        names = program.graph_signature.user_inputs
        examples = [node.meta["val"] for node in program.graph.nodes if node.name in names]
        if len(examples) != 1 or getattr(examples[0], "ndim", 0) != 2:
            raise FileError(
                f"{path} must take one matrix, with a row for each applicant. Wrap it in a "
                "function of the rows, and give that as module:name."
            )
        rows, columns = examples[0].shape
        self._path = path.resolve()
        self._run = program.module().__call__  # not a submodule, since its mode cannot be set
        self._smallest, self._largest = _batch_sizes(program, rows)
        self.n_features_in_ = columns if isinstance(columns, int) else None
        # Callers give a module rows of the type of its first parameter.
        self.like = torch.nn.Parameter(torch.empty(0, dtype=examples[0].dtype), requires_grad=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportedFile, (self._path,)  # the program itself cannot be pickled

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        size = int(min(max(len(rows), self._smallest), self._largest))
        answers = [self._run(rows[batch]) for batch in padded_batches(len(rows), size)]
        if not isinstance(answers[0], torch.Tensor):
            raise FileError(
                f"{self._path} has several outputs. Wrap it in a function that returns one, and "
                "give that as module:name."
            )
        return torch.cat([answer.reshape(size, -1) for answer in answers])[: len(rows)]


def _batch_sizes(program: Any, rows: Any) -> tuple[float, float]:
    """Return the fewest and the most rows that a program takes at once."""
    if isinstance(rows, int):
        return rows, rows
    allowed = program.range_constraints[rows.node.expr]
    return max(float(allowed.lower), 1), float(allowed.upper)
