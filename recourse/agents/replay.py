"""Prioritised experience replay (Schaul et al., 2016)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..arrays import Batch

_SHARPNESS = 0.6  # 0 would draw evenly, and 1 in proportion to the error


@dataclass
class Transitions(Batch):
    observations: Tensor
    masks: Tensor
    feature: Tensor
    nudges: Tensor  # for every feature, though only one was acted on
    reward: Tensor
    following: Tensor
    following_masks: Tensor  # all False where the episode ended


class Replay:
    """Holds the latest `capacity` transitions, and draws those with large errors more often."""

    def __init__(self, capacity: int) -> None:
        self._priority = torch.zeros(capacity)
        self._added = 0
        self._held: Transitions

    def add(self, new: Transitions) -> None:
        capacity = len(self._priority)
        if not self._added:
            empty = (t.new_empty((capacity, *t.shape[1:])) for t in vars(new).values())
            self._held = Transitions(*empty)
        place = (self._added + torch.arange(len(new))) % capacity
        self._held[place] = new
        self._priority[place] = self._priority.max() if self._added else 1.0
        self._added += len(new)

    def draw(self, count: int, correction: float) -> tuple[Tensor, Transitions, Tensor]:
        """Return places, transitions, and weights that undo a share `correction` of the bias."""
        passed = self._priority[: self._added].cumsum(0, dtype=torch.float64)
        points = (torch.arange(count) + torch.rand(count, dtype=torch.float64)) / count
        place = torch.searchsorted(passed, points * passed[-1])
        weights = self._priority[place] ** -correction
        return place, self._held[place], weights / weights.mean()

    def update(self, place: Tensor, errors: Tensor) -> None:
        self._priority[place] = (errors.abs() + 0.01) ** _SHARPNESS
