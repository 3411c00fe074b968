"""The generative methods, BayesOpt, DACE and the outlier limit, on the lending cases' networks."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

import recourse as rc
from recourse.solvers.bayes.candidates import mutants
from recourse.solvers.bayes.study import Study

from benchmark import cost_ratio
from lending import LENDERS, case
from rivals import DiCE
from runner import options, run_all, show


class RandomSearch(rc.BayesOpt):
    """The same budget and tightening, spent on changes drawn blindly."""

    def study(self, query, calls):
        study, rng = Study(query, self._tabular), np.random.default_rng(self.seed)
        trials = query.start[:, None]
        for _ in range(3):  # so that a trial makes about as many changes as a plan needs
            trials = mutants(query, trials, calls, rng)
        study.score(trials)
        return study


def figures(name, problem, method, rows):
    method = method.fit(problem) if isinstance(method, rc.Method) and not method.fitted else method
    report = rc.evaluate(
        problem, {"": method}, rows, metrics=["plausibility"], singles=1, progress=False
    )
    lines = report.rows
    return report.table.iloc[0].to_dict() | {
        "method": name,
        "wrong": int((lines["answered"] & ~lines["valid"]).sum()),
        "costs": lines["cost"].where(lines["valid"]).tolist(),
    }


def generative(own):
    rows = own.denied[:1_000]
    yield figures("ppo", own.problem, rc.PPO(progress=False), rows)
    for method in (rc.CGAN(), rc.CSVAE()):
        yield figures(method.name, own.problem, method, rows)
        method.tighten = method.fallback = False
        yield figures(f"{method.name} alone", own.problem, method, rows)
    for name, method in (("bayesopt", rc.BayesOpt()), ("random search", RandomSearch())):
        yield figures(name, own.problem, method, rows[:100])
    if find_spec("dice_ml"):
        yield figures("dice", own.problem, DiCE(), rows[:30])


def plausible(own):
    rows = own.denied[:1_000]
    limited = rc.Problem(
        own.problem.model,
        own.train,
        target=own.problem.target,
        features=own.features,
        outliers=0.05,
    )
    free = rc.Greedy().fit(own.problem)
    past = rc.evaluate(
        limited, {"": free.explain(rows).counterfactuals}, rows, metrics=[]
    ).violations
    yield figures("greedy", own.problem, free, rows) | {"past": past["outlier"].item() / len(rows)}
    yield figures("limit", limited, rc.Greedy(), rows)


def dace(own):
    for method in (rc.MIP(), rc.DACE(tighten=False), rc.DACE()):
        yield figures(
            method.name + " alone" * (not method.tighten), own.problem, method, own.denied[:20]
        )


PARTS = {
    "generative": (generative, "mlp"),
    "plausible": (plausible, "mlp"),
    "dace": (dace, "logit"),
}


def measure(folder, part, data):
    work, family = PARTS[part]
    return list(work(case(f"{data}-{family}", folder)))


def cell(line, base):
    past = f"; {line['past']:.1%} past the limit" if line.get("past", 0) > 0 else ""
    return (
        f"{line['validity']:.1%}, {cost_ratio(line, base):.2f}, "
        f"{1e3 / line['rows_per_second']:.3g} ms, {line['lof']:.2f}, {line['im1']:.2f}{past}"
    )


def main():
    settings = options(__doc__, sets=list(LENDERS), parts=list(PARTS))
    for part in settings.parts:
        jobs = [{"part": part, "data": data} for data in settings.sets]
        results = run_all(partial(measure, settings.data), jobs, settings.out / "families")
        table = {
            data: {line["method"]: cell(line, lines.iloc[0]) for _, line in lines.iterrows()}
            for data, lines in results.groupby("data", sort=False)
        }
        title = f"{part}: valid, cost over the first line's, time a row, LOF, IM1"
        show(
            f"{title}. Wrong answers: {results.groupby('method')['wrong'].sum().to_dict()}",
            pd.DataFrame(table).rename_axis("Method").reset_index(),
        )


if __name__ == "__main__":
    main()
