# The public names. Type checkers read this, and so does lazy_loader in __init__.py.

from .adapters import LIME as LIME
from .adapters import Banzhaf as Banzhaf
from .adapters import FaithSHAP as FaithSHAP
from .adapters import KernelSHAP as KernelSHAP
from .adapters import ShapleyTaylor as ShapleyTaylor
from .attributions import Attributions as Attributions
from .fast import CoRTX as CoRTX
from .fast import FastSHAP as FastSHAP
from .gradients import Deconvolution as Deconvolution
from .gradients import DeepSHAP as DeepSHAP
from .gradients import GuidedBackprop as GuidedBackprop
from .gradients import IntegratedGradients as IntegratedGradients
from .gradients import SmoothGrad as SmoothGrad
from .graph import CShapley as CShapley
from .graph import LShapley as LShapley
from .groups import GroupShapley as GroupShapley
from .method import Attributor as Attributor
from .selectors import L2X as L2X
from .selectors import CXPlain as CXPlain
from .shapley import CounterfactualSHAP as CounterfactualSHAP
from .shapley import Shapley as Shapley
from .shares import Shares as Shares
from .shear import SHEAR as SHEAR
from .weights import nid as nid
from .weights import pid as pid

__all__: list[str]
