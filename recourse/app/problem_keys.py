"""The keys of a problem file. What `Problem` takes is left for it to check."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..errors import FileError, ProblemError, suggest
from ..problem.arguments import listed
from .tables.text import LONGEST_LINE, open_text

FORMAT = 1


def _path(text: str) -> str:
    if re.search(r"[\x00-\x1f]", text):  # "data\train.csv" holds a tab
        raise ValueError("in a path, write / for \\.")
    return text


_Path = Annotated[str, AfterValidator(_path)]


def is_url(model: str) -> bool:
    return model.lower().startswith(("http://", "https://"))


def _levels(given: Any) -> Any:
    if given == "values":
        return given
    is_list = isinstance(given, list) and all(isinstance(v, str | int | float) for v in given)
    if not is_list or len(set(given)) < len(given):
        raise ValueError('list each level once, in the order of their codes, or write "values".')
    return given


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            check_keys(given, list(cls.model_fields))
        return given


def check_keys(given: dict[str, Any], known: list[str]) -> None:
    for name in given:
        if name not in known:
            hint = suggest(name, known)
            if name in ProblemFile.model_fields:
                hint = "It belongs above the first [table]."
            elif name in ("label", "unit"):
                hint = f"It belongs under [{name}s]."
            raise ValueError(f"unknown key {name!r}. {hint}")


class TargetTable(_Table):
    label: str | int | float | bool | None = None
    at_least: Any = None
    at_most: Any = None
    margin: Any = 0.0


class CodeTable(_Table):
    text: str
    columns: list[str] | str = []
    special: Any = ()
    missing: bool = False


class ReasonsTable(_Table):
    against: Literal["cut_off", "average"] = "cut_off"
    top: int = Field(default=4, ge=1)
    max_calls: int | None = Field(default=None, ge=1)
    codes: dict[str, CodeTable] = {}


class NoticeTable(_Table):
    lender: str = ""
    text_template: _Path | None = None
    html_template: _Path | None = None
    acknowledge_protected: list[str] | str = []


class RemoteTable(_Table):
    """Settings of `Remote`, which has the defaults."""

    token_env: Any = None
    batch_rows: Any = None
    timeout: Any = None
    retries: Any = None


class ProblemFile(_Table):
    format: int = FORMAT
    model: _Path
    remote: RemoteTable = RemoteTable()
    data: _Path
    id: str | None = None
    outcome: str | None = None
    scores: str | None = None
    scores_label: str | int | float | bool | None = None
    inputs: list[str] | None = None
    text: list[str] = []
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    categories: dict[str, Annotated[Any, AfterValidator(_levels)]] = {}
    missing: float | None = None
    base_points: float = 0.0
    special_bins: dict[str, list[Any]] = {}
    target: TargetTable = TargetTable()
    features: Any = {}
    actions: dict[str, dict[str, Any]] = {}
    state: dict[str, Any] = {}
    horizon: Any = None
    failure_cost: Any = None
    rules: list[str] | str = []
    derived: Any = None
    effects: Any = None
    causes: Any = None
    independent: list[str] | str = []
    valid: dict[str, dict[str, Any]] = {}
    protected: list[str] | str = []
    special: Any = None
    max_changes: Any = None
    change_cost: Any = 0.1
    cost: Any = "scale"
    outliers: Any = None
    exact_copy: bool = True
    labels: dict[str, str] = {}
    units: dict[str, str] = {}
    levels: dict[str, dict[str, str]] = {}
    reasons: ReasonsTable = ReasonsTable()
    notice: NoticeTable = NoticeTable()

    @property
    def scored_label(self) -> Any:
        """The label whose probability the column `scores` holds, or None for a plain output."""
        return self.target.label if self.scores_label is None else self.scores_label

    def declares_codes(self, column: str) -> bool:
        """Say whether the file states a column's special codes, if only that it has none."""
        return self.special is not None or self._own_codes(column) is not None

    def codes(self, column: str) -> list[Any]:
        """List the special codes of a column: those of all columns, and its own."""
        codes = [*listed("special", self.special), *listed("special", self._own_codes(column))]
        return [code for i, code in enumerate(codes) if code not in codes[:i]]

    def _own_codes(self, column: str) -> Any:
        table = self.features.get(column) if isinstance(self.features, dict) else None
        return table.get("special") if isinstance(table, dict) else None

    def files(self, path: Path) -> list[Path]:
        """List the problem file at `path`, and all that it names."""
        model = None if is_url(self.model) else self.model
        names = model, self.data, self.notice.text_template, self.notice.html_template
        return [path, *(path.parent / name for name in names if name)]


def read_text(path: Path) -> str:
    if not path.is_file():
        raise FileError(f"There is no file {path}.")
    try:
        with open_text(path, 8 * LONGEST_LINE) as file:
            return file.read().replace("\r\n", "\n").replace("\r", "\n")
    except (OSError, UnicodeError) as error:
        raise FileError(f"{path} cannot be read: {error}") from None


def read_keys(path: Path) -> ProblemFile:
    text = read_text(path)
    try:
        given = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise FileError(
            f"{path} is not valid TOML: {error}.{_toml_hint(text, str(error))}"
        ) from None
    if isinstance(given.get("format"), int) and given["format"] > FORMAT:
        raise FileError(
            f"{path} has format {given['format']}; this version reads {FORMAT}. Upgrade recourse."
        )
    return checked_keys(given, path)


def checked_keys(given: dict[str, Any], path: Path) -> ProblemFile:
    try:
        return ProblemFile.model_validate(given)
    except ValidationError as error:
        raise ProblemError(f"{path}: {_in_words(error.errors()[0])}") from None


def _toml_hint(text: str, message: str) -> str:
    if not (place := re.search(r"at line (\d+)", message)):
        return ""
    line = text.split("\n")[int(place[1]) - 1][:200]
    hints = {
        "\\\\": "In a path, write / for \\.",
        "[\u2018\u2019\u201c\u201d]": 'Use straight quotation marks (").',
        "\u00a0": "It holds a no-break space. Type a plain one.",
        r"=\s*-?\d+,\d": "Write numbers as 1234.5, without commas.",
        r"=\s*(?!true|false)[A-Za-z]": "Text needs quotation marks.",
    }
    hint = next((hint for pattern, hint in hints.items() if re.search(pattern, line)), "")
    return f" The line is: {line.strip()}  {hint}".rstrip()


def _in_words(fault: Any) -> str:
    where = ".".join(
        str(part) for part in fault["loc"] if re.fullmatch(r"(?!(str|int)$)[^\[]+", str(part))
    )
    if fault["type"] == "missing":
        return f"{where} is missing."
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    message = re.sub(r"a valid dictionary.*", "a [table]", message)
    return f"{where}: {message}".removeprefix(": ").removesuffix(".") + "." * (message[-1] != "?")
