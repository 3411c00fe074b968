"""Causal recourse on the loan model of Karimi, von Kügelgen, Schölkopf and Valera (2020).

The data is drawn from the structural equations of "Algorithmic recourse under imperfect causal
knowledge" (NeurIPS 2020). The classifier is fitted here. Every plan is judged by `simulate`, which
runs the true equations on the person's own noise and shares no code with the library.

The baseline tries 15 values for each column in every set of columns to act on, as that paper does.
It is timed twice: with all 65,535 interventions of a person in one call of the model, and with one
call for each, in order of cost and only until one is approved.
"""

import itertools
import time

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recourse as rc

from runner import options, run_all, show

ACTIONABLE = ["education", "loan", "income", "savings"]
GRID_POINTS = 15
STEPS = 1_000  # of our own grid, between the bounds
TRAINING_ROWS = 10_000

# The noise of education lies inside a logistic function, so it is not a residual. That does not
# matter here, since nothing can move its parents.
EQUATIONS = {
    "given": {
        "loan": "1 - 0.01 * (age - 5) ** 2 + gender",
        "duration": "-1 + 0.1 * age + 2 * gender + loan",
        "income": "-4 + 0.1 * (age + 35) + 2 * gender + gender * education",
        "savings": "-4 + 1.5 * max(income, 0)",
    },
    "fitted": {
        "loan": ["gender", "age"],
        "duration": ["gender", "age", "loan"],
        "income": ["gender", "age", "education"],
        "savings": ["income"],
    },
}


def draw_noise(count, rng):
    """The paper gives variances: 0.25, 4, 9, 4 and 25."""
    noise = {"gender": rng.integers(2, size=count), "age": rng.gamma(10, 3.5, count)}
    deviations = {"education": 0.5, "loan": 2, "duration": 3, "income": 2, "savings": 5}
    return pd.DataFrame(noise | {name: rng.normal(0, s, count) for name, s in deviations.items()})


def simulate(noise, acts=None):
    """Run the true equations. `acts` has the value of each column that is set, and else NaN."""

    def value(name, natural):
        return natural if acts is None else np.where(np.isnan(acts[name]), natural, acts[name])

    u = {name: np.asarray(cells) for name, cells in noise.items()}
    gender = u["gender"]
    age = -35 + u["age"]
    schooling = -1 + 0.5 * gender + expit(0.1 * age) + u["education"]
    education = value("education", -0.5 + expit(schooling))
    loan = value("loan", 1 - 0.01 * (age - 5) ** 2 + gender + u["loan"])
    duration = -1 + 0.1 * age + 2 * gender + loan + u["duration"]
    income = value("income", -4 + 0.1 * (age + 35) + 2 * gender + gender * education + u["income"])
    savings = value("savings", -4 + 1.5 * np.maximum(income, 0) + u["savings"])
    columns = {"gender": gender, "age": age, "education": education, "loan": loan}
    return pd.DataFrame(columns | {"duration": duration, "income": income, "savings": savings})


def fitted_model(kind, data, rng):
    odds = -data["loan"] - data["duration"] + data["income"] + data["savings"]
    repaid = rng.random(len(data)) < expit(0.3 * (odds + data["income"] * data["savings"]))
    network = MLPClassifier((10, 10), early_stopping=True, learning_rate_init=0.01, random_state=0)
    classifier = {"mlp": network, "logit": LogisticRegression()}[kind]
    return make_pipeline(StandardScaler(), classifier).fit(data, repaid.astype(int))


def cost_of(acts, own, scale):
    """Add up how far each column that is set lies from the person's own value."""
    return sum(np.nan_to_num(np.abs(acts[n] - np.asarray(own[n]))) / scale[n] for n in ACTIONABLE)


def grid_of(bounds):
    """List every intervention but the empty one."""
    values = [[np.nan, *np.linspace(*bounds[name], GRID_POINTS)] for name in ACTIONABLE]
    return dict(zip(ACTIONABLE, np.array([*itertools.product(*values)])[1:].T, strict=True))


def grid_at_once(model, noise, costs, grid):
    approved = model.predict(simulate(noise, grid)) == 1
    return costs[approved].min() if approved.any() else np.nan


def grid_in_turn(model, noise, costs, grid):
    for k in np.argsort(costs):
        if model.predict(simulate(noise, {name: own[[k]] for name, own in grid.items()}))[0] == 1:
            return costs[k]
    return np.nan


