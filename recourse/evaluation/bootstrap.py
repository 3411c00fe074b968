"""Percentile bootstrap intervals, over applicants and over seeds."""

import numpy as np

from ..arrays import Bools, Floats

RESAMPLES = 1_000
_BLOCKS = 1_000
Estimate = tuple[float, float, float]  # a figure, and the ends of its 95% interval


class Bootstrap:
    """Every figure is a ratio of two sums over (seeds, applicants), and shares the same draws.

    Past 1,000 applicants, random blocks of them are drawn, which gives the same intervals at a
    cost that does not grow.
    """

    def __init__(self, applicants: int) -> None:
        rng = np.random.default_rng(0)
        blocks = min(applicants, _BLOCKS)
        self._block = rng.permutation(applicants) % blocks
        self._draws = _counts(rng, blocks)

    @property
    def counts(self) -> Floats:
        """How often each resample holds each applicant."""
        return self._draws[:, self._block]

    def ratio(self, above: Floats, below: Floats | Bools) -> Estimate:
        if not below.sum():
            return np.nan, np.nan, np.nan
        return above.sum() / below.sum(), *_middle(self._drawn(above, below))

    def mean(self, table: Floats) -> Estimate:
        """The mean of the entries that are not NaN."""
        return self.ratio(*_sums(table))

    def share(self, flags: Bools) -> Estimate:
        """The mean of flags. Where all are alike, so is every resample, and the interval is
        Clopper and Pearson's instead: 20 successes of 20 do not show that none fail."""
        value, low, high = self.mean(flags.astype(float))
        least = 0.025 ** (1 / flags.shape[1])
        return value, (least if value == 1 else low), (1 - least if value == 0 else high)

    def difference(self, first: Floats, second: Floats) -> Estimate:
        """One such mean less another."""
        if np.isnan(first).all() or np.isnan(second).all():
            return np.nan, np.nan, np.nan
        drawn = self._drawn(*_sums(first)) - self._drawn(*_sums(second))
        return float(np.nanmean(first) - np.nanmean(second)), *_middle(drawn)

    def _drawn(self, above: Floats, below: Floats | Bools) -> Floats:
        """Return the ratio in each resample, NaN where that holds nothing to count."""
        seeds = _counts(np.random.default_rng(1), len(above))
        top, bottom = (
            np.sum(self._draws @ self._by_block(table) * seeds, axis=1) for table in (above, below)
        )
        return np.divide(top, bottom, out=np.full(RESAMPLES, np.nan), where=bottom > 0)

    def _by_block(self, table: Floats | Bools) -> Floats:
        return np.column_stack([np.bincount(self._block, line) for line in table])


def _sums(table: Floats) -> tuple[Floats, Bools]:
    known = ~np.isnan(table)
    return np.where(known, table, 0.0), known


def statistic(values: list[float], quantile: float | None = None) -> Estimate:
    """The mean or a quantile of a few timings. One alone has no interval."""
    if len(values) < 2:
        return (values[0] if values else np.nan), np.nan, np.nan
    drawn = np.vstack([values, np.random.default_rng(0).choice(values, (RESAMPLES, len(values)))])
    figures = drawn.mean(axis=1) if quantile is None else np.quantile(drawn, quantile, axis=1)
    return figures[0], *_middle(figures[1:])


def _counts(rng: np.random.Generator, size: int) -> Floats:
    drawn = rng.integers(size, size=(RESAMPLES, size)) + size * np.arange(RESAMPLES)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _middle(figures: Floats) -> tuple[float, float]:
    if np.isnan(figures).all():
        return np.nan, np.nan
    with np.errstate(invalid="ignore"):  # a user's metric may be infinite
        low, high = np.nanquantile(figures, [0.025, 0.975])
    return low, high
