"""Candidate plans, and the final check. No plan reaches a user except through `final_check`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays import Batch, Bools, Floats, Ints, best_in_groups, pick
from ..errors import SettingError
from ..problem.query import Query
from ..problem.scoring import Verdict
from .passes import METHOD

PROVED = 1e-6  # a plan this close to the bound is optimal
MOST_ORDERED = 10  # changes whose best order is sought; the work doubles with each


@dataclass
class Proposals(Batch):
    """Candidate plans, which a method's `propose` returns. `Proposals.join` puts several together.

    Args:
        row: The applicant of each plan, as a position in the query.
        values: A line for each plan, with the value of every feature after it.
        found_by: The name of the pass that found them, or a name for each. `summary` shows it.

    Example:
        >>> for_ann = rc.Proposals(np.array([0]), np.array([[40.0, 5.0]]))
        >>> for_bob = rc.Proposals(np.array([1]), np.array([[45.0, 9.0]]), found_by="by hand")
        >>> rc.Proposals.join([for_ann, for_bob]).found_by.tolist()
        ['method', 'by hand']
    """

    row: Ints
    values: Floats
    found_by: Any = METHOD

    def __post_init__(self) -> None:
        if isinstance(self.found_by, str):
            self.found_by = np.full(np.shape(self.row), self.found_by, object)
        self.found_by = np.asarray(self.found_by, object)
        if self.found_by.shape != np.shape(self.row):
            raise SettingError("Proposals: found_by must be one name, or a name for each plan.")

    def where(self, kept: Bools) -> Self:
        """Keep the marked plans. If that is all of them, as it mostly is, nothing is copied."""
        return self if kept.all() else self[kept]


@dataclass
class Checked(Proposals):
    """Proposals that passed the final check, by applicant and then best first."""

    found_by: NDArray[np.object_] = field()
    cost: Floats
    score: Floats
    matrix: Floats  # the final rows
    step: Ints  # for each feature: when it is changed, from 1, or 0 if it is not
    step_score: Floats  # for each feature: the score once it is changed
    step_cost: Floats

    def steps_in_order(self) -> tuple[Ints, Ints]:
        """List the plan and the feature of every step."""
        plan, feature = np.nonzero(self.step)
        order = np.lexsort((self.step[plan, feature], plan))
        return plan[order], feature[order]


@dataclass(frozen=True)
class Findings:
    """Candidate plans with what is proved about them, which `propose` may return instead.

    A plan that costs no more than its applicant's lower bound gets the status `optimal`.

    Args:
        plans: The candidate plans.
        lower_bound: For each applicant, a cost under which there is no plan; inf if there is none.
        notes: By applicant, why there is no plan.
        method: The method that did the work, if this one handed it on.

    Example:
        >>> class ForAnn(rc.Method):
        ...     def propose(self, query):
        ...         plan = rc.Proposals(np.array([0]), np.array([[40.0, 5.0]]))
        ...         return rc.Findings(plan, lower_bound=np.array([0.6]))
        >>> ForAnn().fit(problem).explain(denied.head(1)).summary["status"].tolist()
        ['optimal']
    """

    plans: Proposals
    lower_bound: Floats | None = None
    notes: dict[int, str] = field(default_factory=dict)
    method: str | None = None

    @classmethod
    def of(cls, found: Proposals | Findings, query: Query, by: object) -> Findings:
        """Check the form of what `by.propose` returned."""
        found = found if isinstance(found, Findings) else cls(found)
        if isinstance(found.plans, Proposals):
            row = np.asarray(found.plans.row, int)
            values = np.asarray(found.plans.values, float)
            known = ((row >= 0) & (row < len(query))).all()
            if known and values.shape == (len(row), query.start.shape[1]):
                plans = Proposals(row, values, found.plans.found_by)
                return cls(plans, found.lower_bound, found.notes, found.method)
        raise SettingError(
            f"{type(by).__name__}.propose must return Proposals: for each plan, a row of the "
            "query and a value for every feature."
        )

    @classmethod
    def gathered(cls, parts: Sequence[tuple[Ints, Findings]], count: int) -> Findings:
        """Join findings about groups of `count` applicants. Each comes with its group's rows."""
        plans = []
        lower_bound = None
        notes = {}
        for row, part in parts:
            plans.append(replace(part.plans, row=row[part.plans.row]))
            notes.update({int(row[i]): note for i, note in part.notes.items()})
            if part.lower_bound is not None:
                lower_bound = np.full(count, np.nan) if lower_bound is None else lower_bound
                lower_bound[row] = part.lower_bound
        joined = plans[0] if len(plans) == 1 else plans[0].join(plans)
        return cls(joined, lower_bound, notes, method=parts[0][1].method)

    def unproved(self, marked: Bools) -> Findings:
        """Withdraw the bounds and notes of the marked applicants."""
        bound = None if self.lower_bound is None else np.where(marked, np.nan, self.lower_bound)
        notes = {row: note for row, note in self.notes.items() if not marked[row]}
        return replace(self, lower_bound=bound, notes=notes)


