"""The lending cases with the model hidden in a function: what plans cost, for the rows scored."""

import time
from functools import cache, partial
from itertools import product

import numpy as np
import over_time
from matplotlib import pyplot

import recourse as rc
from recourse.problem.query import make_query

from lending import CASES, case
from runner import options, run_all, show

ROWS = 200
PLOTTED_ROWS = 100
BUDGETS = (5, 10, 20, 50, 100, 300, 1_000)
BAYES_BUDGETS = (20, 50, 100, 300)  # it takes no fewer, and its own work grows with their cube
REASON_BUDGETS = (50, 500)
DELAY = 0.05  # the seconds that each call of a slow model takes


class BlackBox:
    """A model as a plain function, which counts its calls and their rows."""

    def __init__(self, model):
        self._model = model
        self.calls = self.rows = 0
        self.delay = 0.0

    def __call__(self, rows):
        due = time.perf_counter() + self.delay
        self.calls += 1
        self.rows += len(rows)
        scores = self._model.predict_proba(rows)[:, 1]
        time.sleep(max(due - time.perf_counter(), 0.0))
        return scores


@cache
def hidden(name, folder):
    """Return a case's problem, with its model as a black box."""
    own = case(name, folder)
    return own.problem_for(BlackBox(own.problem.model))


@cache
def optima(name, folder):
    """The best costs with the model in plain sight. On a network, those of a wide search."""
    own = case(name, folder)
    method = rc.Greedy(beam=16) if own.family == "mlp" else rc.Auto()
    return method.fit(own.problem).explain(own.denied[:ROWS]).summary["cost"]


def measured(method, name, folder, *, max_calls, count=ROWS):
    box = method.problem.model
    box.calls = box.rows = 0
    method.max_calls = max_calls
    best = optima(name, folder)[:count]
    began = time.perf_counter()
    cost = method.explain(case(name, folder).denied[:count]).summary["cost"]
    both = cost.notna() & best.notna()
    return {
        "answered": both.sum() / best.notna().sum(),
        "cost": cost[both].mean() / best[both].mean() if both.any() else None,
        "rows": box.rows / len(best),
        "calls": box.calls,
        "ms": 1e3 * (time.perf_counter() - began) / len(best),
    }


