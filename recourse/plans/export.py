"""Plans as records, CSV and JSON."""

import csv
import io
import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import is_number
from ..problem.schema import Schema, plain
from .view import instruction

Entry = dict[str, Any]
SUMMARY_COLUMNS = (
    "status", "cost", "n_changes", "score_before", "score_after", "lower_bound", "method",
    "found_by", "message",
)  # fmt: skip


def plan_records(
    steps: pd.DataFrame,
    amounts: Collection[Any],
    knock_ons: Mapping[tuple[int, int], list[Entry]],
    count: int,
) -> list[list[Entry]]:
    """Give each of `count` rows its plans, as records of plain values. Every export shows these."""
    records: list[list[Entry]] = [[] for _ in range(count)]
    names = steps.columns.tolist()
    for line in zip(*(steps[name].tolist() for name in names), strict=True):
        step = dict(zip(names, line, strict=True))
        row = step.pop("row")
        number = step.pop("plan")
        plans = records[row]
        if len(plans) < number:
            follows = [plain_record(change) for change in knock_ons.get((row, number), [])]
            plans.append({"cost": 0.0, "steps": [], "follows": follows})
        plans[-1]["cost"] += step["cost"]
        plans[-1]["steps"].append({**plain_record(step), "text": instruction(step, amounts)})
    return records


def entries(summary: pd.DataFrame, records: list[list[Entry]]) -> list[Entry]:
    """Make a record of plain values for each row, with its `plan_records` inside."""
    lines = summary.astype({"n_changes": "Int64"}).to_dict("records")
    return [
        {"row": row, **plain_record({"id": label, **line}), "plans": plans}
        for row, (label, line, plans) in enumerate(zip(summary.index, lines, records, strict=True))
    ]


def best_in_words(plans: list[Entry]) -> str:
    return "; ".join(step["text"] for plan in plans[:1] for step in plan["steps"])


def changes(plans: list[Entry]) -> str:
    """Return JSON with each plan's new values: by feature or, with actions, by column."""
    return to_json([dict(_new_values(plan["steps"])) for plan in plans])


def _new_values(steps: list[Entry]) -> Iterator[tuple[str, Any]]:
    for step in steps:
        if "changes" in step:
            yield from ((str(change["column"]), change["after"]) for change in step["changes"])
        else:
            yield str(step["feature"]), step["after"]


def plain_record(record: Mapping[str, Any]) -> Entry:
    return {key: plain_value(value) for key, value in record.items()}


def plain_value(value: Any) -> Any:
    if type(value) is str or (type(value) is float and math.isfinite(value)):
        return value  # most values end here, before the slower tests
    if isinstance(value, tuple):  # a label of a MultiIndex
        return [plain_value(part) for part in value]
    if pd.isna(value):
        return None
    kept = plain(value)
    return kept if isinstance(kept, str | bool) or is_number(kept) else str(value)


def from_plain(schema: Schema, rows: list[Entry]) -> pd.DataFrame:
    """Undo `plain_value` on applicants, whose keys are their columns' names as text."""
    columns = {}
    for column in schema.columns:
        cells = [row.get(str(column.name)) for row in rows]
        if column.kind == "number" and not any(isinstance(cell, str) for cell in cells):
            columns[column.name] = np.array(cells, float)
            continue
        levels = {plain_value(level): level for level in column.levels if column.kind == "level"}
        levels[None] = None if column.blank_is_none else np.nan
        columns[column.name] = pd.Series([levels.get(cell, cell) for cell in cells], dtype=object)
    return pd.DataFrame(columns)


def to_json(found: list[Entry]) -> str:
    return json.dumps(found, allow_nan=False, ensure_ascii=False)


def to_csv(found: list[Entry], figures: Iterable[str]) -> str:
    """`figures` are the columns of the summary."""
    columns = ("row", "id", *figures, "plan")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    for entry in found:
        line = {**entry, "plan": best_in_words(entry["plans"])}
        writer.writerow(escape_formula(line[name]) for name in columns)
    return text.getvalue()


def escape_formula(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky else cell
