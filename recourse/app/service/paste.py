"""One applicant, from text that was copied out of a spreadsheet or another program."""

import io
import json
from typing import Any

from ...errors import FileError
from ...plans.export import plain_value
from ...problem.problem import Problem
from ..tables import grids
from ..tables.applicants import ColumnParser
from ..tables.blocks import in_blocks, reading

_WHERE = "The text"


def pasted_applicant(problem: Problem, text: str) -> dict[str, Any]:
    column_parser = ColumnParser(problem, None, None)
    with reading(_WHERE):
        if text.lstrip().startswith("{"):
            grid = grids.json_lines(_WHERE, [json.dumps(json.loads(text))], column_parser.wanted)
        else:
            grid = grids.delimited(_WHERE, io.StringIO(text, newline=""), column_parser.wanted)
        block = next(in_blocks(_WHERE, grid, 2))
    if len(block.cells) != 1 or block.faults:
        raise FileError(block.faults.get(0, "Paste a header and exactly one applicant."))
    applicants = column_parser(block)
    if applicants.faults:
        raise FileError(applicants.faults[0])
    if applicants.notes:  # the answer has no message in which to say how a cell was read
        raise FileError(f"{applicants.notes[0]} Paste a plain number on that scale instead.")
    rows = applicants.rows
    names = [*column_parser.wanted.needed, *column_parser.state]
    return {name: plain_value(rows[name].iloc[0]) for name in names if name in rows}
