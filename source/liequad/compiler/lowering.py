"""Lowers a tape to the scalar program of one env.

Each buffer maps element offsets of the first env to statements. Views and aliasing then need no rules: they are only
different ways to compute an offset.
"""

import functools
import itertools
import math
import operator
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from liequad.compiler import elementwise
from liequad.compiler.env_axes import count_aligned_axes, find_candidate_axes, infer_env_strides
from liequad.compiler.program import Cell, Loop, Program, Store, Value
from liequad.compiler.tape import Operation, Repetition, Tape, View
from liequad.errors import CompileError

MAX_ELEMENTS = 4096
"""Per env, of one operation's result or of a per-env lookup table."""

_DENSE_FRACTION = 0.25
"""A constant matrix with a larger fraction of nonzero entries is stored and looped over. Others are unrolled."""


@dataclass(frozen=True, eq=False)
class ConstantMatrix:
    """The attribute of a `matrix_product`, whose operands are the row vector that multiplies `weights`."""

    weights: np.ndarray


def lower_tape(tape: Tape, num_envs: int) -> Program:
    """Raises `CompileError` if the envs are not independent, or if a limit is exceeded."""
    return _Lowering(tape, num_envs).run()


def _compute_offsets(view: View, shape: tuple[int, ...]) -> list[int]:
    """Of the view's leading axes, broadcast to `shape`, in row-major order."""
    offsets = [view.offset]
    padding = (1,) * (len(shape) - len(view.shape))
    for size, own_size, stride in zip(shape, padding + view.shape, padding + view.strides, strict=True):
        offsets = [offset + index * stride * (own_size > 1) for offset in offsets for index in range(size)]
    return offsets


