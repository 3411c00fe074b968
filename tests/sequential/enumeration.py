"""Actions over time by plain enumeration, as the docs state them. It shares no code with recourse.

A world is a dict of plain values (see `random_worlds`), and so is a row. Formulas run in Python.
"""

import math
import re
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

SPECIAL = -9
CHANGE_COST = 0.1
FUNCTIONS = {"min": min, "max": max, "abs": abs, "where": lambda test, a, b: a if test else b}


def is_blank(cell):
    return cell is None or cell == SPECIAL


@cache
def compiled(formula):
    return compile(re.sub(r"old\((\w+)\)", r"OLD['\1']", formula), formula, "eval")


def value(formula, row, origin, amount=None):
    """Return None if the formula reads a missing or special cell."""
    if not isinstance(formula, str):
        return formula
    code = compiled(formula)
    if any(is_blank(row[name]) for name in code.co_names if name in row):
        return None
    return eval(code, {**FUNCTIONS, "OLD": origin, "x": amount}, row)


class State(NamedTuple):
    cells: tuple
    taken: tuple  # the names of the actions that were tried, sorted


class Move(NamedTuple):
    cost: float
    months: float
    outcomes: dict  # whether it works, to the probability and the next state


class Person:
    """One applicant in a world: their legal moves, and the least cost that they can expect."""

    def __init__(self, world, row):
        self.world = world
        self.origin = {name: None if pd.isna(cell) else cell for name, cell in row.items()}
        self.start = State(tuple(self.origin.values()), ())
        self.approved = {}
        self.moves = cache(self._moves)
        self.least_cost = cache(self._least_cost)

    def row(self, state):
        return dict(zip(self.origin, state.cells, strict=True))

    def frame(self, states):
        frame = pd.DataFrame([state.cells for state in states], columns=list(self.origin))
        return frame.astype({name: float for name in frame if name not in self.world["levels"]})

    def judge(self, states):
        """Ask the model about many states at once."""
        states = [state for state in states if state not in self.approved]
        if not states:
            return
        for state, accepted in zip(states, self.world["accepts"](self.frame(states)), strict=True):
            kept = all(value(rule, self.row(state), self.origin) for rule in self.world["rules"])
            self.approved[state] = bool(accepted) and (kept or not state.taken)

    def optimum(self):
        layer = {self.start}
        while layer:
            self.judge(layer)
            moves = [m for s in layer if not self.approved[s] for m in self.moves(s).values()]
            layer = {state for move in moves for _, state in move.outcomes.values()}
        return self.least_cost(self.start)

    def _least_cost(self, state):
        if self.approved[state]:
            return 0.0
        costs = [
            move.cost + sum(odds * self.least_cost(after) for odds, after in move.outcomes.values())
            for move in self.moves(state).values()
        ]
        return min([self.world["failure_cost"], *costs])

    def _moves(self, state):
        """Map each legal (action, amount) to its `Move`."""
        world = self.world
        if len(state.taken) >= world["horizon"]:
            return {}
        row = self.row(state)
        moves = {}
        for name, amount, action in (*self._changes(row, state.taken), *self._actions(state.taken)):
            low, high = world["bounds"].get(name, (-math.inf, math.inf))
            if name in world["freeze"] or (name in world["bounds"] and not low <= amount <= high):
                continue
            if move := self._move(row, state.taken, name, amount, action):
                moves[name, amount] = move
        return moves

    def _actions(self, taken):
        for name, action in self.world["actions"].items():
            if taken.count(name) < (action.get("times", 1) or math.inf):
                for amount in action.get("amounts", [None]):
                    yield name, amount, action

    def _changes(self, row, taken):
        """A feature is an action that sets its own columns, once and for certain."""
        features = self.world["features"]
        if sum(name in features for name in taken) >= self.world["max_changes"]:
            return
        for name, feature in features.items():
            if name in taken:
                continue
            for new, sets, size in getattr(self, f"_{feature['kind']}")(row, name, feature):
                cost = feature["weight"] * size + CHANGE_COST
                yield name, new, {"sets": sets} | ({} if self.world["price"] else {"cost": cost})

    def _numeric(self, row, name, feature):
        old = row[name]
        for new in () if is_blank(old) else feature["values"]:
            change = new - old
            if 0 < change * feature["sign"] <= feature["max_change"]:
                size = abs(change) / feature["scale"]
                if self.world["cost"] == "percentile":
                    size = np.ptp(np.interp([old, new], *feature["curve"]))
                yield new, {name: new}, size**2 if self.world["cost"] == "squared" else size

    def _ordinal(self, row, name, feature):
        levels = feature["levels"]
        for rise, new in enumerate(levels[levels.index(row[name]) + 1 :], 1):
            yield new, {name: repr(new)}, rise

    def _categorical(self, row, name, feature):
        for new in feature["transitions"].get(row[name], ()):
            yield new, {name: repr(new)}, 1

    def _onehot(self, row, name, feature):
        for new in [*feature["columns"], "other"]:
            sets = {column: int(column == new) for column in feature["columns"]}
            if any(row[column] != cell for column, cell in sets.items()):
                yield new, sets, 1

    def _move(self, row, taken, name, amount, action):
        def read(formula):
            return value(formula, row, self.origin, amount)

        cost = read(action.get("cost", 1))
        chance = read(action.get("chance", 1))
        months = read(action.get("months", 0))
        if None in (cost, chance, months) or not read(action.get("requires", True)):
            return None
        taken = tuple(sorted([*taken, name]))
        outcomes = {}
        for works, field, odds in ((True, "sets", chance), (False, "otherwise", 1 - chance)):
            if odds <= 0:
                continue
            new = {column: read(formula) for column, formula in action.get(field, {}).items()}
            after = row | {column: cell for column, cell in new.items() if cell is not None}
            if not (self._follow(row, after, taken) and self._within_limits(row, after)):
                return None
            outcomes[works] = odds, State(tuple(after.values()), taken)
        if self.world["price"] and "cost" not in action:
            _, intended = next(iter(outcomes.values()))
            cost = self.world["price"](row, self.row(intended))
        return Move(cost * self.world["weights"].get(name, 1), months, outcomes)

    def _follow(self, row, after, taken):
        """Move the columns that follow others. None of them is ever below 0 in the data."""
        world = self.world
        for source, column, rate, at_limit in world["effects"]:
            after[column] += rate * (after[source] - row[source])
            if after[column] < 0 and at_limit == "block":
                return False
            after[column] = max(after[column], 0)
        for column, formula in world["causes"].items():
            tried = [world["actions"][name] for name in taken if name in world["actions"]]
            if not any(column in action["sets"] | action.get("otherwise", {}) for action in tried):
                shift = value(formula, after, self.origin) - value(formula, row, self.origin)
                after[column] = max(after[column] + shift, 0)
        for column, formula in world["derived"].items():
            after[column] = value(formula, after, self.origin)
        return True

    def _within_limits(self, row, after):
        """A cell that is past a limit may stay there, or come back."""
        world = self.world
        limits = [*world["valid"].items(), *world["bounds"].items()]
        return all(after[name] == row[name] for name in world["freeze"] if name in row) and all(
            min(low, row[name]) <= after[name] <= max(high, row[name])
            for name, (low, high) in limits
            if name in row
        )


