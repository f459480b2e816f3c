"""The scalar program of one env: statements in single-assignment form, with common subexpressions shared."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from liequad.errors import CompileError

MAX_STATEMENTS = 60_000
"""Per env. It bounds the time of lowering and of the C++ compiler. The shipped tasks need a few thousand."""

NUMPY_TYPES: dict[torch.dtype, Any] = {
    torch.bool: np.bool_,
    torch.int32: np.int32,
    torch.int64: np.int64,
    torch.float32: np.float32,
    torch.float64: np.float64,
}
"""The supported dtypes."""

_COMPARISONS = "lt", "le", "eq", "ne"
_BOOLEAN_ARITHMETIC = {"add": "or_", "mul": "and_"}
_FOLDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*_COMPARISONS, "add", "sub", "mul", "neg", "and_", "or_", "xor")},
    "invert": operator.invert,
    "truediv": operator.truediv,
    "sqrt": np.sqrt,
}
"""The operations that are evaluated at compile time for constant operands. NumPy and C round them identically."""


class Cell(NamedTuple):
    """One element per env: that of env e is `offset` + e·`env_stride` elements into `buffer`.

    `env_stride` is 0 for an element that all envs share.
    """

    buffer: int
    offset: int
    env_stride: int


FAULT_CELL = Cell(-1, 0, 0)
"""The flag that a kernel sets if `Program.fault` is true for any env."""


class Store(NamedTuple):
    """The value that the program leaves in a cell."""

    cell: Cell
    value: Value

    @property
    def is_redundant(self) -> bool:
        """Whether the cell already holds the value."""
        return self.value.operation == "load" and self.value.attribute == self.cell


class Value:
    """A statement and its result. Arithmetic on it appends statements, and Python numbers take its dtype."""

    __slots__ = "attribute", "dtype", "index", "operands", "operation", "program"

    def __init__(
        self, program: Program, operation: str, dtype: torch.dtype, operands: tuple[Value, ...], attribute: Any
    ) -> None:
        self.program, self.operation, self.dtype = program, operation, dtype
        self.operands, self.attribute = operands, attribute
        self.index = len(program.values)

    @property
    def constant(self) -> Any:
        """The value as a NumPy scalar, or None if it is not known at compile time."""
        return self.attribute if self.operation == "constant" else None

    def coerce(self, other: Value | float) -> Value:
        """`other` as a value of this dtype."""
        return other.cast(self.dtype) if isinstance(other, Value) else self.program.emit_constant(other, self.dtype)

    def apply(self, operation: str, *others: Value | float) -> Value:
        """The elementwise `operation` of this value and `others`."""
        if self.dtype == torch.bool:
            if operation in ("lt", "le"):
                return self.cast(torch.int32).apply(operation, *others)
            operation = _BOOLEAN_ARITHMETIC.get(operation, operation)
        dtype = torch.bool if operation in _COMPARISONS else self.dtype
        return self.program.emit(operation, dtype, (self, *map(self.coerce, others)))

    def cast(self, dtype: torch.dtype) -> Value:
        """This value converted to `dtype`."""
        if dtype == self.dtype:
            return self
        return self.apply("ne", 0) if dtype == torch.bool else self.program.emit("cast", dtype, (self,))

    def select(self, if_true: Value | float, if_false: Value | float) -> Value:
        """`if_true` where this boolean is set, else `if_false`. At least one of them is a `Value`."""
        typed: Any = if_true if isinstance(if_true, Value) else if_false
        return self.program.emit("select", typed.dtype, (self, typed.coerce(if_true), typed.coerce(if_false)))

    def is_equal(self, other: Value | float) -> Value:
        return self.apply("eq", other)

    def is_nan(self) -> Value:
        return self.apply("ne", self) if self.dtype.is_floating_point else self.program.emit_constant(0, torch.bool)

    def __add__(self, other: Value | float) -> Value:
        return self.apply("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Value:
        return self.coerce(other) - self

    def __mul__(self, other: Value | float) -> Value:
        return self.apply("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.apply("truediv", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.coerce(other) / self

    def __neg__(self) -> Value:
        return self.apply("neg")

    def __lt__(self, other: Value | float) -> Value:
        return self.apply("lt", other)

    def __le__(self, other: Value | float) -> Value:
        return self.apply("le", other)

    def __gt__(self, other: Value | float) -> Value:
        return self.coerce(other) < self

    def __ge__(self, other: Value | float) -> Value:
        return self.coerce(other) <= self

    def __and__(self, other: Value) -> Value:
        return self.apply("and_", other)

    def __or__(self, other: Value) -> Value:
        return self.apply("or_", other)

    def __xor__(self, other: Value) -> Value:
        return self.apply("xor", other)

    def __invert__(self) -> Value:
        return self.apply("invert")


@dataclass(eq=False)
class Loop:
    """A loop of `count` iterations. Its body is every statement that depends on one of its `loop_variable`s.

    The operand of a `loop_variable` is its initial value, and that of a `loop_result` is a variable.
    """

    count: int
    updates: dict[Value, Value] = field(default_factory=dict)
    """Each variable's value at the end of an iteration."""


