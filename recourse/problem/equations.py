"""Fit a structural equation to the data, as a formula.

Terms are added one at a time by least squares, as in Friedman's MARS (1991), and held-out rows say
when to stop. A saved agent holds the formula, so each number in it rests on many people.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from ..arrays import Floats
from ..errors import ProblemError
from ..models.columns import Column, Name
from .encoding import sample_rows
from .limits import MOST_TOKENS
from .parser import Text, written_name
from .profile import Profile, blank, default_bounds
from .schema import column_values

_MOST_ROWS = 20_000
_FEWEST_ROWS = 30
_FEWEST_IN_A_TERM = 10  # rows on which a term differs from its usual value
_MOST_PARENTS = 20
_MOST_LEVELS = 12  # of one parent; the rarer ones count as one
_MOST_PRODUCTS = 300
_FOLDS = 5
_PATIENCE = 3  # terms that may fail to help before the search ends
_SURE = 2.0  # standard errors by which a term must lower the held-out error
_EXACT = 1e-12  # of the variance: a fit that leaves less is exact


class Term(NamedTuple):
    text: str
    values: Floats


def fitted_equation(
    child: Column,
    parents: Sequence[Column],
    data: pd.DataFrame,
    *,
    profiles: Mapping[Name, Profile],
    coded: Collection[Name],
) -> str:
    """Return a formula of the parents for a column's mean.

    Args:
        child: The column, which holds amounts.
        parents: Columns of amounts or of levels.
        data: The training rows. Those with a missing or special cell here are left out.
        profiles: Of each column, by name.
        coded: The columns whose numbers stand for levels.
    """
    where = f"causes[{child.name!r}]"
    if child in parents:
        raise ProblemError(f"{where}: a column cannot be its own parent.")
    if len(parents) > _MOST_PARENTS:
        raise ProblemError(
            f"{where}: at most {_MOST_PARENTS} parents can be fitted. Give a formula."
        )
    rows = sample_rows(data, _MOST_ROWS)
    columns = [child, *parents]
    cells = np.column_stack([column_values(column, rows[column.name], {}) for column in columns])
    for j, column in enumerate(columns):
        cells = cells[~blank(cells[:, j], profiles[column.name].special)]
    if len(cells) < _FEWEST_ROWS or np.ptp(cells[:, 0]) == 0:
        raise ProblemError(
            f"{where}: fitting needs {_FEWEST_ROWS} rows of the data in which it and its parents "
            "are all known, and in which it varies. Give a formula."
        )
    is_amount = [column.kind == "number" and column.name not in coded for column in columns]
    for j in np.flatnonzero(
        is_amount
    ).tolist():  # a few wild values would decide a fit by least squares
        low, high = default_bounds(cells[:, j])
        cells = cells[np.abs(cells[:, j] - (low + high) / 2) <= (2 * (high - low) or np.inf)]

    main = []  # for each parent, its plain terms
    bends: list[Term] = []
    for j, parent in enumerate(parents, 1):
        if is_amount[j]:
            main.append([Term(written_name(parent.name), cells[:, j])])
            bends += _bends(main[-1][0], profiles[parent.name])
        else:
            main.append(_levels(parent, cells[:, j]))
        if not any(map(_is_common, main[-1])):
            raise ProblemError(
                f"{where}: too few rows differ in {parent.name!r} to fit its part. "
                "Take it out of the parents, or give a formula."
            )
    products = [
        Term(f"{a.text} * {b.text}", a.values * b.values)
        for first, second in combinations(main, 2)
        for a in first
        for b in second
    ]
    plain = [term for own in main for term in own if _is_common(term)]
    curved = [term for term in bends + products[:_MOST_PRODUCTS] if _is_common(term)]
    return _written(_selected(plain, curved, cells[:, 0]), cells[:, 0])


def _bends(amount: Term, profile: Profile) -> list[Term]:
    """List an amount's square, and its hinges at 0 and at the column's rounded quantiles."""
    if len(np.unique(amount.values)) <= 2:
        return []
    terms = [Term(f"{amount.text} ** 2", amount.values**2)]
    for knot in dict.fromkeys([0.0, *profile.points]):
        if np.count_nonzero(amount.values < knot) >= _FEWEST_IN_A_TERM:
            shifted = amount.text + (_signed(-knot, digits=12) if knot else "")
            terms.append(Term(f"max({shifted}, 0)", np.maximum(amount.values - knot, 0)))
    return terms


def _levels(column: Column, cells: Floats) -> list[Term]:
    """List a flag for each of the commonest levels that a formula can name."""
    codes, counts = np.unique(cells, return_counts=True)
    terms = []
    for code in codes[np.argsort(-counts, kind="stable")][:_MOST_LEVELS].tolist():
        level = code if column.kind == "number" else (*column.levels, None)[int(code)]
        if isinstance(level, int | float):
            text = repr(float(level)).removesuffix(".0")
        elif isinstance(level, str) and not ('"' in level and "'" in level):
            text = f"'{level}'" if '"' in level else f'"{level}"'
        else:
            continue
        terms.append(
            Term(f"where({written_name(column.name)} == {text}, 1, 0)", 1.0 * (cells == code))
        )
    return terms


def _is_common(term: Term) -> bool:
    return bool(np.count_nonzero(term.values != np.median(term.values)) >= _FEWEST_IN_A_TERM)


def _selected(plain: list[Term], curved: list[Term], target: Floats) -> list[Term]:
    """Take the plain terms, and then those curved ones that help on held-out rows.

    Plain terms that would fill more than half of the longest formula must earn their place too.
    """
    terms = plain + curved
    # Each column is kept clear of the chosen terms, so it shows what it alone would add.
    left = np.column_stack([term.values for term in terms])
    left = (left - left.mean(axis=0)) / left.std(axis=0)
    residual = target - target.mean()
    chosen: list[Term] = []
    best = chosen
    best_errors = None
    tokens = 2
    while True:
        sizes = np.sum(left**2, axis=0)
        is_new = sizes > 1e-9 * len(target)
        if is_new[: len(plain)].any() and tokens < MOST_TOKENS // 2:
            is_new[len(plain) :] = False
        else:
            errors = _held_out_errors(chosen, target)
            if best_errors is None or _is_surely_lower(errors, best_errors):
                best = chosen
                best_errors = errors
            if len(chosen) == len(best) + _PATIENCE or residual.var() <= _EXACT * target.var():
                break
        if not is_new.any():
            break
        gain = np.where(is_new, (residual @ left) ** 2 / np.maximum(sizes, 1e-300), -1.0)
        k = int(gain.argmax())
        tokens += len(Text("causes", terms[k].text).tokens) + 3  # a sign, a factor and a *
        if tokens > MOST_TOKENS:
            break
        chosen = [*chosen, terms[k]]
        direction = left[:, k] / np.sqrt(sizes[k])
        residual = residual - direction * (direction @ residual)
        left -= np.outer(direction, direction @ left)
    return best


def _held_out_errors(terms: list[Term], target: Floats) -> Floats:
    """Return each row's squared error, by a fit that did not see it."""
    design = _design(terms)
    errors = np.empty(len(target))
    for seen, unseen in KFold(_FOLDS, shuffle=True, random_state=0).split(design):
        errors[unseen] = target[unseen] - design[unseen] @ _factors(design[seen], target[seen])
    return errors**2


def _is_surely_lower(errors: Floats, others: Floats) -> bool:
    gain = others - errors
    return bool(gain.mean() > _SURE * gain.std() / np.sqrt(len(gain)))


def _design(terms: list[Term]) -> Floats:
    return np.column_stack([np.ones(len(terms[0].values)), *(term.values for term in terms)])


def _factors(design: Floats, target: Floats) -> Floats:
    """Solve on columns of one size, since a square may be a million times its amount."""
    sizes = np.abs(design).max(axis=0)
    sizes[sizes == 0] = 1.0
    return np.asarray(np.linalg.lstsq(design / sizes, target, rcond=None)[0] / sizes)


def _written(terms: list[Term], target: Floats) -> str:
    constant, *factors = _factors(_design(terms), target).tolist()
    parts = [
        f"{_signed(factor, digits=5)} * {term.text}"
        for factor, term in zip(factors, terms, strict=True)
        if abs(factor) * term.values.std() > 1e-9 * target.std()
    ]
    return f"{constant:.3g}{''.join(parts)}"


def _signed(number: float, *, digits: int) -> str:
    return f" {'-' if number < 0 else '+'} {abs(number):.{digits}g}"
