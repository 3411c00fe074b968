"""Structural equations, against a simulation and a brute force that share none of their code."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import recourse as rc

NAMES = ["study", "income", "savings"]
AMOUNT = rc.Numeric(bounds=(-4, 8), step=1, scale=1)
PAY = {"savings": "1.5 * max(income, 0)"}


def total(rows):
    return rows["income"] + rows["savings"].fillna(0)


def savers(count=300):
    rng = np.random.default_rng(0)
    income = rng.normal(2, 3, count)
    savings = 1.5 * income.clip(0) + rng.normal(0, 2, count)
    return pd.DataFrame({"income": income, "savings": savings, "age": rng.normal(40, 5, count)})


def saving_problem(data=None, *, at_least=10, model=total, **more):
    settings = {"features": {"income": AMOUNT}, "causes": PAY} | more
    data = savers() if data is None else data
    return rc.Problem(model, data, target=rc.Target(at_least=at_least), **settings)


def person(income=1.0, savings=0.5, age=40.0):
    return pd.DataFrame({"income": [income], "savings": [savings], "age": [age]})


class World:
    """A random chain study -> income -> savings, in which both also move debt."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.a, self.b, self.c = np.round(rng.uniform(0.3, 1.5, 3) * rng.choice([-1, 1, 1], 3), 2)
        self.weights = rng.uniform(0.5, 3, 3)
        self.noise = pd.DataFrame(rng.normal(0, 1.5, (400, 4)), columns=[*NAMES, "debt"])
        self.data = self.simulate(self.noise, pd.DataFrame(index=self.noise.index, columns=NAMES))
        self.score = self.data @ [0.2, 0.6, 1.0, -0.5]
        self.causes = {
            "debt": f"{self.c} * income - 0.1 * income * savings",
            "savings": f"{self.b} * max(income, 0) + 0.2 * study",
            "income": f"{self.a} * study",
        }

    def simulate(self, noise, acts):
        acts = acts.astype(float)
        study = acts["study"].fillna(noise["study"])
        income = acts["income"].fillna(self.a * study + noise["income"])
        savings = acts["savings"].fillna(self.b * income.clip(0) + 0.2 * study + noise["savings"])
        debt = self.c * income - 0.1 * income * savings + noise["debt"]
        return pd.DataFrame({"study": study, "income": income, "savings": savings, "debt": debt})

    def cost(self, acts, own):
        size = (acts - own[NAMES]).abs()
        return (size * self.weights + 0.1).sum(axis=1)


@pytest.mark.parametrize("kind", ["linear", "trees", "function"])
@pytest.mark.parametrize("seed", range(4))
def test_plans_hold_in_the_true_world_and_are_near_the_cheapest(seed, kind):
    world = World(seed)
    trees = GradientBoostingRegressor(n_estimators=30, random_state=0)
    fitted = (trees if kind == "trees" else LinearRegression()).fit(world.data, world.score)
    cut = float(world.score.quantile(0.8))
    features = {
        name: rc.Numeric(bounds=(-4, 8), step=1, scale=1, weight=weight)
        for name, weight in zip(NAMES, world.weights, strict=True)
    }
    problem = rc.Problem(
        fitted,
        world.data,
        target=rc.Target(at_least=cut),
        features=features,
        causes=world.causes,
        exact_copy=kind != "function",
    )
    rows = world.data[fitted.predict(world.data) < cut].head(12)
    plans = rc.explain(problem, rows)
    steps = plans.steps
    acts = steps.pivot(index="row", columns="feature", values="after").reindex(columns=NAMES)
    acts = acts.set_axis(rows.index).astype(float)

    assert (plans.summary["status"] == "found").all()
    truth = world.simulate(world.noise.loc[rows.index], acts)
    pd.testing.assert_frame_equal(plans.counterfactuals, truth)
    np.testing.assert_allclose(plans.summary["cost"], world.cost(acts, rows))
    assert (
        steps.groupby("row")["feature"]
        .agg(lambda names: list(names) == sorted(names, key=NAMES.index, reverse=True))
        .all()
    )

    every = pd.DataFrame(itertools.product([np.nan, *range(-4, 9)], repeat=3), columns=NAMES)
    least = 0
    for label, own in rows.iterrows():
        noise = world.noise.loc[[label] * len(every)].reset_index(drop=True)
        least += world.cost(every, own)[fitted.predict(world.simulate(noise, every)) >= cut].min()
    assert least - 1e-6 <= plans.summary["cost"].sum() <= 1.03 * least

    tables = {"ours": plans.counterfactuals, "blind": rows.assign(study=8.0)}
    report = rc.evaluate(problem, tables, rows, metrics=[], progress=False)
    assert report.table["validity"].tolist() == [1, 0]
    assert report.table.loc["ours", "proximity"] == pytest.approx(plans.summary["cost"].mean())


