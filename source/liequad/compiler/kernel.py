"""Binds a built program to torch tensors."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from liequad.compiler import simd_target
from liequad.compiler.library_cache import find_compiler
from liequad.compiler.lowering import lower_tape
from liequad.compiler.program import FAULT_CELL
from liequad.compiler.rows import Binding, Launcher, RowTable
from liequad.compiler.schedule import Statement, schedule_program
from liequad.compiler.tape import Tape, View


def build_launcher(
    statements: list[Statement], table: RowTable, binding: Binding, num_envs: int, device: torch.device
) -> Launcher:
    """Build for the fastest target that `device` and this machine allow."""
    if device.type == "cpu" and (compiler := find_compiler()):
        return simd_target.build_launcher(statements, table, binding, num_envs, compiler)
    from liequad.compiler import warp_target

    return warp_target.build_launcher(statements, table, binding, num_envs, device)


class Kernel:
    """Does what `tape` recorded, for inputs with the same shapes, strides and aliasing. Its outputs are new tensors."""

    def __init__(self, tape: Tape, num_envs: int, device: torch.device) -> None:
        statements = schedule_program(lower_tape(tape, num_envs))
        table = RowTable(statements)
        written = tape.result_buffers
        self._modified = [index for index, view in enumerate(tape.inputs) if view.buffer in written]
        # Pinned, so that a GPU can set it and the host can read it without synchronising.
        self._fault_flag = torch.zeros(1, dtype=torch.bool, device="cpu", pin_memory=device.type == "cuda")
        self._fault, self._fault_address = memoryview(self._fault_flag.numpy()), self._fault_flag.data_ptr()

        # A launch's tensors are its inputs, its samples, its new buffers and the fault flag, in this order.
        indices = {view.buffer: view.buffer for view in tape.inputs}
        indices |= {buffer: len(tape.inputs) + index for index, buffer in enumerate(tape.samplers)}
        views: list[View | None] = [*tape.inputs, *[None] * len(tape.samplers)]
        self._factories = list(tape.samplers.values())
        for view in tape.outputs:
            if view.buffer not in indices:
                indices[view.buffer] = len(views)
                views.append(layout := _choose_layout(view, table, num_envs))
                self._factories.append(_make_allocator(layout, device))
        self._outputs = [
            (views.index(view), None) if view in views else (indices[view.buffer], view) for view in tape.outputs
        ]
        indices[FAULT_CELL.buffer] = len(views)
        binding = Binding(
            np.array([indices[row.start.buffer] for row in table.rows]),
            np.array([row.start.offset * row.dtype.itemsize for row in table.rows]),
        )
        self._launch = build_launcher(statements, table, binding, num_envs, device) if table.rows else lambda _: None

    def run(self, inputs: Sequence[Tensor], input_addresses: list[int]) -> list[Tensor]:
        """`input_addresses` holds each input's `data_ptr`. On a GPU, a fault is raised by a later call."""
        created = [create() for create in self._factories]
        self._launch([*input_addresses, *map(Tensor.data_ptr, created), self._fault_address])
        torch.autograd.graph.increment_version([inputs[index] for index in self._modified])
        if self._fault[0]:
            self._fault[0] = False
            raise IndexError(
                "In the compiled step, an index is out of range or an integer is divided by zero. "
                "Run with env.compile=false to find the term."
            )
        tensors = [*inputs, *created]
        return [tensors[index] if view is None else _make_alias(tensors[index], view) for index, view in self._outputs]


def _choose_layout(view: View, table: RowTable, num_envs: int) -> View:
    """`view` if it spans all that the kernel writes to its buffer, and otherwise the flat buffer."""
    rows = [row for row in table.rows if row.start.buffer == view.buffer]
    size = max((row.start.offset + (num_envs - 1) * row.start.env_stride + row.width for row in rows), default=0)
    span = 1 + sum((length - 1) * stride for length, stride in zip(view.shape, view.strides, strict=True))
    return (
        view
        if view.offset == 0 and span == size == math.prod(view.shape)
        else View(view.buffer, 0, (size,), (1,), view.dtype)
    )


def _make_allocator(layout: View, device: torch.device) -> Callable[[], Tensor]:
    template = torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device=device)
    return functools.partial(torch.empty_like, template)


def _make_alias(base: Tensor, view: View) -> Tensor:
    return base.as_strided(view.shape, view.strides, int(base.storage_offset()) + view.offset)
