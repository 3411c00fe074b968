"""Methods, marks and functions that several test files use."""

import numpy as np
import pytest

import recourse as rc


def quick_first(cases, count):
    """Leave all but the first `count` of a test's cases to the long tests."""
    cases = list(cases)
    return [*cases[:count], *(pytest.param(case, marks=pytest.mark.long) for case in cases[count:])]


def to_onnx(model, example, **settings):
    """Convert a model, or skip the test if skl2onnx does not support this scikit-learn yet."""
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    return skl2onnx.to_onnx(model, example, **settings)


def quick_ppo(**settings):
    return rc.PPO(**{"steps": 1, "hidden": [16]} | settings)


def quick_pdqn(**settings):
    return rc.PDQN(**{"steps": 1, "hidden": [16]} | settings)


class Nothing(rc.Method):
    """A start that leaves all the work to the solver."""

    def propose(self, query):
        return rc.Proposals(np.zeros(0, int), query.start[:0])