def test_a_set_column_is_cut_from_its_parents_and_comes_first():
    features = {"income": AMOUNT, "savings": rc.Numeric("up", (0, 20), 1, scale=100)}
    problem = saving_problem(features=features, rules=["savings <= 2"])
    plans = rc.Greedy().fit(problem).explain(person())
    steps = plans.steps[["feature", "before", "after", "score"]].to_numpy().tolist()
    assert steps == [["savings", 0.5, 2, 3], ["income", 1, 8, 10]]
    assert "then goes" not in plans.to_text()


@pytest.mark.parametrize("method", [rc.Prototype(), rc.BayesOpt(max_calls=30)], ids=repr)
def test_other_methods_follow_the_equation(method):
    plans = method.fit(saving_problem()).explain(person())
    assert plans.counterfactuals.iloc[0].tolist() == [5, 6.5, 40]
    assert "savings then goes from 0.5 to 6.5" in plans.to_text()


def test_a_calls_limits_block_what_would_move_a_column_but_its_bounds_do_not():
    features = {"income": AMOUNT, "savings": rc.Numeric(bounds=(0, 3), step=1, scale=0.01)}
    method = rc.Greedy().fit(saving_problem(at_least=8, features=features))
    assert method.explain(person()).counterfactuals.iloc[0].tolist() == [4, 5, 40]
    assert method.explain(person(), freeze=["savings"]).summary["status"].item() == "not_found"
    limited = method.explain(person(), bounds={"savings": (None, 1)})
    assert limited.counterfactuals.iloc[0].tolist() == [7, 1, 40]


def test_blank_cells_stay_and_a_term_that_needs_one_adds_nothing():
    data = savers()
    data.loc[:9, ["savings", "age"]] = np.nan
    problem = saving_problem(data, at_least=7, causes={"savings": "income + 0.025 * age * income"})
    rows = pd.concat([person(), person(age=np.nan), person(savings=np.nan)], ignore_index=True)
    after = rc.explain(problem, rows).counterfactuals
    np.testing.assert_allclose(after[["income", "savings"]], [[3, 4.5], [4, 3.5], [7, np.nan]])


def test_whole_numbers_stay_whole_and_stop_at_their_valid_values():
    data = savers().assign(late=np.arange(300) % 12)
    problem = saving_problem(
        data,
        at_least=4,
        model=lambda rows: rows["income"] - rows["late"],
        causes={"late": "-0.7 * income"},
    )
    rows = pd.concat([person().assign(late=1), person().assign(late=6)], ignore_index=True)
    after = rc.explain(problem, rows).counterfactuals
    assert after[["income", "late"]].to_numpy().tolist() == [[4, 0], [7, 2]]
    assert after["late"].dtype == rows["late"].dtype


def test_causes_chain_with_derived_columns_and_effects():
    data = savers().assign(wealth=lambda rows: 2 * rows["savings"], hours=lambda rows: rows["age"])
    problem = saving_problem(
        data.assign(hours=np.linspace(0.5, 9, 300)),
        model=lambda rows: rows["wealth"],
        features={"hours": AMOUNT},
        effects={"hours": {"income": 2}},
        derived={"wealth": "2 * savings"},
    )
    after = rc.explain(problem, person().assign(wealth=1.0, hours=1.0)).counterfactuals
    assert after.iloc[0].tolist() == [5, 6.5, 40, 13, 3]


def test_an_equation_declares_a_relation_that_is_exact_in_the_data():
    data = savers().assign(savings=lambda rows: 3 * rows["income"])
    features = {"income": AMOUNT, "savings": AMOUNT}
    with pytest.raises(rc.ProblemError, match="Declare it"):
        saving_problem(data, features=features, causes=None)
    problem = saving_problem(data, features=features, causes={"savings": ["income"]})
    after = rc.explain(problem, person(savings=3.0)).counterfactuals
    assert after.iloc[0].tolist() == pytest.approx([3, 9, 40])


