"""Refuse wrong actions and observers, for the environments and for `Policy`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import SettingError, suggest

_ROUNDING = 1e-6  # float32 arithmetic can land this far past the end of a range


def observer_class[Kind](given: Any, base: type[Kind]) -> type[Kind]:
    """Return the observer that was given, or else `base`, which it must subclass."""
    if given is None:
        return base
    if not (isinstance(given, type) and issubclass(given, base)):
        raise SettingError(
            f"observer must be a subclass of {base.__name__} for this problem, not {given!r}."
        )
    return given


def as_numbers(actions: Any) -> NDArray[Any]:
    """Return actions as an array, or refuse what is no array of real numbers."""
    try:
        numbers = np.asarray(actions)
    except ValueError:  # parts of unequal length
        numbers = np.array(None)
    if numbers.dtype.kind not in "biuf":
        raise SettingError(f"An action must be given in numbers, not as {actions!r:.60}.")
    return numbers


def one_for_each(actions: Any, count: int) -> NDArray[Any]:
    """Return a number for each of `count` episodes, given as a vector or a column."""
    numbers = np.atleast_1d(as_numbers(actions))
    if numbers.shape not in ((count,), (count, 1)):
        raise SettingError(
            f"Give one action for each episode: the shape {(count,)}, not {numbers.shape}."
        )
    return numbers.reshape(count)


def check_choices(choices: NDArray[Any], size: int) -> None:
    """Refuse any choice that is not the number of one of `size` actions."""
    known = np.isin(choices, np.arange(size))
    if not known.all():
        raise SettingError(
            f"An action must be a whole number from 0 to {size - 1}, not {choices[~known][0]}."
        )


def check_amounts(amounts: NDArray[Any], what: str = "An action's amount") -> None:
    """Refuse any number that does not lie from -1 to 1."""
    inside = np.abs(amounts) <= 1 + _ROUNDING
    if not inside.all():
        raise SettingError(
            f"{what} must be a number from -1 to 1, not {amounts[~inside][0]}. "
            "Clip or squash the policy's output."
        )


def check_no_other_settings(unknown: dict[str, Any]) -> None:
    if "autoreset_mode" in unknown:
        raise SettingError(
            "A single environment has no autoreset_mode. With vectorization_mode, give it as in "
            'vector_kwargs={"autoreset_mode": ...}.'
        )
    if unknown:
        name = next(iter(unknown))
        known = ("actions", "reward", "freeze_rate", "illegal_penalty", "observer")
        raise SettingError(f"The environment has no setting {name!r}. {suggest(name, known)}")