@dataclass
class Program:
    """Statements in dependency order, and their effects."""

    values: list[Value] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    fault: Value | None = None
    """True if an index is out of range or an integer is divided by zero. None if neither can happen."""
    _by_expression: dict[Any, Value] = field(default_factory=dict)
    _fault_conditions: set[Value] = field(default_factory=set)
    _statement_count: int = 0

    def emit_constant(self, number: Any, dtype: torch.dtype) -> Value:
        """The constant `number`, rounded to `dtype`."""
        with np.errstate(all="ignore"):
            scalar = np.asarray(number).astype(NUMPY_TYPES[dtype])[()]
        # The bytes distinguish 0.0 from -0.0, and make NaN equal to itself.
        return self._intern((dtype, scalar.tobytes()), "constant", dtype, (), scalar)

    def emit(self, operation: str, dtype: torch.dtype, operands: tuple[Value, ...], attribute: Any = None) -> Value:
        """The statement with these fields, or an existing one with exactly the same result."""
        if (simplified := self._simplify(operation, dtype, operands)) is not None:
            return simplified
        key = operation, dtype, operands, attribute
        self._statement_count += key not in self._by_expression
        if self._statement_count > MAX_STATEMENTS:
            raise CompileError(f"it needs more than {MAX_STATEMENTS:,} scalar operations per env")
        return self._intern(key, operation, dtype, operands, attribute)

    def add_fault(self, condition: Value) -> None:
        """Make the kernel report an error for an env where `condition` is true."""
        if condition not in self._fault_conditions and (condition.constant is None or condition.constant):
            self._fault_conditions.add(condition)
            self.fault = condition if self.fault is None else self.fault | condition

    def _intern(self, key: Any, *fields: Any) -> Value:
        if key not in self._by_expression:
            self._by_expression[key] = Value(self, *fields)
            self.values.append(self._by_expression[key])
        return self._by_expression[key]

    def _simplify(self, operation: str, dtype: torch.dtype, operands: tuple[Value, ...]) -> Value | None:
        """Only identities that also hold for NaN, infinities and signed zeros: x·0 and x + 0 stay."""
        constants = [operand.constant for operand in operands]
        if operation == "select":
            if constants[0] is not None:
                return operands[1 if constants[0] else 2]
            return operands[1] if operands[1] is operands[2] else None
        if all(constant is None for constant in constants):
            return None
        if all(constant is not None for constant in constants):
            if operation == "cast":
                return self.emit_constant(constants[0], dtype)
            with np.errstate(all="ignore"):
                return self.emit_constant(_FOLDED[operation](*constants), dtype) if operation in _FOLDED else None
        if operation in ("mul", "add", "and_", "or_"):
            variable, constant = operands[:: -1 if constants[1] is None else 1]
            if dtype == torch.bool:
                return variable if bool(constant.constant) == (operation == "and_") else constant
            is_identity = {"mul": constant.constant == 1, "add": constant.constant == 0 and not dtype.is_floating_point}
            return variable if is_identity.get(operation) else None
        if operation == "truediv" and constants[1] is not None:
            mantissa, exponent = np.frexp(constants[1])
            return operands[0] * (1 / constants[1]) if abs(mantissa) == 0.5 and abs(exponent) < 100 else None
        if operation == "sub" and constants[1] == 0 and not np.signbit(constants[1]):
            return operands[0]
        return None


def find_ancestors(roots: Iterable[Value]) -> set[Value]:
    """`roots`, and every statement that they depend on."""
    ancestors, pending = set(), list(roots)
    while pending:
        if (value := pending.pop()) not in ancestors:
            ancestors.add(value)
            pending += value.operands
            if value.operation == "loop_variable":
                pending.append(value.attribute[0].updates[value])
    return ancestors
