"""The applicants on whom a view is taken, and the training rows that lend them cells."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ..arrays import Floats, Ints
from ..attribution.background import enough, scored
from ..attribution.game import Mixer
from ..density.quantiles import amounts
from ..density.training import training_rows
from ..errors import DataError, SettingError, require_count
from ..evaluation.bootstrap import Bootstrap
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.schema import as_frame

_DONORS = 5_000
_CELLS = 2_000_000
_MOST_UNSCORED = 0.05


def usable(problem: Problem, rows: Any, field: str = "rows") -> Query:
    if not isinstance(problem, Problem):
        raise SettingError(f"The first argument must be a Problem, not {type(problem).__name__}.")
    query, faults = make_query(problem, as_frame(rows, field, problem.spec.data_columns)[0])
    if not len(query := scored(query)):
        raise DataError(f"{field}: none can be scored. {next(iter(faults.values()), '')}".strip())
    return query


def training_donors(problem: Problem) -> Query:
    """Return the training rows that lend their cells."""
    return enough(scored(training_rows(problem, _DONORS)))


class Panel:
    """Rows are numbered as in `cells`: the applicants, and then the `donors`.

    Of more than `most` applicants, so many are drawn. Donors are by default training rows, or
    the applicants if the problem has none.
    """

    def __init__(self, query: Query, most: int, seed: int = 0, donors: Query | None = None) -> None:
        self.problem = query.problem
        self.rng = np.random.default_rng(require_count("seed", seed, 0))
        drawn = self.rng.permutation(len(query))[: require_count("most", most)]
        self.query = query.select(np.sort(drawn))
        lending = donors
        if lending is None:
            lending = self.query if self.problem.data is None else training_donors(self.problem)
        self.mix = Mixer(self.query, lending)
        self.count = len(self.query)
        self.cells = self.mix.frame
        self.donors = self.count + np.arange(len(lending))
        self.amounts = amounts(self.problem, np.vstack([self.query.origin, lending.origin]))
        self.own = self.query.own_verdict()
        self.resamples = Bootstrap(self.count).counts

    @property
    def unit(self) -> str:
        label = self.problem.target.label
        return f"P({label})" if self.problem.gate.reading.probability else "score"

    def swapped(self, column: int | Ints, donor: Ints) -> Floats:
        """Score each applicant with one cell taken from `donor` (tries, applicants or 1).

        `column` is that of all tries, or of each. The columns of a `OneHot` go together. A try that
        leaves many unscored is all NaN: the rest would not be typical.
        """
        width = self.cells.shape[1]
        leader = np.arange(len(self.problem.schema.columns))
        for together in self.problem.space.columns:
            leader[list(together)] = together[0]
        swapping = np.broadcast_to(leader[column], len(donor)).repeat(self.count)
        donor = np.broadcast_to(donor, (len(donor), self.count)).ravel()
        own = np.arange(len(donor)) % self.count
        flat = np.empty(len(donor))
        for part in gen_batches(len(donor), max(_CELLS // width, 1)):
            picks = (np.where(swapping[part] == j, donor[part], own[part]) for j in leader[:width])
            flat[part] = self.mix(picks).score
        scores = flat.reshape(-1, self.count)
        scores[np.isnan(scores).mean(axis=1) > _MOST_UNSCORED] = np.nan
        return scores

    def means(self, table: Floats) -> tuple[Floats, Floats]:
        """Average each line over applicants, leaving out NaN: as they are, and in each resample."""
        weights = np.vstack([np.ones(self.count), self.resamples])
        with np.errstate(invalid="ignore"):
            means = weights @ np.nan_to_num(table).T / (weights @ ~np.isnan(table).T)
        return means[0], means[1:]


def with_interval(name: str, figures: Floats, resampled: Floats, index: pd.Index) -> pd.DataFrame:
    low, high = pd.DataFrame(resampled).quantile([0.025, 0.975]).to_numpy()
    return pd.DataFrame({name: figures, "low": low, "high": high}, index)
