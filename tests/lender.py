"""A lender's files, and the command line run in this process."""

import skops.io
from typer.testing import CliRunner

from recourse.app.cli import app
from recourse.testing.loans import loan_model, loans

FEATURES = """
[features.debt]
direction = "down"
step = 50

[features.income]
direction = "up"
step = 0.1

[features.savings]
levels = ["none", "little", "some", "plenty"]
direction = "up"
"""
ACTIONS = """
[state]
cash = 0

[actions.save]
sets = { cash = "cash + 500" }
cost = 0.3
months = 1
times = "unlimited"
text = "Put 500 aside"

[actions.repay]
sets = { debt = "debt - x", cash = "cash - x" }
amount = { bounds = [500, 2000], step = 500 }
requires = "x <= cash and x <= debt"
cost = "x / 5000"
text = "Pay off <b>{x}</b>"

[actions."ask for a raise"]
sets = { income = "income + 15" }
chance = 0.4
cost = 0.3
months = 2

[actions.buy]
sets = { housing = "own" }
requires = 'housing != "own"'
chance = 0.7
cost = 2
months = 6
"""
TARGET = '[target]\nlabel = "good"\nat_least = 0.7\n'
HEAD = """
model = "model.skops"
data = "train.csv"
id = "id"
outcome = "result"
protected = ["sex"]
"""


def with_ids(rows):
    return rows.assign(id=[f"{i:05}" for i in range(len(rows))])[["id", *rows]]


def applicants(count=12):
    return with_ids(loans(count, seed=5)[0])


def lay_out(folder, more="", family="forest"):
    rows, outcome = loans()
    skops.io.dump(loan_model(family), folder / "model.skops")
    with_ids(rows).assign(result=outcome).to_csv(folder / "train.csv", index=False)
    applicants().to_csv(folder / "rows.csv", index=False)
    (folder / "problem.toml").write_text(HEAD + TARGET + FEATURES + more, "utf-8")


def lay_out_actions(folder, more="", top="horizon = 6\nfailure_cost = 12\n"):
    lay_out(folder, family="logit")
    (folder / "problem.toml").write_text(HEAD + top + TARGET + ACTIONS + more, "utf-8")


def run(line, code=0):
    result = CliRunner().invoke(
        app, line.split() if isinstance(line, str) else line, catch_exceptions=False
    )
    assert result.exit_code == code, result.output
    return result


def refusal(line):
    return run(line, code=2).stderr