def trained(name, folder, out):
    """Return both agents, which share a stand-in, and what training PPO took if it was done now."""
    problem = hidden(name, folder)
    paths = [out / "black_box_agents" / f"{name}-{kind}.rc" for kind in ("ppo", "pdqn")]
    if all(path.exists() for path in paths):
        return *(rc.load(path, problem) for path in paths), {}
    problem.model.rows = 0
    ppo = rc.PPO(progress=False).fit(problem)
    training = {"rows to train": problem.model.rows, "seconds to train": ppo.fit_seconds}
    pdqn = rc.PDQN(stand_in=ppo, progress=False).fit(problem)
    for agent, path in zip((ppo, pdqn), paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        agent.save(path)
    return ppo, pdqn, training


def slowest_applicant(agent, rows):
    """Return the most seconds that one of a few applicants takes, if each call is slow."""
    agent.max_calls = 20
    agent.problem.model.delay = DELAY
    seconds = []
    for row in range(len(rows)):
        began = time.perf_counter()
        agent.explain(rows[row : row + 1])
        seconds.append(time.perf_counter() - began)
    agent.problem.model.delay = 0.0
    return max(seconds)


def compare(folder, out, name):
    ppo, pdqn, training = trained(name, folder, out)
    runs = {
        "PPO, 20": (ppo, 20),
        "PDQN, 20": (pdqn, 20),
        "Greedy on the stand-in, 20": (rc.Greedy(stand_in=ppo).fit(ppo.problem), 20),
        "PPO": (ppo, None),
        "Greedy": (rc.Greedy().fit(ppo.problem), None),
    }
    lines = [
        {"method": title, **measured(method, name, folder, max_calls=budget)}
        for title, (method, budget) in runs.items()
    ]
    lines[0] |= training | {"slowest, s": slowest_applicant(ppo, case(name, folder).denied[:10])}
    return lines


def sweep(folder, out, name):
    ppo, pdqn, _ = trained(name, folder, out)
    methods = {
        "PPO": ppo,
        "PDQN": pdqn,
        "Greedy on the stand-in": rc.Greedy(stand_in=ppo).fit(ppo.problem),
        "Greedy": rc.Greedy().fit(ppo.problem),
        "BayesOpt": rc.BayesOpt().fit(ppo.problem),
    }
    run = partial(measured, name=name, folder=folder, count=PLOTTED_ROWS)
    return [
        {"method": title, "budget": budget, **run(method, max_calls=budget)}
        for title, method in methods.items()
        for budget in (BAYES_BUDGETS if title == "BayesOpt" else BUDGETS)
    ]


def reasons(folder, out, name):
    """Compare reasons under a budget with those that are sampled until they are settled."""
    agent, _, _ = trained(name, folder, out)
    rows = case(name, folder).denied[:PLOTTED_ROWS]
    box = agent.problem.model
    lines = []
    tables = []
    for budget in (None, *REASON_BUDGETS):
        desk = rc.Desk(agent, max_calls=budget)
        query, _ = make_query(agent.problem, rows)
        verdict = query.own_verdict()
        box.rows = 0
        table = desk.reasoner.table(query, desk.reasoner(query, verdict))
        tables.append(table)
        settled = tables[0]
        first = table.query("rank == 1").merge(settled.query("rank == 1"), on=["row", "code"])
        line = {
            "max_calls": budget or "none",
            "rows": round(box.rows / len(rows)),
            "same first reason": f"{len(first) / len(rows):.0%}",
            "same reasons": f"{len(table.merge(settled, on=['row', 'code'])) / len(settled):.0%}",
        }
        lines.append(line)
    return lines


def with_actions(seed):
    """The made-up world of `over_time.py`, with its network as a black box."""
    seen, rows = over_time.make_task(rows=60)
    best = rc.explain(seen, rows).summary["expected_cost"].mean()
    box = BlackBox(seen.model)
    problem = rc.Problem(
        box,
        seen.data.drop(columns="cash"),
        target=rc.Target(1, at_least=seen.target.at_least),
        actions=over_time.ACTIONS,
        state={"cash": 0},
        horizon=seen.spec.horizon,
        failure_cost=seen.failure_cost,
    )
    agent = rc.PPO(seed=seed, progress=False)
    methods = {
        "PPO": agent,
        "Greedy on the stand-in": rc.Greedy(stand_in=agent),
        "Greedy": rc.Greedy(),
    }
    lines = []
    for title, method in methods.items():
        box.rows = 0
        method.fit(problem)
        line = {"method": title, "rows to train": box.rows}
        box.rows = box.calls = 0
        method.act(rows)
        line |= {"rows a decision": round(box.rows / len(rows), 1), "calls": box.calls}
        cost = method.explain(rows).summary["expected_cost"].mean()
        lines.append(line | {"expected cost / optimum": round(cost / best, 3)})
    return lines


def cell(line):
    share = f" ({line.answered:.1%})" if line.answered < 1 else ""
    return f"{line.cost:.3f}{share}, {line.rows:.0f}, {line.calls}"


def draw(results, path):
    names = results["name"].unique()
    size = (3.8 * len(names), 5.6)
    figure, axes = pyplot.subplots(
        2, len(names), figsize=size, squeeze=False, sharex=True, sharey="row", layout="constrained"
    )
    styles = dict(zip(results["method"].unique(), ["o-", "s--", "x:", "^-", "d-"], strict=True))
    for (column, name), (method, style) in product(enumerate(names), styles.items()):
        own = results[(results["name"] == name) & (results["method"] == method)]
        # The cost of a few easy applicants says little.
        cost = own["cost"].where(own["answered"] >= 0.5)
        axes[0, column].plot(own["budget"], cost, style, label=method, markersize=5)
        axes[1, column].plot(own["budget"], 100 * own["answered"], style, markersize=5)
        axes[0, column].set(title=name, xscale="log", yscale="log")
        axes[1, column].set_xlabel("max_calls: the most rows for an applicant")
    ticks = np.array([1, 1.2, 1.5, 2, 3, 5])
    ticks = ticks[ticks <= axes[0, 0].get_ylim()[1]]
    for axis in axes.flat:
        axis.minorticks_off()
        axis.set_xticks(BUDGETS, labels=map(str, BUDGETS))
        axis.grid(alpha=0.3)
    axes[0, 0].set_yticks(ticks, labels=[f"{tick:g}" for tick in ticks])
    axes[0, 0].set_ylabel("Cost / optimum")
    axes[1, 0].set_ylabel("Answered, %")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=90)


def main():
    given = options(
        __doc__, cases=CASES, plotted=["heloc-lgbm", "adult-lgbm", "heloc-mlp"], action_seeds=1
    )
    jobs = [{"name": name} for name in given.cases]
    results = run_all(partial(compare, given.data, given.out), jobs, given.out / "black_box")
    results["cell"] = [cell(line) for line in results.itertuples()]
    table = results.pivot(index="name", columns="method", values="cell")
    table = table.loc[given.cases, results["method"].unique()]
    show("Cost / optimum (answered), rows an applicant, calls", table.reset_index())
    show("Least and most", results.describe().loc[["min", "max"]].round(2))

    jobs = [{"name": name} for name in given.plotted if name in given.cases]
    if jobs:
        swept = run_all(
            partial(sweep, given.data, given.out), jobs, given.out / "black_box_budgets"
        )
        draw(swept, given.out / "black_box.png")
        work = partial(reasons, given.data, given.out)
        show("Reasons", run_all(work, jobs, given.out / "black_box_reasons"))
    if jobs := [{"seed": seed} for seed in range(given.action_seeds)]:
        show("With actions", run_all(with_actions, jobs, given.out / "black_box_actions"))


if __name__ == "__main__":
    main()
