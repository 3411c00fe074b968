"""The decorators of compiled loops.

Python may call only a `kernel`. The others have no wrapper for that, since making one takes most
of a function's compiling, and a call from Python would crash the process.
"""

import logging
from collections.abc import Mapping
from typing import Any

import numba
from numba.core import event
from numba.extending import overload

_OPTIONS = {"nogil": True, "fastmath": {"reassoc"}}  # sums may be reordered, alike for every row
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_EXACT = {"fastmath": False, "error_model": "numpy", "_nrt": False, "forceinline": True}


def kernel(function: Any, **options: Any) -> Any:
    """Compile a loop that Python calls, and keep the result on disk. `options` are Numba's."""
    options = _OPTIONS | {"no_cfunc_wrapper": True} | options
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere to keep the cache, as in a read-only container
        return numba.njit(**options)(function)


def inner_kernel(function: Any) -> Any:
    """Compile a small loop that only kernels call. It makes no arrays, and counts no references."""
    return numba.njit(_nrt=False, forceinline=True, **_NO_WRAPPERS, **_OPTIONS)(function)


def called_kernel(function: Any) -> Any:
    """The same for a large loop with several callers, which is compiled once and not inlined."""
    return numba.njit(_nrt=False, **_NO_WRAPPERS, **_OPTIONS)(function)


def pasted_kernel(function: Any) -> Any:
    """Paste a function into the kernel that calls it.

    Numba optimises a function again in each caller, so this is for one that calls a large one.
    """
    return numba.njit(inline="always", **_NO_WRAPPERS, **_OPTIONS)(function)


def allocating_kernel(function: Any) -> Any:
    """Compile a function that only kernels call, and that makes arrays."""
    return numba.njit(_nrt=True, **_NO_WRAPPERS, **_OPTIONS)(function)


def exact_kernel(function: Any) -> Any:
    """A `kernel` that makes no arrays, and whose arithmetic is NumPy's to the last bit."""
    return kernel(function, **_EXACT)


def exact_inner_kernel(function: Any) -> Any:
    """The same for a loop that only kernels call."""
    return numba.njit(**_NO_WRAPPERS, **_OPTIONS | _EXACT)(function)


def by_type(implementations: Mapping[type, Any]) -> Any:
    """Make one inner kernel of several. The class of its first argument says which is meant.

    That argument is a named tuple. Only the implementations that are used get compiled.
    """

    def chosen(first: Any, *others: Any) -> Any:
        raise TypeError("Only a kernel may call this.")

    @overload(chosen, jit_options={"_nrt": False, "forceinline": True, **_NO_WRAPPERS})  # type: ignore[untyped-decorator]
    def choose(first: Any, *others: Any) -> Any:
        implementation = implementations[first.instance_class]

        def call(first: Any, *others: Any) -> Any:
            return implementation(first, *others)

        return call

    return chosen


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause before an installation's first answer. Cached code starts no event."""

    said = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("recourse.")
        if ours and not self.said:
            self.said = True
            logging.getLogger(__name__).warning(
                "recourse is compiling its search. This takes some seconds, and happens only once."
            )

    def on_end(self, ended: Any) -> None:
        """Nothing is said at the end."""


event.register("numba:compile", _CompileNotice())
