"""Anchors (Ribeiro et al., 2018): short rules under which the model's decision seldom changes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from ..arrays import Bools, Floats, Ints
from ..attribution.attributions import shown
from ..attribution.game import Mixer
from ..density.quantiles import amounts
from ..errors import SettingError, is_number, require_count
from ..problem.problem import Problem
from ..problem.query import Query
from .panel import usable

_TRIALS = 400
_TRAINING = 10_000
_COLUMNS = [
    "rule",
    "approved",
    "search_precision",
    "precision",
    "precision_low",
    "precision_high",
    "coverage",
]


@dataclass(frozen=True)
class _Condition:
    column: int
    text: str
    holds: Bools  # for every row

    def implies(self, other: _Condition) -> bool:
        return self.column == other.column and bool(other.holds[self.holds].all())


def anchors(
    problem: Problem,
    rows: Any,
    *,
    held_out: Any = None,
    precision: float = 0.95,
    max_conditions: int = 5,
) -> pd.DataFrame:
    """Find for each row a rule that it meets, and under which others get the same decision.

    Args:
        problem: The problem whose model is shown.
        rows: The applicants.
        held_out: Rows on which to measure precision and coverage. By default, the training rows
            that the search does not use.
        precision: The share of people under the rule who should get the same decision. The search
            stops when it is 95% sure of this.
        max_conditions: The most conditions in a rule.

    Returns:
        A table with a line for each row: its `rule`, whether it is `approved`, the rule's
        `precision`, and its `coverage`, which is the share of people who meet it.

    Example:
        >>> rc.views.anchors(problem, denied).loc["Ann", "rule"].startswith("income")
        True
    """
    if not (is_number(precision) and 0 < precision < 1):
        raise SettingError(f"precision must lie between 0 and 1, not be {precision!r}.")
    query = usable(problem, rows)
    longest = require_count("max_conditions", max_conditions)
    data = usable(problem, problem.sample(_TRAINING), "data")
    order = np.random.default_rng(0).permutation(len(data))
    trials, spare = np.split(order, [min(_TRIALS, (len(data) + 1) // 2)])
    held = data.select(spare) if held_out is None else usable(problem, held_out, "held_out")
    search = _Search(query, data.select(trials), held)
    lines = [search.anchor(row, precision, longest) for row in range(len(query))]
    table = pd.DataFrame(lines, query.position, _COLUMNS)
    return table.reindex(range(len(query.source))).set_axis(query.source.index)


class _Search:
    def __init__(self, query: Query, trials: Query, held: Query) -> None:
        parts = query, trials, held
        self._mix = Mixer(*parts)
        self._met = np.concatenate([p.own_verdict().met for p in parts])
        _, self._trials, self._held = np.split(
            np.arange(len(self._met)), np.cumsum([len(query), len(trials)])
        )
        self._amounts = amounts(query.problem, np.vstack([part.origin for part in parts]))
        self._numbers = [column.kind == "number" for column in query.problem.schema.inputs]
        self._codes = [pd.factorize(cells)[0] for _, cells in self._mix.frame.items()]

    def anchor(self, row: int, wanted: float, longest: int) -> list[Any]:
        rule = list[_Condition]()
        options = self._conditions(row)
        reached = self._precisions(row, [], [rule])[0]
        while options and len(rule) < longest and self._lowest(reached) < wanted:
            shares = self._precisions(row, rule, [[option] for option in options])
            cover = np.array(
                [self._meeting([*rule, option], self._trials).mean() for option in options]
            )
            enough = self._lowest(shares) >= wanted
            best = int(np.lexsort([cover, np.where(enough, 2, shares)])[-1])
            new = options[best]
            rule, options = ([c for c in own if not new.implies(c)] for own in (rule, options))
            rule.append(new)
            reached = shares[best]
        meeting = self._meeting(rule, self._held)
        same = int(np.sum(self._met[self._held[meeting]] == self._met[row]))
        measured = [np.nan] * 3
        if count := int(meeting.sum()):
            measured = [same / count, *binomtest(same, count).proportion_ci(method="wilson")]
        text = (
            " and ".join(own.text for own in sorted(rule, key=lambda own: own.column)) or "anyone"
        )
        return [text, bool(self._met[row]), reached, *measured, count / max(len(meeting), 1)]

    def _conditions(self, row: int) -> list[_Condition]:
        """A number's side of each quartile; for anything else, its own value."""
        found = []
        for j, (name, cells) in enumerate(self._mix.frame.items()):
            held = self._amounts[:, j]
            known = self._amounts[self._trials, j]
            if np.isnan(held[row]) or not self._numbers[j] or np.isnan(known).all():
                found.append(
                    _Condition(
                        j,
                        f"{name} is {shown(cells.iloc[row])}",
                        self._codes[j] == self._codes[j][row],
                    )
                )
                continue
            for cut in {
                float(f"{q:.6g}") for q in np.nanquantile(known, [0.25, 0.5, 0.75], method="lower")
            }:
                sign, holds = ("<=", held <= cut) if held[row] <= cut else (">", held > cut)
                found.append(_Condition(j, f"{name} {sign} {cut:.15g}", holds))
        return found

    def _precisions(
        self, row: int, rule: list[_Condition], extras: list[list[_Condition]]
    ) -> Floats:
        """Where a trial row breaks a condition, it gets the cell of one that keeps it."""
        picks = np.tile(self._trials, (len(self._codes), len(extras), 1))
        for k, extra in enumerate(extras):
            for j in {condition.column for condition in (*rule, *extra)}:
                keeps = self._meeting([c for c in (*rule, *extra) if c.column == j], self._trials)
                picks[j, k, ~keeps] = np.resize([*self._trials[keeps], row], np.sum(~keeps))
        met = self._mix(picks.reshape(len(picks), -1)).met
        return np.asarray((met == self._met[row]).reshape(len(extras), -1).mean(axis=1))

    def _meeting(self, rule: list[_Condition], rows: Ints) -> Ints:
        return np.asarray(
            np.all([np.ones(len(rows), bool), *(own.holds[rows] for own in rule)], axis=0)
        )

    def _lowest(self, share: Floats) -> Floats:
        return share - 1.645 * np.sqrt(share * (1 - share) / len(self._trials))
