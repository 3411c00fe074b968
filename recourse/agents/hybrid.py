"""How P-DQN's networks are read, for torch in training and NumPy in answering.

The observation ends with each feature's best gain per cost, and the amount that earns it. The
amounts network gives a *nudge* to that amount, on a scale that is fine near 0 and coarse far from
it. The values network gives each feature a curve over its own nudge, so that no value depends on
another feature's amount, which is the flaw of plain P-DQN that Bester et al. (2019) point out.
"""

from typing import TYPE_CHECKING

from ..tensors import AnyArray, like, namespace

if TYPE_CHECKING:
    from torch import Tensor

BUMPS = tuple(map(float, range(-4, 5)))  # where each curve has a height of its own
_FINE = 0.05  # the change of amount for a small nudge of 1


def amounts_from[A: (AnyArray, Tensor)](observations: A, nudges: A) -> A:
    xp = namespace(nudges)
    return xp.clip(observations[:, -nudges.shape[1] :] + _FINE * xp.sinh(nudges), -1.0, 1.0)


def nudges_for[A: (AnyArray, Tensor)](observations: A, amounts: A) -> A:
    return namespace(amounts).asinh((amounts - observations[:, -amounts.shape[1] :]) / _FINE)


def q_values[A: (AnyArray, Tensor)](observations: A, outputs: A, nudges: A) -> A:
    """`outputs` are the values network's, in the order of `value_names`."""
    xp = namespace(nudges)
    count = nudges.shape[1]
    gain_per_cost = observations[:, -2 * count : -count]
    curves = xp.reshape(outputs[:, 2 + count :], (-1, len(BUMPS), count))
    centres = xp.astype(like(BUMPS, nudges), nudges.dtype)[:, None]
    heights = xp.sum(curves * xp.exp(-0.5 * (nudges[:, None] - centres) ** 2), axis=1)
    return outputs[:, :1] + outputs[:, 1:2] * gain_per_cost + outputs[:, 2 : 2 + count] + heights


def value_names(features: list[str]) -> list[str]:
    return ["value", "trust", *(f"{name} at {at}" for at in ("all", *BUMPS) for name in features)]
