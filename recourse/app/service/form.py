"""What the page needs to know of the problem. It holds no applicant's row."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from ...lending.desk import Desk
from ...plans.export import plain_value
from ...problem.profile import COMMON


class FormField(BaseModel):
    name: str
    label: str
    unit: str
    kind: Literal["number", "level", "opaque"]
    levels: list[Any]
    level_labels: list[str]
    may_change: bool
    example: Any
    default: float | None = Field(description="Of a state, which may be left out")


class FormFeature(BaseModel):
    name: str
    label: str


class Form(BaseModel):
    target: str
    fields: list[FormField]
    features: list[FormFeature]
    actions: list[FormFeature]


def describe(desk: Desk) -> Form:
    """The example is a synthetic row, and one that is denied if there is such a one."""
    problem = desk.problem
    words = desk.words
    gate = desk.problem.gate
    gaps = np.where(gate.on_probes.denied, gate.reading.bounds.gap(gate.on_probes.measure), np.inf)
    example = gate.probes[np.argsort(gaps)[np.isfinite(gaps).sum() // 3]]
    listed = {column for feature in problem.space.features for column in feature.columns}
    changing = listed | {column for action in problem.spec.actions for column in action.columns}
    fields = []
    for column, cell in zip(problem.schema.columns, example.tolist(), strict=True):
        levels = [plain_value(level) for level in column.levels]
        flag = column.kind == "number" and column.dtype.startswith("bool")
        shown = [False, True] if flag else levels if column.kind == "level" else []
        own = (shown or levels)[int(cell)] if shown or levels else cell
        if column.kind == "level" and column.name not in listed and problem.data is not None:
            counts = problem.data[column.name].value_counts()  # a rare level may name someone
            shown = [
                plain_value(level) for level in column.levels if counts.get(level, 0) >= COMMON
            ]
            own = own if own in shown else next(iter(shown), None)
        fields.append(
            FormField(
                name=str(column.name),
                label=words.label(column.name),
                unit=words.unit(column.name),
                kind=column.kind,
                levels=shown,
                level_labels=[words.level(column.name, level) for level in shown],
                may_change=column.name in changing,
                example=own if column.default is None else column.default,
                default=column.default,
            )
        )
    features = [FormFeature(name=str(n), label=words.label(n)) for n in problem.space.names]
    actions = [FormFeature(name=action.name, label=action.name) for action in problem.spec.actions]
    return Form(target=str(problem.target), fields=fields, features=features, actions=actions)