def by_grid(search, model, noise, bounds, scale):
    """Return each person's least cost on the grid, and the seconds that a person took."""
    grid = grid_of(bounds)
    began = time.perf_counter()
    least = []
    for person in noise.to_dict("records"):
        own = simulate({name: [cell] for name, cell in person.items()})
        least.append(search(model, person, cost_of(grid, own, scale), grid))
    return np.array(least), (time.perf_counter() - began) / len(noise)


def judged(method, model, noise, scale):
    """Return who is truly approved after their plan, its cost, and the seconds for a person."""
    rows = simulate(noise)
    method.explain(rows.head(10))  # compiles
    began = time.perf_counter()
    steps = method.explain(rows).steps
    seconds = (time.perf_counter() - began) / len(rows)
    table = steps.pivot(index="row", columns="feature", values="after")
    table = table.reindex(index=rows.index, columns=ACTIONABLE).astype(float)
    acts = {name: cells.to_numpy() for name, cells in table.items()}
    return model.predict(simulate(noise, acts)) == 1, cost_of(acts, rows, scale), seconds


def make_problem(model, data, bounds, *, causes, margin):
    features = {
        name: rc.Numeric(
            bounds=(low, high), step=float(f"{(high - low) / STEPS:.1g}"), scale=data[name].std()
        )
        for name, (low, high) in bounds.items()
    }
    target = rc.Target(1, margin=margin)
    return rc.Problem(model, data, target=target, features=features, causes=causes, change_cost=0)


def work(model, seed, rows, grid_rows, slow_rows, steps, margin):
    rng = np.random.default_rng(seed)
    data = simulate(draw_noise(TRAINING_ROWS, rng))
    model = fitted_model(model, data, rng)
    bounds = {name: (data[name].min(), data[name].max()) for name in ACTIONABLE}
    scale = data.std()
    noise = draw_noise(10 * rows, rng)
    noise = noise[model.predict(simulate(noise)) == 0].head(rows).reset_index(drop=True)

    least, at_once = by_grid(grid_at_once, model, noise.head(grid_rows), bounds, scale)
    _, in_turn = by_grid(grid_in_turn, model, noise.head(slow_rows), bounds, scale)
    records = []
    # A fitted equation is a little wrong, so a plan that only just passes under it may fail.
    for equations, room in (("given", 0.0), ("fitted", 0.0), ("fitted", margin)):
        problem = make_problem(model, data, bounds, causes=EQUATIONS[equations], margin=room)
        methods = {
            "Greedy": rc.Greedy(),
            "Greedy, beam 1": rc.Greedy(beam=1),
            "PPO": rc.PPO(steps=steps, seed=seed),
        }
        for name, method in methods.items():
            valid, cost, seconds = judged(method.fit(problem), model, noise, scale)
            both = valid[: len(least)] & ~np.isnan(least)
            record = {
                "Equations": equations,
                "Margin": room,
                "Method": name,
                "Valid": valid.mean(),
                "Cost": cost[valid].mean(),
                "Cost / grid": cost[: len(least)][both].sum() / least[both].sum(),
                "ms a row": 1e3 * seconds,
                "Times the vectorised grid's speed": at_once / seconds,
                "Times the looping grid's speed": in_turn / seconds,
                "Seconds to fit": method.fit_seconds,
            }
            records.append(record)
    return records


def main():
    given = options(
        __doc__, models=["mlp"], seeds=5, rows=2_000, grid_rows=100, slow_rows=10, steps=50_000,
        margin=0.1,
    )  # fmt: skip
    sizes = {name: vars(given)[name] for name in ("rows", "grid_rows", "slow_rows", "steps")}
    jobs = [
        {"model": model, "seed": seed, **sizes, "margin": given.margin}
        for model in given.models
        for seed in range(given.seeds)
    ]
    results = run_all(work, jobs, given.out / "karimi").drop(columns=[*sizes, "seed", "margin"])
    groups = results.groupby(["model", "Equations", "Margin", "Method"], sort=False)
    table = groups.mean().assign(**{"Valid, worst seed": groups["Valid"].min()})
    show(f"Karimi's loan model, mean of {given.seeds} seeds", table.round(4).reset_index())


if __name__ == "__main__":
    main()
