"""Which protected columns a model scores."""

from ..models.columns import Name
from ..problem.problem import Problem


def scored_columns(problem: Problem) -> set[Name]:
    """Return the columns that the score can depend on, directly or through a derived column.

    Without an exact copy to show otherwise, that is all that the model is given.
    """
    schema = problem.schema
    read = set(problem.copy.read if problem.copy else range(len(schema.inputs)))
    for j, _, sources in reversed(problem.formulas.derived):
        read |= set(sources) if j in read else set()
    return {schema.columns[j].name for j in read}


def scored_protected(problem: Problem) -> list[Name]:
    scored = scored_columns(problem)
    return [name for name in problem.spec.protected if name in scored]
