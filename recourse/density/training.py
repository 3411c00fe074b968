"""The training rows, put to the problem as applicants are."""

import sys

from ..problem.problem import Problem
from ..problem.query import Query, make_query


def training_rows(problem: Problem, most: int = sys.maxsize) -> Query:
    """Return the usable ones among up to `most` training rows, always the same ones.

    Those that count as approved are `own_verdict().met`: a margin binds plans, and not people.
    """
    return make_query(problem, problem.sample(most))[0]
