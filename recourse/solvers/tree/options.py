"""Each feature's values worth trying: the nearest in each stretch that the trees treat alike."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Batch, Bools, Floats, Ints
from ...envs.thresholds import Thresholds
from ...errors import ProblemError
from ...problem.expressions import all_of, columns_of, comparisons_of
from ...problem.problem import Problem
from ...problem.query import Query
from ..exact import curved_formula
from .ratios import TooCurved, as_function, combine, moved_columns

MOST_LISTED = 2_000  # grid values that are simply listed, whatever formulas read them


@dataclass
class Options(Batch):
    """Sorted by applicant and feature, and so that cost rises on both sides of the cheapest."""

    lane: Ints  # applicant * features + feature
    value: Floats
    cost: Floats
    moved: Bools
    cells: Floats  # of the columns that the feature touches, in their order


class OptionMaker:
    """Refuses problems in which one rule or column depends on two changeable features."""

    def __init__(self, problem: Problem) -> None:
        space = problem.space
        formulas = problem.formulas
        self.touched = [sorted(columns) for columns in formulas.touched]
        for j in formulas.moving:
            if sum(j in columns for columns in formulas.touched) > 1:
                name = problem.schema.columns[j].name
                raise _refusal(problem, f"the column {name!r} follows several")
        self._rules: dict[int | None, list[int]] = {}
        for k, (text, rule, _) in enumerate(formulas.rules):
            read = columns_of(rule)
            owners = [i for i, columns in enumerate(formulas.touched) if columns & read]
            if len(owners) > 1:
                raise _refusal(problem, f"the rule {text!r} reads several")
            self._rules.setdefault(owners[0] if owners else None, []).append(k)
        self._thresholds = Thresholds(problem, thinned=False)
        self._plain = self._thresholds.known & ~formulas.ruled & (not space.has_codes)
        self._listed = ~space.numeric | np.array([bool(f.values) for f in space.features])
        for i in np.flatnonzero(~self._listed & ~self._plain).tolist():
            try:
                self._turning_points(problem, i, problem.gate.probes[:1], None)
            except TooCurved:
                feature = space.features[i]
                self._listed[i] = True
                if (feature.high - feature.low) / feature.step > MOST_LISTED:
                    raise ProblemError(
                        f"TreeSearch cannot solve the formulas that read {feature.name!r}. Give "
                        f"it a step that leaves at most {MOST_LISTED:,} values, or use Greedy."
                    ) from None

    def __call__(self, query: Query, limit: Floats) -> Options:
        """List each applicant's options that cost less than `limit`."""
        space = query.problem.space
        count = query.start.shape[1]
        parts = [self._at_thresholds(query)]
        for i in np.flatnonzero(~self._plain).tolist():
            values = self._candidates(query, i)
            row, place = np.nonzero(
                query.permits(np.arange(len(query))[:, None], np.array(i), values)
            )
            parts.append((row * count + i, values[row, place]))
        parts.append((np.arange(query.start.size), query.start.ravel()))
        lane, value = map(np.concatenate, zip(*parts, strict=True))
        row, feature = np.divmod(lane, count)
        start = query.start[row, feature]
        cost = query.price(row, feature, value)
        order = np.flatnonzero(cost < limit[row])
        key = np.where(
            space.nominal[feature] & (value == start), -1.0, value
        )  # staying comes first
        order = order[np.lexsort((key[order], lane[order]))]
        order = order[
            (np.diff(lane[order], prepend=-1) > 0) | (np.diff(key[order], prepend=np.nan) != 0)
        ]
        cells = np.zeros((len(order), max(map(len, self.touched))))
        options = Options(
            lane=lane[order],
            value=value[order],
            cost=cost[order],
            moved=(value != start)[order],
            cells=cells,
        )
        return options[self._fill_cells(query, options)]

    def _at_thresholds(self, query: Query) -> tuple[Ints, Floats]:
        row, feature = np.nonzero((query.low <= query.high) & self._plain)
        owner, value = self._thresholds.within_reach(query, row, feature)
        return (row * len(self._plain) + feature)[owner], value

    def _candidates(self, query: Query, i: int) -> Floats:
        """Return a line of values for each applicant, some of them not permitted."""
        space = query.problem.space
        if self._listed[i]:
            first, last = space.index(i, np.array([space.low[i], space.high[i]]))
            return np.tile(space.at(i, np.arange(first, last + 1)), (len(query), 1))
        ends = np.column_stack([query.start[:, i], query.low[:, i], query.high[:, i]])
        turns = self._turning_points(query.problem, i, query.origin, query.narrowed)
        points = np.hstack([ends, turns])
        index = space.index(i, np.clip(np.nan_to_num(points), space.low[i], space.high[i]))
        return space.at(i, np.hstack([index - 1, index, index + 1]))

    def _turning_points(
        self, problem: Problem, i: int, origin: Floats, narrowed: Floats | None
    ) -> Floats:
        """Find the amounts at which a split, a special code, a limit or a rule is met."""
        formulas = problem.formulas
        profiles = problem.spec.profiles
        with np.errstate(all="ignore"):
            columns = moved_columns(formulas, i, origin)
            found = [
                ratio.solutions(np.append(problem.cuts(j), profiles[j].special))
                for j, ratio in columns.items()
            ]
            for j in columns.keys() & formulas.followers:
                limits = np.column_stack(formulas.limits(j, origin, narrowed))
                found.append(columns[j].solutions(limits))
            for k in self._rules.get(i, []):
                restated = [rule for rule, _ in formulas.rules.restatements(k, origin)]
                for test in comparisons_of(all_of(formulas.rules[k].condition, *restated)):
                    sides = [as_function(side, columns, origin) for side in (test.left, test.right)]
                    if not all(isinstance(side, np.ndarray) for side in sides):
                        found.append(combine("-", *sides).solutions(np.zeros(1)))
        return np.hstack(found)

    def _fill_cells(self, query: Query, options: Options) -> Bools:
        """Work out what each option does to the row, and say which keep the rules."""
        formulas = query.problem.formulas
        space = query.problem.space
        row, feature = np.divmod(options.lane, len(space))
        unmoved = query.origin[row, space.column[feature]]
        options.cells[:, 0] = np.where(options.moved, space.cell(feature, options.value), unmoved)
        kept = np.ones(len(options), bool)
        for k in self._rules.get(None, []):
            kept &= (formulas.violations(query.origin, query.origin)[k] == 0)[row]
        for i in np.flatnonzero(~formulas.one_cell | formulas.ruled).tolist():
            own = np.flatnonzero(feature == i)
            values = query.start[row[own]]
            values[:, i] = options.value[own]
            matrix, defined = query.apply(row[own], values)
            options.cells[own, : len(self.touched[i])] = matrix[:, self.touched[i]]
            violations = formulas.violations(matrix, query.origin[row[own]])
            kept[own] &= defined & (sum(violations[k] for k in self._rules.get(i, [])) == 0)
        return kept


def _refusal(problem: Problem, reason: str) -> ProblemError:
    other = "Greedy" if curved_formula(problem) else "MIP"
    return ProblemError(
        f"TreeSearch takes rules and formulas on one changeable feature, but {reason}. Use {other}."
    )
