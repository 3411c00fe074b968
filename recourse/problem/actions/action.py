"""How users state an action. `Problem` checks it, so that an error can name the action."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ..features import Numeric


@dataclass(frozen=True)
class Action:
    """Something that a person can do, which may take time and may fail.

    Every formula reads the row as it is before the action. One that reads a missing or special
    cell leaves its column as it is, and a condition that reads one is false.

    Args:
        sets: The new value of each column or `state` that changes when the action works. That is
            a formula, a number or one of the column's levels.
        cost: A number or a formula. It is paid whether or not the action works. The default is 1.
        amount: The `bounds` and `step` of an amount to choose, which formulas read as `x`.
        requires: A condition without which the action cannot be taken.
        chance: The probability that the action works, as a number or a formula.
        otherwise: What changes when it does not work. By default, nothing does.
        times: How often it may be tried. With None, there is no limit.
        months: How long it takes, as a number or a formula.
        text: The advice, in which `{x}` stands for the amount. By default, the name is used.

    Example:
        >>> actions = {
        ...     "save": rc.Action(sets={"cash": "cash + 2"}, months=1, times=None),
        ...     "repay": rc.Action(
        ...         sets={"debt": "debt - x", "cash": "cash - x"},
        ...         amount=rc.Numeric(bounds=(1, 10), step=1),
        ...         requires="x <= cash",
        ...         cost="x / 10",
        ...         text="Pay off {x} of your debt",
        ...     ),
        ... }
        >>> saving = rc.Problem(model, data, target=target, actions=actions, state={"cash": 0})
        >>> rc.explain(saving, denied.loc[["Bob"]]).steps["text"].tolist()
        ['Save', 'Save', 'Pay off 3 of your debt']
    """

    sets: Mapping[Any, Any]
    _: KW_ONLY
    cost: float | str | None = None
    amount: Numeric | None = None
    requires: str | None = None
    chance: float | str = 1.0
    otherwise: Mapping[Any, Any] | None = None
    times: int | None = 1
    months: float | str = 0.0
    text: str | None = None
