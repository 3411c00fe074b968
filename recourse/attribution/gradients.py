"""Captum's gradient methods, summed by raw column."""

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import ProblemError, SettingError, is_number, needs, require_count
from ..problem.problem import Problem
from ..problem.query import Query
from .background import OnBackground, reference_rows
from .coalitions import mean_and_error

_PASSES = 16_384  # through the network, at once


class _ByCaptum(OnBackground):
    adds_up = False
    tool: str

    def __init__(self, *, background: Any = 100) -> None:
        super().__init__(background=background)

    @abstractmethod
    def _entries(self, tool: Any, rows: Any) -> Any:
        """Return (rows, independent estimates, entries)."""

    def prepare(self, problem: Problem) -> None:
        from .differentiable import Differentiable  # brings in torch

        _captum()
        super().prepare(problem)
        self.network = Differentiable(self.reference, self.output)
        self.at_once = max(_PASSES // len(self.reference), 1)

    def estimate(self, query: Query) -> tuple[Floats, Floats]:
        tool = getattr(_captum(), self.tool)(self.network.module)
        with warnings.catch_warnings(action="ignore"):  # Captum announces its hooks
            entries = self._entries(tool, self.network.encode(query))
        return mean_and_error(self.network.by_column(entries))

    def _from_mean(self, rows: Any) -> Any:
        return rows - self.network.background.mean(0)


def _captum() -> Any:
    with needs("captum", extra="attribution"):
        import captum.attr
    return captum.attr


class IntegratedGradients(_ByCaptum):
    """Adds up the gradient along the straight line from each background row to the applicant.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        steps: At how many points of each line the gradient is taken.

    Example:
        >>> from sklearn.linear_model import LinearRegression
        >>> amounts = data[["income", "debt"]]
        >>> line = LinearRegression().fit(amounts, 2 * data["income"] - data["debt"])
        >>> linear = rc.Problem(line, amounts, target=rc.Target(at_least=80), features=features)
        >>> method = rc.attribution.IntegratedGradients(background=amounts).fit(linear)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -25.0, 'debt': 6.0}
    """

    tool = "IntegratedGradients"

    def __init__(self, *, background: Any = 100, steps: int = 16) -> None:
        super().__init__(background=background)
        self.steps = require_count("steps", steps, 2)

    def _entries(self, tool: Any, rows: Any) -> Any:
        others = self.network.background
        ends = rows.repeat_interleave(len(others), 0), others.repeat(len(rows), 1)
        size = max(_PASSES, len(ends[0]))
        each = tool.attribute(*ends, target=0, n_steps=self.steps, internal_batch_size=size)
        return each.reshape(len(rows), len(others), -1).mean(1, keepdim=True)


class DeepSHAP(_ByCaptum):
    """DeepLIFT's rescale rule, averaged over the background.

    Args:
        background: The rows to compare with, or how many training rows to draw.

    Example:
        >>> from sklearn.linear_model import LinearRegression
        >>> amounts = data[["income", "debt"]]
        >>> line = LinearRegression().fit(amounts, 2 * data["income"] - data["debt"])
        >>> linear = rc.Problem(line, amounts, target=rc.Target(at_least=80), features=features)
        >>> method = rc.attribution.DeepSHAP(background=amounts).fit(linear)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -25.0, 'debt': 6.0}
    """

    tool = "DeepLiftShap"

    def prepare(self, problem: Problem) -> None:
        """Where Captum misses a bend of the network, its values are wrong and do not add up."""
        super().prepare(problem)
        some = reference_rows(problem, 10) if problem.data is not None else self.reference
        some = some.select(slice(10))
        cause = None
        totals = self.output.of(some) - self.base
        try:
            misses = abs(self.estimate(some)[0].sum(axis=1) - totals)
        except RuntimeError as error:
            misses = np.array([np.inf])
            cause = error
        if not np.median(misses) <= 1e-3 * (1 + abs(totals).mean()):
            raise ProblemError(
                "DeepSHAP needs one or two classes, and each activation as a module that is used "
                "once. Use IntegratedGradients."
            ) from cause

    def _entries(self, tool: Any, rows: Any) -> Any:
        others = self.network.background
        others = others if len(others) > 1 else others.repeat(2, 1)  # Captum insists on two
        return tool.attribute(rows, others, target=0)[:, None]


class SmoothGrad(_ByCaptum):
    """The mean gradient near the row, times the row's distance from the background's mean.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        samples: How many noisy copies of the row the gradient is averaged over.
        noise: The size of the noise, in standard deviations of the background.
        seed: The same seed gives the same values.

    Example:
        >>> from sklearn.linear_model import LinearRegression
        >>> amounts = data[["income", "debt"]]
        >>> line = LinearRegression().fit(amounts, 2 * data["income"] - data["debt"])
        >>> linear = rc.Problem(line, amounts, target=rc.Target(at_least=80), features=features)
        >>> method = rc.attribution.SmoothGrad(background=amounts).fit(linear)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -25.0, 'debt': 6.0}
    """

    tool = "Saliency"

    def __init__(
        self, *, background: Any = 100, samples: int = 64, noise: float = 0.2, seed: int = 0
    ) -> None:
        super().__init__(background=background)
        self.seed = require_count("seed", seed, 0)
        if not (is_number(noise) and noise >= 0):
            raise SettingError(f"noise must be a number, 0 or more, not {noise!r}.")
        self.samples = require_count("samples", samples, 2)
        self.noise = noise
        self.freedom = self.samples - 1

    def _entries(self, tool: Any, rows: Any) -> Any:
        """Captum's own noise is global, and would make values depend on the batch."""
        draws = np.random.default_rng(self.seed).normal(
            0, self.noise, (self.samples, rows.shape[1])
        )
        near = rows[:, None] + rows.new_tensor(draws) * self.network.background.std(0, correction=0)
        slopes = tool.attribute(near.flatten(0, 1), target=0, abs=False)
        return slopes.reshape(near.shape) * self._from_mean(rows)[:, None]


class GuidedBackprop(_ByCaptum):
    """Positive signals sent back through active units, times the distance from the mean.

    Args:
        background: The rows to compare with, or how many training rows to draw.

    Example:
        >>> from sklearn.linear_model import LinearRegression
        >>> amounts = data[["income", "debt"]]
        >>> line = LinearRegression().fit(amounts, 2 * data["income"] - data["debt"])
        >>> linear = rc.Problem(line, amounts, target=rc.Target(at_least=80), features=features)
        >>> method = rc.attribution.GuidedBackprop(background=amounts).fit(linear)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -25.0, 'debt': 6.0}
    """

    tool = "GuidedBackprop"

    def _entries(self, tool: Any, rows: Any) -> Any:
        return (tool.attribute(rows, target=0) * self._from_mean(rows))[:, None]


class Deconvolution(GuidedBackprop):
    """As `GuidedBackprop`, through all units.

    Args:
        background: The rows to compare with, or how many training rows to draw.

    Example:
        >>> from sklearn.linear_model import LinearRegression
        >>> amounts = data[["income", "debt"]]
        >>> line = LinearRegression().fit(amounts, 2 * data["income"] - data["debt"])
        >>> linear = rc.Problem(line, amounts, target=rc.Target(at_least=80), features=features)
        >>> method = rc.attribution.Deconvolution(background=amounts).fit(linear)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -25.0, 'debt': 6.0}
    """

    tool = "Deconvolution"
