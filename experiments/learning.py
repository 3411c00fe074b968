"""What PPO adds to the untrained guide on the demo's problem: python experiments/learning.py"""

import pandas as pd
from sklearn.model_selection import train_test_split

import recourse as rc
from recourse.app import demo
from recourse.datasets import german_credit

train, test, outcome, _ = train_test_split(*german_credit(), test_size=0.3, random_state=0)
model = demo.fit_model(train, outcome)
problem = demo.make_problem(model, train)
denied = test[model.predict_proba(test)[:, 1] < demo.CUT_OFF]

lines = []
methods = {"greedy": rc.Greedy()} | {f"ppo, seed {seed}": rc.PPO(seed=seed) for seed in range(3)}
for name, method in methods.items():
    method.fit(problem)
    for search, beam, tighten in (("full", method.beam, True), ("none", 1, False)):
        method.beam, method.tighten = beam, tighten
        cost = method.explain(denied).summary["cost"]
        lines.append((search, name, cost.notna().mean(), cost.mean()))
table = pd.DataFrame(sorted(lines), columns=["search", "guide", "valid", "cost"])
print(table.round(3).to_string(index=False))
