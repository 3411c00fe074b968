"""Formulas as arrays of instructions, and the one interpreter that runs them.

A program is in postfix order: an instruction takes its arguments off a stack and puts its result
there. Arithmetic is NumPy's, so what cannot be worked out gives NaN or an infinity, never an error.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..kernels import exact_inner_kernel, exact_kernel

ROUNDING = 1e-13  # relative; 0.1 + 0.2 <= 0.3 holds


class Op(IntEnum):
    """The instructions, in groups that the interpreter tells apart by their numbers."""

    # These take no argument. The operand is the number, or the column.
    NUMBER = 0
    CELL = 1
    OLD_CELL = 2
    # One argument.
    LOOK_UP = 3  # a level's entry in a table, which the next `operand` instructions hold
    BLANK_IF = 4  # NaN in place of the operand, which is a special code
    ABS = 5
    FLOOR = 6
    ROUND = 7
    EXP = 8
    LOG = 9
    LOG1P = 10
    SQRT = 11
    # Two arguments.
    ADD = 12
    SUBTRACT = 13
    MULTIPLY = 14
    DIVIDE = 15
    POWER = 16
    MIN = 17
    MAX = 18
    ANNUITY = 19  # of a rate and a number of periods: the loan that payments of 1 pay off
    SHIFT = 20  # the first less the second, or 0 if the second is not finite
    # Comparisons. With the operand 0 they give a violation, and with 1 a truth value.
    LESS = 21
    AT_MOST = 22
    EQUAL = 23
    UNEQUAL = 24
    # Three arguments: a truth value and two branches.
    WHERE = 25


Instruction = tuple[Op, float]

# Truth values. The least of several is their `and`, and the greatest is their `or`.
_FALSE = 0.0
_UNDEFINED = 0.5
_TRUE = 1.0


class Program(NamedTuple):
    """One or more formulas, laid end to end. A kernel can take it as an argument.

    Attributes:
        operations: The `Op` of each instruction.
        operands: The operand of each instruction.
        starts: Each formula's first instruction, and then the number of instructions.
    """

    operations: Ints
    operands: Floats
    starts: Ints


def assemble(instructions: Sequence[Instruction]) -> Program:
    """Make a program of one formula.

    Example:
        >>> double = assemble([(Op.CELL, 0), (Op.NUMBER, 2), (Op.MULTIPLY, 0)])
        >>> row = np.array([21.0])
        >>> run(double, 0, row, row, new_stack(double))
        42.0
    """
    return Program(
        operations=np.array([operation for operation, _ in instructions], np.int64),
        operands=np.array([operand for _, operand in instructions], np.float64),
        starts=np.array([0, len(instructions)], np.int64),
    )


def joined(programs: Sequence[Program]) -> Program:
    """Make one program of several. Its formulas are theirs, numbered in order."""
    lengths = [length for program in programs for length in np.diff(program.starts)]
    return Program(
        operations=np.concatenate([np.empty(0, np.int64), *(p.operations for p in programs)]),
        operands=np.concatenate([np.empty(0), *(p.operands for p in programs)]),
        starts=np.cumsum([0, *lengths], dtype=np.int64),
    )


def new_stack(program: Program) -> Floats:
    """Return working space for `run`. Each thread needs its own."""
    return np.empty(len(program.operations))


def run_rows(program: Program, formulas: Ints, rows: Floats, origin: Floats) -> Floats:
    """Run formulas on many rows.

    Args:
        program: Holds the formulas.
        formulas: Of the shape (rows, count): the numbers of the formulas to run on each row.
        rows: Of the shape (rows, columns).
        origin: The applicant's own row for each of `rows`, which `old` reads.

    Returns:
        The results, in the shape of `formulas`.
    """
    if rows.shape != origin.shape or len(rows) != len(formulas):  # compiled code checks no index
        raise ValueError(f"Shapes {formulas.shape}, {rows.shape} and {origin.shape} do not match.")
    results = np.empty(formulas.shape)
    if results.size:
        # Any other layout of an array would be compiled anew.
        rows = np.require(rows, np.float64, ["C", "W"])
        origin = np.require(origin, np.float64, ["C", "W"])
        _run_rows(program, formulas, rows, origin, new_stack(program), results)
    return results


@exact_kernel
def _run_rows(
    program: Program, formulas: Ints, rows: Floats, origin: Floats, stack: Floats, results: Floats
) -> None:
    for i in range(formulas.shape[0]):
        for k in range(formulas.shape[1]):
            results[i, k] = run(program, formulas[i, k], rows[i], origin[i], stack)


@exact_kernel
def run(program: Program, formula: int, row: Floats, origin: Floats, stack: Floats) -> float:
    """Run one formula on one row. It makes no arrays, so any kernel may call it.

    Args:
        program: Holds the formula.
        formula: Its number in the program.
        row: A cell for each of the schema's columns.
        origin: The applicant's own row, which `old` reads.
        stack: Working space from `new_stack`.

    Returns:
        The value of an expression, or the violation of a condition. See `assemble` for an example.
    """
    top = -1
    place = program.starts[formula]
    end = program.starts[formula + 1]
    while place < end:
        operation = program.operations[np.uint64(place)]  # unsigned, so that no sign is checked
        operand = program.operands[np.uint64(place)]
        place += 1
        if operation == Op.NUMBER:
            top += 1
            result = operand
        elif operation <= Op.OLD_CELL:
            top += 1
            result = row[int(operand)] if operation == Op.CELL else origin[int(operand)]
        elif operation == Op.LOOK_UP:
            level = stack[top]
            result = program.operands[place + int(level)] if 0 <= level < operand else np.nan
            place += int(operand)
        elif operation < Op.ADD:
            result = _of_one(operation, stack[top], operand)
        elif operation < Op.LESS:
            top -= 1
            result = _of_two(operation, stack[top], stack[top + 1])
        elif operation < Op.WHERE:
            top -= 1
            result = _compare(operation, stack[top], stack[top + 1], operand != 0)
        else:
            top -= 2
            branch = stack[top + 1] if stack[top] == _TRUE else stack[top + 2]
            result = np.nan if stack[top] == _UNDEFINED else branch
        stack[top] = result
    return float(stack[0])


@exact_inner_kernel
def _of_one(operation: int, x: float, operand: float) -> float:
    if operation == Op.BLANK_IF:
        return np.nan if x == operand else x
    if operation == Op.ABS:
        return abs(x)
    if operation == Op.FLOOR:
        return float(np.floor(x))
    if operation == Op.ROUND:
        return float(np.rint(x))
    if operation == Op.EXP:
        return float(np.exp(x))
    if operation == Op.LOG:
        return float(np.log(x))
    if operation == Op.LOG1P:
        return float(np.log1p(x))
    return float(np.sqrt(x))


@exact_inner_kernel
def _of_two(operation: int, a: float, b: float) -> float:
    if operation == Op.ADD:
        return a + b
    if operation == Op.SUBTRACT:
        return a - b
    if operation == Op.MULTIPLY:
        return a * b
    if operation == Op.DIVIDE:
        return a / b
    if operation == Op.SHIFT:
        return a - b if abs(b) < np.inf else 0.0
    if a != a or b != b:  # what follows could lose a NaN
        return np.nan
    if operation == Op.POWER:
        return float(a**b)
    if operation == Op.MIN:
        return a if a < b else b
    if operation == Op.MAX:
        return a if a > b else b
    # The annuity, (1 - (1 + a) ** -b) / a, in a form that keeps its digits at a small rate.
    return b if a == 0 else float(-np.expm1(-b * np.log1p(a)) / a)


@exact_inner_kernel
def _compare(operation: int, left: float, right: float, as_truth: bool) -> float:
    """A violation is 0 where the comparison holds; elsewhere 0.1 to 1.1, more the further off."""
    excess = left - right
    if not abs(excess) < np.inf:
        return _UNDEFINED if as_truth else 1.1
    size = abs(left) + abs(right)
    if abs(excess) <= ROUNDING * size:
        holds = (operation == Op.AT_MOST) | (operation == Op.EQUAL)
    else:
        holds = (operation == Op.UNEQUAL) | ((operation != Op.EQUAL) & (excess < 0))
    if as_truth:
        return _TRUE if holds else _FALSE
    return 0.0 if holds else 0.1 + abs(excess) / (size + 1)
