"""How P-DQN's networks are read, for torch in training and NumPy in answering.

The observation ends with each feature's merit and the amount that earns it. The amounts network
gives a *nudge* to that amount, on a scale that is fine near 0 and coarse far from it. The values
network gives each feature a curve over its own nudge, so that no value depends on another
feature's amount, which is the flaw of plain P-DQN that Bester et al. (2019) point out.
"""

from __future__ import annotations

from ..arrays import Array
from ..tensors import like, namespace

BUMPS = (
    -4.0,
    -3.0,
    -2.0,
    -1.0,
    0.0,
    1.0,
    2.0,
    3.0,
    4.0,
)  # where each curve has a height of its own
_FINE = 0.05  # the change of amount for a small nudge of 1


def amounts_from(observations: Array, nudges: Array) -> Array:
    xp = namespace(nudges)
    return xp.clip(observations[:, -nudges.shape[1] :] + _FINE * xp.sinh(nudges), -1.0, 1.0)


def nudges_for(observations: Array, amounts: Array) -> Array:
    return namespace(amounts).asinh((amounts - observations[:, -amounts.shape[1] :]) / _FINE)


def q_values(observations: Array, outputs: Array, nudges: Array) -> Array:
    """`outputs` are the values network's, in the order of `value_names`."""
    xp = namespace(nudges)
    count = nudges.shape[1]
    merits = observations[:, -2 * count : -count]
    curves = xp.reshape(outputs[:, 2 + count :], (-1, len(BUMPS), count))
    centres = xp.astype(like(BUMPS, nudges), nudges.dtype)[:, None]
    heights = xp.sum(curves * xp.exp(-0.5 * (nudges[:, None] - centres) ** 2), axis=1)
    return outputs[:, :1] + outputs[:, 1:2] * merits + outputs[:, 2 : 2 + count] + heights


def value_names(features: list[str]) -> list[str]:
    return ["value", "trust", *(f"{name} at {at}" for at in ("all", *BUMPS) for name in features)]