class Prospect(NamedTuple):
    chance: float
    expected_cost: float
    path_chance: float  # of the likeliest path to approval
    policy: dict  # state to (action, amount), or None


def followed(people, act):
    """Follow `act(rows, taken, original)` through every outcome, and give each one's `Prospect`."""
    policies = [{} for _ in people]
    layers = [[person.start] for person in people]
    while any(layers):
        asked = [(k, state) for k, layer in enumerate(layers) for state in layer]
        rows = pd.concat([people[k].frame(layer) for k, layer in enumerate(layers) if layer])
        rows = rows.reset_index(drop=True)
        original = pd.concat([person.frame([person.start]) for person in people])
        original = original.iloc[[k for k, _ in asked]].reset_index(drop=True)
        taken = pd.DataFrame([Counter(state.taken) for _, state in asked], rows.index).fillna(0)
        steps = act(rows, taken, original)
        for person, layer in zip(people, layers, strict=True):
            person.judge(layer)
        following = defaultdict(dict)
        for (k, state), action, amount in zip(asked, steps["action"], steps["amount"], strict=True):
            choice = policies[k][state] = as_choice(action, amount)
            if choice is not None:
                assert not people[k].approved[state], f"{choice} is advised after approval"
                assert choice in people[k].moves(state), f"{choice} is not legal in {state}"
                outcomes = people[k].moves(state)[choice].outcomes
                following[k].update({after: None for _, after in outcomes.values()})
        layers = [list(following[k]) for k in range(len(people))]
    return [
        Prospect(*_prospect(person, policy, person.start), policy)
        for person, policy in zip(people, policies, strict=True)
    ]


def as_choice(action, amount):
    return None if action is None else (action, None if pd.isna(amount) else amount)


def _prospect(person, policy, state):
    if person.approved[state]:
        return 1.0, 0.0, 1.0
    if policy[state] is None:
        return 0.0, person.world["failure_cost"], 0.0
    move = person.moves(state)[policy[state]]
    ways = [odds * np.array(_prospect(person, policy, s)) for odds, s in move.outcomes.values()]
    chance, cost, _ = np.sum(ways, axis=0)
    return chance, move.cost + cost, max(way[2] for way in ways)
