"""The German credit task of FARE (De Toni, Lepri and Passerini, Machine Learning, 2023).

An applicant may take four actions, and what one costs depends on the state before it. The actions
and their costs follow the authors' repository. The network has their sizes but is fitted here, on
this project's copy of the data, whose levels differ a little from theirs. So costs can be compared
with the paper's only as multiples of the optimum, where FARE's own policy is at about 2.3.

`cheapest` checks the optimum by uniform-cost search. It states the actions again in plain Python,
and shares no code with the library.
"""

import heapq
import itertools

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recourse as rc
from recourse.datasets import german_credit

from runner import options, run_all, show

HORIZON = 4
FAILURE_COST = 100  # above any four actions
NUMBERS = ["age", "credit_amount", "duration_months"]
LEVELS = ["personal_status_sex", "job", "housing", "savings", "checking_account", "purpose"]
JOBS = [
    "unemployed or unskilled non-resident",
    "unskilled resident",
    "skilled",
    "management or self-employed or highly qualified",
]
SAVINGS = ["unknown or no savings", "< 100 DM", "100 to 500 DM", "500 to 1000 DM", ">= 1000 DM"]
HOUSING = ["for free", "rent", "own"]
CUTS = [100, 1_000, 2_000, 5_000]
DURATIONS = [10, 20, 30]
# To a step's place in its list is added a cost that depends on age, job or savings.
JOB_COST_UNDER_AGE = {25: 2, 40: 3, 55: 7}
JOB_COST_WHEN_OLDER = 10
SAVINGS_COST = dict(zip(JOBS, [10, 6, 2, 2], strict=True))
HOUSING_COST = dict(zip(SAVINGS, [10, 7, 3, 2, 2], strict=True))
LOAN_COST = 10
AGENTS = {"PPO": rc.PPO, "PDQN": rc.PDQN}


def fitted_model(rows, outcomes, seed):
    encoder = make_column_transformer(
        (StandardScaler(), NUMBERS), (OneHotEncoder(sparse_output=False), LEVELS)
    )
    network = MLPClassifier((14, 9, 7, 5), max_iter=300, random_state=seed)
    return make_pipeline(encoder, network).fit(rows, outcomes)


def first_true(cases, otherwise):
    """Write a formula that gives the value of the first test that holds."""
    formula = str(otherwise)
    for test, value in reversed(cases):
        formula = f"where({test}, {value}, {formula})"
    return formula


def by_level(column, costs):
    *cases, (_, last) = [(f'{column} == "{level}"', cost) for level, cost in costs.items()]
    return first_true(cases, last)


def steps_up(column, levels, cost):
    """Make an action for each level but the lowest, which only those below it may take."""
    return {
        f"{column} to {level}": rc.Action(
            sets={column: level},
            requires=" or ".join(f'{column} == "{lower}"' for lower in levels[:place]),
            cost=f"{place} + {cost}",
        )
        for place, level in enumerate(levels)
        if place
    }


def make_problem(model, data):
    ages = [(f"age < {age}", cost) for age, cost in JOB_COST_UNDER_AGE.items()]
    actions = steps_up("job", JOBS, first_true(ages, JOB_COST_WHEN_OLDER))
    actions |= steps_up("savings", SAVINGS, by_level("job", SAVINGS_COST))
    actions |= steps_up("housing", HOUSING, by_level("savings", HOUSING_COST))
    for place, cut in enumerate(CUTS):
        actions[f"borrow {cut} less"] = rc.Action(
            sets={"credit_amount": f"credit_amount - {cut}"},
            requires=f"credit_amount > {cut}",
            cost=LOAN_COST + place,
            times=None,
        )
    for place, months in enumerate(DURATIONS):
        actions[f"repay in {months} months"] = rc.Action(
            sets={"duration_months": months},
            requires=f"duration_months != {months}",
            cost=LOAN_COST + place,
        )
    for purpose in sorted(data["purpose"].unique()):
        actions[f"borrow for {purpose}"] = rc.Action(
            sets={"purpose": purpose}, requires=f'purpose != "{purpose}"', cost=LOAN_COST
        )
    return rc.Problem(
        model,
        data,
        target=rc.Target("good", at_least=0.5),
        actions=actions,
        horizon=HORIZON,
        failure_cost=FAILURE_COST,
    )


