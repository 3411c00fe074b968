"""No figure of `evaluate` makes a method look better than it is."""

import pickle
import time

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

import recourse as rc
from recourse.evaluation.guard import Overrun
from recourse.solvers import auto
from recourse.testing.loans import denied_loans, loan_problem
from recourse.testing.toys import grid, toy

CORE = {"metrics": [], "singles": 0}
GAP = {"metrics": ["gap"], "singles": 0}
DATA = grid(a=range(21), b=range(21))
ROWS = grid(a=[0, 4], b=[0])


def linear(weights=(1, 0.5), margin=0, step=1, **settings):
    """Raising `a` to 10 is the cheapest plan: `ROWS` have the optima 10 and 6."""
    model = LinearRegression().fit(DATA, DATA @ weights)
    features = {name: rc.Numeric(scale=1, step=step) for name in DATA}
    target = rc.Target(at_least=9.999, margin=margin)
    return rc.Problem(model, DATA, target=target, features=features, change_cost=0, **settings)


def to(value):
    return lambda rows: rows.assign(a=value)


@pytest.fixture
def hard(monkeypatch):
    """A problem of which `Auto` proves only a part, a weak method's plans, and their true gap."""
    monkeypatch.setattr(
        auto, "TreeSearch", lambda start, **_: rc.TreeSearch(start=start, max_nodes=6)
    )
    problem = loan_problem("forest")
    rows = denied_loans(problem.model, 30)
    exact = rc.TreeSearch().fit(problem).explain(rows)
    weak = rc.Greedy(beam=1, tighten=False).fit(problem).explain(rows)
    cost = weak.summary["cost"].dropna()
    return problem, rows, exact, weak, cost.sum() / exact.summary["cost"][cost.index].sum() - 1


def test_rows_without_a_proof_are_bracketed_and_not_dropped(hard):
    problem, rows, exact, weak, truth = hard
    report = rc.evaluate(problem, {"weak": weak}, rows, **GAP)
    line = report.table.loc["weak"]
    assert 0 < line["gap_proved"] < 1
    assert 0 < line["gap_at_least"] <= truth + 1e-9 < line["gap"]
    assert report.intervals.loc["weak", ("gap", "low")] < line["gap_at_least"]
    optimum = exact.summary["cost"]
    assert not (report.rows["lower_bound"] > optimum + 1e-6).any()
    assert not (report.rows["best_known"] < optimum - 1e-6).any()
    ends = list(line[["gap_at_least", "gap"]])
    assert all(f"{end:.1%}" in report.to_markdown() for end in ends)
    assert list(report.plot().axes[2].lines[0].get_xdata()) == ends


@pytest.mark.parametrize("proofs", [0, 5, 200])
def test_a_compared_solver_proves_the_gap_on_every_row(hard, proofs):
    problem, rows, exact, weak, truth = hard
    for solver in (rc.TreeSearch(), pickle.loads(pickle.dumps(exact))):
        report = rc.evaluate(problem, {"weak": weak, "exact": solver}, rows, proofs=proofs, **GAP)
        figures = report.table[["gap_at_least", "gap", "gap_proved"]]
        np.testing.assert_allclose(figures, [[truth, truth, 1], [0, 0, 1]], atol=1e-9)


class Boastful(rc.Method):
    def propose(self, query):
        values = query.start.copy()
        values[:, 1] = 20
        row = np.arange(len(query))
        return rc.Findings(rc.Proposals(row, values), query.cost(row, values))


def solved(problem, rows=ROWS, **limits):
    return rc.MIP().fit(problem).explain(rows, **limits)


@pytest.mark.parametrize(
    "make",
    [
        lambda: solved(linear(margin=3)),
        lambda: solved(linear(weights=(0.8, 0.5))),
        lambda: solved(linear(rules=["a <= 8"])),
        lambda: solved(linear(), freeze=["a"]),
        lambda: solved(linear(), bounds={"a": (None, 8)}),
        lambda: solved(linear(), rows=ROWS.assign(a=[1, 2])),
        Boastful,
    ],
    ids=["margin", "model", "rule", "freeze", "bounds", "rows", "outsider"],
)
def test_a_proof_of_something_else_is_not_used(make):
    report = rc.evaluate(linear(), {"m": make()}, ROWS, proofs=0, **GAP)
    assert report.table.loc["m", "validity"] == 1
    assert report.rows["lower_bound"].isna().all()


def test_a_proof_holds_for_the_same_problem_built_again_as_a_black_box():
    methods = {"long": to(12), "exact": solved(linear())}
    table = rc.evaluate(linear(exact_copy=False), methods, ROWS, **GAP).table
    assert list(table["gap"]) == pytest.approx([20 / 16 - 1, 0])


