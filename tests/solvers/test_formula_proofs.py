"""Proofs, ranges and verdicts under random rules and derived columns, against brute force."""

import os
import re
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from random_formulas import CURVED, KINKED, as_written, by_numpy, random_comparison, random_formula
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import recourse as rc
from helpers import Nothing
from recourse.lending.ranges.intervals import column_intervals
from recourse.problem.query import make_query
from recourse.testing.toys import grid

SEEDS = range(int(os.environ.get("RECOURSE_ORACLE_SEEDS", "10")))
DATA = grid(a=range(9), b=range(7), c=[0, 2, 5]).assign(d=lambda t: (t.a * 5 + t.b * 3) % 7 * 1.0)
FEATURES = {
    "a": rc.Numeric(bounds=(0, 8), step=1, scale=2),
    "b": rc.Numeric(bounds=(0, 6), step=1, scale=3, max_change="75%"),
}
CUT_OFF = 9.13


@cache
def model(trees):
    kind = GradientBoostingRegressor(n_estimators=12, learning_rate=0.6, random_state=0)
    return (kind if trees else LinearRegression()).fit(DATA, DATA.eval("a + b + 0.43 * d"))


@dataclass
class Case:
    rule: str
    formula: str
    problem: rc.Problem
    rows: pd.DataFrame

    def outcomes(self, row, changes):
        """Return the rows that changes lead to, and which are defined and keep the rule."""
        before = pd.DataFrame([row] * len(changes))
        after = before.assign(a=changes["a"].to_numpy(), b=changes["b"].to_numpy())
        inputs = [name for name in "ab" if name in _changeable(self.formula)]
        due = (after[inputs] != before[inputs]).any(axis=1)
        after["d"] = np.where(due, by_numpy(self.formula, after, before), before["d"])
        allowed = np.isfinite(after["d"]) & (by_numpy(self.rule, after, before) == 1)
        return after, allowed.to_numpy()

    def plans(self, row):
        """List every change on the grid, with its cost and whether it is a plan."""
        after, works = self.outcomes(row, grid(a=range(9), b=range(7)))
        works = works & (abs(after["b"] - row["b"]) <= 0.75 * row["b"])
        works &= self.problem.model.predict(after.where(np.isfinite(after), 0)) >= CUT_OFF
        sizes = abs(after[["a", "b"]] - row[["a", "b"]])
        cost = sizes["a"] / 2 + sizes["b"] / 3 + 0.1 * (sizes > 0).sum(axis=1)
        return after.assign(cost=cost, works=works)


def _changeable(formula):
    bare = formula.replace("old(a)", "").replace("old(b)", "")
    return bare.replace("abs", "").replace("max", "")


def random_case(seed, forms, *, trees, separable=False):
    rng = np.random.default_rng(seed)
    fixed = ["c", "old(a)", "old(b)", "1", "3"]
    moving = ["a"] * 5 if separable else ["a", "b"] * 3
    formula = random_formula(rng, forms, [*fixed, *moving], 2)
    rule = random_comparison(rng, forms, [*fixed, *moving, "d"], 2, ["<", "<=", "<=", "!="])
    cells = by_numpy(formula, DATA, DATA)
    data = DATA.assign(d=np.where(np.isfinite(cells), cells, 0))
    problem = rc.Problem(
        model(trees),
        data,
        target=rc.Target(at_least=CUT_OFF),
        features=FEATURES,
        rules=[as_written(rule)],
        derived={"d": as_written(formula)},
        independent=["d"],  # a formula with old() is, in the data, the same one without it
    )
    denied = data[problem.model.predict(data) < CUT_OFF]
    return Case(rule, formula, problem, denied.sample(min(5, len(denied)), random_state=seed))


def assert_proved(case, method):
    summary = method.fit(case.problem).explain(case.rows).summary
    for (_, row), line in zip(case.rows.iterrows(), summary.itertuples(), strict=True):
        best = case.plans(row).query("works")["cost"].min()
        assert line.status == ("impossible" if np.isnan(best) else "optimal"), case
        assert line.cost == pytest.approx(best, abs=1e-6, nan_ok=True), case


@pytest.mark.parametrize("seed", SEEDS)
def test_tree_search_proves_under_any_formula_of_one_feature(seed):
    case = random_case(seed, CURVED, trees=True, separable=True)
    assert_proved(case, rc.TreeSearch(start=Nothing()))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_mip_proves_under_min_max_abs_and_where(seed):
    for attempt in range(100 * seed, 100 * seed + 100):
        case = random_case(attempt, KINKED, trees=seed % 3 == 0)
        if "where" not in case.formula:
            break
    assert_proved(case, rc.MIP(start=Nothing()))