def moves(row, purposes):
    """Give the cost, column and new value of each step that can be taken from a row."""
    younger = [cost for age, cost in JOB_COST_UNDER_AGE.items() if row["age"] < age]
    ladders = [
        ("job", JOBS, younger[0] if younger else JOB_COST_WHEN_OLDER),
        ("savings", SAVINGS, SAVINGS_COST[row["job"]]),
        ("housing", HOUSING, HOUSING_COST[row["savings"]]),
    ]
    for column, levels, cost in ladders:
        for place in range(levels.index(row[column]) + 1, len(levels)):
            yield place + cost, column, levels[place]
    for place, cut in enumerate(CUTS):
        if row["credit_amount"] > cut:
            yield LOAN_COST + place, "credit_amount", row["credit_amount"] - cut
    for place, months in enumerate(DURATIONS):
        yield LOAN_COST + place, "duration_months", months
    for purpose in purposes:
        yield LOAN_COST, "purpose", purpose


def cheapest(model, row, purposes):
    """Return the least cost of approval. The states of one cost are scored in one call."""
    order = itertools.count()
    queue = [(0, 0, next(order), row)]
    fewest_steps = {}
    while queue:
        cost = queue[0][0]
        reached = []
        while queue and queue[0][0] == cost:
            _, steps, _, state = heapq.heappop(queue)
            # A state that was reached for less still counts if it now leaves more steps.
            if steps < fewest_steps.get(key := tuple(state.values()), HORIZON + 1):
                fewest_steps[key] = steps
                reached.append((steps, state))
        table = pd.DataFrame([state for _, state in reached])
        if reached and (model.predict_proba(table)[:, 1] >= 0.5).any():
            return cost
        for steps, state in reached:
            for price, column, value in moves(state, purposes) if steps < HORIZON else ():
                heapq.heappush(
                    queue, (cost + price, steps + 1, next(order), state | {column: value})
                )
    return FAILURE_COST


def make_task(seed, rows):
    """Return the problem, and up to so many denied rows that no method has been trained on."""
    data, outcomes = german_credit()
    train, test, seen, _ = train_test_split(
        data[NUMBERS + LEVELS], outcomes, test_size=0.3, random_state=seed, stratify=outcomes
    )
    model = fitted_model(train, seen, seed)
    return make_problem(model, train), test[model.predict(test) == "bad"].head(rows)


def optima(problem, denied):
    purposes = problem.data["purpose"].unique()
    return np.array([cheapest(problem.model, row, purposes) for row in denied.to_dict("records")])


def work(seed, rows, steps, agents):
    problem, denied = make_task(seed, rows)
    training = {"seed": seed, "progress": False} | ({"steps": steps} if steps else {})
    methods = {"Auto": rc.Auto(), "Greedy": rc.Greedy()}
    methods |= {name: AGENTS[name](**training) for name in agents.split()}
    report = rc.evaluate(problem, methods, denied, metrics=[], singles=0, progress=False)
    if (report.table["status"] != "ok").any():
        raise RuntimeError(report.table["message"].to_dict())
    least = optima(problem, denied)
    costs = report.rows.groupby("method")["expected_cost"]
    if not np.allclose(costs.get_group("Auto"), least):
        raise RuntimeError("Auto and the uniform-cost search disagree on the optimum.")
    return [
        {
            "Method": name,
            "Solved": line["chance"],
            "Cost": line["expected_cost"],
            "Cost / optimum": line["expected_cost"] / least.mean(),
            "ms a decision": line["decision_ms"],
            "Rows scored": line["model_rows"] + line["copy_rows"],
            "Seconds to fit": line["fit_seconds"],
        }
        for name, line in report.table.iterrows()
    ]


def main():
    # With 0 steps, each agent trains for its own default.
    given = options(__doc__, seeds=5, rows=100, steps=0, agents=list(AGENTS))
    settings = {"rows": given.rows, "steps": given.steps, "agents": " ".join(given.agents)}
    jobs = [{"seed": seed, **settings} for seed in range(given.seeds)]
    results = run_all(work, jobs, given.out / "fare").drop(columns=["seed", *settings])
    groups = results.groupby("Method", sort=False)
    table = groups.mean().assign(**{"Worst seed": groups["Cost / optimum"].max()})
    show(f"FARE's German task, mean of {given.seeds} seeds", table.round(3).reset_index())


if __name__ == "__main__":
    main()