def test_with_no_proof_the_gap_has_only_a_low_end():
    report = rc.evaluate(linear(exact_copy=False), {"long": to(12), "short": to(10)}, ROWS, **GAP)
    figures = report.table[["gap_at_least", "gap", "gap_proved"]]
    np.testing.assert_allclose(figures, [[0.25, np.nan, 0], [0, np.nan, 0]])
    assert "At least" in report.to_html()


def test_an_answer_between_grid_points_becomes_the_optimum():
    report = rc.evaluate(linear(step=7e-4), {"m": to(9.99901)}, ROWS, **GAP)
    assert list(report.rows["optimum"]) == list(report.rows["cost"])
    assert report.table.loc["m", "gap"] == 0


class Overshoot(rc.Method):
    """Goes past the target by its problem's margin and its seed, or as its `teacher` does."""

    def __init__(self, teacher=None, seed=0):
        self.teacher, self.seed = teacher, seed

    def prepare(self, problem):
        self.value = 10 + problem.target.margin + self.seed
        if self.teacher is not None:
            teacher = self.teacher if self.teacher.fitted else self.teacher.fitted_to(problem)
            self.value = teacher.value

    def propose(self, query):
        values = query.start.copy()
        values[:, 0] = self.value
        return rc.Proposals(np.arange(len(query)), values)


@pytest.mark.parametrize(
    ("make", "costs"),
    [
        (lambda wary: Overshoot(), [11, 12]),
        (lambda wary: Overshoot().fit(wary), [14, 15]),
        (lambda wary: Overshoot(Overshoot()).fit(wary), [14, 15]),
        (lambda wary: Overshoot(Overshoot(Overshoot().fit(wary))), [14, 15]),
        (lambda wary: rc.Auto(start=Overshoot().fit(wary)), [14, 15]),
        (lambda wary: rc.Greedy().fit(wary), [13, 13]),
    ],
)
def test_seeds_reach_every_helper_and_each_keeps_its_own_problem(make, costs):
    method = make(linear(margin=3, exact_copy=False))
    held = dict(vars(method))
    report = rc.evaluate(linear(exact_copy=False), {"m": method}, ROWS[:1], seeds=[1, 2], **CORE)
    assert list(report.rows["cost"]) == costs
    assert vars(method) == held


@pytest.mark.parametrize(("margin", "costs"), [(0, [11, 12]), (3, [13, 13])])
def test_a_loaded_method_is_refitted_only_if_its_problem_is_the_evaluators(margin, costs):
    own = linear(margin=margin)
    loaded = Overshoot().fit(rc.Problem.restore(own.spec, own.model, own.gate.probes))
    report = rc.evaluate(linear(), {"m": loaded}, ROWS[:1], seeds=[1, 2], **CORE)
    assert list(report.rows["cost"]) == costs
    assert any("same for every seed" in note for note in report.notes) == bool(margin)


def test_the_training_of_a_fitted_helper_counts_as_fitting():
    problem = linear()
    trained = Overshoot().fit(problem)
    trained.fit_seconds = 1_000
    methods = {"unfitted": Overshoot(trained), "fitted": rc.MIP(start=trained).fit(problem)}
    assert (rc.evaluate(problem, methods, ROWS, **CORE).table["fit_seconds"] > 1_000).all()


def test_slow_seeds_weigh_in_full(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def uneven(rows, seed):
        now[0] += [1, 7][seed]
        return rows

    def stopped(rows, seed):
        if seed:
            raise Overrun
        return uneven(rows, seed)

    methods = {"uneven": uneven, "stopped": stopped}
    table = rc.evaluate(linear(), methods, ROWS, seeds=2, time_limit=600, **CORE).table
    assert list(table["rows_per_second"]) == pytest.approx([4 / 8, np.nan], nan_ok=True)


def test_tightening_is_charged_for_the_rows_that_it_scores():
    problem = linear(exact_copy=False)
    plain, tightened = (
        rc.evaluate(problem, {"m": Overshoot(seed=5)}, ROWS, tighten=tighten, **CORE).table.loc["m"]
        for tighten in (False, True)
    )
    assert tightened["proximity"] < plain["proximity"]
    assert tightened["model_rows"] > plain["model_rows"] + 3


def test_a_few_successes_do_not_show_that_none_fail():
    problem = toy(lambda x: x["a"] / 10, DATA, ["a"])
    intervals = rc.evaluate(problem, {"m": to(10)}, DATA[:20], **CORE).intervals.loc["m"]
    for name, count in (("validity", 20), ("violations", 0)):
        assert list(intervals[name]) == pytest.approx(stats.binomtest(count, 20).proportion_ci())
