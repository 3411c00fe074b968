"""Which reason each cell of a row counts towards."""

import numpy as np

from ..arrays import Floats, Ints
from ..errors import SettingError, is_number
from ..problem.arguments import listed
from ..problem.problem import Problem
from .wording import ReasonCode, Words


class Codebook:
    """Numbers the lender's reasons, in their order, and then one for all that they leave out."""

    def __init__(self, problem: Problem, words: Words) -> None:
        self._problem = problem
        self._words = words
        self.codes: list[str] = []
        self.texts: list[str] = []
        self._usual = np.full(len(problem.schema.inputs), -1)
        self._missing = self._usual.copy()
        self._special: dict[tuple[int, float], int] = {}
        for code, reason in words.codes.items():
            self._add_own(str(code), reason)
        self._add_the_rest()

    def __call__(self, matrix: Floats) -> Ints:
        cells = matrix[:, : len(self._usual)]
        numbers = np.where(np.isnan(cells), self._missing, self._usual)
        for (j, value), number in self._special.items():
            numbers[cells[:, j] == value, j] = number
        return numbers

    def _add(self, code: str, text: str) -> int:
        self.codes.append(code)
        self.texts.append(text)
        return len(self.codes) - 1

    def _add_own(self, code: str, reason: ReasonCode) -> None:
        where = f"codes[{code!r}]"
        special = listed(f"codes[{code!r}]: special", reason.special)
        number = self._add(code, str(reason.text))
        columns = self._columns(where, reason)
        if not (reason.columns or special or reason.missing):
            raise SettingError(f"{where} needs columns, special or missing.")
        for j in columns:
            earlier = [self._special.setdefault((j, v), number) for v in self._held(j, special)]
            if reason.missing or not special:
                table = self._missing if reason.missing else self._usual
                earlier.append(number if table[j] < 0 else table[j])
                table[j] = number
            if other := set(earlier) - {number}:
                raise SettingError(
                    f"{where} and codes[{self.codes[other.pop()]!r}] both stand for "
                    f"{self._problem.schema.inputs[j].name!r}. Keep it in one."
                )

    def _columns(self, where: str, reason: ReasonCode) -> list[int]:
        """A column that the model does not take is passed over: code lists outlive models."""
        space = self._problem.space
        schema = self._problem.schema
        if not (names := self._words.find_all(where, reason.columns)):
            return list(range(len(schema.inputs)))
        members = {feature.name: feature.columns for feature in space.features}
        wanted = {column for name in names for column in members.get(name, [name])}
        return [j for j, column in enumerate(schema.inputs) if column.name in wanted]

    def _held(self, j: int, values: list[object]) -> list[float]:
        column = self._problem.schema.inputs[j]
        if column.kind == "number":
            numbers = np.array([value for value in values if is_number(value)], float)
            return list((numbers.astype(np.float32) if column.single else numbers).tolist())
        return [float(column.codes[v]) for v in values if v in column.codes]

    def _add_the_rest(self) -> None:
        problem = self._problem
        words = self._words
        owner = {column: f.name for f in problem.space.features for column in f.columns}
        numbers: dict[tuple[str, str], int] = {}

        def number(code: str, text: str) -> int:  # the columns of a OneHot share theirs
            if (code, text) not in numbers:
                numbers[code, text] = self._add(code, text)
            return numbers[code, text]

        for j, column in enumerate(problem.schema.inputs):
            name = owner.get(column.name, column.name)
            label = words.label(name)
            if self._usual[j] < 0:
                self._usual[j] = number(str(name), label)
            if self._missing[j] < 0:
                self._missing[j] = number(f"{name}=missing", f"{label}: no information")
            for value in problem.spec.profiles[j].special:
                if (j, value) not in self._special:
                    code = column.levels[int(value)] if column.kind == "level" else f"{value:g}"
                    text = f"{label}: {words.level(name, code)}"
                    self._special[j, value] = number(f"{name}={code}", text)
