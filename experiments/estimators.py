"""Error against throughput of the Shapley estimators on Adult with a network, beside shap's."""

import time
from functools import cache, partial

import numpy as np
import pandas as pd
import shap
from matplotlib.figure import Figure
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recourse as rc
from recourse import attribution
from recourse.evaluation.faithfulness import rank_accuracy, relative_error

from data import load
from runner import options, run_all, show

BUDGETS, DEFAULT = [4_096, 8_192, 16_384], 0
OURS = {
    "Shapley": (rc.Shapley, [*BUDGETS, 65_536]),
    "Shapley, orthogonal": (partial(rc.Shapley, sampling="orthogonal"), BUDGETS[1:]),
    "Shapley, herded": (partial(rc.Shapley, sampling="herded"), BUDGETS[1:]),
    "SHEAR": (attribution.SHEAR, BUDGETS[1:]),
} | {
    name: (getattr(attribution, name), [DEFAULT])
    for name in ("KernelSHAP", "LShapley", "CShapley", "FastSHAP", "CoRTX")
}
THEIRS = {"shap Permutation": [50, 125, 500], "shap Kernel": [128, 512, 2_072]}  # last: default
JUDGED = 100


@cache
def setup(folder):
    """Levels are numbers in a plain array, on which shap is at its fastest."""
    table = load("adult", folder).drop(columns=["fnlwgt", "education"])
    good, numbers = table.pop("income") == ">50K", table.dtypes.map(lambda own: own.kind in "if")
    rows = table.apply(lambda c: c if numbers[c.name] else c.factorize()[0]).to_numpy(float)
    order = np.random.default_rng(0).permutation(len(rows))
    train, test = rows[order[:32_000]], rows[order[32_000:]]
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (StandardScaler(), numbers.tolist()), (levels, (~numbers).tolist())
    )
    network = MLPClassifier((64, 32), early_stopping=True, random_state=0)
    model = make_pipeline(columns, network).fit(train, good.to_numpy(int)[order[:32_000]])
    problem = rc.Problem(model, train, target=rc.Target(1), features=[0])
    return problem, train[:100], test, enumerated(problem, train[:100], test[:JUDGED])


def enumerated(problem, background, rows):
    result = rc.Shapley(background=background, budget=2**20).fit(problem).explain(rows)
    assert not result.errors.any(axis=None)
    return result.values.to_numpy()


def explainer(name, budget, problem, background):
    def output(rows):
        return logit(problem.model.predict_proba(rows)[:, 1].clip(1e-15, 1 - 1e-15))

    if name == "shap Kernel":
        kernel = shap.KernelExplainer(output, background)
        return partial(kernel.shap_values, nsamples=budget, l1_reg=False, silent=True)
    if name == "shap Permutation":
        orders = shap.PermutationExplainer(output, background, seed=0)
        return lambda rows: orders(rows, max_evals=budget, silent=True).values
    method = OURS[name][0](background=background, **({"budget": budget} if budget else {}))
    method.fit(problem)
    return lambda rows: method.explain(rows).values.to_numpy()


def measure(folder, name, budget):
    problem, background, test, truth = setup(folder)
    began = time.perf_counter()
    explain = explainer(name, budget, problem, background)
    fit = time.perf_counter() - began
    rows = test[: 10_000 if name in ("FastSHAP", "CoRTX") else JUDGED]
    explain(test[-1:])
    began = time.perf_counter()
    values = explain(rows)
    rate = len(rows) / (time.perf_counter() - began)
    error, ranks = relative_error(values[:JUDGED], truth), rank_accuracy(values[:JUDGED], truth)
    return [{"error": error, "rank accuracy": ranks, "rows a second": rate, "fit, s": fit}]


def draw(results, path):
    axis = Figure(figsize=(8, 4.5), layout="constrained").subplots()
    for name, own in results.groupby("name", sort=False):
        style = {"marker": "s", "ls": "--"} if name in THEIRS else {"marker": "o"}
        style |= {"color": "black"} if name == "shap Kernel" else {}
        axis.loglog(own["rows a second"], own["error"].clip(1e-4), label=name, **style)
    axis.set(xlabel="Rows a second", ylabel="Relative l2 error (0.0001 or less at the bottom)")
    axis.grid(alpha=0.3)
    axis.figure.legend(loc="outside right upper")
    axis.figure.savefig(path, dpi=110)


def main():
    given = options(__doc__)
    budgets = {name: own for name, (_, own) in OURS.items()} | THEIRS
    jobs = [{"name": name, "budget": budget} for name, own in budgets.items() for budget in own]
    results = run_all(partial(measure, given.data), jobs, given.out / "estimators")
    draw(results, given.out / "estimators.png")
    written = results.round({"error": 4, "rank accuracy": 3, "rows a second": 1, "fit, s": 1})
    show("Adult with a network", pd.DataFrame(written).replace({"budget": {DEFAULT: ""}}))


if __name__ == "__main__":
    main()