def final_check(
    query: Query, proposals: Proposals, *, in_order: bool = False
) -> tuple[Verdict, Checked, Proposals]:
    """Check limits and rules, then score original, step and final rows in one call of the model.

    Returns the verdict on each applicant, the plans that hold, and those that the model refused.
    An applicant's plans come cheapest first, unless they are `in_order` already.
    """
    plans = proposals.where(feasible(query, proposals))
    start = pick(query.start, plans.row)
    costs = query.step_costs(plans.row, plans.values)
    step = _step_numbers(query, plans, changed=plans.values != start, costs=costs)

    # A step's row has the changes of that step and of all before it.
    plan, feature = step.nonzero()
    row = plans.row[plan]
    done = pick(step, plan) <= step[plan, feature][:, None]
    values = np.where(done, plans.values[plan], start[plan])
    matrix, defined = query.apply(row, values)
    count = len(query)
    verdict = query.verdict(
        np.concatenate([np.arange(count), row]), np.concatenate([query.origin, matrix])
    )

    step_score = np.full(step.shape, np.nan)
    step_score[plan, feature] = np.where(defined, verdict.score[count:], np.nan)
    last = np.flatnonzero(done.all(axis=1))
    checked = Checked(
        row=plans.row,
        values=plans.values,
        found_by=plans.found_by,
        cost=costs.sum(axis=1),
        score=verdict.score[count + last],
        matrix=pick(matrix, last),
        step=step,
        step_score=step_score,
        step_cost=costs,
    )
    before = verdict[:count]
    needed = before.denied[plans.row]
    accepted = verdict.cleared[count + last]
    refused = plans[needed & ~accepted]
    query.problem.gate.tally.discarded += len(proposals) - len(plans) + len(refused)
    kept = distinct(checked.where(needed & accepted), query.n_plans, in_order=in_order)
    return before, kept, refused


def feasible(query: Query, proposals: Proposals) -> Bools:
    """Mark the proposals that change something, and keep every limit, grid and rule."""
    problem = query.problem
    row = proposals.row
    plan, feature = (proposals.values != pick(query.start, row)).nonzero()
    new = proposals.values[plan, feature]
    with np.errstate(invalid="ignore"):
        allowed = query.permits(row[plan], feature, new)
        allowed &= problem.space.nearest(feature, new) == new
    count = np.bincount(plan, minlength=len(row))
    within: Bools = (count > 0) & (count <= problem.max_changes)
    within[plan[~allowed]] = False
    if query.has_rules:
        within[within] = query.outcome(row[within], proposals.values[within])[1]
    return within


def working(query: Query, plans: Proposals) -> Proposals:
    """Keep the proposals that succeed, for a method that builds on another's."""
    plans = plans[feasible(query, plans)]
    return plans[query.succeeds(plans.row, plans.values)] if len(plans) else plans


