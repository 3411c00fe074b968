"""What `recourse explain` makes of one block of applicants."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field

import pandas as pd

from ..lending.desk import Decisions, Desk
from ..lending.notices import Letterhead
from ..plans.view import amount
from ..problem.problem import Problem
from .checkpoint import DONE
from .tables.applicants import Applicants
from .tables.writing import Format, TextFormat, to_json_lines

_SHOWN = 3  # invalid rows


@dataclass
class RunSummary:
    """What the user is told at the end."""

    statuses: dict[str, int] = field(default_factory=dict)
    invalid: list[str] = field(default_factory=list)
    notices: int = 0

    @classmethod
    def of(cls, table: pd.DataFrame) -> RunSummary:
        """Count a table's statuses, and quote its first invalid rows."""
        invalid = table["message"][table["status"] == "invalid"].head(_SHOWN)
        examples = [f"Row {label} is invalid: {message}" for label, message in invalid.items()]
        return cls(dict(Counter(table["status"].tolist())), examples)

    def add(self, other: RunSummary) -> None:
        self.statuses = dict(Counter(self.statuses) + Counter(other.statuses))
        self.invalid = (self.invalid + other.invalid)[:_SHOWN]
        self.notices += other.notices

    def lines(self) -> list[str]:
        counts = [f"{n:,} {s.replace('_', ' ')}" for s, n in Counter(self.statuses).most_common()]
        total = sum(self.statuses.values())
        return [
            f"{total:,} row{'s' * (total != 1)}: {', '.join(counts) or 'nothing to do'}.",
            *self.invalid,
        ]


def reading_remarks(applicants: Applicants) -> list[str]:
    """Count the rows with notes, for a command that reports on groups and quotes nobody's cells."""
    if not applicants.notes:
        return []
    return [
        f"Rows with odd cells, such as percentages: {len(applicants.notes):,}. "
        "recourse explain says in each one's message how it was read."
    ]


def state_remarks(problem: Problem, applicants: Applicants) -> list[str]:
    """Name each state that a file lacks, since its column may only be spelled otherwise."""
    return [
        f"The applicants have no column {name!r}, so it is {amount(default, 15)} for everyone."
        for name, default in problem.schema.defaults.items()
        if name not in applicants.rows
    ]


@dataclass(frozen=True)
class BlockProcessor:
    desk: Desk
    n_plans: int
    freeze: list[str]
    table: Format
    records: TextFormat | None
    letterhead: Letterhead | None
    model_sha256: str | None

    def __call__(self, applicants: Applicants, first: bool) -> dict[str, bytes]:
        rows = applicants.rows
        decisions = self.desk.decide(rows, self.n_plans, self.freeze, faults=applicants.faults)
        _add_notes(decisions, applicants.notes)
        table = decisions.table.astype({"n_changes": "Int64"})
        label = "id" if rows.index.name in table.columns else rows.index.name
        parts = {"table": self.table.part(table.rename_axis(label).reset_index(), first)}
        tally = RunSummary.of(table)
        if self.records is not None:
            parts["records"] = self.records.packed(
                to_json_lines(decisions.records(self.model_sha256))
            )
        if self.letterhead is not None:
            notices = decisions.notices(self.letterhead)
            lines = [(applicants.first + n.row, str(n.id), n.text, n.html) for n in notices]
            parts["notices"] = json.dumps(lines).encode()
            tally.notices = len(notices)
        return parts | {DONE: json.dumps(asdict(tally)).encode()}


def _add_notes(decisions: Decisions, notes: dict[int, str]) -> None:
    """Add the reader's notes to the summary, from which the table and the records take messages."""
    if not notes:
        return
    summary = decisions.plans.summary
    messages = summary["message"].tolist()
    for row, note in notes.items():
        messages[row] = f"{messages[row]} {note}".strip()
    summary["message"] = messages
