"""A torch device that computes on the CPU, but is as strict as a GPU about what may meet.

Its tensors refuse to mix with CPU tensors or NumPy arrays, so device code can be tested anywhere.
"""

from collections import Counter
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "xpu:0"
_DEVICE = torch.device(NAME)
_FREE = ("copy_", "_has_compatible_shallow_copy_type", "__set__", "backward", "__deepcopy__")


class Away(torch.Tensor):
    """Results keep this class, which is all that marks them as being on the device."""

    device = _DEVICE

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    def numpy(self, force=False):
        if not force:
            raise TypeError("Use cpu() first.")
        return self.cpu().numpy(force=True)

    def __array__(self, *args, **kwargs):
        return self.numpy()

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        vars(twin).update(vars(self))
        return twin


def _check_mixing(name, args, kwargs):
    """As on a GPU, scalars and the indices of a tensor that is away may be on the CPU."""
    if name in ("__getitem__", "__setitem__") and isinstance(args[0], Away):
        args = (args[0], *args[2:])
    arrays = [leaf for leaf in tree_leaves((args, kwargs)) if hasattr(leaf, "ndim")]
    away = [isinstance(array, Away) for array in arrays if isinstance(array, Away) or array.ndim]
    if any(away) and not all(away) and name not in _FREE:
        raise RuntimeError(f"{name} got arrays on two devices.")
    return any(away)


def _destination(function, args, kwargs):
    """Return the device that a call asks for, if any, and its arguments for the CPU."""
    wanted = kwargs.get("device")
    if function is torch.Tensor.to and args[1:] and isinstance(args[1], str | torch.device):
        return torch.device(args[1]), (args[0], "cpu", *args[2:]), kwargs
    if wanted is None and function in _device._device_constructors():
        wanted = _device.CURRENT_DEVICE
    if wanted is None or function.__name__ == "_parse_to":
        return None, args, kwargs
    return torch.device(wanted), args, kwargs | {"device": "cpu"}


class _Mode(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.work = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        self.work[name] += _check_mixing(name, args, kwargs or {})
        device, args, kwargs = _destination(function, args, kwargs or {})
        result = function(*args, **kwargs)
        if function in (torch.Tensor.grad.__get__, torch.autograd.grad) and Away in types:
            return tree_map_only(torch.Tensor, lambda grad: grad.as_subclass(Away), result)
        if device is None or isinstance(result, Away) == (device == _DEVICE):
            return result
        moved = result.as_subclass(Away if device == _DEVICE else torch.Tensor)
        return moved.detach().requires_grad_() if kwargs.get("requires_grad") else moved


@contextmanager
def other_device():
    """Give the count of each operation that runs on the device."""
    with _Mode() as mode:
        yield mode.work
