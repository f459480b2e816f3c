"""The Warp target: one env per CUDA thread, or per loop iteration on a CPU that has no C++ compiler."""

# Warp's annotations are its own type expressions.
# pyright: reportInvalidTypeForm=false

import functools
from typing import Any

import numpy as np
import torch
import warp as wp

from liequad.compiler.c_source import MEMORY_TYPES, CWriter
from liequad.compiler.program import FAULT_CELL, Cell, Store, Value
from liequad.compiler.rows import Binding, Launcher, RowTable
from liequad.compiler.schedule import Statement

BLOCK_SIZE = 64
"""Threads per block. Small blocks spread a few thousand envs over all multiprocessors."""


class _WarpWriter(CWriter):
    def __init__(self, table: RowTable) -> None:
        self._table = table

    def format_load(self, cell: Cell, dtype: torch.dtype, offset: str | None = None) -> str:
        row, column = self._table.positions[cell]
        return f"(({MEMORY_TYPES[dtype]}*)rows[{row}])[{column} + {offset or f'env * {cell.env_stride}'}]"

    def format_store(self, store: Store) -> str:
        target, value = self.format_load(store.cell, store.value.dtype), self.format_operand(store.value)
        return f"if ({value}) {target} = 1;" if store.cell == FAULT_CELL else f"{target} = {value};"

    def format_constant(self, value: Value) -> str:
        # Warp's headers define neither macro.
        return super().format_constant(value).replace("INFINITY", "infinity").replace("NAN", "(infinity * 0)")

    def format_expression(self, value: Value, operands: list[str]) -> str:
        if value.operation != "expm1":
            return super().format_expression(value, operands)
        # Warp's CPU runtime lacks expm1. This identity has no cancellation near zero.
        suffix = "f" * (value.dtype == torch.float32)
        return f"tanh{suffix}({operands[0]} / 2) * (exp{suffix}({operands[0]}) + 1)"


def define_kernel(statements: list[Statement], table: RowTable) -> Any:
    """A Warp kernel in a module of its own. Warp caches its builds by a hash of the source."""
    # By value, so that a launch needs no copy to the device.
    addresses_type = wp.types.vector(len(table.rows), wp.uint64)
    snippet = f"const float infinity = 1e30f * 1e30f;\n{_WarpWriter(table).format_body(statements)}"

    @wp.func_native(snippet)
    def step_env(rows: addresses_type, env: wp.int64): ...  # noqa: ANN202

    @wp.kernel(module="unique", enable_backward=False)
    def step(rows: addresses_type) -> None:
        step_env(rows, wp.int64(wp.tid()))  # pyright: ignore[reportArgumentType]

    return step


def build_launcher(
    statements: list[Statement], table: RowTable, binding: Binding, num_envs: int, device: torch.device
) -> Launcher:
    """On CUDA the kernel runs on torch's current stream."""
    kernel = define_kernel(statements, table)
    rows = kernel.adj.args[0].type()
    command: Any = wp.launch(kernel, num_envs, [rows], device=str(device), block_dim=BLOCK_SIZE, record_cmd=True)
    row_addresses = np.frombuffer(command.params[1], np.int64)
    convert_stream = functools.cache(wp.stream_from_torch)

    def launch(addresses: list[int]) -> None:
        np.add(np.take(addresses, binding.tensor_indices), binding.byte_offsets, out=row_addresses)
        command.launch(convert_stream(torch.cuda.current_stream(device)) if device.type == "cuda" else None)

    return launch