def test_actions_move_a_caused_state_until_one_sets_it():
    actions = {
        "earn": rc.Action(sets={"income": "income + 1"}, times=None),
        "fix": rc.Action(sets={"buffer": "5"}, cost=100),
        "deposit": rc.Action(sets={"savings": "savings + 9"}, requires="buffer >= 6"),
    }
    problem = saving_problem(
        features=(), actions=actions, state={"buffer": 0}, causes={"buffer": "3 * income"}
    )
    method = rc.Auto().fit(problem)
    assert method.explain(person()).steps["action"].tolist() == ["earn", "earn", "deposit"]
    now = person(income=-2.0).assign(buffer=5.0)
    assert method.explain(now).summary["expected_cost"].item() == 4
    once_cut = rc.Auto().fit(
        saving_problem(
            features=(),
            actions=actions | {"earn": rc.Action(sets={"income": "income + 1"})},
            state={"buffer": 0},
            causes={"buffer": "3 * income"},
        )
    )
    now = person().assign(buffer=5.0)
    assert once_cut.act(now)["action"].item() == "earn"
    assert once_cut.act(now, {"fix": 1})["action"].item() is None


def test_a_fitted_equation_finds_hinges_products_and_levels_and_is_saved(tmp_path):
    rng = np.random.default_rng(1)
    data = savers(3000).assign(job=rng.choice(["clerk", 'the "boss"'], 3000))
    data.loc[0, ["job", "income"]] = "astronaut", 987_654.0

    def mean(rows):
        is_clerk = rows["job"] == "clerk"
        return 1.5 * rows["income"].clip(0) + rows["income"] * (is_clerk + 0.05 * rows["age"])

    data["savings"] = mean(data) + rng.normal(0, 1, 3000)
    data = data.rename(columns={"age": "the age"})
    problem = saving_problem(data, causes={"savings": ["income", "the age", "job"]})
    rows = data[total(data) < 0].head(50)
    agent = rc.PPO(steps=1).fit(problem)
    after = agent.explain(rows).counterfactuals
    moved = mean(after.rename(columns={"the age": "age"})) - mean(
        rows.rename(columns={"the age": "age"})
    )
    np.testing.assert_allclose(after["savings"] - rows["savings"], moved, rtol=0.04)
    assert f"Cause: savings = {dict(problem.spec.causes)['savings']}" in problem.describe()

    agent.save(tmp_path / "agent.rc")
    assert b"astronaut" not in (tmp_path / "agent.rc").read_bytes()
    for given in (total, problem):
        again = rc.load(tmp_path / "agent.rc", given).explain(rows)
        pd.testing.assert_frame_equal(again.counterfactuals, after)
    with pytest.raises(rc.FileError, match="differs in its causes"):
        rc.load(tmp_path / "agent.rc", saving_problem(data))


def test_a_straight_line_is_fitted_with_no_bends():
    data = savers().assign(savings=lambda rows: np.sin(rows["age"]) + 2 * rows["income"])
    ((_, formula),) = saving_problem(data, causes={"savings": ["income"]}).spec.causes
    assert formula.count("income") == 1


def test_solvers_refuse_causes_only_where_a_parent_can_move():
    data = savers()
    model = LinearRegression().fit(data, total(data))
    for solver in (rc.LinearSearch(), rc.MIP()):
        with pytest.raises(rc.ProblemError, match="cannot prove plans under causes"):
            solver.fit(saving_problem(model=model))
    idle = saving_problem(model=model, at_least=5, causes={"income": "0.1 * age"})
    assert rc.explain(idle, person()).summary["status"].item() == "optimal"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"causes": ["savings"]}, "must map a column"),
        ({"causes": {"savngs": "income"}}, "no column 'savngs'"),
        ({"causes": {"savings": "2 * incme"}}, "no column 'incme'"),
        ({"causes": {"savings": ["incme"]}}, "no column 'incme'"),
        ({"causes": {"savings": []}}, "a formula or a list of parents"),
        ({"causes": {"savings": lambda rows: rows}}, "a formula or a list of parents"),
        ({"causes": {"savings": "1.5"}}, "reads no parent"),
        ({"causes": {"savings": "savings + income"}}, "cycle"),
        ({"causes": {"savings": ["savings"]}}, "its own parent"),
        ({"causes": {"savings": "income", "income": ["savings"]}}, "cycle"),
        ({"causes": {"job": "income"}}, "must hold amounts"),
        ({"causes": {"savings": ["same"]}}, "too few rows differ in 'same'"),
        ({"causes": {"same": ["income"]}}, "in which it varies"),
        ({"derived": {"savings": "income"}}, "both causes and derived"),
        ({"effects": {"income": {"savings": 1}}}, "an effect moves it too"),
        ({"valid": {"savings": rc.Valid(levels=[0, 5])}}, "list of levels"),
    ],
)
def test_mistakes_are_refused_by_name(settings, words):
    with pytest.raises(rc.ProblemError, match=words):
        saving_problem(savers().assign(job=["a", "b"] * 150, same=1), **settings)
