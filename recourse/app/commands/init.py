"""`recourse init`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...errors import FileError
from ...files import saved_as
from ...problem.target import Target
from ..outputs import check_outputs
from ..starter import starter
from ..statement import checked_keys
from .shared import tell


def run(keys: dict[str, Any], output: Path, allow_pickle: bool) -> None:
    if output.exists():
        raise FileError(
            f"{output} exists, and may hold your edits. Move it, or choose another with -o."
        )
    check_outputs([output], [])
    given = checked_keys({name: v for name, v in keys.items() if v is not None}, output)
    if target := given.target.model_dump(exclude_defaults=True):
        Target(**target)  # refuses a bad cut-off
    text, remarks = starter(given, output, allow_pickle)
    saved_as(output, text)
    tell([*remarks, f"Wrote {output}. Edit it: check [target], and switch on what may change."])
