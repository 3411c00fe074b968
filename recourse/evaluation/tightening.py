"""Give any method's answers the library's tightening."""

import numpy as np

from ..plans.check import Proposals
from ..problem.query import Query
from ..problem.schema import changed_rows
from ..search.tighten import tightened
from .answers import Answers
from .referee import Assessment, referee


def tighter(query: Query, judged: Assessment) -> Assessment:
    """Replace each valid answer that tightening makes cheaper. None is mended or made worse."""
    valid = np.flatnonzero(judged.valid)
    space = query.problem.space
    own = query.select(judged.row[valid])
    values = judged.values[valid]
    # Tightening works on the grid. Going a little further is the likelier to stay approved.
    further = np.where(
        values > own.start, space.ceil(space.every, values), space.floor(space.every, values)
    )
    on_grid = np.where(values == own.start, values, np.clip(further, own.low, own.high))
    plans = tightened(own, Proposals(np.arange(len(own)), on_grid))
    if not len(plans):
        return judged
    matrix, _ = own.apply(plans.row, plans.values)
    rows = own.source.take(own.position[plans.row])
    table = changed_rows(query.problem.schema, rows, own.origin[plans.row], matrix)
    place = valid[plans.row]
    new = referee(query, Answers(judged.row[place], table))
    better = new.valid & (new.cost < judged.cost[place])
    judged[place[better]] = new[better]
    return judged
