"""How the files in this folder were written, by commit 6390361. Never write them again.

The data is made up. It has what later versions treat otherwise: levels that one person holds, a
column of two values, a scale that one value makes, an effect, a derived column and special codes.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import recourse as rc

PROBLEM = """\
model = "{model}"
data = "train.csv"
id = "id"
special = [-9]
max_changes = 3
rules = ["debt <= 150 * income"]

[target]
{target}

[features.income]
direction = "up"

[features.debt]
direction = "down"
step = 50

[features.term]

[features.late]
direction = "down"

[features.housing]
levels = ["own"]

[derived]
burden = "debt / income"

[effects]
debt = {{ savings = 0.5 }}
"""
CARD = """\
feature,low,high,level,points
income,,40,,0
income,40,60,,20
income,60,,,35
debt,,1500,,30
debt,1500,3000,,15
debt,3000,,,0
debt,,,-9,5
term,,48,,12
term,48,,,0
late,,1,,10
late,1,,,0
savings,,500,,0
savings,500,,,4
burden,,50,,8
burden,50,,,0
housing,,,own,15
housing,,,rent,0
housing,,,free,3
housing,,,houseboat,7
"""


def people(count, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"id": [f"A{seed}{i:03}" for i in range(count)]})
    rows["income"] = rng.integers(20, 90, count)
    rows["debt"] = rng.integers(0, 5_000, count)
    rows["term"] = rng.choice([36, 60], count)
    rows["late"] = np.where(np.arange(count) == 3, 7, 0)
    rows["savings"] = rng.integers(0, 1_200, count)
    rows["burden"] = rows["debt"] / rows["income"]
    rows["housing"] = rng.choice(["rent", "own", "free"], count)
    rows.loc[1, "housing"] = "houseboat"
    rows.loc[::15, "debt"] = -9
    return rows


def main():
    train = people(300, seed=1)
    train.to_csv("train.csv", index=False)
    applicants = people(16, seed=2)
    applicants.loc[5, "savings"] = -40  # the release scored this, and so its records hold it
    applicants.to_csv("applicants.csv", index=False)

    inputs = train.drop(columns="id").astype({"housing": "category"})
    merit = train.eval("income / 15 - debt / 1_500 - term / 24 + savings / 2_000")
    good = merit + (train["housing"] == "own") > 0.7
    booster = LGBMClassifier(n_estimators=12, num_leaves=6, learning_rate=0.4, verbose=-1)
    booster.fit(inputs, good).booster_.save_model("booster.txt")
    Path("card.csv").write_text(CARD)
    Path("booster.toml").write_text(
        PROBLEM.format(model="booster.txt", target="label = 1\nat_least = 0.6")
    )
    Path("card.toml").write_text(PROBLEM.format(model="card.csv", target="at_least = 75"))

    for name in ("booster", "card"):
        words = f"explain {name}.toml applicants.csv --plans 2 --records {name}.jsonl"
        subprocess.run([sys.executable, "-m", "recourse", *words.split()], check=True)

    problem = rc.read_problem("booster.toml")
    agents = {
        "ppo": rc.PPO(steps=8_192, hidden=[8]),
        "pdqn": rc.PDQN(steps=4_096, hidden=[8]),
        "cgan": rc.CGAN(steps=50),
        "csvae": rc.CSVAE(steps=50),
    }
    answers = {}
    for name, agent in agents.items():
        agent.fit(problem).save(f"{name}.agent")
        answers[name] = json.loads(agent.explain(problem.data.head(30)).summary.cost.to_json())
    Path("costs.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main()
