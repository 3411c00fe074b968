"""Put the library's own objects on a torch device, so that the same code runs there."""

from __future__ import annotations

import copy
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .errors import SettingError

CPU = "cpu"
_STAY = ("Judge", "Ensemble")  # the user's model and the tree kernels take NumPy arrays


def check_device(device: Any) -> str:
    if (name := str(device)) != CPU:
        import torch

        try:
            torch.zeros(1, dtype=torch.float64, device=name).cpu()
        except Exception as error:  # the kind depends on the device
            cause = str(error).partition("\n")[0][:200]
            raise SettingError(f"device {name!r} cannot be used: {cause}") from None
    return name


def making_on(device: str) -> AbstractContextManager[Any]:
    """Within this, new tensors and modules are on `device`."""
    import torch

    return nullcontext() if device == CPU else torch.device(device)


def moved(item: Any, device: str, twins: dict[int, tuple[Any, Any]]) -> Any:
    """Copy an object with tensors in place of its arrays. `twins` holds what is already moved."""
    import torch

    if isinstance(item, np.ndarray) and item.dtype != object:
        return torch.from_numpy(item.copy()).to(device)
    if type(item) in (list, tuple):
        return type(item)(moved(part, device, twins) for part in item)
    if type(item) is dict:
        return {key: moved(part, device, twins) for key, part in item.items()}
    ours = type(item).__module__.startswith("recourse.") and hasattr(item, "__dict__")
    if not ours or (callable(item) and hasattr(item, "__code__")) or type(item).__name__ in _STAY:
        return item
    if id(item) not in twins:
        twins[id(item)] = item, (twin := copy.copy(item))  # holding the item keeps its id its own
        vars(twin).update({name: moved(part, device, twins) for name, part in vars(item).items()})
    return twins[id(item)][1]
