"""Refuse an output that cannot be written, or would replace an input, before any work is done."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import FileError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {path.resolve(): "an input" for path in inputs if path is not None}
    for path in filter(None, outputs):
        target = path.resolve()
        for other, role in taken.items():
            if target == other or other in target.parents or _same_file(target, other):
                raise FileError(
                    f"Cannot write {path}: it is {role}, or inside one. Choose another name."
                )
        if not target.parent.is_dir():
            raise FileError(f"Cannot write {path}: there is no folder {path.parent}.")
        if not os.access(target.parent, os.W_OK):
            raise FileError(f"Cannot write {path}: permission denied.")
        taken[target] = "another output"


def _same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def check_empty(folder: Path) -> None:
    """Old notices among new ones could be sent by mistake."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileError(f"{folder} must be a new or empty folder. Move it, or choose another name.")


def by_suffix(path: Path, choices: dict[str, str]) -> str:
    if path.suffix.lower() not in choices:
        raise FileError(f"{path} must end in one of {', '.join(choices)}.")
    return choices[path.suffix.lower()]
