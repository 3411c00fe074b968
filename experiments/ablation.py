"""What the guide, curiosity, a teacher and the search each add to the agents."""

from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from matplotlib import pyplot

import recourse as rc

from lending import case
from observers import Blind, Informed, Prior, PriorAlone, seeing
from runner import margin, options, run_all, show, with_margin

GUIDE, TEACHER = {"guide": rc.CounterfactualSHAP()}, {"teacher": rc.Auto()}
GROUPS = {
    "PPO": {
        "plain": rc.PPO,
        "guide": partial(rc.PPO, **GUIDE),
        "teacher": partial(rc.PPO, **TEACHER),
        "attributions observed": seeing(Informed),
        "attributions as prior": seeing(Prior),
    },
    "PPO without merits": {
        "plain": seeing(Blind),
        "guide": partial(seeing(Blind), **GUIDE),
        "attributions as prior": seeing(PriorAlone),
    },
    "P-DQN": {
        "plain": rc.PDQN,
        "guide": partial(rc.PDQN, **GUIDE),
        "teacher": partial(rc.PDQN, **TEACHER),
        "curiosity": partial(rc.PDQN, curiosity=0.02),
    },
}
COLOURS = {name: f"C{i}" for i, name in enumerate({**GROUPS["PPO"], **GROUPS["P-DQN"]})}
ROWS, FAILURE = 500, 5  # a row with no plan counts as this many times its optimum


@cache
def optima(name, folder):
    own = case(name, folder)
    cost = rc.explain(own.problem, own.denied[:ROWS]).summary["cost"].dropna()
    return own.denied.loc[cost.index], cost


def measured(method, rows, best, **search):
    vars(method).update(search)
    tally = method.problem.gate.tally
    before = tally.copy_rows + tally.model_rows
    cost = method.explain(rows).summary["cost"]
    return {
        "cost": cost.fillna(FAILURE * best).mean() / best.mean(),
        "valid": cost.notna().mean(),
        "scored": (tally.copy_rows + tally.model_rows - before) / len(rows),
    }


def train(folder, name, group, variant, steps, seed):
    rows, best = optima(name, folder)
    records = []

    def checkpoint(done, agent):
        if len(agent.learning_curve) % 2:
            line = measured(agent, rows, best, beam=1, tighten=False)
            records.append({"stage": "curve", "done": done, **line})

    settings = {"seed": seed, "steps": steps, "patience": None, "progress": False}
    agent = GROUPS[group][variant](callback=checkpoint, **settings).fit(case(name, folder).problem)
    records.append({"stage": "search", **measured(agent, rows, best)})
    return [*records, {"stage": "alone", **measured(agent, rows, best, beam=1, tighten=False)}]


def untrained(folder, name, beam):
    greedy = rc.Greedy(beam=beam, tighten=beam > 1).fit(case(name, folder).problem)
    return [measured(greedy, *optima(name, folder))]


def steps_to_reach(runs, goal):
    """Thousands of steps until the mean of the seeds' curves is within 2% of `goal`."""
    curve = runs.query("stage == 'curve'").groupby("done")["cost"].mean()
    reached = curve.index[curve <= 1.02 * goal]
    return f"{reached[0] / 1_000:.0f}" if len(reached) else "never"


def variants_table(results):
    lines = []
    for (group, variant), runs in results.groupby(["group", "variant"], sort=False):
        plain = results[(results["group"] == group) & (results["variant"] == "plain")]
        alone, search = (runs[runs["stage"] == stage] for stage in ("alone", "search"))
        goal = plain.query("stage == 'alone'")["cost"].mean()
        costs = with_margin(alone["cost"], 2), with_margin(search["cost"])
        lines.append((group, variant, *costs, steps_to_reach(runs, goal)))
    return pd.DataFrame(lines, columns=["Agent", "Variant", "Alone", "With search", "Steps (k)"])


def search_table(results, greedy):
    """Set beside each agent the narrowest untrained search that scores at least as many rows."""
    lines = []
    plain = results.query("variant == 'plain' and stage != 'curve' and group in ['PPO', 'P-DQN']")
    for (group, stage), runs in plain.groupby(["group", "stage"], sort=False):
        scored = runs["scored"].mean()
        rival = greedy.iloc[min(np.sum(greedy["scored"] < 0.99 * scored), len(greedy) - 1)]
        ours = f"{group}, {stage}", f"{scored:.0f}", with_margin(runs["cost"])
        lines.append((*ours, rival["beam"], f"{rival['scored']:.0f}", f"{rival['cost']:.3f}"))
    names = ["Agent", "Rows scored", "Cost", "Greedy: beam", "Rows scored", "Cost"]
    return pd.DataFrame(lines, columns=names)


def draw(results, path):
    names = results["name"].unique()
    size = (4 * len(GROUPS), 3 * len(names) + 0.6)
    figure, axes = pyplot.subplots(
        len(names), len(GROUPS), figsize=size, squeeze=False, sharey="row", layout="constrained"
    )
    curves = results.query("stage == 'curve'").set_index(["name", "group", "variant"]).sort_index()
    for (name, group), axis in zip(product(names, GROUPS), axes.flat, strict=True):
        for variant in GROUPS[group]:
            costs = curves.loc[name, group, variant].groupby("done")["cost"]
            mean, half, colour = costs.mean(), costs.apply(margin), COLOURS[variant]
            axis.plot(mean.index / 1_000, mean, color=colour, label=variant)
            axis.fill_between(
                mean.index / 1_000, mean - half, mean + half, color=colour, alpha=0.15
            )
        axis.set(title=f"{group}, {name}", xlabel="Thousands of steps", ylim=(1, 4))
        axis.grid(alpha=0.3)
    for axis in axes[:, 0]:
        axis.set_ylabel("Cost / optimum, policy alone")
    lines = {line.get_label(): line for axis in axes.flat for line in axis.lines}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=90)


def main():
    given = options(__doc__, cases=["heloc-lgbm", "taiwan-lgbm"], seeds=5, steps=200_000)
    jobs = [
        {"name": name, "group": group, "variant": variant, "steps": given.steps, "seed": seed}
        for name, seed, group in product(given.cases, range(given.seeds), GROUPS)
        for variant in GROUPS[group]
    ]
    results = run_all(partial(train, given.data), jobs, given.out / "ablation")
    jobs = [{"name": name, "beam": beam} for name in given.cases for beam in range(1, 9)]
    greedy = run_all(partial(untrained, given.data), jobs, given.out / "ablation-greedy")
    for name, own in results.groupby("name", sort=False):
        show(f"{name}: cost / optimum", variants_table(own))
        show(f"{name}: at the same work", search_table(own, greedy[greedy["name"] == name]))
    draw(results, given.out / "ablation.png")


if __name__ == "__main__":
    main()
