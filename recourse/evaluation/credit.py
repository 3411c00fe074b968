"""Which pass found each answer, and whether that is the method's own work."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..plans import passes
from ..plans.plans import Plans


@dataclass
class Credit:
    """For each applicant, about their first answer."""

    found_by: NDArray[np.object_]  # empty if there is no answer, or the method does not say
    own: NDArray[np.float64]  # 1 if the method needed no help, 0 if it did, NaN if unknown

    @classmethod
    def unknown(cls, count: int) -> Credit:
        return cls(np.full(count, "", object), np.full(count, np.nan))

    @classmethod
    def of(cls, plans: Plans, row: NDArray[np.intp], line: NDArray[np.intp], count: int) -> Credit:
        """Credit the applicants at `row`. Each answer is a `line` of `all_counterfactuals`."""
        summary = plans.summary.iloc[plans.positions[line]]
        found_by = summary["found_by"].astype(str)
        first_pass = found_by.str.removesuffix(passes.REVISED)
        # A solver that proves its start's plan the cheapest has itself searched all the others.
        proved = (first_pass == passes.START) & (summary["status"] == "optimal")
        own = ~first_pass.isin(passes.HELPERS) | proved
        credit = cls(np.full(count, "", object), np.zeros(count))
        credit.found_by[row] = found_by
        credit.own[row] = own
        if (first_pass == passes.GUIDED_BEAM).any():  # only a run of the policy alone can tell
            credit.own[:] = np.nan
        return credit
