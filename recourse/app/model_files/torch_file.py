"""A program that `torch.export.save` wrote, as a torch module."""

from pathlib import Path
from typing import Any

import torch

from ...errors import FileError


class ExportedFile(torch.nn.Module):
    """The program cannot be pickled, so each worker of a job opens the file again."""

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
        width = examples[0].shape[1]
        self.n_features_in_ = width if isinstance(width, int) else None
        self.program = program.module()
        self._path = path.resolve()

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportedFile, (self._path,)

    def forward(self, rows: torch.Tensor) -> Any:
        return self.program(rows)
