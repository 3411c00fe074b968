"""Read a rule or a formula. Python's parser gives the tree, and nothing is ever evaluated."""

import ast
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..errors import ProblemError, is_number, suggest
from ..models.columns import Name
from .expressions import (
    Call,
    Cell,
    Comparison,
    Condition,
    Constant,
    Expression,
    Junction,
    Where,
    all_of,
    any_of,
    as_old,
    call,
)
from .limits import MOST_CHARACTERS, MOST_DEPTH, MOST_TERMS, MOST_TOKENS, check_limit
from .program import Op
from .resolve import Feature
from .schema import Schema

_TOKEN = re.compile(
    r"""\s*(?: `(?P<quoted>[^`]+)` | (?P<text>"[^"]*"|'[^']*')
    | (?P<number>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<word>[^\W\d]\w*) | (?P<sign>[<>=!]=|\*\*|[-+*/<>()\[\],]) | (?P<stray>\S) )""",
    re.VERBOSE,
)
_KEYWORDS = ("if", "then", "and", "or", "not", "in")
_TRUTH = {"True": 1.0, "true": 1.0, "False": 0.0, "false": 0.0}
_SIGNS = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.Div: Op.DIVIDE,
    ast.Pow: Op.POWER,
}
_HINTS = {"=": "write == to compare", "^": "write ** for a power"}
# How each function is written, and the fewest and the most arguments that it takes.
_FUNCTIONS = {
    "abs": ("abs(x)", 1, 1),
    "exp": ("exp(x)", 1, 1),
    "floor": ("floor(x)", 1, 1),
    "log": ("log(x)", 1, 1),
    "log1p": ("log1p(x)", 1, 1),
    "max": ("max(a, b, ...)", 2, MOST_TOKENS),
    "min": ("min(a, b, ...)", 2, MOST_TOKENS),
    "old": ("old(column)", 1, 1),
    "pmt": ("pmt(rate, periods, principal)", 3, 3),
    "round": ("round(x) or round(x, decimals)", 1, 2),
    "sqrt": ("sqrt(x)", 1, 1),
    "where": ("where(test, a, b)", 3, 3),
}
_MOST_DECIMALS = 15
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


@dataclass(frozen=True)
class _Word:
    name: str


class Text:
    """A rule or formula in tokens. `field` says where the user wrote it."""

    def __init__(self, field: str, source: Any) -> None:
        self.field = field
        self.source = source
        if not isinstance(source, str):
            raise ProblemError(f"{field} must be text, not {type(source).__name__}.")
        check_limit(f"A text in {field}", len(source), "characters", MOST_CHARACTERS)
        self.atoms: dict[str, Any] = {}  # names and values are kept away from Python's parser
        self.tokens: list[str] = []
        for match in _TOKEN.finditer(source.strip()):
            if len(self.tokens) == MOST_TOKENS:
                raise self.error(f"is longer than the limit of {MOST_TOKENS} words and signs")
            kind = str(match.lastgroup)
            found = match[kind]
            before_bracket = match.string[match.end() :].lstrip().startswith("(")
            if kind == "word" and before_bracket and found not in _KEYWORDS:
                kind = "function"
            self.tokens.append(self._token(kind, found))
        depths = accumulate((token in "([") - (token in ")]") for token in self.tokens)
        check_limit(f"A text in {field}", max(depths, default=0), "nested brackets", MOST_DEPTH)

    def _token(self, kind: str, found: str) -> str:
        if kind == "stray":
            hint = _HINTS.get(found, "put an odd column name in `backticks`")
            raise self.error(f"has a stray {found!r}; {hint}")
        if kind == "function":
            if found not in _FUNCTIONS:
                raise self.error(f"calls {found!r}. The functions are {', '.join(_FUNCTIONS)}")
            return found
        if kind == "sign" or (kind == "word" and found in _KEYWORDS):
            return found
        atom: Any = _Word(found)
        if kind == "text":
            atom = found[1:-1]
        elif kind == "number":
            atom = float(found.replace("_", ""))
        elif kind == "word" and found in _TRUTH:
            atom = _TRUTH[found]
        self.atoms[key := f"a{len(self.atoms)}"] = atom
        return key

    @property
    def texts(self) -> list[str]:
        """The values that stand in quotes."""
        return [atom for atom in self.atoms.values() if isinstance(atom, str)]

    @property
    def names(self) -> list[str]:
        return [atom.name for atom in self.atoms.values() if isinstance(atom, _Word)]

    def error(self, reason: str) -> ProblemError:
        shown = self.source if len(self.source) <= 80 else f"{self.source[:77]}..."
        return ProblemError(f"{self.field}: {shown!r} {reason.removesuffix('.')}.")

    def tree(self, tokens: list[str]) -> ast.expr:
        try:
            return ast.parse(" ".join(tokens), mode="eval").body
        except SyntaxError, MemoryError:
            raise self.error("cannot be read; check its signs and brackets") from None


