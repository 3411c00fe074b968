"""A user's own `pulp.HiGHS` keeps the proofs, and neither it nor ours spoils another solve."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pulp
import pytest

import recourse as rc
from recourse.testing.loans import denied_loans, loan_problem
from recourse.threads import as_worker


@pytest.fixture(scope="module")
def outcome():
    """On a network, linear programmes bound the units before the solver itself runs."""
    problem = loan_problem("mlp")
    rows = denied_loans(problem.model, 3)

    def outcome(solver):
        return rc.MIP(solver=solver).fit(problem).explain(rows).summary[["status", "cost"]]

    return outcome


@pytest.mark.parametrize("threads", [None, 2])
def test_any_number_of_threads_gives_the_same_proofs(outcome, threads):
    solver = pulp.HiGHS(msg=False, threads=threads)
    options = dict(solver.optionsDict)
    expected = outcome(None)
    assert set(expected["status"]) == {"optimal"}
    pd.testing.assert_frame_equal(outcome(solver), expected)
    assert (solver.threads, solver.gapRel, solver.optionsDict) == (threads, None, options)


def test_solves_that_share_a_thread_with_ours_may_use_other_counts(outcome):
    def users_solve(threads):
        lp = pulp.LpProblem()
        lp.setObjective(lp.add_variable("x", 0, 1) + 0)
        return lp.solve(pulp.HiGHS(msg=False, threads=threads)).status

    def task():
        with as_worker():  # as in a Dask task, which solves on the caller's thread
            return users_solve(2), set(outcome(None)["status"]), users_solve(3)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(task).result() == (
            pulp.LpSolveStatus.Optimal,
            {"optimal"},
            pulp.LpSolveStatus.Optimal,
        )
