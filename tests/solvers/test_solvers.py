import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pulp
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import recourse as rc
from helpers import Nothing, quick_ppo
from recourse.density.embedding import Embedding
from recourse.problem.query import make_query
from recourse.testing.loans import denied_loans, loan_model, loan_problem, loans
from recourse.testing.toys import changed_sets, grid, toy

COUPLED = ["debt <= 200 * income"]


@cache
def hard(kind):
    """A problem and rows that no solver proves quickly."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2_000, 30))).add_prefix("f")
    y = X.sum(axis=1) + 3 * rng.normal(size=len(X)) > 0
    model = MLPClassifier((40, 40), max_iter=30, random_state=0)
    model = (LGBMClassifier(n_estimators=300, verbose=-1) if kind == "trees" else model).fit(X, y)
    problem = rc.Problem(model, X, target=rc.Target(True, at_least=0.999), features=list(X))
    return problem, X.loc[X.sum(axis=1).nsmallest(2).index]


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("trees", rc.TreeSearch(max_nodes=30)),
        ("network", rc.MIP(time_limit=1e-3)),
        ("network", rc.MIP(solver=pulp.HiGHS(msg=False, gapRel=5, mip_max_nodes=1, timeLimit=1))),
    ],
    ids=["nodes", "time", "gap"],
)
@pytest.mark.long
def test_a_solve_cut_short_is_never_optimal(kind, method):
    problem, rows = hard(kind)
    summary = method.fit(problem).explain(rows).summary
    assert list(summary["status"]) == ["found"] * 2
    assert summary["lower_bound"].between(0, summary["cost"] - 1e-3).all()


def test_a_node_limit_on_the_mip_leaves_a_true_bound():
    problem = loan_problem("mlp")
    rows = denied_loans(problem.model, 12)
    short, full = (rc.MIP(max_nodes=n).fit(problem).explain(rows).summary for n in (1, 5_000))
    assert set(full["status"]) <= {"optimal", "impossible"}
    assert not (short["lower_bound"] > full["cost"] + 1e-6).any()


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
@pytest.mark.parametrize(
    "call", ["TreeSearch(max_nodes=10**9), 'trees'", "MIP(max_nodes=10**9), 'network'"]
)
@pytest.mark.long
def test_ctrl_c_stops_a_long_solve(call):
    script = (
        "import signal, threading, recourse as rc\n"
        "from solvers import test_solvers\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"method, kind = rc.{call}\n"
        "problem, rows = test_solvers.hard(kind)\n"
        "rc.TreeSearch(max_nodes=9).fit(problem).explain(rows) if kind == 'trees' else None\n"
        "threading.Timer(2, lambda: print('solving', flush=True)).start()\n"
        "method.fit(problem).explain(rows)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], **pipes
    ) as run:
        try:
            assert run.stdout.readline() == "solving\n"
            run.send_signal(signal.SIGINT)
            assert run.communicate(timeout=120)[1].rstrip().endswith("KeyboardInterrupt")
        finally:
            run.kill()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("family", ["logit", "forest"])
@pytest.mark.long
def test_another_pulp_solver_gives_the_same_proofs(family):
    problem = loan_problem(family, rules=COUPLED)
    rows, start = denied_loans(problem.model, 4), rc.Greedy(beam=1, tighten=False)
    ours, theirs = (
        rc.MIP(start=start, solver=solver).fit(problem).explain(rows).summary
        for solver in (None, pulp.COIN_CMD(msg=False))
    )
    assert "optimal" in set(ours["status"])
    pd.testing.assert_frame_equal(ours[["status", "cost"]], theirs[["status", "cost"]])


@pytest.mark.long
def test_both_solvers_agree_from_any_start_on_any_number_of_threads(tmp_path):
    problem = loan_problem("forest")
    quick_ppo().fit(problem).save(tmp_path / "agent.rc")
    agent, rows = rc.load(tmp_path / "agent.rc", problem.model), denied_loans(problem.model, 15)
    expected = rc.TreeSearch().fit(problem).explain(rows, n_jobs=1).summary[["status", "cost"]]
    assert "found" not in set(expected["status"])
    for method in (
        rc.TreeSearch(start=agent),
        rc.MIP(start=rc.Prototype()),
        rc.Auto(start=agent),
    ):
        pd.testing.assert_frame_equal(
            method.fit(problem).explain(rows, n_jobs=3).summary[list(expected)], expected
        )


def test_a_start_from_another_problem_is_refused():
    refitted = rc.MIP(start=rc.Greedy()).fit(loan_problem()).fit(loan_problem(features=["debt"]))
    start = refitted.start.fit(refitted.problem)
    with pytest.raises(rc.SettingError, match="other columns or features"):
        rc.MIP(start=start).fit(loan_problem())


@pytest.mark.parametrize(
    ("family", "settings", "chosen"),
    [
        ("forest", {}, "treesearch"),
        ("forest", {"rules": ["debt <= 100 * age"]}, "treesearch"),
        ("forest", {"rules": COUPLED}, "mip"),
        ("logit", {}, "linearsearch"),
        ("mlp", {}, "mip"),
        ("logit", {"exact_copy": False}, "greedy"),
    ],
)
def test_auto_says_what_it_chose(family, settings, chosen):
    problem = loan_problem(family, **settings)
    summary = rc.explain(problem, denied_loans(problem.model, 3)).summary
    assert set(summary["method"]) == {chosen}
    assert ("optimal" in set(summary["status"])) == (chosen != "greedy")


def test_auto_does_not_start_a_mip_that_would_take_seconds():
    assert rc.Auto().fit(hard("network")[0]).name == "greedy"


def test_an_average_of_calibrated_models_gives_plans_but_no_proof():
    model = CalibratedClassifierCV(loan_model("forest"), cv=2).fit(*loans())
    summary = rc.explain(loan_problem(model=model), denied_loans(model, 5)).summary
    assert set(summary["method"]) == {"greedy"}
    assert set(summary["status"]) == {"found"}
    assert summary["lower_bound"].isna().all()


AB = grid(a=range(11), b=range(11))


@pytest.fixture(params=[LinearRegression, DecisionTreeRegressor])
def adder(request):
    return request.param().fit(AB, AB["a"] + AB["b"])


@pytest.mark.parametrize(
    ("a", "settings", "call", "best", "limit"),
    [
        (rc.Numeric(), {"max_changes": 1}, {}, 15, "max_changes (1)"),
        (rc.Numeric(), {"rules": ["a <= 6"]}, {}, 16, "the rule a <= 6"),
        (rc.Numeric(max_change=1), {}, {}, 16, "the max_change of a"),
        (rc.Numeric(direction="down"), {}, {}, 15, "the direction of a"),
        (rc.Numeric(bounds=(0, 6)), {}, {}, 16, "the upper bound of a"),
        (rc.Categorical(levels=[0, 6]), {}, {}, 16, "the choice of levels of a"),
        (rc.Numeric(), {}, {"freeze": ["a"]}, 15, "this call's freeze or bounds on a"),
        (rc.Numeric(), {}, {"freeze": ["a", "b"]}, 10, None),
    ],
)
def test_impossible_says_how_near_and_why(adder, a, settings, call, best, limit):
    problem = toy(adder, AB, {"a": a, "b": rc.Numeric()}, at_least=17.5, **settings)
    line = rc.explain(problem, {"a": 5, "b": 5}, **call).summary.iloc[0]
    assert line["status"] == "impossible"
    assert f"best score within reach is {best}." in line["message"]
    assert (f"in the way is {limit}." if limit else "No single limit") in line["message"]


def test_impossible_says_when_an_inferred_limit_binds():
    problem = toy(LinearRegression().fit(AB, AB["a"]), AB, ["a"], at_least=12)
    assert "the inferred upper bound of a" in rc.explain(problem, AB[:1]).summary["message"].item()


def test_a_fine_grid_is_proved_to_the_step():
    data = grid(a=[0.0, 1e5], b=[0.0, 1.0])
    model = LinearRegression().fit(data, data["a"] / 7e4 + data["b"] / 3)
    features = {"a": rc.Numeric(step=1e-4, scale=1e4), "b": rc.Numeric(step=1e-4, scale=1)}
    plans = rc.explain(toy(model, data, features), data[:1])
    assert plans.summary["status"].item() == "optimal"
    assert plans.counterfactuals.iloc[0].tolist() == [46666.6667, 1]


def test_no_claim_stands_where_the_copy_is_wrong():
    class Claims(rc.Method):
        def propose(self, query):
            nothing = rc.Proposals(np.zeros(0, int), query.start[:0])
            return rc.Findings(nothing, np.full(len(query), np.inf))

    model = LinearRegression().fit(AB, AB["a"])
    method = Claims().fit(toy(model, AB, ["a"], at_least=5))
    assert method.explain(AB[:1]).summary["status"].item() == "impossible"
    model.intercept_ += 1
    assert method.explain(AB[:1]).summary["status"].item() == "not_found"


@pytest.mark.parametrize("encoder", ["kdtree", "autoencoder"])
def test_prototypes_lead_to_where_accepted_people_are(encoder):
    # Raising b alone is cheaper, but everyone accepted has a high a.
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.integers(0, 100, 400), "b": rng.integers(0, 5, 400)})
    features = {"a": rc.Numeric(scale=10), "b": rc.Numeric(bounds=(0, 99), scale=1e3)}
    problem, row = toy(lambda x: np.maximum(x["a"], x["b"]) / 60, data, features), {"a": 20, "b": 2}
    assert list(rc.Greedy().fit(problem).explain(row).steps["feature"]) == ["b"]
    after = rc.Prototype(encoder=encoder).fit(problem).explain(row).counterfactuals
    assert after.iloc[0].tolist() == [60, 2]


def test_a_prototype_is_never_one_person():
    with pytest.raises(rc.SettingError, match="k must"):
        rc.Prototype(k=1)
    data = pd.DataFrame({"a": [*range(20), 77], "b": [*range(20), 88]})
    features = dict.fromkeys("ab", rc.Numeric(bounds=(0, 99)))
    problem = toy(lambda x: np.minimum(x["a"], x["b"]) / 50, data, features)
    after = rc.Prototype().fit(problem).explain(data[:1]).counterfactuals
    assert after.iloc[0].tolist() == [50, 50]


def test_levels_that_go_with_the_same_values_lie_close():
    data = grid(job=["nurse", "pilot", "teacher"], pay=range(30))
    data["pay"] += 40 * (data["job"] == "pilot")
    query, _ = make_query(toy(lambda x: x["pay"] * 1.0, data, ["job"]), data)
    nurse, pilot, teacher = Embedding(query).levels[0]
    assert abs(nurse - teacher) < 0.1 * abs(nurse - pilot)


@pytest.mark.parametrize(("low", "high", "most"), [(2e7, 2e7 + 1, 3e7), (100, 100.05, 1e6)])
@pytest.mark.parametrize("features", [["c"], ["a", "c"]])
def test_a_strict_rule_that_barely_holds_rules_nothing_out(low, high, most, features):
    data = grid(a=[0.0, low], b=[high], c=range(9))
    model = make_pipeline(StandardScaler(), LinearRegression())
    model.fit(data, data["c"] + data["a"] / low)
    specs = {"a": rc.Numeric(bounds=(0, most), step=1), "c": rc.Numeric()}
    problem = toy(model, data, {n: specs[n] for n in features}, at_least=8.9999999, rules=["a < b"])
    plans = rc.MIP(start=Nothing()).fit(problem).explain({"a": low, "b": high, "c": 0})
    assert plans.summary["status"].item() == "optimal"
    assert plans.counterfactuals["c"].item() == 8


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_units_do_not_change_a_proof(unit):
    def costs(size):
        rng = np.random.default_rng(0)
        data = pd.DataFrame(rng.integers(0, 10, (300, 3)) * size, columns=list("abc")).eval(
            "d = a + b"
        )
        y = (np.sin(data / size) + data / size / 4).sum(axis=1) * size
        model = make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=6, random_state=0))
        features = dict.fromkeys("abc", rc.Numeric(bounds=(0, 9 * size), step=size, scale=size))
        problem = toy(model.fit(data, y / size), data, features, at_least=7, derived={"d": "a + b"})
        summary = rc.MIP(start=Nothing()).fit(problem).explain(data[:15]).summary
        assert set(summary["status"]) <= {"optimal", "already_met"}
        return summary["cost"]

    np.testing.assert_allclose(costs(2.0 ** round(np.log2(unit))), costs(1.0))


def test_many_dearer_subsets_do_not_hide_the_next_plan():
    data = grid(**dict.fromkeys("abcd", (0, 1)), e=[0, 99], f=[0, 99])
    features = dict.fromkeys("abcd", rc.Numeric(weight=0.1, scale=1))
    features |= {
        "e": rc.Numeric(weight=5, scale=1, step=1),
        "f": rc.Numeric(weight=50, scale=1, step=1),
    }
    problem = toy(LinearRegression().fit(data, data.sum(axis=1)), data, features, at_least=9.5)
    assert changed_sets(rc.explain(problem, data[:1], n_plans=2)) == [set("abcde"), set("abcdf")]


def test_points_that_add_up_to_the_cut_off_reach_it():
    table = {"feature": list("aabb"), "level": [0, 1, 0, 1], "points": [0, 0.1, 0, 0.7]}
    data = grid(a=[0, 1], b=[0, 1])
    plans = rc.explain(toy(rc.Scorecard(table), data, ["a", "b"], at_least=0.8), data)
    assert list(plans.summary["status"]) == ["optimal"] * 3 + ["already_met"]
