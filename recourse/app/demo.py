"""`recourse demo`: the whole job on the German credit data."""

import time
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from ..agents.ppo import PPO
from ..datasets import german_credit
from ..lending.desk import Desk
from ..plans.method import Method
from ..problem.actions.action import Action
from ..problem.features import Categorical, Numeric, Ordinal
from ..problem.problem import Problem
from ..problem.target import Target
from ..search.methods import Greedy

CUT_OFF = 0.7
PROTECTED = ["personal_status_sex", "age", "foreign_worker"]
RANKED = {  # worst first
    "checking_account": [
        "no checking account", "< 0 DM", "0 to 200 DM", ">= 200 DM or salary account",
    ],
    "savings": [
        "unknown or no savings", "< 100 DM", "100 to 500 DM", "500 to 1000 DM", ">= 1000 DM",
    ],
    "employment_since": ["unemployed", "< 1 year", "1 to 4 years", "4 to 7 years", ">= 7 years"],
}  # fmt: skip
AMOUNTS = ["credit_amount", "duration_months"]
UNRANKED = ["credit_history", "purpose", "other_debtors", "other_installment_plans"]
_TRIED_OVER_TIME = 30  # applicants


def fit_model(rows: pd.DataFrame, outcome: pd.Series) -> Any:
    """Fit boosted trees on which more savings, or a smaller or shorter loan, never scores worse."""
    columns = make_column_transformer(
        (OrdinalEncoder(categories=list(RANKED.values())), list(RANKED)),
        ("passthrough", AMOUNTS),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), UNRANKED),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    trees = HistGradientBoostingClassifier(
        max_depth=3,
        learning_rate=0.06,
        monotonic_cst=dict.fromkeys(RANKED, 1) | dict.fromkeys(AMOUNTS, -1),
        random_state=0,
    )
    return make_pipeline(columns, trees).fit(rows.drop(columns=PROTECTED), outcome)


def make_problem(model: Any, rows: pd.DataFrame) -> Problem:
    *short, in_credit, best = RANKED["checking_account"]
    return Problem(
        model,
        rows,
        target=Target("good", at_least=CUT_OFF),
        features={
            "credit_amount": Numeric(direction="down", bounds=(500, 20_000), step=50),
            "duration_months": Numeric(direction="down", bounds=(6, 72), max_change=24),
            "savings": Ordinal(RANKED["savings"], direction="up", weight=0.5),
            "checking_account": Categorical(
                transitions=dict.fromkeys(short, (in_credit, best)) | {in_credit: (best,)},
                weight=1.5,
            ),
            "other_debtors": Categorical(levels=["guarantor"], weight=1.5),
            "other_installment_plans": Categorical(levels=["none"]),
        },
        rules=["credit_amount <= 400 * duration_months"],
        protected=PROTECTED,
        max_changes=3,
    )


def make_problem_over_time(model: Any, rows: pd.DataFrame) -> Problem:
    """State what an applicant can do in the next months. The data has no such facts: they are ours.

    The model sees only a band of savings, so the state `saved` holds the amount.
    """
    *_, some, more, most = RANKED["savings"]
    salary_account = RANKED["checking_account"][-1]
    band = f'where(saved + 250 >= 1000, "{most}", where(saved + 250 >= 500, "{more}", "{some}"))'
    actions = {
        "save": Action(
            sets={"saved": "saved + 250", "savings": band},
            requires='saved < 1000 and employment_since != "unemployed"',
            cost=0.4,
            months=2,
            times=None,
            text="Put 250 DM into a savings account",
        ),
        "borrow less": Action(
            sets={"credit_amount": "credit_amount - x"},
            amount=Numeric(bounds=(250, 3_000), step=250),
            requires="x <= 0.3 * credit_amount",
            cost="5 * x / credit_amount",
            text="Borrow {x} DM less",
        ),
        "repay sooner": Action(
            sets={"duration_months": "duration_months - x"},
            amount=Numeric(bounds=(6, 24), step=6),
            requires="x <= duration_months / 2 and credit_amount <= 400 * (duration_months - x)",
            cost="4 * x / duration_months",
            text="Shorten the loan by {x} months",
        ),
        "find a guarantor": Action(
            sets={"other_debtors": "guarantor"},
            requires='other_debtors == "none"',
            chance=0.6,
            cost=0.5,
            months=1,
            text="Ask a relative to guarantee the loan",
        ),
        "clear other loans": Action(
            sets={"other_installment_plans": "none"},
            requires='other_installment_plans != "none"',
            chance=0.8,
            cost=1.5,
            months=6,
            text="Pay off your other instalment plans",
        ),
        "move the salary": Action(
            sets={"checking_account": salary_account},
            requires=f'checking_account != "{salary_account}" and employment_since != "unemployed"',
            chance=0.9,
            cost=2,
            months=12,
            text="Have your salary paid into an account with us for a year",
        ),
    }
    return Problem(
        model,
        rows,
        target=Target("good", at_least=CUT_OFF),
        actions=actions,
        state={"saved": 0},
        horizon=6,
        failure_cost=8,
        protected=PROTECTED,
    )


