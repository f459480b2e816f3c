"""The addresses that a kernel receives. They are its only arguments, so its source is the same for any env count."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from liequad.compiler.program import Cell, Store
from liequad.compiler.schedule import Statement, iterate_statements


@dataclass
class Row:
    """`width` adjacent elements per env, from `start`. A buffer that all envs share is one row, from offset 0."""

    start: Cell
    dtype: torch.dtype
    width: int = 1
    is_written: bool = False


class RowTable:
    """Groups the cells that `statements` access into rows."""

    def __init__(self, statements: list[Statement]) -> None:
        dtypes: dict[Cell, torch.dtype] = {}
        written = set()
        for statement in iterate_statements(statements):
            if isinstance(statement, Store):
                dtypes[statement.cell] = statement.value.dtype
                written.add(statement.cell)
            elif isinstance(statement.attribute, Cell):
                dtypes[statement.attribute] = statement.dtype
        self.rows: list[Row] = []
        self.positions: dict[Cell, tuple[int, int]] = {}
        """Each cell's row index, and its column in that row."""
        for cell in sorted(dtypes):
            start = self.rows[-1].start if self.rows else None
            if start is None or start.buffer != cell.buffer or 0 < cell.env_stride <= cell.offset - start.offset:
                self.rows.append(Row(cell if cell.env_stride else cell._replace(offset=0), dtypes[cell]))
            row = self.rows[-1]
            row.width, row.is_written = cell.offset - row.start.offset + 1, row.is_written or cell in written
            self.positions[cell] = len(self.rows) - 1, row.width - 1


class Binding(NamedTuple):
    """Where each row starts: `byte_offsets` into the tensor of a launch that has the index in `tensor_indices`."""

    tensor_indices: np.ndarray
    byte_offsets: np.ndarray


type Launcher = Callable[[list[int]], None]
"""Runs a built kernel for all envs, given the address of each tensor."""
