"""`recourse verify`."""

import json
from itertools import islice
from pathlib import Path
from typing import Any

import typer

from ...errors import FileError
from ...lending.verify import verify
from ...plans.view import printable
from ..tables.blocks import reading
from ..tables.text import open_text
from .shared import opened, tell

_BLOCK = 4_000  # records


def run(path: Path, records: Path, allow_pickle: bool) -> bool:
    """Print each record that fails, and say whether all hold."""
    if not records.is_file():
        raise FileError(f"There is no file {records}.")
    setup = opened(path, allow_pickle)
    count = 0
    failed = 0
    with reading(records), open_text(records) as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        while block := list(islice(lines, _BLOCK)):
            found = verify(setup.problem, [_parsed(line) for _, line in block], setup.model_sha256)
            for row, line in found[~found["ok"]].iterrows():
                label = "" if line["id"] is None else f" (ID {line['id']})"
                typer.echo(printable(f"Line {block[row][0]}{label}: {line['faults']}"))
            count += len(block)
            failed += int(sum(~found["ok"]))
    if not count:
        raise FileError(f"{records} holds no records.")
    tell([f"{count - failed:,} of {count:,} records hold."])
    return not failed


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError, RecursionError:
        return None  # reported as damaged, and the others are still checked
