"""`CSVAE`: a conditional-subspace VAE, after CRUDS (Downs et al., 2020), with the Fisher masks of
DiVE (Rodriguez et al., 2021).
"""

from collections.abc import Mapping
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

_FREE = 6  # latent numbers that say nothing of the score
_TIED = 2  # and those that follow it
_LATENT = _FREE + _TIED
_SPREAD = 0.3  # of the tied ones, around the row's lead over the target
_RECONSTRUCTION = 6.0
_DISGUISE = 4.0
_LEADS = (0.2, 0.7)  # past the target, to aim at
_MASKS = 4


class CSVAE(Generative):
    """A variational autoencoder that drafts whole plans in one pass.

    It encodes an applicant, moves the part of the code that follows the score, and decodes.

    Args:
        seed: The same seed gives the same networks.
        steps: How many times the networks are updated in training.
        tighten: Whether to drop and shorten changes until none can be.
        fallback: Whether applicants for whom no draft works get the search of `Greedy`.
        max_calls: The most rows that the model scores for an applicant's plan.
        device: The torch device to train on.

    Example:
        >>> method = rc.CSVAE(steps=5).fit(problem)  # real problems need more
        >>> method.explain(denied).summary["status"].tolist()
        ['found', 'found']
    """

    kind = "csvae"

    def train(self, examples: TrainingData) -> dict[str, Layers]:
        rng = examples.rng
        points = examples.points
        objective = _Losses(examples)
        width = points.own.shape[1]
        fixed = points.fixed.shape[1]
        first = {
            "encoder": fresh(rng, [width + fixed, HIDDEN, 2 * _LATENT], last=0.3),
            "decoder": fresh(rng, [_LATENT + fixed, HIDDEN, width]),
            "adversary": fresh(rng, [_FREE, HIDDEN // 2, 1]),
        }
        losses = {
            ("encoder", "decoder"): objective.coder_loss,
            ("adversary",): objective.adversary_loss,
        }
        trained = train(first, losses, self.steps, device=self.device)
        kept = {name: trained[name] for name in ("encoder", "decoder")} | {
            "stand-in": examples.stand_in()
        }
        return kept | {"masks": [(_fisher_masks(kept, examples), np.zeros(_LATENT))]}

    def drafts(
        self, networks: Mapping[str, Layers], tabular: Tabular, points: Points[Floats]
    ) -> Floats:
        """A draft is the difference of two decodings, so that what the code leaves out stays."""
        coder = Autoencoder.of(networks)
        codes = _means(coder, points)
        base = _decoded(coder, tabular, points, codes)
        tied = np.arange(_LATENT) >= _FREE
        short = np.maximum(distances(networks["stand-in"], points, points.own), 0)[:, None]
        offsets = [tied * (short + lead) for lead in _LEADS]
        slopes = _slopes(networks, tabular, points, codes)
        for mask in networks["masks"][0][0]:
            along = -slopes * mask
            size = np.linalg.norm(along, axis=1, keepdims=True) + 1e-9
            offsets.append(along / size * np.minimum((short + _LEADS[0]) / size, 4.0))
        return np.array([_decoded(coder, tabular, points, codes + o) - base for o in offsets])


def _means(coder: Autoencoder, points: Points[Floats]) -> Floats:
    return coder.encode(points.own.clip(-8, 8), points.fixed)[:, :_LATENT]


def _decoded[A: (AnyArray, Tensor)](
    coder: Autoencoder, tabular: Tabular, points: Points[A], codes: A
) -> A:
    outputs = coder.decode(codes, points.fixed)
    return namespace(outputs).where(
        amount_flags(tabular, outputs), outputs, as_shares(tabular, outputs)
    )


def _slopes(
    networks: Mapping[str, Layers], tabular: Tabular, points: Points[Floats], codes: Floats
) -> Floats:
    """Return how the distance to success changes along each latent number, within the limits."""
    coder = Autoencoder.of(networks)
    stand_in = networks["stand-in"]
    step = 0.3
    base = _decoded(coder, tabular, points, codes)

    def after(offset: Floats) -> Floats:
        entries = points.own + _decoded(coder, tabular, points, codes + offset) - base
        return distances(stand_in, points, entries.clip(points.low, points.high))

    return np.column_stack([after(unit) - after(-unit) for unit in step * np.eye(_LATENT)]) / (
        2 * step
    )


def _fisher_masks(networks: Mapping[str, Layers], examples: TrainingData) -> Floats:
    """Deal the latent numbers into sets, by how much the score depends on each.

    The sets do not overlap, so their offsets are at right angles, which is what DiVE's term for
    diversity asks for. The first mask keeps all.
    """
    points = examples.points[examples.denied[:1_000]]
    codes = _means(Autoencoder.of(networks), points)
    fisher = np.mean(_slopes(networks, examples.tabular, points, codes) ** 2, axis=0)
    chunks = np.array_split(np.argsort(-fisher), _MASKS)
    return np.array([np.ones(_LATENT), *(np.isin(np.arange(_LATENT), own) for own in chunks)])


class _Losses:
    def __init__(self, examples: TrainingData) -> None:
        self._examples = examples

    def coder_loss(self, networks: Mapping[str, Layers]) -> Any:
        import torch

        examples = self._examples
        rng = self._examples.rng
        coder = Autoencoder.of(networks)
        row = rng.integers(len(examples.gap), size=BATCH)
        points = examples.batch(row)
        lead = tensor(-examples.gap[row])
        mean, log_spread = coder.encode(points.own, points.fixed).split(_LATENT, 1)
        codes = mean + log_spread.exp() * tensor(rng.normal(size=mean.shape))
        decoded = _decoded(coder, examples.tabular, points, codes)
        amount = amount_flags(examples.tabular, mean)
        squared = torch.nn.functional.huber_loss(decoded, points.own, "none")
        error = torch.where(amount, squared, -points.own * (decoded.abs() + 1e-6).log() / 3).sum(1)
        tied = tensor(np.arange(_LATENT) >= _FREE)
        prior = tied * lead[:, None]
        spread = 1 + tied * (_SPREAD - 1)
        divergence = ((2 * log_spread).exp() + (mean - prior) ** 2) / (2 * spread**2) - log_spread
        # The free part should leave the adversary nothing better to say than the average.
        self._seen = codes[:, :_FREE].detach(), lead
        guess = run(networks["adversary"], codes[:, :_FREE])[:, 0]
        return (_RECONSTRUCTION * error + divergence.sum(1)).mean() + _DISGUISE * guess.var()

    def adversary_loss(self, networks: Mapping[str, Layers]) -> Any:
        free, lead = self._seen
        return ((run(networks["adversary"], free)[:, 0] - lead) ** 2).mean()
