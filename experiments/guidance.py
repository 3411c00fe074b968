"""What CounterfactualSHAP adds on a black box: as shaping, as a prior, and to choose questions.

Attributions are of the stand-in, so they cost no calls. A small network learns them from the
training rows, so that answering needs none of those.
"""

from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor

import recourse as rc
from recourse.attribution.adverse import harms
from recourse.density.standard import Standardiser
from recourse.envs.actions import Actions
from recourse.envs.observation import MERIT_FLOOR, Observer
from recourse.envs.population import denied_rows
from recourse.plans.check import Proposals
from recourse.search.stand_in import consulting
from recourse.search.stand_in.pool import Pools

from black_box import hidden, measured
from observers import seeing
from runner import options, run_all, show, with_margin

STUDIED_ROWS = 4_000
MOST_HARMFUL = 3  # features, to which the attributed searches are confined


class AmortizedHarms:
    """Predicts each feature's share of the harm that CounterfactualSHAP finds in a row."""

    def __init__(self, problem, seed):
        rows = denied_rows(problem, Actions(problem)).select(slice(STUDIED_ROWS))
        harm, _ = harms(rc.CounterfactualSHAP().fit(problem), rows)
        shares = harm / np.maximum(harm.sum(axis=1, keepdims=True), 1e-12)
        self._standardise = Standardiser(problem)
        points = self._standardise.points(rows.origin).clip(-6, 6)
        self._network = MLPRegressor(
            hidden_layer_sizes=(128, 128), early_stopping=True, random_state=seed
        ).fit(points, shares)
        self.explained = self._network.best_validation_score_

    def __call__(self, matrix):
        return self._network.predict(self._standardise.points(matrix).clip(-6, 6)).clip(1e-3, 1)


def as_prior(amortized):
    """Return a PPO that favours each feature's actions in proportion to its harm."""

    class Prior(Observer):
        def __call__(self, state, action_table):
            if not hasattr(action_table, "harm"):
                action_table.harm = amortized(action_table.query.origin)
            share = (action_table.harm[state.row] * state.open + 1e-6)[
                :, action_table.actions.feature
            ]
            prior = np.maximum(np.log(share / share.max(axis=1, keepdims=True)), MERIT_FLOOR)
            seen = super().__call__(state, action_table)
            seen[:, -len(action_table.actions) :] += prior / 2
            return seen

    return seeing(Prior)


def choosing_questions(amortized):
    """While this is in force, pools also hold plans on the most harmful features alone."""

    class Attributed(Pools):
        def _corrected(self, applicants, correction):
            everything = self._ledger.imagined
            harm = amortized(everything.origin) * (everything.low <= everything.high)
            is_minor = (-harm).argsort(axis=1).argsort(axis=1) >= MOST_HARMFUL
            kept = self._centres.copy(), self.summits.copy()
            self._ledger.imagined = everything.with_floor(
                np.where(is_minor, np.inf, everything.floor)
            )
            attributed = super()._corrected(applicants, correction)
            self._ledger.imagined = everything
            self._centres, self.summits = kept
            return Proposals.join([super()._corrected(applicants, correction), attributed])

    return patch.object(consulting, "Pools", Attributed)


def run(folder, name, steps, seed):
    problem = hidden(name, folder)
    settings = {"seed": seed, "steps": steps, "patience": None, "progress": False}
    plain = rc.PPO(train_calls=280_000, **settings).fit(problem)
    amortized = AmortizedHarms(plain.stand_in_.problem, seed)
    shaped = rc.PPO(stand_in=plain, guide=rc.CounterfactualSHAP(), **settings)
    methods = {
        "Greedy on the stand-in": rc.Greedy(stand_in=plain).fit(problem),
        "PPO": plain,
        "as shaping": shaped.fit(problem),
        "as a prior": as_prior(amortized)(stand_in=plain, **settings).fit(problem),
    }
    at_20 = partial(measured, name=name, folder=folder, max_calls=20)
    lines = []
    for variant, method in methods.items():
        alone = method.policy_alone()
        alone_cost = {} if alone is None else {"alone": at_20(alone)["cost"]}
        lines.append({"variant": variant, **at_20(method), **alone_cost})
    with choosing_questions(amortized):
        lines.append({"variant": "to choose questions", **at_20(plain)})
    return [line | {"explained": amortized.explained} for line in lines]


def main():
    given = options(__doc__, cases=["taiwan-lgbm"], seeds=5, steps=150_000)
    jobs = [
        {"name": name, "steps": given.steps, "seed": seed}
        for name, seed in product(given.cases, range(given.seeds))
    ]
    results = run_all(partial(run, given.data), jobs, given.out / "guidance")
    for name, own in results.groupby("name", sort=False):
        lines = [
            (
                variant,
                with_margin(runs["cost"]),
                f"{runs['answered'].mean():.1%}",
                with_margin(runs["alone"], 2) if runs["alone"].notna().all() else "",
            )
            for variant, runs in own.groupby("variant", sort=False)
        ]
        columns = ["Variant", "Cost / optimum", "Answered", "The policy alone"]
        show(f"{name}, with max_calls=20", pd.DataFrame(lines, columns=columns))
        print(f"The network explains {own['explained'].mean():.0%} of the attributions' variance.")


if __name__ == "__main__":
    main()
