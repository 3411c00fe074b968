"""A problem as plain values, with no model and no rows. This is what a saved agent stores."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from ..errors import FileError
from ..models.columns import Column, Name
from ..models.model import Container, Form
from .actions.reading import ActionSpec
from .arguments import Effects
from .domains import Domain
from .outliers import OutlierForest
from .profile import Profile
from .resolve import Feature
from .target import Target


@dataclass(frozen=True)
class ProblemSpec:
    """What `build_spec` makes of a problem's arguments, with nothing left to infer."""

    columns: tuple[Column, ...]  # the model's inputs come first
    n_inputs: int
    data_columns: tuple[Name, ...]  # every column of the data, to name those of an array
    profiles: tuple[Profile, ...]
    features: tuple[Feature, ...]
    target: Target
    rules: tuple[str, ...]
    derived: tuple[tuple[Name, str], ...]
    effects: Effects
    protected: tuple[Name, ...]
    max_changes: int | None
    change_cost: float
    cost: str  # "function" if the problem has a `cost_function`
    container: Container
    form: Form
    classes: tuple[Any, ...] | None
    no_copy: str | None  # why the model is a black box, if it is
    outliers: OutlierForest | None = None
    domains: tuple[Domain, ...] = ()  # for each of `columns`
    stopping: tuple[Name, ...] = ()  # the columns that effects move only as far as their limits
    skips_unchecked_rules: bool = False  # as records of format 1 were decided
    actions: tuple[ActionSpec, ...] = ()
    horizon: int | None = None  # given if there are actions
    failure_cost: float | None = None  # only if the user gave it
    causes: tuple[tuple[Name, str], ...] = ()  # each with its equation, given or fitted

    def to_plain(self) -> dict[str, Any]:
        return dict(_storable(asdict(self)))

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> ProblemSpec:
        fields = _restored(stored)
        kinds = {
            "columns": Column,
            "profiles": Profile,
            "features": Feature,
            "domains": Domain,
            "actions": ActionSpec,
        }
        for name, kind in kinds.items():
            fields[name] = tuple(kind(**item) for item in fields.get(name, ()))
        fields["outliers"] = fields.get("outliers") and OutlierForest(**fields["outliers"])
        return cls(**{**fields, "target": Target(**fields["target"])})


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_storable(item) for item in value]
    if isinstance(value, pd.Interval):  # the levels that pandas.cut makes
        return {"interval": [str(value.left), str(value.right), value.closed]}
    if value is None or isinstance(value, str | int | float):
        return value
    raise FileError(
        f"Levels and names of the type {type(value).__name__} cannot be saved. "
        "Convert them to text or numbers."
    )


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_restored(item) for item in value)
    if not isinstance(value, dict):
        return value
    if "interval" in value:
        left, right, closed = value["interval"]
        return pd.Interval(*pd.to_numeric([left, right]).tolist(), closed)
    return {key: _restored(item) for key, item in value.items()}
