"""`LinearSearch` against brute force and the MIP, and what it leaves to others."""

import os

import numpy as np
import pandas as pd
import pytest
import torch
from oracle import assert_true_to_brute_force, random_case
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

import recourse as rc
from recourse.problem.query import make_query
from recourse.solvers.linear.method import LinearSearch
from recourse.testing.loans import denied_loans, loan_problem
from recourse.testing.toys import changed_sets, grid, toy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDS = range(int(os.environ.get("RECOURSE_ORACLE_SEEDS", "9")))
TASKS_WITH_ONE_SCORE = (0, 2, 4)  # of the oracle's five


class Counted(rc.Greedy):
    """A start that notes the applicants who are left to it."""

    def __init__(self):
        super().__init__()
        self.rows = []

    def propose(self, query):
        self.rows += query.position.tolist()
        return super().propose(query)


def weighted_sum(data, **weights):
    return LinearRegression().fit(data, sum(w * data[name] for name, w in weights.items()))


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_every_claim_is_true_to_the_oracle(seed):
    case = random_case(400 + 5 * seed + TASKS_WITH_ONE_SCORE[seed % 3], "linear", True)
    assert_true_to_brute_force(case, LinearSearch())


def knapsack(seed, step):
    """A problem with no rules but every kind of feature and limit, and applicants off the grid."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def table(count):
        amounts = {name: rng.uniform(-2, 4, count).round(pick(0, 2)) for name in ("a", "b", "c")}
        listed = {"term": rng.choice([6, 12, 36], count), "city": rng.choice(list("xyz"), count)}
        return pd.DataFrame(amounts | listed)

    data = table(300)
    columns = make_column_transformer(
        ("passthrough", ["a", "b", "c", "term"]),
        (KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"), ["c"]),
        (OneHotEncoder(sparse_output=False), ["city"]),
    )
    inputs = columns.fit_transform(data)
    scores = inputs @ (rng.normal(size=inputs.shape[1]) / inputs.std(axis=0))
    model = make_pipeline(columns, LinearRegression()).fit(data, scores)
    features = {
        name: rc.Numeric(
            direction=pick("any", "any", "up", "down"),
            bounds=(-1, 3),
            step=step * pick(1, 2),
            max_change=pick(None, 1.5),
            weight=pick(0, 0.5, 1, 1, 2),
            special=pick((), [1]),
        )
        for name in ("a", "b", "c")
    }
    low, high = np.quantile(scores, [0.2, 0.8])
    targets = [{"at_least": high}, {"at_most": low}, {"at_least": high, "at_most": high + 0.05}]
    problem = rc.Problem(
        model,
        data,
        target=rc.Target(**targets[seed // 3 % 3]),
        features=features | {"term": rc.Numeric(), "city": rc.Categorical()},
        cost=["scale", "squared", "percentile"][seed % 3],
        change_cost=pick(0.0, 0.1, 1.0),
        max_changes=pick(None, None, 2, 3),
    )
    return problem, table(6)


def every_plan(problem, row):
    """List the cost and the changes of each plan that works, by trying all of them."""
    query, _ = make_query(problem, row)
    space = problem.space
    choices = {}
    for i, name in enumerate(space.names):
        first, last = space.index(i, np.array([space.low[i], space.high[i]]))
        values = space.at(i, np.arange(first, last + 1))
        choices[name] = [query.start[0, i], *values[query.permits(0, np.array(i), values)]]
    values = grid(**choices).to_numpy()
    owner = np.zeros(len(values), int)
    changed = values != query.start
    works = query.succeeds(owner, values) & (changed.sum(axis=1) <= problem.max_changes)
    return query.cost(owner, values)[works], pd.DataFrame(changed[works], columns=space.names)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_needs_no_help_to_find_the_cheapest_plans(seed):
    problem, rows = knapsack(seed, step=0.25)
    start = Counted()
    plans = LinearSearch(start=start).fit(problem).explain(rows, n_plans=2)
    assert start.rows == []
    for i in np.flatnonzero(plans.summary["status"] != "already_met"):
        costs, changed = every_plan(problem, rows.iloc[[i]])
        assert plans.summary["status"][i] == ("optimal" if len(costs) else "impossible")
        found = plans.steps[plans.steps["row"] == i].groupby("plan")["cost"].sum()
        if not len(costs):
            continue
        assert found[1] == pytest.approx(costs.min(), abs=1e-6)
        first = list(changed_sets(plans, i)[0])
        others = ~changed[first].all(axis=1).to_numpy()
        if others.any() and changed[others].drop(columns=first).iloc[costs[others].argmin()].any():
            assert found[2] == pytest.approx(costs[others].min(), abs=1e-6)


@pytest.mark.parametrize("seed", [0, 1, 2, 6])
def test_it_agrees_with_the_mip_on_a_fine_grid(seed):
    problem, rows = knapsack(seed, step=1e-4)
    start = Counted()
    ours = LinearSearch(start=start).fit(problem).explain(rows[:3]).summary
    theirs = rc.MIP().fit(problem).explain(rows[:3]).summary
    assert start.rows == []
    assert "optimal" in set(ours["status"])
    assert list(ours["status"]) == list(theirs["status"])
    np.testing.assert_allclose(ours["cost"], theirs["cost"], atol=1e-6)


def test_only_applicants_whose_cheapest_plan_breaks_a_rule_are_left_to_the_mip():
    data = grid(a=range(11), b=range(11))
    features = {"a": rc.Numeric(scale=1), "b": rc.Numeric(scale=1)}
    problem = toy(weighted_sum(data, a=1), data, features, at_least=4.5, rules=["a <= b"])
    start = Counted()
    plans = LinearSearch(start=start).fit(problem).explain(pd.DataFrame({"a": 0, "b": [7, 2, 5]}))
    assert start.rows == [1]
    assert plans.counterfactuals.to_dict("list") == {"a": [5, 5, 5], "b": [7, 5, 5]}
    assert set(plans.summary["status"]) == {"optimal"}


def test_a_spent_budget_loses_no_proof():
    problem = loan_problem()
    rows = denied_loans(problem.model, 4)
    start = Counted()
    ours = LinearSearch(start=start, max_nodes=1).fit(problem).explain(rows).summary
    theirs = rc.MIP().fit(problem).explain(rows).summary
    assert start.rows
    assert set(ours["status"]) == {"optimal"}
    np.testing.assert_allclose(ours["cost"], theirs["cost"], atol=1e-6)


def test_where_the_mip_refuses_the_start_answers_and_the_bound_stays():
    data = grid(a=range(1, 11), b=range(1, 11)).eval("product = a * b")
    model = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), LinearRegression())
    model.fit(data, 2 * data["a"] + data["b"])
    features = {"a": rc.Numeric(scale=1), "b": rc.Numeric(scale=1)}
    settings = {"derived": {"product": "a * b"}, "rules": ["product <= 12"], "change_cost": 0}
    problem = toy(model, data, features, at_least=12.5, **settings)
    rows = pd.DataFrame({"a": 1, "b": [1, 3]}).eval("product = a * b")
    summary = rc.explain(problem, rows).summary
    assert list(summary["status"]) == ["optimal", "found"]
    assert list(summary["found_by"]) == ["solver", "start"]
    assert list(summary["lower_bound"]) == pytest.approx([5, 4], abs=1e-6)
    assert summary["cost"][1] > 4


def test_effects_of_several_features_add_up():
    data = grid(a=range(11), b=range(11), c=range(0, 41, 4))
    features = {"a": rc.Numeric(scale=1), "b": rc.Numeric(scale=1)}
    effects = {"a": {"b": 0.5, "c": 1}, "b": {"c": 2}}
    model = weighted_sum(data, a=-0.3, b=0.2, c=1)
    problem = toy(model, data, features, at_least=29.95, effects=effects)
    rows = pd.DataFrame({"a": [0, 2, 5], "b": [0, 3, 1], "c": [16, 20, 8]})
    start = Counted()
    ours = LinearSearch(start=start).fit(problem).explain(rows).summary
    assert len(start.rows) < len(rows)
    np.testing.assert_allclose(ours["cost"], rc.MIP().fit(problem).explain(rows).summary["cost"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"derived": {"c": "a + b"}}, "several changeable features"),
        ({"derived": {"c": "sqrt(a)"}}, "not linear"),
        ({"derived": {"c": "a * a"}}, "not linear"),
        ({"effects": {"a": {"c": rc.Effect(1, at_limit="stop")}}}, "stops at a limit"),
    ],
)
def test_gains_that_do_not_add_up_are_refused(settings, words):
    data = grid(a=range(30), b=range(30))
    data["c"] = data.eval(settings.get("derived", {}).get("c", "(a * b) % 7"))
    problem = toy(weighted_sum(data, a=1, c=1), data, ["a", "b"], at_least=20, **settings)
    with pytest.raises(rc.ProblemError, match=words):
        LinearSearch().fit(problem)


def test_three_classes_are_left_to_the_mip():
    data = grid(a=range(9), b=range(3))
    model = LogisticRegression().fit(data, data["a"] // 3)
    for target in (rc.Target(1), rc.Target(1, at_least=0.5)):
        assert rc.Auto().fit(rc.Problem(model, data, target=target, features=["a"])).name == "mip"


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("ends", [{}, {"at_least": 0.8}, {"at_most": 0.1}])
def test_a_softmax_over_two_classes_is_one_score(label, ends):
    data = grid(a=np.arange(-10.0, 11))
    model = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Softmax(dim=1))
    model[0].weight.data = torch.tensor([[-0.25], [0.5]])
    model[0].bias.data = torch.tensor([0.1, 0.0])
    problem = rc.Problem(model, data, target=rc.Target(label, **ends), features=["a"])
    rows = data.iloc[[0, -1]]
    ours = LinearSearch().fit(problem).explain(rows)
    assert set(ours.summary["status"]) == {"optimal", "already_met"}
    pd.testing.assert_frame_equal(ours.steps, rc.MIP().fit(problem).explain(rows).steps)


def test_a_huge_budget_takes_no_more_memory():
    data = grid(a=range(9), b=range(9))
    model = LinearRegression().fit(data, data.sum(axis=1) / 7.5)
    plans = LinearSearch(max_nodes=10**12).fit(toy(model, data, ["a", "b"])).explain(data[:1])
    assert plans.summary["status"].tolist() == ["optimal"]
