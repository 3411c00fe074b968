"""For networks that train in torch and answer in NumPy, so that each is written once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import array_api_compat
import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from torch import Tensor

type AnyArray = NDArray[Any]


def namespace(array: AnyArray | Tensor) -> Any:
    """Return the library of an array or a tensor, with the functions that both have."""
    # NumPy follows the standard by itself, and is quicker without the wrapper.
    return np if isinstance(array, np.ndarray) else array_api_compat.array_namespace(array)


def like[A: (AnyArray, Tensor)](values: ArrayLike, other: A) -> A:
    """Put `values` in the library and on the device of `other`."""
    return namespace(other).asarray(values, device=other.device)


def relu_layers[A: (AnyArray, Tensor)](layers: Iterable[Sequence[A]], hidden: A) -> A:
    """Pass arrays or tensors through a ReLU and then each layer's weights and biases, in turn."""
    for weights, biases in layers:
        hidden = hidden.clip(min=0) @ weights + biases
    return hidden
