"""The recording of one call: primitive operations on views of numbered buffers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor


class View(NamedTuple):
    """A tensor without its data. `offset` and `strides` count elements of `buffer`."""

    buffer: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


@dataclass(frozen=True)
class Operation:
    """Writes `output`. `name` is an elementwise rule, `lookup`, `arange` or `mm`. Tensor arguments are `View`s."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: View
    operand_dtype: torch.dtype
    origin: str
    """The operator that the traced code called, for error messages."""

    @property
    def views(self) -> list[View]:
        """The tensor arguments, then the output."""
        return [*(arg for arg in self.args if isinstance(arg, View)), self.output]


@dataclass(frozen=True)
class Repetition:
    """`operations`, run `count` times."""

    count: int
    operations: list[Operation]


@dataclass
class Tape:
    """Buffers that are in none of `inputs`, `samplers` and `constants` hold intermediate results or outputs."""

    inputs: list[View]
    entries: list[Operation | Repetition] = field(default_factory=list)
    outputs: list[View] = field(default_factory=list)
    samplers: dict[int, Callable[[], Tensor]] = field(default_factory=dict)
    """For each buffer of random numbers, in the order of the call, the function that samples it."""
    constants: dict[int, Tensor] = field(default_factory=dict)
    """The flat contents of each buffer that the call neither received nor computed."""

    @property
    def operations(self) -> Iterator[Operation]:
        """Each operation once."""
        for entry in self.entries:
            yield from entry.operations if isinstance(entry, Repetition) else [entry]

    @property
    def source_buffers(self) -> set[int]:
        """The buffers that a kernel loads from."""
        return {view.buffer for view in self.inputs} | self.samplers.keys()

    @property
    def result_buffers(self) -> set[int]:
        """The buffers that a kernel stores to: modified inputs, and new outputs."""
        written = {operation.output.buffer for operation in self.operations}
        return written & {view.buffer for view in (*self.inputs, *self.outputs)}