class Parser:
    """Turns one text into expressions on a problem's columns."""

    def __init__(
        self, text: Text, schema: Schema, features: list[Feature], names: Mapping[str, Name]
    ) -> None:
        self.text = text
        self.schema = schema
        self.names = names
        self.features = {feature.name: feature for feature in features}
        self._terms = 0

    def rule(self) -> Condition:
        tokens = self.text.tokens
        if tokens[:1] != ["if"]:
            return self._condition(self.text.tree(tokens))
        if "then" not in tokens:
            raise self.text.error("has an if without a then")
        split = tokens.index("then")
        premise, result = (self.text.tree(t) for t in (tokens[1:split], tokens[split + 1 :]))
        return any_of(self._condition(premise).negated(), self._condition(result))

    def formula(self) -> Expression:
        return self._number(self.text.tree(self.text.tokens))

    def _condition(self, node: ast.expr) -> Condition:
        if isinstance(node, ast.BoolOp):
            parts = tuple(self._condition(part) for part in node.values)
            return Junction(isinstance(node.op, ast.And), parts)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return self._condition(node.operand).negated()
        if isinstance(node, ast.Compare):
            pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
            return all_of(*(self._comparison(a, sign, b) for (a, b), sign in pairs))
        if self._column_in(node) is not None:  # a flag on its own
            return Comparison("!=", self._number(node), Constant(0.0))
        raise self.text.error("needs a comparison, such as <= or ==")

    def _comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Condition:
        if isinstance(sign, ast.In | ast.NotIn):
            options = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
            if not options:
                raise self.text.error("has an empty list")
            either = any_of(*(self._comparison(left, ast.Eq(), option) for option in options))
            return either if isinstance(sign, ast.In) else either.negated()
        if isinstance(sign, ast.NotEq):
            return self._comparison(left, ast.Eq(), right).negated()
        if isinstance(self._atom(right), str):
            return self._level_test(left, self._atom(right), sign, flipped=False)
        if isinstance(self._atom(left), str):
            return self._level_test(right, self._atom(left), sign, flipped=True)
        name = self._column_in(left)
        if name is not None and name == self._column_in(right) and self._holds_levels(name):
            return self._own_level_test(name, left, sign, right)
        return _compared(self._number(left), sign, self._number(right))

    def _level_test(self, node: ast.expr, level: str, sign: ast.cmpop, flipped: bool) -> Condition:
        if function_in(node) == "old":
            return as_old(self._level_test(self._arguments(node)[0], level, sign, flipped))
        name = self._name(node)
        feature = self.features.get(name)
        if feature and feature.kind == "onehot" and isinstance(sign, ast.Eq):
            return self._hot_test(feature, level)
        column = self.schema.columns[self._position(name)]
        if column.kind != "level":
            raise self.text.error(f"compares {name!r}, which holds numbers, with text")
        passing = [level]
        order = column.levels
        if not isinstance(sign, ast.Eq):
            order = self._order(name)
            compare = _ORDERS[type(sign)]
            place = self._place(name, level, order)
            passing = [
                v for i, v in enumerate(order) if compare(*((place, i) if flipped else (i, place)))
            ]
        self._place(name, level, order)
        table = np.array([*(value in passing for value in column.levels), False], float)
        return Comparison("==", Cell(self._position(name), table), Constant(1.0))

    def _hot_test(self, feature: Feature, level: str) -> Condition:
        place = self._place(feature.name, level, feature.levels)
        dummies: list[Expression] = [Cell(self._position(name)) for name in feature.columns]
        if place < len(dummies):
            return Comparison("==", dummies[place], Constant(1.0))
        return Comparison("==", reduce(partial(call, Op.ADD), dummies), Constant(0.0))

    def _own_level_test(
        self, name: Name, left: ast.expr, sign: ast.cmpop, right: ast.expr
    ) -> Condition:
        """Compare a level with the applicant's own, as in `savings >= old(savings)`."""
        feature = self.features.get(name)
        if feature and feature.kind == "onehot" and isinstance(sign, ast.Eq):
            cells = [Cell(self._position(column)) for column in feature.columns]
        elif isinstance(sign, ast.Eq):
            cells = [Cell(self._position(name))]
        else:
            levels = self.schema.columns[self._position(name)].levels
            ranks = {level: rank for rank, level in enumerate(self._order(name))}
            table = np.array([*(ranks.get(level, np.nan) for level in levels), np.nan])
            cells = [Cell(self._position(name), table)]

        def side(node: ast.expr, cell: Cell) -> Expression:
            return as_old(cell) if function_in(node) == "old" else cell

        return all_of(*(_compared(side(left, cell), sign, side(right, cell)) for cell in cells))

    def _holds_levels(self, name: Name) -> bool:
        """Say whether a name stands for levels that are not numbers."""
        if name not in self.schema.position:  # a one-hot feature
            return True
        column = self.schema.columns[self.schema.position[name]]
        return column.kind == "level" and not _are_numbers(column.levels)

    def _order(self, name: Name) -> tuple[Any, ...]:
        feature = self.features.get(name)
        if feature and feature.kind == "ordinal":
            return feature.levels
        column = self.schema.columns[self._position(name)]
        if not column.ordered:
            raise self.text.error(f"orders the levels of {name!r}, which is not Ordinal")
        return column.levels

    def _place(self, name: Name, level: str, levels: tuple[Any, ...]) -> int:
        if level not in levels:
            raise self.text.error(
                f"names {level!r}, no level of {name!r}. {suggest(level, levels)}"
            )
        return levels.index(level)

    def _number(self, node: ast.expr) -> Expression:
        self._terms += 1
        if self._terms > MOST_TERMS:
            raise self.text.error(f"has more than {MOST_TERMS:,} terms once it is written out")
        if isinstance(node, ast.BinOp) and type(node.op) in _SIGNS:
            return call(_SIGNS[type(node.op)], self._number(node.left), self._number(node.right))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            sign = Constant(-1.0 if isinstance(node.op, ast.USub) else 1.0)
            return call(Op.MULTIPLY, sign, self._number(node.operand))
        if function := function_in(node):
            return self._call(function, self._arguments(node))
        if is_number(self._atom(node)):
            return Constant(self._atom(node))
        position = self._position(self._name(node))
        column = self.schema.columns[position]
        if column.kind == "number":
            return Cell(position)
        if not _are_numbers(column.levels):
            raise self.text.error(f'uses {column.name!r} as a number; compare it with a "level"')
        return Cell(position, np.array([*column.levels, np.nan], float))

    def _arguments(self, node: ast.expr) -> list[ast.expr]:
        assert isinstance(node, ast.Call)
        function = ast.unparse(node.func)
        usage, fewest, most = _FUNCTIONS[function]
        if node.keywords or not fewest <= len(node.args) <= most:
            raise self.text.error(f"gives {function} the wrong arguments; write {usage}")
        return node.args

    def _call(self, function: str, nodes: list[ast.expr]) -> Expression:
        if function == "where":
            return Where(self._condition(nodes[0]), self._number(nodes[1]), self._number(nodes[2]))
        if function == "round" and len(nodes) == 2:
            return self._rounded(self._number(nodes[0]), decimals=nodes[1])
        arguments = tuple(map(self._number, nodes))
        if function == "old":
            return as_old(arguments[0])
        if function == "pmt":  # as a quotient, so that solvers see it is linear in the principal
            rate, periods, principal = arguments
            return call(Op.DIVIDE, principal, call(Op.ANNUITY, rate, periods))
        operation = Op[function.upper()]
        if len(arguments) == 1:
            return Call(operation, arguments)
        return reduce(partial(call, operation), arguments)

    def _rounded(self, value: Expression, decimals: ast.expr) -> Expression:
        """Take the steps of `numpy.round`, so that the last digit is that of the user's data."""
        scale = Op.MULTIPLY
        unscale = Op.DIVIDE
        if isinstance(decimals, ast.UnaryOp) and isinstance(decimals.op, ast.USub):
            decimals = decimals.operand
            scale = Op.DIVIDE
            unscale = Op.MULTIPLY
        count = self._atom(decimals)
        if count not in range(_MOST_DECIMALS + 1):
            raise self.text.error(
                f"must give round a whole number of decimals, at most {_MOST_DECIMALS}"
            )
        unit = Constant(10.0**count)
        return call(unscale, call(Op.ROUND, call(scale, value, unit)), unit)

    def _column_in(self, node: ast.expr) -> Name | None:
        """Return the name that a node is, bare or under `old`. Any other node gives None."""
        if function_in(node) == "old":
            return self._column_in(self._arguments(node)[0])
        word = self._atom(node)
        return self.names[word.name] if isinstance(word, _Word) else None

    def _atom(self, node: ast.expr) -> Any:
        return self.text.atoms.get(node.id) if isinstance(node, ast.Name) else None

    def _name(self, node: ast.expr) -> Name:
        if not isinstance(word := self._atom(node), _Word):
            raise self.text.error("may hold only columns, finite numbers and arithmetic here")
        return self.names[word.name]

    def _position(self, name: Name) -> int:
        if name not in self.schema.position:
            raise self.text.error(f'may only test {name!r} with == "level" or !=')
        return self.schema.position[name]


def written_name(name: Name) -> str:
    """Return a column's name as a formula must spell it."""
    text = str(name)
    is_word = re.fullmatch(r"[^\W\d]\w*", text) and text not in (*_KEYWORDS, *_TRUTH)
    return text if is_word else f"`{text}`"


def function_in(node: ast.expr) -> str | None:
    """Return the name of the function that a node calls, if it is a call."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id if node.func.id in _FUNCTIONS else None
    return None


def _compared(left: Expression, sign: ast.cmpop, right: Expression) -> Comparison:
    if isinstance(sign, ast.Eq):
        return Comparison("==", left, right)
    written = "<=" if isinstance(sign, ast.LtE | ast.GtE) else "<"
    if isinstance(sign, ast.Gt | ast.GtE):
        return Comparison(written, right, left)
    return Comparison(written, left, right)


def _are_numbers(levels: tuple[Any, ...]) -> bool:
    return all(isinstance(level, int | float) for level in levels)
