"""Read a rule or a formula. Python's parser gives the tree, and nothing is ever evaluated."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..errors import ProblemError, is_number, suggest
from ..models.columns import Name
from .expressions import (
    FUNCTIONS,
    Arithmetic,
    Call,
    Cell,
    Comparison,
    Condition,
    Constant,
    Expression,
    Junction,
)
from .limits import MOST_CHARACTERS, MOST_DEPTH, MOST_TOKENS, check_limit
from .resolve import Feature
from .schema import Schema

_TOKEN = re.compile(
    r"""\s*(?: `(?P<quoted>[^`]+)` | (?P<text>"[^"]*"|'[^']*')
    | (?P<number>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<word>[^\W\d]\w*) | (?P<sign>[<>=!]=|[-+*/<>()\[\],]) | (?P<stray>\S) )""",
    re.VERBOSE,
)
_KEYWORDS = ("if", "then", "and", "or", "not", "in")
_TRUTH = {"True": 1.0, "true": 1.0, "False": 0.0, "false": 0.0}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


@dataclass(frozen=True)
class _Word:
    name: str


class Text:
    """A rule or formula in tokens. `field` says where the user wrote it."""

    def __init__(self, field: str, source: Any) -> None:
        self.field, self.source = field, source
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
            hint = (
                "write == to compare" if found == "=" else "put an odd column name in `backticks`"
            )
            raise self.error(f"has a stray {found!r}; {hint}")
        if kind == "function":
            if found not in FUNCTIONS:
                raise self.error(f"calls {found!r}. The functions are {', '.join(FUNCTIONS)}")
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
    def names(self) -> list[str]:
        return [atom.name for atom in self.atoms.values() if isinstance(atom, _Word)]

    def error(self, reason: str) -> ProblemError:
        shown = self.source if len(self.source) <= 80 else f"{self.source[:77]}..."
        return ProblemError(f"{self.field}: {shown!r} {reason.removesuffix('.')}.")

    def tree(self, tokens: list[str]) -> ast.expr:
        try:
            return ast.parse(" ".join(tokens), mode="eval").body
        except (SyntaxError, MemoryError):
            raise self.error("cannot be read; check its signs and brackets") from None


class Parser:
    """Turns one text into expressions on a problem's columns."""

    def __init__(
        self, text: Text, schema: Schema, features: list[Feature], names: Mapping[str, Name]
    ) -> None:
        self.text, self.schema, self.names = text, schema, names
        self.features = {feature.name: feature for feature in features}

    def rule(self) -> Condition:
        tokens = self.text.tokens
        if tokens[:1] != ["if"]:
            return self._condition(self.text.tree(tokens))
        if "then" not in tokens:
            raise self.text.error("has an if without a then")
        split = tokens.index("then")
        premise, result = (self.text.tree(t) for t in (tokens[1:split], tokens[split + 1 :]))
        return Junction(False, (self._condition(premise).negated(), self._condition(result)))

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
            return Junction(True, tuple(self._comparison(a, sign, b) for (a, b), sign in pairs))
        if isinstance(self._atom(node), _Word):  # a flag on its own
            return Comparison("!=", self._number(node), Constant(0.0))
        raise self.text.error("needs a comparison, such as <= or ==")

    def _comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Condition:
        if isinstance(sign, ast.In | ast.NotIn):
            options = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
            if not options:
                raise self.text.error("has an empty list")
            either = Junction(False, tuple(self._comparison(left, ast.Eq(), o) for o in options))
            return either if isinstance(sign, ast.In) else either.negated()
        if isinstance(sign, ast.NotEq):
            return self._comparison(left, ast.Eq(), right).negated()
        if isinstance(self._atom(right), str):
            return self._level_test(left, self._atom(right), sign, flipped=False)
        if isinstance(self._atom(left), str):
            return self._level_test(right, self._atom(left), sign, flipped=True)
        a, b = self._number(left), self._number(right)
        if isinstance(sign, ast.Gt | ast.GtE):
            a, b = b, a
        written = "==" if isinstance(sign, ast.Eq) else "<"
        return Comparison("<=" if isinstance(sign, ast.LtE | ast.GtE) else written, a, b)

    def _level_test(self, node: ast.expr, level: str, sign: ast.cmpop, flipped: bool) -> Condition:
        name = self._name(node)
        feature = self.features.get(name)
        if feature and feature.kind == "onehot" and isinstance(sign, ast.Eq):
            return self._hot_test(feature, level)
        column = self.schema.columns[self._position(name)]
        if column.kind != "level":
            raise self.text.error(f"compares {name!r}, which holds numbers, with text")
        passing, order = [level], column.levels
        if not isinstance(sign, ast.Eq):
            if feature and feature.kind == "ordinal":
                order = feature.levels
            elif not column.ordered:
                raise self.text.error(f"orders the levels of {name!r}, which is not Ordinal")
            compare, place = _ORDERS[type(sign)], self._place(name, level, order)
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
        return Comparison("==", reduce(lambda a, b: Arithmetic("+", a, b), dummies), Constant(0.0))

    def _place(self, name: Name, level: str, levels: tuple[Any, ...]) -> int:
        if level not in levels:
            raise self.text.error(
                f"names {level!r}, no level of {name!r}. {suggest(level, levels)}"
            )
        return levels.index(level)

    def _number(self, node: ast.expr) -> Expression:
        if isinstance(node, ast.BinOp) and type(node.op) in _SIGNS:
            left, right = self._number(node.left), self._number(node.right)
            return Arithmetic(_SIGNS[type(node.op)], left, right)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            sign = Constant(-1.0 if isinstance(node.op, ast.USub) else 1.0)
            return Arithmetic("*", sign, self._number(node.operand))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in FUNCTIONS:
            if len(node.args) != 1:
                raise self.text.error(f"must give {ast.unparse(node.func)} one argument")
            return Call(ast.unparse(node.func), self._number(node.args[0]))
        if is_number(self._atom(node)):
            return Constant(self._atom(node))
        position = self._position(self._name(node))
        column = self.schema.columns[position]
        if column.kind == "number":
            return Cell(position)
        if not all(isinstance(level, int | float) for level in column.levels):
            raise self.text.error(f'uses {column.name!r} as a number; compare it with a "level"')
        return Cell(position, np.array([*column.levels, np.nan], float))

    def _atom(self, node: ast.expr) -> Any:
        return self.text.atoms.get(node.id) if isinstance(node, ast.Name) else None

    def _name(self, node: ast.expr) -> Name:
        if not isinstance(word := self._atom(node), _Word):
            raise self.text.error("may hold only columns, finite numbers and + - * / here")
        return self.names[word.name]

    def _position(self, name: Name) -> int:
        if name not in self.schema.position:
            raise self.text.error(f'may only test {name!r} with == "level" or !=')
        return self.schema.position[name]