class _Lowering:
    def __init__(self, tape: Tape, num_envs: int) -> None:
        self._tape, self._num_envs, self._program = tape, num_envs, Program()
        self._env_strides = infer_env_strides(tape, num_envs)
        self._constants = {buffer: contents.numpy() for buffer, contents in tape.constants.items()}
        self._memory: dict[int, dict[int, Value]] = defaultdict(dict)

    def run(self) -> Program:
        for entry in self._tape.entries:
            if isinstance(entry, Repetition):
                self._lower_loop(entry)
            else:
                self._lower_operation(entry)
        for buffer, stride in self._env_strides.items():
            self._check_envs_are_disjoint(buffer, stride)
        for buffer in sorted(self._tape.result_buffers):
            for offset, value in sorted(self._memory[buffer].items()):
                if not (store := Store(self._make_cell(buffer, offset), value)).is_redundant:
                    self._program.stores.append(store)
        return self._program

    def _check_envs_are_disjoint(self, buffer: int, stride: int) -> None:
        offsets = sorted(self._memory[buffer], key=lambda offset: (offset % stride, offset))
        for first, second in itertools.pairwise(offsets):
            if (second - first) % stride == 0 and second - first < stride * self._num_envs:
                raise CompileError("two views of one tensor are shifted along the env axis")

    def _make_cell(self, buffer: int, offset: int) -> Cell:
        return Cell(buffer, offset, self._env_strides.get(buffer, 0))

    def _read(self, view: View, offset: int) -> Value:
        memory = self._memory[view.buffer]
        if offset not in memory:
            if view.buffer in self._constants:
                memory[offset] = self._program.emit_constant(self._constants[view.buffer][offset], view.dtype)
            else:
                memory[offset] = self._program.emit("load", view.dtype, (), self._make_cell(view.buffer, offset))
        return memory[offset]

    def _find_env_axis(self, operation: Operation) -> int | None:
        """As a negative index into the output's axes."""
        *_, (output, strides) = find_candidate_axes(operation, self._num_envs)
        axes = [axis for axis, stride in strides.items() if stride == self._env_strides.get(output.buffer)]
        return axes[0] if axes and self._num_envs > 1 else None

    def _get_env_shape(self, operation: Operation) -> tuple[int, ...]:
        """The shape of one env's part of the output."""
        shape = list(operation.output.shape)
        if (axis := self._find_env_axis(operation)) is not None:
            shape[axis] //= self._num_envs
        if math.prod(shape) > MAX_ELEMENTS:
            raise CompileError(f"{operation.origin} gives more than {MAX_ELEMENTS:,} values per env")
        return tuple(shape)

    def _lower_operation(self, operation: Operation) -> None:
        shape, output = self._get_env_shape(operation), operation.output
        special = {"lookup": self._lower_lookup, "arange": self._lower_arange, "mm": self._lower_matrix_product}
        results = special.get(operation.name, self._lower_elementwise)(operation, shape)
        values = [result.cast(output.dtype) for result in results]
        self._memory[output.buffer].update(zip(_compute_offsets(output, shape), values, strict=True))

    def _read_operand(self, operand: Any, shape: tuple[int, ...], dtype: torch.dtype) -> list[Any]:
        if isinstance(operand, View):
            return [self._read(operand, offset).cast(dtype) for offset in _compute_offsets(operand, shape)]
        is_number = isinstance(operand, int | float)
        return [self._program.emit_constant(operand, dtype) if is_number else operand] * math.prod(shape)

    def _lower_elementwise(self, operation: Operation, shape: tuple[int, ...]) -> list[Value]:
        condition_index = elementwise.CONDITION_ARGUMENTS.get(operation.name)
        operands = [
            self._read_operand(arg, shape, torch.bool if index == condition_index else operation.operand_dtype)
            for index, arg in enumerate(operation.args)
        ]
        return list(map(functools.partial(elementwise.RULES[operation.name], **operation.kwargs), *operands))

    def _lower_arange(self, operation: Operation, shape: tuple[int, ...]) -> list[Value]:
        (start, step), program = operation.args, self._program
        first = program.emit_constant(0, torch.int64)
        if self._find_env_axis(operation) is not None:
            first = program.emit("env_index", torch.int64, ()) * shape[0]
        dtype = torch.float64 if operation.output.dtype.is_floating_point else torch.int64
        return [(first + index).cast(dtype) * step + start for index in range(shape[0])]

    def _lower_lookup(self, operation: Operation, shape: tuple[int, ...]) -> list[Value]:
        table, *index_views = operation.args
        ndim = count_aligned_axes(operation, 0)
        leading = table._replace(shape=table.shape[:ndim], strides=table.strides[:ndim])
        indexed = table._replace(offset=0, shape=table.shape[ndim:], strides=table.strides[ndim:])
        index_lists = zip(*(self._read_operand(view, shape, torch.int64) for view in index_views), strict=True)
        is_in_memory = table.buffer in self._tape.source_buffers and table.buffer not in self._env_strides
        results = []
        for base, indices in zip(_compute_offsets(leading, shape), index_lists, strict=True):
            indices = [
                self._check_index(index, size, **operation.kwargs)
                for index, size in zip(indices, indexed.shape, strict=True)
            ]
            if is_in_memory:
                offset = functools.reduce(operator.add, map(operator.mul, indices, indexed.strides))
                results.append(self._program.emit("gather", table.dtype, (offset,), Cell(table.buffer, base, 0)))
            elif math.prod(indexed.shape) > MAX_ELEMENTS:
                raise CompileError(f"{operation.origin} indexes more than {MAX_ELEMENTS:,} computed or per-env values")
            else:
                results.append(self._select_element(indexed._replace(offset=base), indices))
        return results

    def _check_index(self, index: Value, size: int, allows_negative: bool) -> Value:
        """`index` in [0, `size`). One that is out of range is a fault, and reads element 0."""
        index = (index < 0).select(index + size, index) if allows_negative else index
        is_outside = (index < 0) | (index >= size)
        self._program.add_fault(is_outside)
        return is_outside.select(0, index)

    def _select_element(self, table: View, indices: list[Value]) -> Value:
        if not indices:
            return self._read(table, table.offset)
        rows = [
            table._replace(offset=table.offset + i * table.strides[0], shape=table.shape[1:], strides=table.strides[1:])
            for i in range(table.shape[0])
        ]
        result, *others = (self._select_element(row, indices[1:]) for row in rows)
        for position, candidate in enumerate(others, start=1):
            result = indices[0].is_equal(position).select(candidate, result)
        return result

    def _lower_matrix_product(self, operation: Operation, shape: tuple[int, ...]) -> list[Value]:
        """A product with a constant matrix, such as a layer of an exported network."""
        dtype = operation.output.dtype
        a, b = (np.reshape(self._read_operand(view, view.shape, dtype), view.shape) for view in operation.args)
        is_transposed = any(value.constant is None for value in b.flat)
        vectors, matrix = (b.T, a.T) if is_transposed else (a, b)
        weights = np.reshape([value.constant for value in matrix.flat], matrix.shape)
        products = np.array([self._multiply_vector(tuple(vector), weights, dtype) for vector in vectors])
        return list((products.T if is_transposed else products).flat)

    def _multiply_vector(self, vector: tuple[Value, ...], weights: np.ndarray, dtype: torch.dtype) -> list[Value]:
        program = self._program
        if weights.size > 64 and np.count_nonzero(weights) > _DENSE_FRACTION * weights.size:
            product = program.emit("matrix_product", dtype, vector, ConstantMatrix(weights))
            return [program.emit("element", dtype, (product,), index) for index in range(weights.shape[1])]
        # In a small matrix, zeros stay and propagate NaN as in torch.
        columns = [
            [x * w for x, w in zip(vector, column, strict=True) if w or weights.size <= 64] for column in weights.T
        ]
        return [functools.reduce(operator.add, terms or [program.emit_constant(0, dtype)]) for terms in columns]

    def _lower_loop(self, repetition: Repetition) -> None:
        program, loop = self._program, Loop(repetition.count)
        existing = self._tape.source_buffers | {buffer for buffer, memory in self._memory.items() if memory}
        variables: dict[tuple[int, int], Value] = {}
        for operation in repetition.operations:
            if (output := operation.output).buffer in existing:
                for offset in _compute_offsets(output, self._get_env_shape(operation)):
                    if (key := (output.buffer, offset)) not in variables:
                        initial = self._read(output, offset)
                        variables[key] = program.emit("loop_variable", output.dtype, (initial,), (loop, key))
                        self._memory[output.buffer][offset] = variables[key]
        fault = program.fault or program.emit_constant(0, torch.bool)
        program.fault = fault_variable = program.emit("loop_variable", torch.bool, (fault,), (loop, None))
        for operation in repetition.operations:
            self._lower_operation(operation)

        def leave_loop(variable: Value, last: Value) -> Value:
            loop.updates[variable] = last
            if last is variable:
                return variable.operands[0]
            return program.emit("loop_result", variable.dtype, (variable,), loop)

        for (buffer, offset), variable in variables.items():
            self._memory[buffer][offset] = leave_loop(variable, self._memory[buffer][offset])
        fault = leave_loop(fault_variable, program.fault)
        program.fault = None if fault.operation == "constant" and not fault.constant else fault
