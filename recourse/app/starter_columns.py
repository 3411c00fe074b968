"""What `recourse init` says of the model's columns: limits, valid values and formulas."""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..models.columns import Column
from ..problem.domains import infer_domain
from ..problem.encoding import infer_column
from ..problem.profile import (
    default_bounds,
    few_values,
    robust_scale,
    round_step,
    suspected_codes,
    without_loners,
)
from ..problem.relations import Relation, find_relations
from ..problem.schema import column_values
from ..problem.undeclared import acyclic, numeric_cells, sample_of
from .model_and_data import ModelAndData


def column_facts(name: str, opened: ModelAndData) -> dict[str, Any]:
    """Return what the template needs to offer a column as a feature, and to show its values."""
    cells = opened.data[name]
    column = infer_column(name, cells, named=False)
    known = column_values(column, cells, {})
    known = known[np.isfinite(known)]
    is_nominal = column.kind == "level" or name in opened.encoded or cells.dtype.kind == "b"
    codes = [] if is_nominal or column.kind == "opaque" else suspected_codes(known)
    known = known[~np.isin(known, codes)]
    facts = {"name": name, "valid": _valid(column, known, bool(cells.isna().any()), is_nominal)}
    if column.kind == "opaque" or not len(known):
        return facts | {"kind": None}
    if is_nominal:
        levels = column.levels or sorted(cells.dropna().unique().tolist())
        return facts | {"kind": "ordinal" if column.ordered else "categorical", "levels": levels}
    values = few_values(known)
    usable = without_loners(known)
    return facts | {
        "kind": "numeric",
        "bounds": list(default_bounds(usable)),
        "step": round_step(usable),
        "only": values if set(np.diff(values)) - {1.0} else (),
        "scale": float(f"{robust_scale(usable):.3g}"),
        "special": [int(code) for code in codes],
    }


def _valid(column: Column, known: Floats, missing: bool, nominal: bool) -> dict[str, Any]:
    domain = infer_domain(column, known, missing=missing, nominal=nominal)
    shown: dict[str, Any] = {"low": domain.low, "high": domain.high}
    if column.kind != "number" or domain.levels is not None:
        levels = domain.levels or column.levels
        shown = {"new_levels": True} if domain.new_levels else {"levels": levels}
    return {key: value for key, value in shown.items() if value is not None} | {"missing": missing}


def made_columns(opened: ModelAndData, columns: list[dict[str, Any]]) -> list[Relation]:
    """Find the model's columns that are formulas of others. No formula leads back to itself."""
    special = {column["name"]: column.get("special", ()) for column in columns}
    names, cells = numeric_cells(sample_of(opened.data), special)
    likeliest = [ways[0] for ways in find_relations(names, cells, changing=names)]
    read = [relation for relation in likeliest if relation.column in opened.inputs]
    return list(acyclic(read, {}).values())
