"""`summary` and the evaluator say which pass found each plan."""

import csv
import io
import json

import numpy as np
import pytest

import recourse as rc
from recourse.envs.gym import RecourseVectorEnv
from recourse.testing.loans import denied_loans, loan_problem
from recourse.testing.toys import grid, toy

CORE = {"metrics": [], "singles": 0}
LINE = toy(lambda x: x["a"] / 10, grid(a=range(21), b=range(5)), ["a", "b"], max_changes=1)
ROWS = grid(a=[0, 9, 15, 5], b=[0])


@pytest.fixture(scope="module")
def forest():
    problem = loan_problem("forest")
    return problem, denied_loans(problem.model, 30)


def found_by(method, problem, rows):
    return method.fit(problem).explain(rows).summary["found_by"]


def last_action(observations, masks):
    """On `LINE` it moves `b`, which never helps."""
    return masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)


def test_a_useless_policy_gets_no_credit():
    policy = rc.Policy(last_action)
    assert list(found_by(policy, LINE, ROWS)) == ["guided beam"] * 2 + ["", "guided beam"]
    report = rc.evaluate(LINE, {"useless": policy, "greedy": rc.Greedy()}, ROWS, **CORE)
    assert report.table[["validity", "own_validity"]].to_numpy().tolist() == [[1, 0], [1, 1]]
    assert report.passes.to_dict("index") == {
        "useless": {"guided beam": 1, "beam": 0},
        "greedy": {"guided beam": 0, "beam": 1},
    }
    for text in (repr(report), report.to_markdown(), report.to_latex(), report.to_json()):
        assert "guided beam" in text


def test_a_policy_is_credited_with_the_episodes_that_it_wins(forest):
    problem, rows = forest
    env = RecourseVectorEnv(problem, len(rows))
    observations, _ = env.reset(options={"row": rows})
    weights = np.random.default_rng(0).normal(
        size=(observations.shape[1], env.single_action_space.n)
    )
    won = np.full(len(rows), np.nan)
    while np.isnan(won).any():
        actions = np.where(env.action_masks(), observations @ weights, -np.inf).argmax(axis=1)
        observations, _, ended, _, info = env.step(actions)
        won = np.where(ended & np.isnan(won), info["is_success"], won)
    policy = rc.Policy(lambda seen, masks: seen @ weights).fit(problem)
    report = rc.evaluate(problem, {"run": policy, "given": policy.explain(rows)}, rows, **CORE)
    assert list(report.rows["own_valid"][: len(rows)]) == list(won)
    guided = report.passes.filter(like="guided beam").loc["run"].sum()
    assert 0 < report.table.loc["run", "own_validity"] == won.mean() < guided - 0.2
    assert np.isnan(report.table.loc["given", "own_validity"])


def test_the_revision_is_named_where_it_made_a_plan_cheaper(forest):
    problem, rows = forest
    revised = rc.Greedy(beam=2).fit(problem).explain(rows).summary["found_by"]
    fast = rc.Greedy(beam=1).fit(problem).explain(rows).summary["found_by"]
    assert "beam + revision" in set(revised)
    assert "beam + revision" not in set(fast)


def test_a_solver_names_its_start_where_it_found_nothing_cheaper(forest):
    problem, rows = forest
    start = rc.Greedy(beam=1).fit(problem)
    given = start.explain(rows).summary["cost"]
    solved = rc.TreeSearch(start=start).fit(problem).explain(rows).summary.dropna(subset="cost")
    kept = np.isclose(solved["cost"], given[solved.index])
    assert 0 < kept.mean() < 1
    assert list(solved["found_by"]) == list(np.where(kept, "start", "solver"))
    methods = {"full": rc.TreeSearch(start=start), "idle": rc.TreeSearch(start=start, max_nodes=1)}
    table = rc.evaluate(problem, methods, rows, **CORE).table
    assert table.loc["full", "own_validity"] == table.loc["full", "validity"]
    assert table.loc["idle", "own_validity"] < table.loc["idle", "validity"]


class Drafter(rc.CGAN):
    """Drafts a fixed shift of every entry."""

    shift = 0.0

    def train(self, examples):
        return {}

    def drafts(self, networks, tabular, points):
        return np.full((1, *points.own.shape), self.shift)


def test_the_other_families_tell_their_own_plans_from_the_fallback():
    eager = Drafter()
    eager.shift = 5.0
    few_approved = toy(lambda x: x["a"] / 10, grid(a=range(11)), ["a"])
    cases = [
        (eager, LINE, "drafts"),
        (Drafter(), LINE, "fallback search"),
        (rc.Prototype(), LINE, "prototypes"),
        (rc.Prototype(), few_approved, "fallback search"),
        (rc.BayesOpt(max_calls=20), LINE, "optimiser"),
        (rc.Policy(last_action, beam=1, tighten=False), few_approved, "policy"),
    ]
    for method, problem, name in cases:
        assert list(found_by(method, problem, ROWS[:1])) == [name]


class Outsider(rc.Method):
    def __init__(self, *names):
        self.names = names

    def propose(self, query):
        values = query.start.copy()
        values[:, 0] = 20
        return rc.tightened(query, rc.Proposals(np.arange(len(query)), values, *self.names))


def test_an_outside_method_may_name_its_passes():
    assert list(found_by(Outsider(), LINE, ROWS)) == ["method", "method", "", "method"]
    method = Outsider(["leap", "fallback search", "leap"]).fit(LINE)
    plans, names = method.explain(ROWS), ["leap", "fallback search", "", "leap"]
    assert [line["found_by"] for line in csv.DictReader(io.StringIO(plans.to_csv()))] == names
    assert [line["found_by"] for line in json.loads(plans.to_json())] == names
    report = rc.evaluate(LINE, {"plans": plans, "table": plans.counterfactuals}, ROWS[::-1], **CORE)
    assert list(report.rows["found_by"]) == ["leap", "fallback search", "leap", "", "", ""]
    assert list(report.table["own_validity"]) == pytest.approx([2 / 3, np.nan], nan_ok=True)
    with pytest.raises(rc.SettingError, match="a name for each plan"):
        found_by(Outsider(["leap"]), LINE, ROWS)