def plan_over_time(problem: Problem, denied: pd.DataFrame) -> list[str]:
    """Put in words a plan that shows the most: several steps, and what to do after a setback."""
    lowest_in_band = dict(zip(RANKED["savings"], (0, 0, 100, 500, 1_000), strict=True))
    rows = denied.assign(saved=denied["savings"].map(lowest_in_band)).head(_TRIED_OVER_TIME)
    entries = Desk(Greedy().fit(problem), top=0).decide(rows).entries()
    planned = [(entry, plan) for entry in entries for plan in entry["plans"]]
    entry, plan = max(planned, key=lambda item: _interest(item[1]["steps"]))
    row = rows.loc[entry["id"]]
    lines = [
        f"Row {entry['id']} asks for {row['credit_amount']:,} DM over {row['duration_months']} "
        f"months, and scores {entry['score']:.2f}. The letter would say:",
        " ".join(plan["outlook"]),
    ]
    for number, step in enumerate(plan["outline"], 1):
        lines += [f"  {number}. {step['text']}", *(f"     {note}" for note in step["notes"])]
    return lines


def _interest(steps: list[dict[str, Any]]) -> tuple[bool, int]:
    has_fallback = any(step["otherwise_action"] for step in steps)
    return has_fallback, min(len(steps), 3)


def run(show: int, steps: int) -> None:
    console = Console(markup=False, highlight=False)

    def section(title: str, text: str) -> None:
        console.print(f"\n{title}", style="bold")
        console.print(text)

    train, test, outcome, later = train_test_split(*german_credit(), test_size=0.3, random_state=0)
    model = fit_model(train, outcome)
    score = model.predict_proba(test)[:, 1]
    denied = test[score < CUT_OFF]
    section(
        "1. The model",
        f"Boosted trees on {len(train)} German loans (Hofmann 1994, CC BY 4.0). They do not score "
        f"sex, marital status, age or foreign-worker status. Of {len(test)} other applicants they "
        f"deny {len(denied)} (AUC {roc_auc_score(later == 'good', score):.2f}).",
    )
    problem = make_problem(model, train)
    section("2. What an applicant may change", problem.describe())
    section("3. The agent", "Training PPO on the denied training rows...")
    began = time.perf_counter()
    agent = PPO(steps=steps).fit(problem)
    trained = agent.learning_curve["steps"].max()
    console.print(f"Trained for {trained:,} steps in {time.perf_counter() - began:.0f} s.")
    section("4. Plans", agent.explain(denied, n_plans=2).to_text(show))
    section(f"5. All {len(denied)} denied applicants", "Valid: the model itself approves the plan.")
    methods: dict[str, Method] = {"PPO": agent, "Greedy (no training)": Greedy().fit(problem)}
    console.print(_figures(methods, model, denied))
    section(
        "6. A plan over time",
        "Real steps take months and may fail. The durations and chances here are made up.",
    )
    console.print("\n".join(plan_over_time(make_problem_over_time(model, train), denied)))


def _figures(methods: dict[str, Method], model: Any, denied: pd.DataFrame) -> Table:
    table = Table("Method", "Valid", "Mean cost", "Mean changes", "ms a row")
    for name, method in methods.items():
        began = time.perf_counter()
        plans = method.explain(denied)
        seconds = time.perf_counter() - began
        approved = (model.predict_proba(plans.counterfactuals)[:, 1] >= CUT_OFF).sum()
        table.add_row(
            name,
            f"{approved} of {len(denied)}",
            f"{plans.summary['cost'].mean():.2f}",
            f"{plans.summary['n_changes'].mean():.2f}",
            f"{1e3 * seconds / len(denied):.2f}",
        )
    return table
