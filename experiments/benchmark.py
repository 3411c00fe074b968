"""Our methods beside treecf and DiCE on the lending cases. Rivals need the `rivals` extra."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from matplotlib import pyplot

import recourse as rc

from lending import CASES, case
from rivals import DiCE, TreeCF
from runner import options, run_all, show

EXACT = {"backend": "exact", "allow_exact_batch": True, "time_budget_s": 10.0}
TREES, ALL = ("lgbm", "forest"), ("lgbm", "logit", "forest", "mlp")
# Each method, and how many rows it gets for each family of model that it is run on.
METHODS = {
    "ppo": (partial(rc.PPO, progress=False), dict.fromkeys(ALL, 2_000)),
    "pdqn": (partial(rc.PDQN, progress=False), dict.fromkeys(ALL, 2_000)),
    "greedy": (rc.Greedy, dict.fromkeys(ALL, 2_000)),
    "prototype": (rc.Prototype, dict.fromkeys(ALL, 500)),
    "auto": (rc.Auto, {"lgbm": 2_000, "logit": 2_000, "forest": 200}),
    "treesearch": (rc.TreeSearch, {"lgbm": 2_000, "forest": 200}),
    "mip": (rc.MIP, {"logit": 500, "mlp": 10, "lgbm": 10}),
    "treecf": (TreeCF, {"lgbm": 200}),
    "treecf-exact": (partial(TreeCF, **EXACT), {"lgbm": 40}),
    "dice": (DiCE, dict.fromkeys(ALL, 30)),
}
PACKAGES = {"treecf": "treecf", "treecf-exact": "treecf", "dice": "dice_ml"}
NARROWER = {"ppo, beam 1": {"beam": 1}, "ppo alone": {"beam": 1, "tighten": False}}
UNDRAWN = ["auto", "mip", "greedy", "ppo alone"]
SHOWN = ["ppo", "pdqn", "greedy", "ppo, beam 1", "ppo alone"]


def measure(folder, name, method):
    own, (make, counts) = case(name, folder), METHODS[method]
    rows = own.denied[: counts[own.family]]
    singles = 10 if len(rows) > 20 else 1
    if method != "ppo":
        return [figures(own.problem, make(), rows, singles)]
    agent = make().fit(own.problem)
    records = [figures(own.problem, agent, rows, singles)]
    for variant, settings in NARROWER.items():
        vars(agent).update(settings)
        records.append(figures(own.problem, agent, rows, singles) | {"method": variant})
    return records


def figures(problem, method, rows, singles):
    report = rc.evaluate(problem, {"": method}, rows, metrics=[], singles=singles, progress=False)
    lines = report.rows
    return report.table.iloc[0].to_dict() | {
        "wrong": int((lines["answered"] & ~lines["valid"]).sum()),
        "costs": lines["cost"].where(lines["valid"]).tolist(),
    }


def cost_ratio(ours, theirs):
    """On the rows that both solved."""
    both = pd.DataFrame(zip(ours["costs"], theirs["costs"], strict=False), dtype=float).dropna()
    return both[0].mean() / both[1].mean()


def compared(results):
    """Add each line's figures against its case's rival and exact solver."""
    for _, lines in results.groupby("name", sort=False):
        by_method = lines.set_index("method")
        rival, exact = (
            next((by_method.loc[m] for m in wanted if m in by_method.index), None)
            for wanted in (("treecf", "dice"), ("treesearch", "mip"))
        )
        for _, line in lines.iterrows():
            more = {} if exact is None else {"optimum": cost_ratio(line, exact)}
            if rival is not None:
                more["batch"] = line["rows_per_second"] / rival["rows_per_second"]
                more["single"] = rival["single_ms"] / line["single_ms"]
            yield {"optimum": np.nan, "batch": np.nan, "single": np.nan, **line, **more}


def cell(line):
    speed = "" if np.isnan(line["batch"]) else f", {rounded(line['batch'])}x"
    missed = "" if line["validity"] >= 0.9995 else f" ({line['validity']:.1%})"
    return f"{line['optimum']:.3f}{speed}{missed}"


def tables(results):
    cells = results.assign(cell=results.apply(cell, axis=1))
    cells = cells.pivot(index="name", columns="method", values="cell").fillna("")
    cells = cells.loc[results["name"].unique(), results["method"].unique()]
    title = "Cost over the exact solver's, speed-up over the rival, and (validity) if under 100%"
    for columns in (
        cells.columns.intersection(SHOWN, sort=False),
        cells.columns.difference(SHOWN, sort=False),
    ):
        show(title, cells[columns].reset_index(names="Case"))
    results = results.assign(ms=1e3 / results["rows_per_second"])
    ranges = results.groupby("method", sort=False).agg(
        **{name: (name, span) for name in ("ms", "single_ms", "single", "fit_seconds")},
        wrong=("wrong", "sum"),
    )
    names = ["Method", "ms a row", "One row, ms", "Its speed-up", "Fit, s", "Wrong answers"]
    show("Over all cases", ranges.reset_index().set_axis(names, axis=1))
    if len(failed := results[results["status"] != "ok"]):
        show("Failures", failed[["name", "method", "message"]])


def rounded(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def span(values):
    return f"{rounded(values.min())} to {rounded(values.max())}"


def draw(results, path):
    figure, axis = pyplot.subplots(figsize=(8, 4.2), layout="constrained")
    lgbm = results[results["name"].str.endswith("lgbm") & ~results["method"].isin(UNDRAWN)]
    for i, (method, lines) in enumerate(lgbm.groupby("method", sort=False)):
        place = 1e3 / lines["rows_per_second"], 100 * (lines["optimum"] - 1)
        axis.scatter(*place, color=f"C{i}", marker="s" if method in PACKAGES else "o", label=method)
    axis.set(xscale="log", xlabel="ms a row, in a batch", ylabel="Cost above the optimum, %")
    axis.set_yscale("symlog", linthresh=10)
    axis.set_yticks(ticks := [0, 5, 10, 20, 50, 100, 1_000], map(str, ticks))
    axis.set(title="LightGBM on five lending data sets", ylim=(-1, 1_500))
    axis.xaxis.set_major_formatter("{x:g}")
    axis.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main():
    installed = [m for m in METHODS if find_spec(PACKAGES.get(m, "recourse"))]
    given = options(__doc__, cases=CASES, methods=installed)
    jobs = [
        {"name": name, "method": method}
        for name in given.cases
        for method in given.methods
        if name.split("-")[1] in METHODS[method][1]
    ]
    results = run_all(partial(measure, given.data), jobs, given.out / "benchmark")
    results = pd.DataFrame(compared(results))
    tables(results)
    draw(results, given.out / "benchmark.png")


if __name__ == "__main__":
    main()
