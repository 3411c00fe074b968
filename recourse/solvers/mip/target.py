"""The target as constraints on the margins."""

import numpy as np
from scipy.special import logsumexp, softmax

from ...arrays import Floats
from ..criterion import MarginTarget
from .program import IntegerProgram, Linear, extent, total, value_of

_CLEAR = 1e-6  # a margin that the solver's tolerance cannot swallow


class TargetEncoder:
    """Every condition must hold by `slack`: 0, or a variable to be maximised.

    A bound on a softmax is not linear. It starts relaxed, and `refine` closes in on it.
    """

    def __init__(
        self,
        program: IntegerProgram,
        margins: list[Linear],
        criterion: MarginTarget,
        best_effort: bool,
    ) -> None:
        self.program = program
        self.criterion = criterion
        self._best_effort = best_effort
        self._sides = [total(zip(margins, weights, strict=True)) for weights in criterion.weights]
        far = 2 * sum(max(map(abs, extent(term))) for term in self._sides or margins) + 10
        ends = [*np.abs(criterion.floors), abs(criterion.low), abs(criterion.high)]
        far += max((end for end in ends if end < 1e12), default=0.0)
        self.slack = program.variable(-2 * far, 0.0) if best_effort else 0.0
        self._low = min(criterion.low, far)
        self._high = max(criterion.high, -far)
        for side, floor in zip(self._sides, criterion.floors, strict=True):
            program.at_most(total([(min(floor, far), 1.0), (self.slack, 1.0)]), side)
        # Each rival's margin less the label's: the log-odds are minus their log-sum-exp.
        self._leads = [
            total([(margin, 1.0), (margins[criterion.label], -1.0)])
            for k, margin in enumerate(margins)
            if criterion.label not in (-1, k)
        ]
        if self._leads and np.isfinite(self._low):
            for shares in np.eye(len(self._leads)):
                self._add_tangent(shares)

    def refine(self, true_margins: Floats) -> bool:
        """Cut off the solution if it misses the target after all, and say whether it did."""
        criterion = self.criterion
        if self._leads and self._refine_softmax():
            return True
        if self._best_effort:
            return False
        missed = np.flatnonzero(criterion.weights @ true_margins < criterion.floors)
        for k in missed:  # by less than the solver's tolerance, as at a tie that loses
            self.program.at_most(criterion.floors[k] + _CLEAR, self._sides[k])
        if self._leads:
            odds = -logsumexp(
                np.delete(true_margins, criterion.label) - true_margins[criterion.label]
            )
            if not criterion.low <= odds <= criterion.high:
                self._low += _CLEAR * (odds < criterion.low)
                self._high -= _CLEAR * (odds > criterion.high)
                return self._refine_softmax()
        return bool(len(missed))

    def _refine_softmax(self) -> bool:
        leads = np.array([value_of(lead) for lead in self._leads])
        slack = value_of(self.slack)
        odds = -logsumexp(leads)
        if odds < self._low + slack - _CLEAR / 10:
            self._add_tangent(softmax(leads))
        elif odds > self._high - slack + _CLEAR / 10:
            self._add_corner(leads + odds)
        else:
            return False
        return True

    def _add_tangent(self, shares: Floats) -> None:
        entropy = -float(np.sum(shares[shares > 0] * np.log(shares[shares > 0])))
        plane = total([*zip(self._leads, shares, strict=True), (entropy, 1.0), (self.slack, 1.0)])
        self.program.at_most(plane, -self._low)

    def _add_corner(self, log_shares: Floats) -> None:
        """If the rivals together reach a total, one of them reaches its share of that total."""
        flags = self.program.one_of(len(self._leads), ordered=False)
        for flag, lead, log_share in zip(flags, self._leads, log_shares, strict=True):
            level = total([(log_share - self._high, 1.0), (self.slack, 1.0)])
            self.program.at_most_if(flag, level, lead)
