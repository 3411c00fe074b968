"""The lender's own words for columns, values and reasons."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..errors import SettingError, suggest
from ..models.columns import Name
from ..plans.view import amount, sentence
from ..problem.arguments import listed, spellings
from ..problem.problem import Problem

_BEFORE_THE_NUMBER = ("$", "£", "€", "¥", "₹")


@dataclass(frozen=True)
class ReasonCode:
    """One reason for a denial, in the lender's words, which may stand for several columns.

    Args:
        text: What the applicant is told.
        columns: The columns that it stands for. With `special` or `missing` they may be left out,
            to mean all.
        special: If given, it stands only for cells that hold one of these values.
        missing: If True, it stands only for blank cells, and for those of `special`.

    Example:
        >>> code = rc.ReasonCode("Too much debt for the income", ["income", "debt"])
        >>> why = rc.reasons(problem, denied, top=1, wording=rc.Wording(codes={"A1": code}))
        >>> why.loc["Bob", ["code", "reason"]].tolist()
        ['A1', 'Too much debt for the income']
    """

    text: str
    columns: Collection[Name] = ()
    _: KW_ONLY
    special: Collection[Any] = ()
    missing: bool = False


@dataclass(frozen=True, kw_only=True)
class Wording:
    """The lender's own words for columns, values and reasons.

    Args:
        labels: What to call a column or feature.
        units: A column's unit, such as "months" or "$".
        levels: By column, what to call each level or special code.
        codes: The reasons, by code. Of equal shortfalls, the one listed first comes first.

    Example:
        >>> wording = rc.Wording(labels={"debt": "your card debt"}, units={"debt": "$"})
        >>> rc.Desk(agent, wording=wording).decide(denied).table.loc["Bob", "plan"]
        'Reduce your card debt from $12 to $9'
    """

    labels: Mapping[Any, str] = field(default_factory=dict)
    units: Mapping[Any, str] = field(default_factory=dict)
    levels: Mapping[Any, Mapping[Any, str]] = field(default_factory=dict)
    codes: Mapping[str, ReasonCode] = field(default_factory=dict)


class Words:
    """A wording, checked against a problem."""

    def __init__(self, problem: Problem, wording: Wording | None) -> None:
        if not isinstance(wording := wording or Wording(), Wording):
            raise SettingError(f"wording must be a Wording, not {type(wording).__name__}.")
        self._known = spellings(
            [*problem.spec.data_columns, *problem.space.names, *problem.schema.defaults]
        )
        self._labels = self._by_name("labels", wording.labels, str)
        self._units = self._by_name("units", wording.units, str)
        self._levels = {
            name: {str(level): str(text) for level, text in texts.items()}
            for name, texts in self._by_name("levels", wording.levels, Mapping).items()
        }
        self._amounts = {f.name for f in problem.space.features if f.kind == "numeric"}
        self._levelled = {c.name for c in problem.schema.columns if c.kind == "level"}
        self._pushed = {problem.space.names[i] for i in problem.formulas.pushed}
        self.codes = _checked("codes", wording.codes, ReasonCode)

    def _by_name(self, where: str, given: Any, kind: type) -> dict[Name, Any]:
        return {self.find(where, name): v for name, v in _checked(where, given, kind).items()}

    def find(self, where: str, name: Any) -> Name:
        if str(name) not in self._known:
            raise SettingError(
                f"{where}: there is no column {name!r}. {suggest(name, self._known)}"
            )
        return self._known[str(name)]

    def find_all(self, where: str, names: Any) -> list[Name]:
        return [self.find(where, name) for name in listed(where, names)]

    def label(self, name: Name) -> str:
        return str(self._labels.get(name, name))

    def unit(self, name: Name) -> str:
        return str(self._units.get(name, ""))

    def level(self, name: Name, level: Any) -> str:
        text = str(int(level) if isinstance(level, float) and level % 1 == 0 else level)
        return self._levels.get(name, {}).get(text, text)

    def amount(self, name: Name, value: float, digits: int) -> str:
        text = amount(value, digits)
        unit = self.unit(name)
        if unit in _BEFORE_THE_NUMBER:
            return f"{'-' * (value < 0)}{unit}{text.lstrip('-')}"
        return f"{text}{' ' * (unit not in ('', '%'))}{unit}"

    def step(self, name: Name, before: Any, after: Any, until: float | None = None) -> str:
        """`until` is the far end of the step's range, which may be infinite."""
        if name not in self._amounts:
            old, new = (f'"{self.level(name, level)}"' for level in (before, after))
            return sentence(self.label(name), old, new, None)
        # A goal is written exactly, as a rounded one may be denied. A sum with an effect's part
        # loses only the noise in its last digits.
        digits = 15 if name in self._pushed else 17
        goal = self.amount(name, after, digits)
        if after == before:  # the step makes up for an effect
            return f"Keep {self.label(name)} at {goal}"
        if until is not None and abs(until) == float("inf"):
            goal = f"at {'least' if until > 0 else 'most'} {goal}"
        elif until not in (None, after):
            low, high = (self.amount(name, end, digits) for end in sorted([after, until]))
            goal = f"between {low} and {high}"
        return sentence(self.label(name), self.amount(name, before, 8), goal, after > before)

    def goal(self, name: Name, value: Any) -> str:
        """Give a feature's step without its old value."""
        is_amount = name in self._amounts
        new = self.amount(name, value, 17) if is_amount else f'"{self.level(name, value)}"'
        return f"Change {self.label(name)} to {new}"

    def knock_on(self, name: Name, before: Any, after: Any) -> str:
        if before is None:
            return f"{self.label(name)} then becomes {self._cell(name, after)}"
        old, new = (self._cell(name, value) for value in (before, after))
        return f"{self.label(name)} then goes from {old} to {new}"

    def _cell(self, name: Name, value: Any) -> str:
        if name in self._levelled:
            return f'"{self.level(name, value)}"'
        return self.amount(name, value, 4)


def _checked(where: str, given: Any, kind: type) -> Mapping[Any, Any]:
    if not (isinstance(given, Mapping) and all(isinstance(v, kind) for v in given.values())):
        raise SettingError(f"{where} must map each name to a {kind.__name__}.")
    return given
