"""The kinds of output, and how to tell an earlier one from somebody's own file."""

import csv
import json
import re
from collections.abc import Callable
from contextlib import closing
from enum import Enum
from pathlib import Path

import safetensors

from ..evaluation.formats import INTERVALS
from ..files import head

_PLAN_COLUMNS = {"status", "cost", "n_changes", "score_before", "score_after", "message", "plan"}
_OTHER_PLAN_COLUMN = re.compile(
    r"lower_bound|method|found_by|reason_(\d+|codes)|cannot_change|plan_\d+"
    r"|chance|chance_error|expected_cost|months|path_chance"
)
_COMPARISON = re.compile(
    r"<!doctype html>.{0,500}<title>Recourse methods compared</title>"
    r'|\{"heading": [^\n]*?"table": \[\{"method": '
    r"|method,[^\n]*\b(validity_low,validity_high|worst_tenth_low,worst_tenth_high)\b"
    rf"|(% [^\n]*\n%|[^\n]*) {re.escape(INTERVALS)}\n",  # LaTeX and Markdown
    re.DOTALL,
)
_AUDIT = re.compile(
    r"<!doctype html>.{0,500}<title>Recourse audit</title>"
    r'|\{"groups": \[.*?"gaps": \[.*?"influence": \[',
    re.DOTALL,
)


class Kind(Enum):
    """What an output holds. The value names it in messages."""

    PLANS = "a table of plans"
    NEXT_STEPS = "a table of next steps"
    RECORDS = "a file of records"
    NOTICES = "a folder of notices"
    AGENT = "a saved agent"
    COMPARISON = "a comparison"
    AUDIT = "an audit"
    PROBLEM = "a problem file"

    @property
    def private(self) -> bool:
        """Whether it holds applicants' data."""
        return self not in (Kind.AGENT, Kind.PROBLEM)

    def may_replace(self, path: Path) -> bool:
        """Say whether the file at `path` is empty, or an earlier output that can be made again."""
        if not head(path):
            return True
        if self not in _RECOGNISERS:
            return False
        try:
            return _RECOGNISERS[self](path)
        except Exception:  # each library has its own errors for a file that is not of its format
            return False


def _text(path: Path) -> str:
    return head(path).decode("utf-8-sig", "replace")


def _is_plans(path: Path) -> bool:
    """A table to which somebody has added a column is theirs."""
    names = _column_names(path)
    after_label = set(names[2:] if names[:2] == ["row", "id"] else names[1:])
    others = after_label - _PLAN_COLUMNS
    return after_label >= _PLAN_COLUMNS and all(map(_OTHER_PLAN_COLUMN.fullmatch, others))


def _is_next_steps(path: Path) -> bool:
    return _column_names(path)[1:] == ["status", "score", "action", "amount", "text", "message"]


def _column_names(path: Path) -> list[str]:
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        return list(pyarrow.parquet.read_schema(path).names)
    if path.suffix.lower() == ".xlsx":
        import openpyxl

        with closing(openpyxl.load_workbook(path, read_only=True)) as book:
            # With a second sheet, it is somebody's workbook.
            return list(next(book.active.values)) if book.sheetnames == ["plans"] else []
    line = _text(path).partition("\n")[0]
    if line.startswith("{"):
        return list(json.loads(line))
    return next(csv.reader([line], delimiter="\t" if "\tstatus\t" in line else ","))


def _is_agent(path: Path) -> bool:
    with safetensors.safe_open(path, "numpy") as file:
        return "recourse_format" in (file.metadata() or {})


def _is_comparison(path: Path) -> bool:
    return _COMPARISON.match(_text(path)) is not None


def _is_audit(path: Path) -> bool:
    return _AUDIT.match(_text(path)) is not None


_RECOGNISERS: dict[Kind, Callable[[Path], bool]] = {
    Kind.PLANS: _is_plans,
    Kind.NEXT_STEPS: _is_next_steps,
    Kind.AGENT: _is_agent,
    Kind.COMPARISON: _is_comparison,
    Kind.AUDIT: _is_audit,
}
