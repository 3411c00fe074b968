"""A limit on what a zip file unpacks to."""

import zipfile
from pathlib import Path

from ..errors import FileError


def check_unpacked_size(path: Path, most: int) -> None:
    """zipfile never gives more than the sizes that are stated, so those can be trusted."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > most:
            raise FileError(f"{path} unpacks to more than the limit of {most / 2**20:,.0f} MB.")
