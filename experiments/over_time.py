"""What training adds on actions over time: both agents as they learn, beside the untrained search.

The world is made up, on the German credit data. It compares methods, and is not advice.
"""

import time

import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recourse as rc
from recourse.datasets import german_credit

from runner import options, run_all, show, timed, with_margin

AGENTS = {"PPO": rc.PPO, "PDQN": rc.PDQN}
BEAMS = {"Greedy": 5, "Greedy, beam 15": 15}
CHECKPOINTS = (0, 2, 5, 11, 23)  # of the 24 times that training reports
ACTIONS = {
    "save for a month": rc.Action(
        sets={"cash": "cash + 300"}, cost=0.2, chance=0.9, months=1, times=None
    ),
    "work overtime": rc.Action(sets={"cash": "cash + 1200"}, cost=0.5, chance=0.6, times=2),
    "borrow less": rc.Action(
        sets={"credit_amount": "credit_amount - x", "cash": "cash - x"},
        amount=rc.Numeric(bounds=(300, 4500), step=300),
        requires="x <= cash and x <= credit_amount - 250",
        cost="0.05 + x / 4000",
    ),
    "repay sooner": rc.Action(
        sets={"duration_months": "duration_months - x"},
        amount=rc.Numeric(bounds=(3, 45), step=3),
        requires="duration_months - x >= 6 and credit_amount / (duration_months - x) <= 400",
        cost="x / 15",
    ),
    "open a savings account": rc.Action(
        sets={"savings": ">= 1000 DM", "cash": "cash - 1200"},
        requires="cash >= 1200",
        cost=0.3,
    ),
    "ask for a guarantor": rc.Action(
        sets={"other_debtors": "guarantor"}, cost=0.7, chance=0.4, times=2
    ),
}


def make_task(rows):
    """Return the problem, and up to so many denied rows that no method has been trained on."""
    data, outcomes = german_credit()
    train, test, seen, _ = train_test_split(data, outcomes, test_size=0.3, random_state=0)
    numbers = list(data.select_dtypes("number"))
    encoder = make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(handle_unknown="ignore"), list(data.columns.drop(numbers))),
    )
    network = MLPClassifier((32,), alpha=1.0, max_iter=500, random_state=0)
    model = make_pipeline(encoder, network).fit(train, seen)
    problem = rc.Problem(
        model,
        train,
        target=rc.Target("good", at_least=0.7),
        actions=ACTIONS,
        state={"cash": 0},
        horizon=10,
        failure_cost=10,
    )
    return problem, test[model.predict_proba(test)[:, 1] < 0.7].head(rows)


def measured(method, denied, prefix=""):
    """Return the mean expected cost, and the milliseconds that a first decision takes."""
    cost = method.explain(denied).summary["expected_cost"].mean()
    seconds = min(timed(method.act, denied) for _ in range(3))
    return {f"{prefix}cost": cost, f"{prefix}ms": 1e3 * seconds / len(denied)}


def work(method, seed, rows, steps):
    problem, denied = make_task(rows)
    if method == "Auto":
        solver = rc.Auto(max_states=1_000_000).fit(problem)
        began = time.perf_counter()
        summary = solver.explain(denied).summary
        ms = 1e3 * (time.perf_counter() - began) / len(denied)
        proved = summary["status"].isin(["optimal", "impossible"]).mean()
        return [{"cost": summary["lower_bound"].mean(), "ms": ms, "proved": proved}]
    if method in BEAMS:
        return [measured(rc.Greedy(beam=BEAMS[method]).fit(problem), denied)]
    reports = []
    agent = AGENTS[method](
        seed=seed,
        steps=steps or None,
        patience=None,
        progress=False,
        callback=lambda done, agent: reports.append((done, agent)),
    )
    agent.fit(problem)
    return [
        {"trained": done, "fit": agent.fit_seconds}
        | measured(then, denied)
        | measured(then.policy_alone(), denied, prefix="alone ")
        for done, then in (reports[k] for k in CHECKPOINTS)
    ]


def plot(agents, greedy, path):
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    titles = {"alone cost": "The policy alone", "cost": "With the look-ahead"}
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        for name, own in agents.groupby("method", sort=False):
            curve = own.groupby("trained")[column].agg(["mean", "min", "max"])
            axis.plot(curve.index / 1_000, curve["mean"], marker="o", label=name)
            axis.fill_between(curve.index / 1_000, curve["min"], curve["max"], alpha=0.2)
        axis.axhline(greedy, color="grey", linestyle="--", label="Greedy (untrained look-ahead)")
        axis.axhline(1, color="black", linewidth=0.8)
        axis.set(title=title, xlabel="Thousands of steps", ylabel="Expected cost / optimum")
        axis.grid(alpha=0.3)
    axes[0].legend()
    figure.savefig(path, dpi=110)


def table_of(untrained, agents):
    lines = [
        (line.method, f"{line.cost:.3f}", f"{line.ms:,.2f}", "") for line in untrained.itertuples()
    ]
    last = agents[np.isclose(agents["trained"], agents["trained"].max())]
    for name, own in last.groupby("method", sort=False):
        for label, prefix in ((name, ""), (f"{name} alone", "alone ")):
            cost = with_margin(own[f"{prefix}cost"])
            ms = own[f"{prefix}ms"].median()
            lines.append((label, cost, f"{ms:.2f}", f"{own['fit'].median():.0f}"))
    columns = ["Method", "Expected cost / optimum", "ms a decision", "Seconds to train"]
    return pd.DataFrame(lines, columns=columns)


def main():
    # With 0 steps, each agent trains for its own default.
    given = options(__doc__, seeds=5, rows=60, steps=0, agents=list(AGENTS))
    runs = [(name, 0) for name in ("Auto", *BEAMS)]
    runs += [(name, seed) for name in given.agents for seed in range(given.seeds)]
    jobs = [
        {"method": name, "seed": seed, "rows": given.rows, "steps": given.steps}
        for name, seed in runs
    ]
    results = run_all(work, jobs, given.out / "over_time")
    optimum = results.iloc[0]
    results[["cost", "alone cost"]] /= optimum["cost"]
    is_agent = results["method"].isin(AGENTS)
    plot(results[is_agent], results["cost"].iloc[1], given.out / "over_time.png")
    title = f"The optimum is proved for {optimum['proved']:.0%} of the rows"
    show(title, table_of(results[~is_agent], results[is_agent]))


if __name__ == "__main__":
    main()
