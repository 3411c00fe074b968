"""FastAR's table (Verma et al., 2022), with its models, constraints and metrics."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import recourse as rc

from data import load, numbered
from lending import LENDERS
from runner import options, run_all, show


@dataclass(frozen=True)
class Setup:
    source: str
    seed: int
    numbers: str
    immutable: str
    age: str
    rising: str  # a category that cannot fall
    years: float  # by which each of its levels raises age
    goal: int = 1  # 1 is the favourable outcome
    published: tuple = ()


GERMAN = (
    "duration_months credit_amount installment_rate residence_since age existing_credits "
    "people_liable"
)
DEFAULT = partial(
    Setup, "taiwan", 32, f"LIMIT_BAL AGE {numbered('BILL_AMT', 1, 6)} {numbered('PAY_AMT', 1, 6)}",
    "SEX MARRIAGE", "AGE", "EDUCATION", 0.8,
)  # fmt: skip
SETUPS = {
    "German": Setup(
        "german", 26, GERMAN, "personal_status_sex people_liable foreign_worker purpose", "age",
        "job", 0, published=(0.973, 0.100, 0.063, 1.22, 0.721, 1, 61),
    ),
    "Adult": Setup(
        "adult", 50, "age fnlwgt capital-gain capital-loss hours-per-week",
        "marital-status race sex native-country", "age", "education-num", 2,
        published=(1, 0.037, 0, 1, 0.182, 1, 16),
    ),
    "Default, towards it": DEFAULT(goal=0, published=(0.999, 0.001, 0.111, 1, 0.326, 1, 35)),
    "Default, away from it": DEFAULT(),
}  # fmt: skip
RANKED = {  # lowest first
    "job": ["unemployed", "unskilled", "skilled", "man"],
    "EDUCATION": ["0", "6", "5", "4", "3", "2", "1"],
}
FIGURES = ["Validity", "Prox-num", "Prox-cat", "Sparsity", "Manifold", "Causality", "ms a query"]
CHANGE_COST = 10  # the table is read for its sparsity, so a change costs as much as ten MADs


def coded(setup, folder):
    """Return the rows with each category as a number, and whether each outcome was favourable."""
    lender, table = LENDERS[setup.source], load(setup.source, folder).dropna()
    good = (table.pop(lender.outcome) == lender.good).astype(int)
    table = table.drop(columns=["education", "ID"], errors="ignore")
    for name in table.columns.difference(setup.numbers.split()):
        levels = sorted(table[name].unique(), key=partial(rank, name))
        table[name] = table[name].map({level: code for code, level in enumerate(levels)})
    return table.astype(float), good


def rank(name, level):
    starts = RANKED.get(name)
    return level if starts is None else [str(level).startswith(s) for s in starts].index(True)


def spreads(numbers):
    """Each column's MAD or, where that is 0, half its range, which is 1 on FastAR's scale."""
    mad = (numbers - numbers.median()).abs().median()
    return mad.where(mad > 0, (numbers.max() - numbers.min()) / 2)


def make_problem(setup, model, table, train):
    features, scale = {}, spreads(table[setup.numbers.split()])
    for name, cells in table.drop(columns=setup.immutable.split()).items():
        if name in scale:
            way = "up" if name == setup.age else "any"
            features[name] = rc.Numeric(
                direction=way, bounds=(cells.min(), cells.max()), scale=scale[name]
            )
        elif name == setup.rising:
            features[name] = rc.Ordinal(sorted(cells.unique()), direction="up")
        else:
            features[name] = rc.Categorical()
    effects = {setup.rising: {setup.age: setup.years}} if setup.years else None
    settings = {"features": features, "effects": effects, "change_cost": CHANGE_COST}
    return rc.Problem(model, train, target=rc.Target(setup.goal), **settings)


def their_metrics(setup, table, scaler):
    numbers = setup.numbers.split()
    scale, near = spreads(table[numbers]), NearestNeighbors(n_neighbors=1, p=1)
    near.fit(scaler.transform(table))

    def causal(old, new):
        gained = new[setup.rising] - old[setup.rising]
        return (gained >= 0) & (new[setup.age] - old[setup.age] >= setup.years * gained - 1e-9)

    return {
        "Prox-num": lambda old, new: ((new - old)[numbers].abs() / scale).mean(axis=1),
        "Prox-cat": lambda old, new: (new != old).drop(columns=numbers).mean(axis=1),
        "Sparsity": lambda old, new: (new != old).sum(axis=1),  # age counts, if education moved it
        "Manifold": lambda _, new: near.kneighbors(scaler.transform(new))[0][:, 0],
        "Causality": causal,
    }


def measure(folder, name):
    setup = SETUPS[name]
    table, good = coded(setup, folder)
    train, test, outcome, _ = train_test_split(table, good, test_size=0.2, random_state=setup.seed)
    network = MLPClassifier(
        (5, 3), solver="lbfgs", alpha=1e-5, max_iter=2_000, random_state=setup.seed
    )
    model = make_pipeline(MinMaxScaler((-1, 1)), network).fit(train, outcome)
    rows = table if setup.source == "german" else test
    metrics = their_metrics(setup, table, model[0])
    problem = make_problem(setup, model, table, train)
    agent = rc.PPO(progress=False).fit(problem)
    methods = {"PPO alone": agent.policy_alone(), "PPO": agent, "Greedy": rc.Greedy()}
    report = rc.evaluate(problem, methods, rows, metrics=metrics, proofs=0, progress=False)
    table = report.table.rename(columns={"validity": "Validity", "single_ms": "ms a query"})
    return [
        {
            "Method": title,
            "Queries": len(report.rows) // len(methods),
            **line[FIGURES],
            "In a batch": 1e3 / line["rows_per_second"],
        }
        for title, line in table.iterrows()
    ]


def main():
    given = options(__doc__, cases=list(SETUPS))
    jobs = [{"name": name} for name in given.cases]
    ours = run_all(partial(measure, given.data), jobs, given.out / "fastar")
    theirs = [
        {"name": name, "Method": "FastAR, published", **dict(zip(FIGURES, figures, strict=True))}
        for name in given.cases
        if (figures := SETUPS[name].published)
    ]
    table = pd.concat([ours, pd.DataFrame(theirs)]).set_index("name").loc[given.cases]
    table = table.map(
        lambda x: x if isinstance(x, str) else "" if np.isnan(x) else f"{round(x, 3):g}"
    )
    show("FastAR's table", table.reset_index())


if __name__ == "__main__":
    main()
