"""ReLAX's table (Chen et al., 2022): flip any test row's prediction with P-DQN."""

from functools import partial

import pandas as pd
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from xgboost import XGBClassifier

import recourse as rc

from data import load
from runner import options, run_all, show

MODELS = {
    "forest": partial(RandomForestClassifier, random_state=0),
    "mlp": partial(MLPClassifier, (64, 32), max_iter=500, random_state=0),
    "adaboost": partial(AdaBoostClassifier, random_state=0),
    "xgboost": partial(XGBClassifier, n_jobs=1),
    "regressor": partial(MLPRegressor, hidden_layer_sizes=(64, 32), max_iter=1_000, random_state=0),
}
# Validity, features changed and proximity of ReLAX-Global, then of ReLAX-Local, in a draft of 2022.
PUBLISHED = {
    "breast_cancer-forest": ("0.70, 2.39, 4.46", "0.78, 2.57, 4.49"),
    "breast_cancer-mlp": ("0.75, 2.14, 5.92", "0.84, 2.22, 5.87"),
    "pima-adaboost": ("0.70, 1.50, 4.41", "0.76, 1.49, 3.60"),
    "sonar-mlp": ("0.80, 2.79, 7.32", "0.97, 3.04, 7.66"),
    "waveform-xgboost": ("0.84, 2.62, 5.93", "0.88, 2.67, 6.02"),
    "waveform-mlp": ("0.83, 2.69, 6.38", "0.91, 2.71, 6.50"),
    "boston-regressor": ("0.74, 2.41, 5.10", "0.81, 2.57, 5.36"),
}
MOST_CHANGES, CHANGE_COST = 5, 4
SHIFT = 5.0  # by which a price must move, in thousands of dollars


def standardised(source, folder):
    table = load(source, folder).drop(columns="id", errors="ignore").dropna()
    rows, outcome = table.iloc[:, :-1], table.iloc[:, -1]
    return (rows - rows.mean()) / rows.std(), outcome


def tasks(model, train, test):
    """Yield a model, its data, its rows and a target for each way to flip a prediction."""
    if hasattr(model, "classes_"):
        return [(model, train, test, rc.Target(label)) for label in model.classes_]

    def shift(rows):
        return model.predict(rows[train.columns]) - rows["start"]

    tables = [rows.assign(start=model.predict(rows)) for rows in (train, test)]
    return [(shift, *tables, t) for t in (rc.Target(at_least=SHIFT), rc.Target(at_most=-SHIFT))]


def measure(folder, name, steps):
    source, family = name.split("-")
    rows, outcome = standardised(source, folder)
    train, test, outcome, _ = train_test_split(rows, outcome, test_size=0.3, random_state=0)
    model = MODELS[family]().fit(train, outcome)
    features = {
        c: rc.Numeric(bounds=(rows[c].min(), rows[c].max()), scale=1, step=0.001) for c in rows
    }
    limits = {"features": features, "max_changes": MOST_CHANGES, "change_cost": CHANGE_COST}
    reports = []
    for scorer, data, queries, target in tasks(model, train, test):
        problem = rc.Problem(scorer, data, target=target, **limits)
        agent = rc.PDQN(steps=steps, progress=False).fit(problem)
        methods = {"P-DQN alone": agent.policy_alone(), "P-DQN": agent, "Greedy": rc.Greedy()}
        reports.append(
            rc.evaluate(problem, methods, queries, metrics=[], singles=1, proofs=0, progress=False)
        )
    answers = pd.concat(report.rows for report in reports)
    line = {"Rows": len(test)}
    for title, own in answers.groupby("method", sort=False):
        best = own.query("valid").sort_values("cost").drop_duplicates("row")
        changes = best["changes"].mean()
        distance = best["cost"].mean() - CHANGE_COST * changes
        line[title] = f"{len(best) / len(test):.3f}, {changes:.2f}, {distance:.2f}"
    return [line]


def main():
    given = options(__doc__, cases=list(PUBLISHED), steps=50_000)
    jobs = [{"name": name, "steps": given.steps} for name in given.cases]
    table = run_all(partial(measure, given.data), jobs, given.out / "relax").drop(columns="steps")
    table[["ReLAX-Global", "ReLAX-Local"]] = [PUBLISHED[name] for name in table["name"]]
    show("Validity, features changed, L1 distance", table)


if __name__ == "__main__":
    main()
