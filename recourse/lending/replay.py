"""Recheck recorded plans with actions, by taking every branch again in the problem's own world."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..errors import is_number
from ..plans.action_words import ActionWords
from ..plans.export import Entry, plain_value
from ..plans.paths import APPROVED, NOT_FOLLOWED
from ..problem.actions.dynamics import STOP, Choices, States
from ..problem.query import Query
from ..sequential.world import World
from .action_entries import ENDS

_STANDARD_ERRORS = 4  # by which a sampled chance may lie outside what the branches show
_ENDINGS = {ENDS[STOP]: STOP, ENDS[APPROVED]: APPROVED}


@dataclass
class _Visit:
    """One of a record's `branches`, as the replay finds it."""

    cells: Floats
    taken: list[int]
    reach: float = 0.0  # the probability of coming here by the branches that were followed
    inflow: float = 0.0  # the same by the recorded `reach` of the states before, as sampled
    cost: float = 0.0
    chance: float = 1.0
    months: float = 0.0
    score: float = math.nan  # where a branch ends


def replay(query: Query, plans: list[Entry]) -> list[str | None]:
    """Say what is wrong with the plan of each of the query's applicants, or None if it holds."""
    return _Replay(query, plans).faults()


class _Replay:
    def __init__(self, query: Query, plans: list[Entry]) -> None:
        self._world = World(replace(query, on_copy=False))
        self._plans = plans
        self._words = ActionWords(query.problem)
        self._numbers = {plain_value(name): a for a, name in enumerate(self._words.names)}
        self._visits: list[dict[int, _Visit]] = [{} for _ in plans]
        self._faults: dict[int, str] = {}

    def faults(self) -> list[str | None]:
        states = self._world.dynamics.start(self._world.query.origin)
        for row, visits in enumerate(self._visits):
            visits[0] = _Visit(states.cells[row], states.taken[row].tolist(), reach=1.0, inflow=1.0)
        places = [0] * len(states)
        while len(states):  # the horizon allows no endless branch
            states, places = self._take_a_step(states, places)
        return [
            self._faults.get(row) or self._path_fault(row) or self._prospect_fault(row)
            for row in range(len(self._plans))
        ]

    def _take_a_step(self, states: States, places: list[int]) -> tuple[States, list[int]]:
        """Do what is recorded in each state, which has the number in `places`. Return the next."""
        world = self._world
        rows = states.row.tolist()
        recorded = [self._plans[r]["branches"][p] for r, p in zip(rows, places, strict=True)]
        visits = [self._visits[r][p] for r, p in zip(rows, places, strict=True)]
        is_end = np.array(["end" in branch for branch in recorded])
        ends = np.flatnonzero(is_end)
        self._check_ends(states[ends], [recorded[i] for i in ends], [visits[i] for i in ends])

        choices = self._allowed(states, recorded, np.flatnonzero(~is_end))
        branches = world.branches(states, choices, scored=False)
        new_states = []
        new_places = []
        for k, i in enumerate(choices.state.tolist()):
            visit = visits[i]
            visit.cost = float(branches.cost[k])
            visit.chance = float(branches.chance[k])
            visit.months = float(branches.months[k])
            shares = visit.chance, 1 - visit.chance
            known = self._visits[rows[i]]
            places_in_record = range(len(self._plans[rows[i]]["branches"]))
            outcomes = zip(branches.outcome[k], recorded[i]["next"], shares, strict=True)
            for state, place, share in outcomes:
                if state < 0 and place is None:
                    continue
                if state < 0 or place not in places_in_record:
                    self._faults.setdefault(rows[i], "does not have the outcomes that it states")
                    continue
                found = _Visit(branches.states.cells[state], branches.states.taken[state].tolist())
                if known.setdefault(place, found) is found:
                    new_states.append(state)
                    new_places.append(place)
                elif not _is_same_state(known[place], found):
                    self._faults.setdefault(rows[i], "joins branches that do not meet")
                known[place].reach += visit.reach * share
                known[place].inflow += recorded[i]["reach"] * share
        return branches.states[np.array(new_states, np.int64)], new_places

    def _allowed(self, states: States, recorded: list[Entry], at: Ints) -> Choices:
        """Read the choices `at` some states. One that the problem does not allow is a fault."""
        dynamics = self._world.dynamics
        action = np.array([self._numbers.get(recorded[i]["action"], -1) for i in at], np.int64)
        is_known = action >= 0
        action[~is_known] = 0
        given = [recorded[i]["amount"] for i in at]
        amount = np.array(list(map(self._amount, action.tolist(), given, strict=True)), float)
        index = dynamics.first_index(action, np.nan_to_num(amount, nan=-np.inf))
        index = np.clip(index, 0, np.maximum(dynamics.sizes[action] - 1, 0))
        choices = Choices(state=at, action=action, index=index)
        on_grid = np.isclose(dynamics.amounts(action, index), amount, 1e-12, 0, equal_nan=True)
        allowed = is_known & on_grid & self._world.allows(states, choices)
        for i in at[~allowed]:
            fault = f"takes {recorded[i]['action']!r} where that, or its amount, is not allowed"
            self._faults.setdefault(int(states.row[i]), fault)
        return choices[allowed]

    def _amount(self, action: int, given: Any) -> float:
        """Undo `ActionWords.amount`. What can be no amount of the action is inf."""
        problem = self._world.problem
        space = problem.space
        if action < len(space) and not space.numeric[action]:
            levels = list(map(plain_value, space.features[action].levels))
            return levels.index(given) if given in levels else math.inf
        if not is_number(given):
            return math.nan if given is None else math.inf
        is_single = action < len(space) and problem.schema.columns[space.column[action]].single
        return float(np.float32(given) if is_single else given)

    def _check_ends(self, states: States, recorded: list[Entry], visits: list[_Visit]) -> None:
        """Only the user's model, and no copy, can confirm an approval."""
        claimed = np.flatnonzero([branch["end"] == ENDS[APPROVED] for branch in recorded])
        if not len(claimed):
            return
        states = states[claimed]
        query = self._world.query
        verdict = query.verdict(states.row, states.cells)
        keeps_rules = self._world.gap(states) <= 0
        for k, row in enumerate(states.row.tolist()):
            visits[claimed[k]].score = float(verdict.score[k])
            if not verdict.cleared[k]:
                self._faults.setdefault(row, "is not approved")
            elif not keeps_rules[k]:
                self._faults.setdefault(row, "breaks a limit")

    def _path_fault(self, row: int) -> str | None:
        """Check that the steps are one way through the branches, with the figures found there."""
        plan = self._plans[row]
        visits = self._visits[row]
        place = 0
        totals = {"cost": 0.0, "months": 0.0, "path_chance": 1.0}
        for number, step in enumerate(plan["steps"], 1):
            branch = plan["branches"][place]
            visit = visits[place]
            following = branch.get("next", [None, None])
            place, other = following if step["works"] else following[::-1]
            chosen = branch.get("action"), branch.get("amount")
            if place is None or (step["action"], step["amount"]) != chosen:
                return f"does not follow its own branches at step {number}"
            instead = None if other is None else plan["branches"][other]
            if not _names_next_step(step, instead):
                return f"misstates what follows a setback at step {number}"
            if not _agree(step, cost=visit.cost, months=visit.months, chance=visit.chance):
                return f"now has another cost, duration or chance at step {number}"
            changes = self._words.changed_cells(visit.cells, visits[place].cells)
            action = self._numbers[step["action"]]
            change = self._words.change(action, self._amount(action, step["amount"]), visit.cells)
            told = dict(zip(("feature", "before", "after"), map(plain_value, change), strict=True))
            if not (_are_same_changes(step["changes"], changes) and _agree(step, **told)):
                return f"does not lead to the amounts that it states at step {number}"
            if not (self._says(step["text"], branch) and self._says(step["otherwise"], instead)):
                return f"has other words than the problem's at step {number}"
            totals["cost"] += visit.cost
            totals["months"] += visit.months
            totals["path_chance"] *= visit.chance if step["works"] else 1 - visit.chance
        if plan["branches"][place].get("end") != ENDS[APPROVED]:
            return "is not approved"
        same_score = abs(plan["score"] - visits[place].score) <= self._world.problem.gate.tolerance
        if not (same_score and _agree(plan, **totals)):
            return "now has another score, cost, duration or path chance"
        return None

    def _says(self, text: str | None, branch: Entry | None) -> bool:
        """Check a text against what is done in a branch, if the problem has words for that."""
        if branch is None or branch.get("end") == ENDS[NOT_FOLLOWED]:
            return True
        if "end" in branch:
            return text == self._words.text(_ENDINGS[branch["end"]], math.nan)
        action = self._numbers[branch["action"]]
        if action < len(self._world.problem.space):  # a feature is in the lender's own wording
            return True
        return text == self._words.text(action, self._amount(action, branch["amount"]))

    def _prospect_fault(self, row: int) -> str | None:
        """Check the chance and, unless branches were sampled, the expected cost."""
        plan = self._plans[row]
        visits = self._visits[row]
        ending = dict.fromkeys(ENDS.values(), 0.0)
        spent = 0.0
        for place, visit in visits.items():
            spent += visit.reach * visit.cost
            if "end" in plan["branches"][place]:
                ending[plan["branches"][place]["end"]] += visit.reach
        chance = ending[ENDS[APPROVED]]
        if unknown := ending[ENDS[NOT_FOLLOWED]]:
            return _sample_fault(plan, visits, least=chance, unknown=unknown)
        if not _agree(plan, chance=chance, chance_error=0.0):
            return f"has a chance of {chance:.6g} with no error, not as stated"
        expected_cost = spent + (1 - chance) * self._world.failure_cost
        if not _agree(plan, expected_cost=expected_cost):
            return f"has an expected cost of {expected_cost:.6g}, not {plan['expected_cost']:.6g}"
        return None