def cheapest(query: Query, plans: Proposals) -> Proposals:
    """Keep each applicant's cheapest proposal."""
    plans = plans[np.argsort(plans.row, kind="stable")]
    return plans[best_in_groups(plans.row, query.cost(plans.row, plans.values), 1)]


def distinct(plans: Checked, count: int, *, in_order: bool = False) -> Checked:
    """Keep each applicant's best plans, such that none changes all that another does."""
    if (plans.row[1:] > plans.row[:-1]).all():  # one plan each, and in order
        return plans
    plans = plans[np.lexsort((np.arange(len(plans)) if in_order else plans.cost, plans.row))]
    changed = plans.step > 0
    kept = np.zeros(len(plans), bool)
    left = np.arange(len(plans))
    while len(left) and count > 0:
        row = plans.row[left]
        best = left[row.searchsorted(row)]  # for each plan that is left, its applicant's best
        kept[best] = True
        left = left[~nested(changed[left], changed[best])]
        count -= 1
    return plans[kept]


def nested(first: Bools, second: Bools) -> Bools:
    """Say where one set of changed features holds all of the other."""
    return np.asarray(~(first & ~second).any(-1) | ~(second & ~first).any(-1))


def _step_numbers(query: Query, plans: Proposals, changed: Bools, costs: Floats) -> Ints:
    """Number each plan's changes from 1, and the other features 0.

    The largest change comes first, unless another order keeps the rules at more steps on the way.
    A feature with causes is set before its parents change, so each step starts from the
    applicant's own value.
    """
    formulas = query.problem.formulas
    order = np.where(changed, -costs, 1.0).argsort(axis=1, kind="stable")
    if formulas.caused_features:
        parents = _parents(query).sum(axis=1)  # a feature has more than any of its own parents
        order = np.lexsort((-costs, np.broadcast_to(-parents, costs.shape), ~changed))
    if formulas.rules or not formulas.simple:
        sizes = changed.sum(axis=1)
        for size in np.unique(sizes[(sizes > 1) & (sizes <= MOST_ORDERED)]):
            own = np.flatnonzero(sizes == size)
            order[own, :size] = _feasible_order(query, plans[own], order[own, :size])
    numbers: Ints = (order.argsort(axis=1) + 1) * changed
    return numbers


def _parents(query: Query) -> Bools:
    """Mark, in a line for each feature, the others that move it unless it has been set."""
    formulas = query.problem.formulas
    columns = formulas.space.column
    parents = np.array([[j in touched for touched in formulas.touched] for j in columns.tolist()])
    np.fill_diagonal(parents, False)
    return parents


def _feasible_order(query: Query, plans: Proposals, features: Ints) -> Ints:
    """Reorder `features` by dynamic programming over the subsets that are already done."""
    count, size = features.shape
    plan = np.arange(count)
    bits = 1 << np.arange(size)
    violations = np.zeros((2**size, count), np.int16)  # the fewest from here to the end
    caused = query.problem.formulas.caused_features
    parents = _parents(query)[caused] if caused else None
    following = np.zeros((2**size, count), np.int8)
    for done in range(2**size - 2, -1, -1):
        made = features[:, (done & bits) > 0]
        left = np.flatnonzero((done & bits) == 0)
        partial = query.start[plans.row]
        partial[plan[:, None], made] = plans.values[plan[:, None], made]
        _, keeps_rules = query.outcome(plans.row, partial)
        onward = violations[done | bits[left]]
        following[done] = left[onward.argmin(axis=0)]
        violations[done] = onward.min(axis=0) + ~keeps_rules
        if parents is not None:
            has_moved = (partial != query.start[plans.row]) @ parents.T
            is_late = has_moved & (partial != plans.values)[:, caused]
            violations[done] += size * is_late.any(axis=1)  # worse than any other order
    order = np.empty_like(features)
    state = np.zeros(count, int)
    for step in range(size):
        chosen = following[state, plan]
        order[:, step] = features[plan, chosen]
        state |= bits[chosen]
    return order