@pytest.mark.parametrize("seed", SEEDS)
def test_plans_ranges_and_verdicts_are_true_under_any_formula(seed):
    case = random_case(1_000 + seed, CURVED, trees=seed % 2 == 0)
    records = rc.Desk(rc.Auto().fit(case.problem), top=0).decide(case.rows).records()
    for (_, row), record in zip(case.rows.iterrows(), records, strict=True):
        everything = case.plans(row)
        assert bool(record["plans"]) == everything["works"].any(), case
        if record["status"] == "optimal":
            best = everything.query("works")["cost"].min()
            assert record["plans"][0]["cost"] == pytest.approx(best, abs=1e-6), case
        for plan in record["plans"]:
            sides = {name: [row[name]] for name in "ab"}
            for step in plan["steps"]:
                low, high = step.get("range", [step["after"]] * 2)
                high = 30 if high is None else min(high, 30)
                sides[step["feature"]] = range(int(low or 0), int(high) + 1)
            after, allowed = case.outcomes(row, grid(**sides))
            assert allowed.all(), case
            assert (case.problem.model.predict(after) >= CUT_OFF).all(), case
    for _, row in case.rows.head(1).iterrows():
        everything = case.plans(row).query("abs(d) < inf")
        applicants = pd.DataFrame([row] * len(everything), index=everything.index)
        answers = {"all": everything[list(DATA)]}
        report = rc.evaluate(case.problem, answers, applicants, singles=0, metrics=[])
        assert list(report.rows["valid"]) == list(everything["works"]), case


@pytest.mark.parametrize("seed", SEEDS)
def test_a_box_that_is_beyond_doubt_holds_every_real_amount(seed):
    case = random_case(2_000 + seed, CURVED, trees=False)
    row = case.problem.data.iloc[100]
    query, _ = make_query(case.problem, pd.DataFrame([row]))
    rng = np.random.default_rng(seed)
    near = rng.integers(0, 14, (200, 2)) / 2
    far = near + rng.integers(0, 5, (200, 2)) / 2
    with np.errstate(all="ignore"):
        cells, doubts = column_intervals(query, np.zeros(200, int), near, far)
    shares = np.array(list(product([0, 0.25, 1 / 3, 0.5, 0.75, 1], repeat=2)))
    points = near[:, None] + shares * (far - near)[:, None]
    after, allowed = case.outcomes(row, pd.DataFrame(points.reshape(-1, 2), columns=["a", "b"]))
    derived = after["d"].where(allowed).to_numpy().reshape(200, -1)
    slack = 1e-9 * (1 + abs(derived))
    inside = (cells.low[:, 3:] <= derived + slack) & (derived - slack <= cells.high[:, 3:])
    assert (inside & allowed.reshape(200, -1))[~doubts.any(axis=1)].all(), case


def with_rule(rule, *, trees):
    target = rc.Target(at_least=CUT_OFF)
    return rc.Problem(model(trees), DATA, target=target, features=FEATURES, rules=[rule])


@pytest.mark.parametrize(
    ("rule", "chosen"),
    [
        ("pmt(0.01, a + 1, 10) <= 4", "treesearch"),
        ("pmt(0.01, c + 3, a) <= 0.4 * b", "mip"),
        ("a <= where(b > 3, 8, 5)", "mip"),
    ],
)
def test_auto_takes_a_solver_that_can_prove(rule, chosen):
    assert rc.Auto().fit(with_rule(rule, trees=True)).name == chosen


@pytest.mark.parametrize("rule", ["pmt(0.01, b, a) <= 2", "a / b <= 2", "min(a / c, 2) <= b"])
def test_a_solver_that_cannot_prove_refuses_and_auto_moves_on(rule):
    problem = with_rule(rule, trees=True)
    assert rc.Auto().fit(problem).name == "greedy"
    for solver in (rc.MIP(), rc.DACE(), rc.TreeSearch()):
        with pytest.raises(rc.ProblemError, match=r"the rule .* Greedy"):
            solver.fit(problem)


@pytest.mark.parametrize(
    "rule",
    [
        "a / c <= 3",
        "a <= 30 / c",
        "a + b <= min(30 / c, 11)",
        "max(a - 1 / c, b) <= 4",
        "abs(a * log(c)) <= 9",
        "a <= where(c > 0, where(b / c > 1, 8, 3), 7)",
    ],
)
def test_the_mip_proves_where_a_part_of_a_rule_is_not_finite(rule):
    problem = with_rule(rule, trees=False)
    marked = re.sub(r"(.*) <= (.*)", r"Side(\1) <= Side(\2)", rule)
    marked = re.sub(r"where\(([^>]*) > (\d)", r"where(Side(\1) > Side(\2)", marked)
    case = Case(marked, "d", problem, DATA.query("a == 1 and b == 3"))
    assert_proved(case, rc.MIP(start=Nothing()))


@pytest.mark.parametrize("solver", [rc.TreeSearch, rc.MIP])
def test_solvers_keep_the_part_of_a_rule_that_can_be_checked(solver):
    problem = rc.Problem(
        model(True),
        DATA,
        target=rc.Target(at_least=CUT_OFF),
        features={"a": rc.Numeric(bounds=(0, 8), step=0.001)},
        rules=["a >= max(c, 7.777)"],
        special=[-9],
    )
    rows = DATA.head(1).assign(b=6, c=-9)
    plans = solver(start=Nothing()).fit(problem).explain(rows)
    assert list(plans.summary["status"]) == ["optimal"]
    assert list(plans.counterfactuals["a"]) == [7.777]
