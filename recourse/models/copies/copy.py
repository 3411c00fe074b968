"""What every copy has in common: margins, and a link from them to the model's outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Edits, Floats
from ..model import per_class
from .inputs import Input, Table
from .network import Layer, Network
from .trees import Ensemble, from_tables

Link = Callable[[Floats], NDArray[Any]]
LOGITS: Link = partial(per_class, form="logits")
PROBABILITIES: Link = partial(per_class, form="probabilities")
DECISIONS: Link = partial(per_class, form="decisions")
VALUES: Link = np.asarray


@dataclass(frozen=True)
class Copy:
    """Margins come from one network, one ensemble a margin, or the mean output of other copies.

    With a single margin, every output is monotone in it.
    """

    parts: Sequence[Network] | Sequence[Ensemble] | Sequence[Copy]
    link: Link
    single: bool = False  # whether the model adds in float32

    def margins(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        """Score the rows of `matrix`, or else those that `edits` make of them."""
        results = [part(matrix, edits) for part in self.parts]
        if isinstance(self.parts[0], Copy):
            return np.mean(results, axis=0)
        return results[0] if len(results) == 1 else np.concatenate(results, axis=1)

    def __call__(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        return self.link(self.margins(matrix, edits))

    @property
    def bodies(self) -> list[Network | Ensemble]:
        return [
            b for part in self.parts for b in (part.bodies if isinstance(part, Copy) else [part])
        ]

    @property
    def stepped(self) -> bool:
        """Whether the output changes only at `cuts`."""
        return all(isinstance(body, Ensemble) for body in self.bodies)

    @property
    def dense(self) -> bool:
        """Whether it is one linear model or network."""
        return isinstance(self.parts[0], Network)

    @property
    def linear(self) -> bool:
        return all(isinstance(part, Network) and not part.layers for part in self.parts)

    @property
    def nominal(self) -> set[int]:
        """The columns that the model reads as categories."""
        return {column for body in self.bodies for column in body.nominal}

    @property
    def read(self) -> set[int]:
        """The columns on which the output depends."""
        return {column for body in self.bodies for column in body.read}

    def cuts(self, column: int) -> Floats:
        """Return the last raw value before each jump of the output."""
        return np.unique(np.concatenate([body.cuts.get(column, []) for body in self.bodies]))

    def describe(self) -> str:
        first = self.parts[0]
        if isinstance(first, Copy):
            return f"mean of {len(self.parts)} models, each a {first.describe()}"
        if isinstance(first, Network):
            return "ReLU network" if first.layers else "linear model"
        count = sum(len(body.roots) - 1 for body in self.bodies if isinstance(body, Ensemble))
        return f"sum of {count:,} trees"


def dense(inputs: list[Input], layers: list[Layer], link: Link) -> Copy:
    """Copy a network or a linear model. One that sees only bins is a scorecard, made of trees."""
    network = Network(inputs, layers)
    if network.layers or len(network.columns):
        return Copy([network], link)
    ensembles = [
        from_tables(
            [
                Table(
                    column=column,
                    single=False,
                    cuts=cuts,
                    values=values[:, k],
                    nominal=column in network.nominal,
                )
                for column, cuts, values in network.tables
            ],
            base,
        )
        for k, base in enumerate(network.biases)
    ]
    return Copy(ensembles, link)
