"""Find the ranges of plans, and check ranges that were promised.

Each amount is first followed by itself, with the other steps as planned, until it fails or has
no end. So an end that is shown is a real one. A reader takes any mix of values from a plan's
ranges to be safe, so a range is then kept only if the whole box is proved.
"""

import numpy as np

from ...arrays import Bools, Floats, Ints, numbered
from ...attribution.game import slices
from ...envs.transition import Moves, arrived, score_moves
from ...plans.check import Checked
from ...problem.problem import Problem
from ...problem.query import Query
from ..budget import Budget
from .boxes import Boxes, Prover

FAR = 1e15  # no one reads more than this into "at least"
BUDGET = 1_024  # boxes for one amount, or for one mix of them
_MOST_SCORED = BUDGET // 2  # amounts, where each must be cut out as a box of its own
_PLANS_AT_ONCE = 512


class Ranges:
    """The ranges of a problem's plans. An end is infinite if every amount that way holds.

    Under a `budget`, half of it goes to single amounts, and half to mixes of them.
    """

    def __init__(self, problem: Problem, budget: Budget | None = None) -> None:
        self._problem = problem
        self._budget = budget
        self._prover = Prover(problem)
        self._amounts = self._prover.amounts
        space = problem.space
        least = [min(problem.spec.profiles[j].points) for j in space.column]
        self._unsigned = np.minimum(least, space.low) >= 0
        # An amount past a limit that the user stated would make the row invalid.
        self._least_valid = self._stated("low", -np.inf)
        self._most_valid = self._stated("high", np.inf)

    def _stated(self, end: str, default: float) -> Floats:
        domains = [self._problem.spec.domains[j] for j in self._problem.space.column]
        limits = np.array([getattr(d, end) if end in d.stated else None for d in domains], float)
        inwards = np.floor if default > 0 else np.ceil
        limits = np.where(self._amounts.whole, inwards(limits), limits)
        return np.where(np.isnan(limits), default, limits)

    def _valid_part(self, values: Floats, ends: Floats) -> Floats:
        return np.where(ends == values, ends, ends.clip(self._least_valid, self._most_valid))

    def far_ends(self, query: Query, plans: Checked) -> Floats:
        """Return, like `plans.values`, the far end of each range: the value itself if none."""
        ends = np.array(plans.values)
        for part in slices(len(plans), _PLANS_AT_ONCE):
            alone = self._valid_part(plans.values[part], self._ends_alone(query, plans[part]))
            together = self._kept_together(query, plans[part], alone)
            confirmed = self._confirmed(query, plans.row[part], plans.values[part], together)
            ends[part] = np.where(confirmed[:, None], together, plans.values[part])
        return ends

    def hold(self, query: Query, row: Ints, values: Floats, ends: Floats) -> Bools:
        """Say for which plans every mix of amounts between `values` and `ends` is proved."""
        holds: Bools = np.all(self._valid_part(values, ends) == ends, axis=1)
        ends = self._amounts.held(self._problem.space.every, ends)
        holds &= self._confirmed(query, row, values, ends)
        for part in slices(len(row), _PLANS_AT_ONCE):
            # These boxes are not cut where they were when the ends were found, so allow more.
            holds[part] &= self._proved(query, row[part], values[part], ends[part], 16 * BUDGET)
        return holds

    def _may_range(self, plans: Checked) -> Bools:
        """A step whose value includes another's effect holds only if that other is as stated."""
        formulas = self._problem.formulas
        space = self._problem.space
        changed = plans.step > 0
        ranged: Bools = changed & space.numeric & (self._prover.bounded | self._amounts.whole)
        ranged &= [not f.values for f in space.features]  # amounts between those do not exist
        for i in formulas.pushed:
            sources = [space.column[i] in touched for touched in formulas.touched]
            ranged &= ~np.outer(changed[:, i], sources)
            ranged[:, i] = False
        return ranged

    def _within_budget(
        self, query: Query, plans: Checked, ranged: Bools, budget: Budget
    ) -> tuple[Bools, Ints]:
        """Pick the amounts that are worth following, and say how far each plan's may be followed.

        A black box shows a range only if its end is reached. The stand-in tells where it is.
        """
        most = min(budget.max_calls // 2, _MOST_SCORED)
        plan, feature = np.nonzero(ranged)
        row = plans.row[plan]
        value = plans.values[plan, feature]
        sign = np.sign(value - query.start[row, feature])
        to_zero = np.where((sign < 0) & (value >= 0) & self._unsigned[feature], value + 1, np.inf)

        imagined = budget.stand_in.imagined(query)
        ends = arrived(imagined, row, plans.values[plan])
        line, step = numbered(np.minimum(to_zero, most).astype(np.int64))
        moves = Moves(line, feature[line], value[line] + sign[line] * step)
        outcome = score_moves(imagined, ends, moves)
        # The plan itself is approved, so only a fall from there counts against an amount.
        gap = outcome.gap - np.maximum(ends.gap, 0.0)[line]
        fails = (gap > budget.stand_in.errors.size) | (outcome.violation > 0)
        has_end = (to_zero <= most) | (np.bincount(line, fails, minlength=len(plan)) > 0)
        worth_it = np.zeros_like(ranged)
        worth_it[plan, feature] = has_end
        reach = most // np.maximum(worth_it.sum(axis=1), 1)
        return worth_it & (reach > 1)[:, None], reach

    def _ends_alone(self, query: Query, plans: Checked) -> Floats:
        """Follow each amount with the others held still. Positions are `sign` times amounts."""
        ranged = self._may_range(plans)
        reach = np.full(len(plans), _MOST_SCORED)
        if self._budget is not None:
            ranged, reach = self._within_budget(query, plans, ranged, self._budget)
        plan, feature = np.nonzero(ranged)
        row = plans.row[plan]
        value = plans.values[plan, feature]
        sign = np.sign(value - query.start[row, feature])
        stops_at_zero = (sign < 0) & (value >= 0) & self._unsigned[feature]
        scored_to = np.minimum(sign * value + reach[plan] - 1, np.where(stops_at_zero, 0, FAR))
        limit = np.where(self._prover.bounded[feature], FAR, scored_to)
        far = plans.values[plan]
        far[np.arange(len(plan)), feature] = self._amounts.held(feature, sign * limit)
        boxes = Boxes.between(row, plans.values[plan], far)
        last_good, first_unproved = self._follow(query, boxes, feature, sign)

        end = np.where(last_good < first_unproved, last_good, -np.inf)
        end[np.isinf(last_good) & np.isinf(first_unproved) & (limit == FAR)] = np.inf
        through_zero = (np.minimum(last_good, limit) >= 0) & (first_unproved > 0)
        end[stops_at_zero & through_zero & ((end < np.inf) | (value == 0))] = 0
        ends = np.array(plans.values)
        ends[plan, feature] = sign * np.maximum(end, sign * value) + 0.0
        return ends

    def _follow(
        self, query: Query, boxes: Boxes, feature: Ints, sign: Floats
    ) -> tuple[Floats, Floats]:
        """Seek the nearest failure along each box's one side.

        Returns:
            The position of the last round amount before that failure, and that of the first amount
            that the budget left unproved. Either is infinite if there is none.
        """
        last_good = np.full(len(boxes), np.inf)
        first_unproved = np.full(len(boxes), np.inf)
        spent = np.zeros(len(boxes), int)

        def position(some: Boxes, corner: Floats) -> Floats:
            return np.asarray(sign[some.task] * corner[np.arange(len(some)), feature[some.task]])

        while len(boxes):
            spent += np.bincount(boxes.task, minlength=len(spent))
            failed, boxes = self._prover.refine(query, boxes)
            good = self._amounts.round_after(
                feature[failed.task], position(failed, failed.near), -np.ones(len(failed))
            )
            np.minimum.at(last_good, failed.task, good)
            near = position(boxes, boxes.near)
            over = spent[boxes.task] > BUDGET
            np.minimum.at(first_unproved, boxes.task[over], near[over])
            boxes = boxes[~over & (near <= last_good[boxes.task])]
            far = np.minimum(position(boxes, boxes.far), last_good[boxes.task])
            boxes.far[np.arange(len(boxes)), feature[boxes.task]] = sign[boxes.task] * far
        return last_good, first_unproved

    def _kept_together(self, query: Query, plans: Checked, alone: Floats) -> Floats:
        """Take the ranges in the order of the steps, and keep each that holds with those before."""
        ranged = alone != plans.values
        order = np.argsort(np.where(ranged, plans.step, np.inf), axis=1)
        kept = np.array(plans.values)
        for place in range(ranged.sum(axis=1).max(initial=0)):
            plan = np.flatnonzero(ranged.sum(axis=1) > place)
            wider = kept[plan]
            wider[np.arange(len(plan)), order[plan, place]] = alone[plan, order[plan, place]]
            holds = np.ones(len(plan), bool)
            if place:
                boxes = self._boxes_for_a_mix(mixes=ranged[plan].sum(axis=1) - 1)
                holds = self._proved(query, plans.row[plan], plans.values[plan], wider, boxes)
            kept[plan[holds]] = wider[holds]
        return kept

    def _boxes_for_a_mix(self, mixes: Ints) -> Ints | int:
        """Scoring a row takes two boxes. One row is kept to confirm the far corner."""
        if self._budget is None:
            return BUDGET
        return np.minimum(2 * ((self._budget.max_calls - 1) // 2 // mixes), BUDGET)

    def _proved(
        self, query: Query, row: Ints, values: Floats, ends: Floats, budget: Ints | int
    ) -> Bools:
        far = self._amounts.held(self._problem.space.every, np.clip(ends, -FAR, FAR))
        to_score = np.where(self._prover.bounded, 1, abs(far - values) + 1).prod(axis=1)
        proved: Bools = 2 * to_score <= budget  # else do not spend the budget in vain
        boxes = Boxes.between(row, values, far)[proved]
        spent = np.zeros(len(row), int)
        while len(boxes):
            spent += np.bincount(boxes.task, minlength=len(row))
            failed, boxes = self._prover.refine(query, boxes)
            proved[failed.task] = False
            proved[boxes.task[(spent > budget)[boxes.task]]] = False
            boxes = boxes[proved[boxes.task]]
        return proved

    def _confirmed(self, query: Query, row: Ints, values: Floats, ends: Floats) -> Bools:
        """Let the user's model score the far corner, or the applicant's limit if there is none."""
        limits = np.where(ends > values, query.high[row], query.low[row])
        matrix, _ = query.apply(row, np.where(np.isinf(ends), limits, ends))
        verdict = query.verdict(row, matrix)
        copy = self._problem.copy
        if copy is None:
            return np.asarray(verdict.cleared)
        return np.asarray(verdict.cleared & ~self._problem.gate.copy_disagrees(matrix, verdict))
