"""Keep the garbage collector from slowing the start and the end of a command."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector away from the libraries' objects, now and later.

    They are never garbage, and walking through them again and again takes a sixth of the start.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def skip_last_collection() -> None:
    """Collecting the libraries' objects on the way out is slow.

    Triton, which torch imports to train, prints pages about leaks if its objects are left.
    """
    if "triton" not in sys.modules:
        gc.freeze()
