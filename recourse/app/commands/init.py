"""`recourse init`."""

from pathlib import Path
from typing import Any

from ...files import write_atomically
from ...problem.target import Target
from ..output_kinds import Kind
from ..outputs import Output, claimed, publish
from ..problem_keys import checked_keys
from ..starter import starter
from .shared import tell


def run(keys: dict[str, Any], output: Path, allow_pickle: bool) -> None:
    problem_file = Output(output, Kind.PROBLEM)
    with claimed([problem_file], inputs=[Path(keys["data"])]):
        given = checked_keys({name: v for name, v in keys.items() if v is not None}, output)
        if target := given.target.model_dump(exclude_defaults=True):
            Target(**target)  # refuses a bad cut-off
        text, remarks = starter(given, output, allow_pickle)
        write_atomically(problem_file.draft, text.encode(), private=False)
        publish([problem_file])
    tell([*remarks, f"Wrote {output}. Edit it: check [target], and switch on what may change."])
