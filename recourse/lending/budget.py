"""A limit on the rows that a black box scores for reasons and ranges."""

from dataclasses import dataclass

from ..errors import SettingError, require_count
from ..plans.method import Method
from ..search.methods import SearchMethod
from ..search.stand_in.stand_in import StandIn


@dataclass(frozen=True)
class Budget:
    """The most rows for one applicant's reasons, or one plan's ranges, and the stand-in."""

    max_calls: int
    stand_in: StandIn

    @classmethod
    def of(cls, method: Method, max_calls: int | None) -> Budget | None:
        """Return None if there is no limit, or if an exact copy does the work."""
        if max_calls is None:
            return None
        max_calls = require_count("max_calls", max_calls)
        if method.problem.copy is not None:
            return None
        if not isinstance(method, SearchMethod) or method.stand_in_ is None:
            raise SettingError(
                "A max_calls for reasons and ranges needs a stand-in for the model. "
                "Use a PPO or PDQN agent (--agent, on the command line) or Greedy(stand_in=True), "
                "or drop that max_calls."
            )
        return cls(max_calls, method.stand_in_)
