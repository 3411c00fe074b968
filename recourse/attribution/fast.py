"""Networks that learn Shapley values: FastSHAP (Jethani et al., 2022) and CoRTX (Chuang et al.,
2023).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..density.autoencoder import Layers, tensor
from ..problem.query import Query
from .amortized import BATCH, WIDE, Amortized, run
from .engine import Engine
from .game import slices

_MASKS = 64  # for one example
_ALL_MASKS = 4_096  # to draw those from
_COPIES = 30
_TEMPERATURE = 0.1
_LABELLED = 0.25


class _OfShapley(Amortized):
    def totals(self, query: Query) -> Floats:
        """What the values must add up to, in units of the output's spread."""
        return np.asarray((self.output.of(query) - self.base) / self.spread)

    def efficient(self, outputs: Any, totals: Any, read: Any) -> Any:
        """Share out evenly what the outputs leave unexplained."""
        short = (totals - outputs @ read) / max(self.read.sum(), 1)
        return (outputs + short[:, None]) * read

    def finish(self, query: Query, outputs: Floats) -> Floats:
        return np.asarray(self.spread * self.efficient(outputs, self.totals(query), self.read))


class FastSHAP(_OfShapley):
    """A network that learns to give Shapley values, from the model's scores on masked rows.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        rows: How many examples to learn from. Too few training rows are made up by mixes of them.
        steps: How many times the network is updated.
        device: The torch device to train on.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.FastSHAP(rows=100, steps=5)  # real problems need far more
        >>> method.fit(problem).explain(denied).values.shape
        (2, 3)
    """

    def learn(self, examples: Query, points: Floats) -> Layers:
        masks = self._masks()
        totals = self.totals(examples)
        drawn = self.rng.integers(_ALL_MASKS, size=(len(examples), _MASKS))
        luck = self._luck(masks)
        parts = slices(len(examples), BATCH)
        leads = np.vstack([self._leads(examples.select(p), masks, drawn[p], luck) for p in parts])
        signs = 2 * masks.astype(np.float32) - 1

        def loss(networks: Mapping[str, Layers], row: Ints) -> Any:
            outputs = run(networks["explainer"], tensor(points[row]))
            values = self.efficient(outputs, tensor(totals[row]), tensor(self.read))
            guesses = tensor(signs[drawn[row]]) @ values[:, :, None]
            return _relative(guesses[..., 0], values, leads[row])

        usable = np.isfinite(leads).all(axis=1)
        return self.trained({"explainer": self.new(self.width)}, loss, usable)["explainer"]

    def _masks(self) -> Bools:
        """Draw subsets by the Shapley kernel."""
        sizes = np.arange(1, max(self.width, 2))
        chance = 1 / (sizes * sizes[::-1])
        size = self.rng.choice(sizes, (_ALL_MASKS, 1), p=chance / chance.sum())
        return self.rng.random((_ALL_MASKS, self.width)).argsort() < size

    def _luck(self, masks: Bools) -> Floats:
        """Return how far each background row puts each lead of a typical row from its mean."""
        middle = np.argsort(self.output.of(self.reference))[[len(self.reference) // 2]]
        game = self.game(self.reference.select(middle))
        leads = game.against_all(0, masks) - game.against_all(0, ~masks)
        return np.asarray(np.nan_to_num(leads - leads.mean(axis=0)))

    def _leads(self, query: Query, masks: Bools, drawn: Ints, luck: Floats) -> Floats:
        """Score subsets less their complements. One background row, less its luck, is enough."""
        own = masks[drawn.ravel(), None]
        other = self.rng.integers(len(self.reference), size=len(own))
        members = np.concatenate([~own, own], axis=1)
        scores = self.game(query).masked(np.arange(len(own)) // _MASKS, other, members)
        leads = np.diff(scores)[:, 0] - luck[other, drawn.ravel()]
        return leads.reshape(drawn.shape) / self.spread


class CoRTX(_OfShapley):
    """A network that learns to give Shapley values from few examples of them.

    It learns by contrast which rows are alike to the model, and then from the Shapley values of a
    quarter of them.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        rows: How many examples to learn from. Too few training rows are made up by mixes of them.
        steps: How many times the network is updated.
        device: The torch device to train on.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.CoRTX(rows=100, steps=5)  # real problems need far more
        >>> method.fit(problem).explain(denied).values.shape
        (2, 3)
    """

    def learn(self, examples: Query, points: Floats) -> Layers:
        encoder = self._encoder(examples, points)
        some = examples.select(slice(max(int(_LABELLED * len(examples)), 1)))
        engine = Engine(self.reference, budget=1, seed=self.seed, sampling="antithetic")
        totals = self.totals(some)
        parts = (some.select(part) for part in slices(len(some), BATCH))
        labels = np.vstack([engine(part, self.everyone(part))[0] for part in parts]) / self.spread

        def loss(networks: Mapping[str, Layers], row: Ints) -> Any:
            outputs = run(networks["explainer"], tensor(points[row]))
            values = self.efficient(outputs, tensor(totals[row]), tensor(self.read))
            return _relative(values, values, labels[row])

        start = {"explainer": [*encoder, self.new(self.width)[-1]]}
        return self.trained(start, loss, np.isfinite(labels).all(axis=1))["explainer"]

    def _encoder(self, examples: Query, points: Floats) -> Layers:
        parts = slices(len(examples), BATCH)
        twins = np.vstack([self._positives(examples.select(part)) for part in parts])

        def loss(networks: Mapping[str, Layers], row: Ints) -> Any:
            codes = (run(networks["encoder"], tensor(side[row])) for side in (points, twins))
            own, other = (code / (code.norm(dim=1, keepdim=True) + 1e-9) for code in codes)
            return -(own @ other.T / _TEMPERATURE).log_softmax(1).diag().mean()

        start = {"encoder": self.new(WIDE // 4)}
        return self.trained(start, loss, np.ones(len(points), bool), share=0.1)["encoder"][:-1]

    def _positives(self, query: Query) -> Floats:
        """Of several half-masked copies of each row, take the one that scores most like it."""
        row = np.arange(len(query))
        masks = self.rng.random((_COPIES, self.width)) < 0.5
        other = self.rng.integers(len(self.reference), size=len(query))
        miss = abs(
            self.game(query).masked(row, other, masks[None]) - self.output.of(query)[:, None]
        )
        kept = masks[np.nan_to_num(miss, nan=np.inf).argmin(axis=1)]
        own = query.origin[:, : self.width]
        theirs = self.reference.origin[other, : self.width]
        return self.points(np.where(kept, own, theirs))


def _relative(guesses: Any, values: Any, targets: Any) -> Any:
    """The squared error, with rows weighted down whose large values would swamp the others."""
    weights = 1 / (0.1 + (values.detach() ** 2).sum(1, keepdim=True))
    return (weights * (guesses - tensor(targets)) ** 2).mean()
