"""Writes scheduled statements as the body of a C function."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from liequad.compiler.program import Cell, Store, Value
from liequad.compiler.schedule import Branch, LoopBlock, Statement

SCALAR_TYPES = {
    torch.bool: "int",
    torch.int32: "int",
    torch.int64: "long long",
    torch.float32: "float",
    torch.float64: "double",
}
MEMORY_TYPES = SCALAR_TYPES | {torch.bool: "unsigned char"}

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "quotient": "/", "and_": "&", "or_": "|", "xor": "^"},
    **{"lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}


def format_number(number: Any) -> str:
    """A C literal of the NumPy scalar's type that reads back exactly."""
    if not isinstance(number, np.floating):
        # C has no literal for the minimum integer.
        return f"{int(number) + 1}LL - 1" if number == -(2**63) else f"{int(number)}{'LL' * (number.itemsize == 8)}"
    if not np.isfinite(number):
        return "NAN" if np.isnan(number) else f"{'-' * bool(number < 0)}INFINITY"
    return f"{number!s}{'f' * (number.itemsize == 4)}"


class CWriter(ABC):
    """C99 for one env. A target supplies the memory accesses, and may replace the types and some operations."""

    types = SCALAR_TYPES

    @abstractmethod
    def format_load(self, cell: Cell, dtype: torch.dtype, offset: str | None = None) -> str:
        """The expression that reads `cell`, or the element that lies the expression `offset` after it."""

    @abstractmethod
    def format_store(self, store: Store) -> str:
        """The statement that writes a cell."""

    def format_any(self, condition: str) -> str:
        """The test of a branch."""
        return condition

    def format_constant(self, value: Value) -> str:
        text = format_number(value.constant)
        return f"({text})" if text.startswith("-") else text

    def format_operand(self, value: Value) -> str:
        return self.format_constant(value) if value.operation == "constant" else f"t{value.index}"

    def format_expression(self, value: Value, operands: list[str]) -> str:
        """The right-hand side of the statement `value`."""
        match operation := value.operation:
            case "load" | "gather":
                return self.format_load(value.attribute, value.dtype, *operands)
            case "env_index":
                return "env"
            case "loop_result":
                return operands[0]
            case "element":
                return f"{operands[0]}[{value.attribute}]"
            case "cast":
                return f"({self.types[value.dtype]}){operands[0]}"
            case "select":
                return "{} ? {} : {}".format(*operands)
            case "neg":
                return f"-{operands[0]}"
            case "invert":
                return f"{'!' if value.dtype == torch.bool else '~'}{operands[0]}"
            case _ if operation in _OPERATORS:
                return f" {_OPERATORS[operation]} ".join(operands)
            case _:
                return f"{operation}{'f' * (value.dtype == torch.float32)}({', '.join(operands)})"

    def format_definition(self, value: Value) -> str:
        """The statement that computes `value`."""
        expression = self.format_expression(value, [*map(self.format_operand, value.operands)])
        return f"const {self.types[value.dtype]} t{value.index} = {expression};"

    def format_body(self, statements: Sequence[Statement], depth: int = 1) -> str:
        """The statements' lines, indented by `depth` levels."""
        return "\n".join("    " * depth + line for line in self._format_lines(statements))

    def _format_lines(self, statements: Sequence[Statement]) -> Iterator[str]:
        for statement in statements:
            if isinstance(statement, Store):
                yield self.format_store(statement)
            elif isinstance(statement, LoopBlock):
                yield from self._format_loop(statement)
            elif isinstance(statement, Branch):
                yield f"if ({self.format_any(self.format_operand(statement.condition))}) {{"
                yield from self.format_body(statement.general).splitlines()
                yield "} else {"
                yield from self.format_body(statement.specialized).splitlines()
                yield "}"
            elif statement.operation == "matrix_product":
                yield from self._format_matrix_product(statement)
            else:
                yield self.format_definition(statement)

    def _format_loop(self, loop: LoopBlock) -> Iterator[str]:
        for variable in loop.updates:
            yield f"{self.types[variable.dtype]} t{variable.index} = {self.format_operand(variable.operands[0])};"
        yield f"for (int iteration = 0; iteration < {loop.count}; ++iteration) {{"
        yield from self.format_body(loop.body).splitlines()
        # In two passes, since one variable's update may be another variable.
        for variable, update in loop.updates.items():
            yield f"    const {self.types[variable.dtype]} next{variable.index} = {self.format_operand(update)};"
        for variable in loop.updates:
            yield f"    t{variable.index} = next{variable.index};"
        yield "}"

    def _format_matrix_product(self, value: Value) -> Iterator[str]:
        weights, index, type_name = value.attribute.weights, value.index, self.types[value.dtype]
        row_count, column_count = weights.shape
        yield f"static const {SCALAR_TYPES[value.dtype]} w{index}[{row_count}][{column_count}] = {{"
        yield from (f"    {{{', '.join(map(format_number, row))}}}," for row in weights)
        yield "};"
        yield f"const {type_name} x{index}[{row_count}] = {{{', '.join(map(self.format_operand, value.operands))}}};"
        yield f"{type_name} t{index}[{column_count}] = {{0}};"
        # The inner loop runs over the outputs, so that it vectorises without reordering a sum.
        yield f"for (int i = 0; i < {row_count}; ++i)"
        yield f"    for (int j = 0; j < {column_count}; ++j) t{index}[j] += w{index}[i][j] * x{index}[i];"
