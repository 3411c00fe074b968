"""How much each column adds to a row's score.

Example:
    Against the average training row, Ann loses 20 points for her income.

    >>> method = rc.Shapley(background=data).fit(problem)
    >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
    {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
"""

from .adapters import LIME, Banzhaf, FaithSHAP, KernelSHAP, ShapleyTaylor
from .attributions import Attributions
from .fast import CoRTX, FastSHAP
from .gradients import Deconvolution, DeepSHAP, GuidedBackprop, IntegratedGradients, SmoothGrad
from .graph import CShapley, LShapley
from .groups import GroupShapley
from .method import Attributor, Shares
from .selectors import L2X, CXPlain
from .shapley import CounterfactualSHAP, Shapley
from .shear import SHEAR
from .weights import nid, pid

__all__ = [
    "L2X", "LIME", "SHEAR", "Attributions", "Attributor", "Banzhaf", "CShapley", "CXPlain", "CoRTX",
    "CounterfactualSHAP", "Deconvolution", "DeepSHAP", "FaithSHAP", "FastSHAP", "GroupShapley",
    "GuidedBackprop", "IntegratedGradients", "KernelSHAP", "LShapley", "Shapley", "ShapleyTaylor",
    "Shares", "SmoothGrad", "nid", "pid",
]  # fmt: skip