def _sample_fault(
    plan: Entry, visits: dict[int, _Visit], *, least: float, unknown: float
) -> str | None:
    """Check a sampled chance. The true one lies from `least` to `least + unknown`."""
    sampled = 0.0
    moved: dict[int, float] = defaultdict(float)  # by the number of steps taken
    for place, visit in visits.items():
        branch = plan["branches"][place]
        moved[sum(visit.taken)] += branch["reach"] - visit.inflow
        if branch.get("end") == ENDS[APPROVED]:
            sampled += visit.inflow
    # A sample only moves probability between the states that are equally many steps on.
    is_balanced = all(_is_same(change, 0.0) for change in moved.values())
    if not is_balanced or any(branch["reach"] < 0 for branch in plan["branches"]):
        return "has sampled branches whose shares do not add up"
    if not (_agree(plan, chance=sampled) and plan["chance_error"] > 0):
        return f"has a sampled chance of {sampled:.6g} with some error, not as stated"
    slack = _STANDARD_ERRORS * plan["chance_error"]
    if not least - slack <= sampled <= least + unknown + slack:
        return f"has a chance from {least:.4g} to {least + unknown:.4g}, not as stated"
    return None


def _is_same_state(first: _Visit, second: _Visit) -> bool:
    return first.taken == second.taken and np.allclose(first.cells, second.cells, equal_nan=True)


def _names_next_step(step: Entry, instead: Entry | None) -> bool:
    """`instead` is the branch of the step's other outcome, if it has one."""
    if instead is None:
        return step["otherwise"] is None
    if instead.get("end") == ENDS[NOT_FOLLOWED]:
        return step["otherwise"] is not None
    return step["otherwise"] is not None and step["otherwise_action"] == instead.get("action")


def _agree(stated: Entry, **found: Any) -> bool:
    return all(_is_same(stated[name], value) for name, value in found.items())


def _are_same_changes(stated: list[Entry], found: list[Entry]) -> bool:
    pairs = zip(stated, found, strict=False)
    return len(stated) == len(found) and all(_agree(own, **other) for own, other in pairs)


def _is_same(first: Any, second: Any) -> bool:
    if is_number(first) and is_number(second):
        return math.isclose(first, second, rel_tol=1e-7, abs_tol=1e-9)
    return bool(first == second)
