"""`CGAN`: a conditional generator of plans, after MCS (Yang et al., 2021)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats
from ..density.autoencoder import HIDDEN, Autoencoder, Layers, fresh, run, tensor, train
from ..density.tabular import Points, Tabular
from ..tensors import AnyArray, namespace
from .generative import Generative
from .training_data import BATCH, TrainingData, amount_flags, as_shares, distances

if TYPE_CHECKING:
    from torch import Tensor

_NOISE = 4
_DRAFTS = 6
_WINDOWS = 10
_STAYING = 2.0  # added to the logit of the level that an applicant has
_MARGIN = 0.15  # past the target, to aim at
_VALIDITY = 8.0  # this and the next weigh the loss, beside a weight of 1 on the cost
_REALISM = 0.3
_FREEZE_RATE = 0.15


class CGAN(Generative):
    """A generative adversarial network that drafts whole plans in one pass.

    It turns an applicant and noise into changes that are cheap, that succeed, and that a second
    network cannot tell from an approved row.

    Args:
        seed: The same seed gives the same networks.
        steps: How many times the networks are updated in training.
        tighten: Whether to drop and shorten changes until none can be.
        fallback: Whether applicants for whom no draft works get the search of `Greedy`.
        max_calls: The most rows that the model scores for an applicant's plan.
        device: The torch device to train on.

    Example:
        >>> method = rc.CGAN(steps=5).fit(problem)  # real problems need more
        >>> method.explain(denied).summary["status"].tolist()
        ['found', 'found']
    """

    kind = "cgan"

    def train(self, examples: TrainingData) -> dict[str, Layers]:
        rng = examples.rng
        points = examples.points
        game = _Contest(examples)
        width = points.own.shape[1]
        fixed = points.fixed.shape[1]
        first = {
            "encoder": fresh(rng, [3 * width + fixed + points.following.shape[1], HIDDEN, HIDDEN]),
            "decoder": fresh(rng, [HIDDEN + _NOISE, HIDDEN, width], last=0.1),
            "critic": fresh(rng, [width + fixed, HIDDEN, 1]),
            "stand-in": examples.stand_in(),
        }
        losses = {("encoder", "decoder"): game.generator_loss, ("critic",): game.critic_loss}
        trained = train(first, losses, self.steps, 2e-3, self.device)
        return {name: trained[name] for name in ("encoder", "decoder")}

    def drafts(
        self, networks: Mapping[str, Layers], tabular: Tabular, points: Points[Floats]
    ) -> Floats:
        """All applicants get the same noise, so that a plan does not depend on its batch."""
        coder = Autoencoder.of(networks)
        codes = _codes(coder, points)
        draws = np.random.default_rng(self.seed).normal(size=(_DRAFTS, _NOISE))
        outputs = (coder.decode(codes, np.tile(draw, (len(codes), 1))) for draw in draws)
        return np.array([_entries(tabular, points, own) - points.own for own in outputs])


def _codes[A: (AnyArray, Tensor)](coder: Autoencoder, points: Points[A]) -> A:
    xp = namespace(points.own)
    headroom = xp.tanh(points.own - points.low), xp.tanh(points.high - points.own)
    return coder.encode(xp.clip(points.own, -8.0, 8.0), *headroom, points.fixed, points.following)


def _entries[A: (AnyArray, Tensor)](tabular: Tabular, points: Points[A], outputs: A) -> A:
    """Read outputs as shifts of amounts within their limits, and as logits of allowed levels."""
    amount = amount_flags(tabular, outputs)
    xp = namespace(outputs)
    allowed = xp.where(amount, 1.0, points.high)
    shares = as_shares(tabular, outputs + _STAYING * points.own, allowed)
    return xp.where(
        amount, xp.minimum(xp.maximum(points.own + outputs, points.low), points.high), shares
    )


class _Contest:
    def __init__(self, examples: TrainingData) -> None:
        self._examples = examples
        self._chances = _umbrella(examples)

    def generator_loss(self, networks: Mapping[str, Layers]) -> Any:
        import torch

        examples = self._examples
        rng = self._examples.rng
        tabular = self._examples.tabular
        points = self._with_frozen(
            examples.batch(rng.choice(examples.denied, BATCH, p=self._chances))
        )
        coder = Autoencoder.of(networks)
        amount = amount_flags(tabular, points.own)
        outputs = coder.decode(_codes(coder, points), tensor(rng.normal(size=(BATCH, _NOISE))))
        entries = _entries(
            tabular, points, outputs + ~amount * tensor(rng.gumbel(size=outputs.shape))
        )
        beyond = amount * (points.own + outputs - entries.detach())
        entries = entries + amount * 0.2 * (outputs - outputs.detach())  # a slope even at a limit
        moved = abs(entries - points.own)
        each = moved * points.price + examples.change_cost * torch.tanh(5 * moved)
        cost = torch.where(amount, each, entries * points.price).sum(1)
        short = torch.relu(distances(networks["stand-in"], points, entries) + _MARGIN)
        self._fakes = torch.cat([entries, points.fixed], 1)
        unreal = torch.nn.functional.softplus(-run(networks["critic"], self._fakes))[:, 0]
        return (
            cost
            + _VALIDITY * short
            + _REALISM * unreal
            + 0.1 * (beyond.square() * (beyond.abs() > 1e-4)).sum(1)
        ).mean()

    def critic_loss(self, networks: Mapping[str, Layers]) -> Any:
        import torch

        real = self._examples.batch(self._examples.rng.choice(self._examples.approved, BATCH))
        rows = torch.cat([torch.cat([real.own, real.fixed], 1), self._fakes.detach()])
        # Noise keeps it from telling them apart by soft levels or whole numbers alone.
        rows = rows + tensor(self._examples.rng.normal(0, 0.2, rows.shape))
        scores = run(networks["critic"], rows)[:, 0]
        return torch.nn.functional.softplus(torch.cat([-scores[:BATCH], scores[BATCH:]])).mean()

    def _with_frozen(self, points: Points[Tensor]) -> Points[Tensor]:
        """Freeze some features at random, so that `freeze` and further plans work later."""
        rng = self._examples.rng
        tabular = self._examples.tabular
        chance = _FREEZE_RATE * rng.integers(2, size=(BATCH, 1))
        frozen = (
            tensor((rng.random((BATCH, tabular.members.shape[1])) < chance)[:, tabular.feature]) > 0
        )
        xp = namespace(points.own)
        has = points.own.abs().sum(1, keepdim=True) > 0
        return replace(
            points,
            **{n: xp.where(frozen & has, points.own, getattr(points, n)) for n in ("low", "high")},
        )


def _umbrella(examples: TrainingData) -> Floats:
    """Weigh up rare applicants: the emptier their window of oddness or of gap, the more."""
    points = examples.points[examples.denied]
    weights = np.ones(len(examples.denied))
    entries = np.hstack([points.own, points.fixed])
    for measure in (
        abs(entries - entries.mean(axis=0)).mean(axis=1),
        examples.gap[examples.denied],
    ):
        window = np.digitize(measure, np.linspace(measure.min(), measure.max(), _WINDOWS + 1)[1:-1])
        weights *= np.bincount(window)[window] ** -0.25
    return weights / weights.sum()
