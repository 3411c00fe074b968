"""Sets of up to 512 rows for compiled code, as eight words that the processor handles at once.

Numba does not vectorise so short a loop by itself. So `Words` is a type of its own, which LLVM maps
to whatever vector instructions the processor has. Kernels combine words with `&`, `|`, `^`, `+` and
`*`, and keep them in the lines of a table.
"""

# mypy: disable-error-code="untyped-decorator"
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WORDS = 8
ROWS = 64 * WORDS  # in a set
type Table = NDArray[np.uint64]  # contiguous, of the shape (sets, WORDS)
type Words = Any  # exists only in compiled code

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)


class _WordsType(types.Type):  # type: ignore[misc]
    """Numba's name for the vector."""


_words = _WordsType("Words")
register_model(_WordsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, table: Any, line: Any) -> Any:
    data = context.make_array(kind)(context, builder, table).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [line])


def _call(builder: Any, name: str, result: Any, words: Any) -> Any:
    kind = ir.FunctionType(result, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WORDS}i64")
    return builder.call(function, [words])


@intrinsic
def load(typing: Any, table: Any, line: Any) -> Any:
    """Return a line of a `Table`."""

    def code(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, table, *given), align=8)

    return _words(table, types.int64), code


@intrinsic
def store(typing: Any, table: Any, line: Any, words: Any) -> Any:
    """Overwrite a line of a `Table`."""

    def code(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store(given[2], _address(context, builder, table, *given[:2]), align=8)

    return types.void(table, types.int64, _words), code


@intrinsic
def repeated(typing: Any, word: Any) -> Any:
    """Return words that all equal `word`. So 0 gives the empty set, and -1 the full one."""

    def code(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), given[0], _WORD(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WORDS)(None))

    return _words(types.int64), code


@intrinsic
def bit_counts(typing: Any, words: Any) -> Any:
    """Count the set bits of each word."""
    return _words(_words), lambda _, builder, __, given: _call(builder, "ctpop", _VECTOR, *given)


def _reduction(name: str) -> Any:
    def code(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _call(builder, f"vector.reduce.{name}", _WORD, *given)

    return intrinsic(lambda typing, words: (types.int64(_words), code))


sum_of = _reduction("add")
any_of = _reduction("or")  # 0 only for the empty set


def _define(operation: Any, instruction: str) -> None:
    def code(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return getattr(builder, instruction)(*given)

    type_callable(operation)(lambda context: lambda a, b: _words if a == b == _words else None)
    lower_builtin(operation, _WordsType, _WordsType)(code)


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.add, "add")
_define(operator.mul, "mul")


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    """Count the set bits of a plain integer."""
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(*given)
