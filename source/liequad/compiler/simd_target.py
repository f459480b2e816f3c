"""The CPU target: the program in vectors across envs, built by the system's C++ compiler."""

import struct
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from liequad.compiler.c_source import MEMORY_TYPES, SCALAR_TYPES, CWriter, format_number
from liequad.compiler.library_cache import build_library
from liequad.compiler.program import FAULT_CELL, Cell, Store, Value
from liequad.compiler.rows import Binding, Launcher, RowTable
from liequad.compiler.schedule import Branch, Statement, split_uniform

MIN_ENVS_PER_THREAD = 1024
"""With fewer, waking a thread costs more than it saves."""

_TEMPLATE = """\
{runtime}
namespace simd {{
static void step(char* const* rows, long long begin, long long end, long long first_env, long long last_env) {{
{uniform}
    for (long long env = begin; env < end; env += LANES) {{
{body}
    }}
}}
}}

extern "C" void run(char* const* tensors, const long long (*binding)[2], int env_count, int thread_count) {{
    static const simd::Row layout[] = {{{layout}}};
    char* rows[{row_count}];
    for (int index = 0; index < {row_count}; ++index) rows[index] = tensors[binding[index][0]] + binding[index][1];
    simd::run<{row_count}>(simd::step, layout, rows, env_count, thread_count);
}}
"""


class _BlockMember(NamedTuple):
    """A load that is one column of a block of four. The block is read where its first member, `leader`, is."""

    leader: Value
    column: int


def _group_into_blocks(table: RowTable, statements: Sequence[Statement]) -> dict[Value, _BlockMember]:
    """The strided loads and gathers among `statements` that lie beside another one in read-only memory."""
    groups: dict[Any, list[Value]] = defaultdict(list)
    for value in statements:
        if isinstance(value, Value) and isinstance(value.attribute, Cell) and value.dtype == torch.float32:
            row, _ = table.positions[value.attribute]
            if (value.operands or value.attribute.env_stride > 1) and not table.rows[row].is_written:
                groups[row, value.operands].append(value)
    members = {}
    for values in groups.values():
        columns = {value: table.positions[value.attribute][1] for value in values}
        # A block ends at a column that is read and starts within the row, so it never leaves the buffer.
        while columns and (start := max(columns.values()) - 3) >= 0:
            block = {value: columns.pop(value) - start for value in list(columns) if columns[value] >= start}
            if len(block) > 1:
                members |= {value: _BlockMember(next(iter(block)), column) for value, column in block.items()}
    return members


def _find_staged_rows(table: RowTable, statements: list[Statement]) -> list[int]:
    """The float32 rows that every env overwrites in full, such as observations. They are written in blocks."""
    branches = [statement for statement in statements if isinstance(statement, Branch)]
    always_run = [*statements, *(statement for branch in branches for statement in branch.specialized)]
    counts = Counter(table.positions[store.cell][0] for store in always_run if isinstance(store, Store))
    return [
        index for index, row in enumerate(table.rows) if row.dtype == torch.float32 and 4 <= row.width == counts[index]
    ]


class _SimdWriter(CWriter):
    """The same statements on the vector types of `simd.h`."""

    types = {torch.bool: "mask", torch.int32: "i32", torch.int64: "i64", torch.float32: "f32", torch.float64: "f64"}

    def __init__(self, table: RowTable, statements: list[Statement]) -> None:
        self._table = table
        self._staged_rows = _find_staged_rows(table, statements)
        self._blocks: dict[Value, _BlockMember] = {}

    def format_loop_body(self, statements: list[Statement]) -> str:
        """The code for one vector of envs."""
        declarations, stores = [], []
        for index in self._staged_rows:
            row = self._table.rows[index]
            address = self._format_address(row.start, row.dtype)
            declarations.append(f"f32 columns{index}[{row.width}];")
            stores.append(f"store_columns<{row.start.env_stride}, {row.width}>({address}, columns{index});")
        return textwrap.indent("\n".join([*declarations, self.format_body(statements, depth=0), *stores]), " " * 8)

    def format_body(self, statements: Sequence[Statement], depth: int = 1) -> str:
        outer_blocks, self._blocks = self._blocks, _group_into_blocks(self._table, statements)
        body = super().format_body(statements, depth)
        self._blocks = outer_blocks
        return body

    def format_definition(self, value: Value) -> str:
        if (member := self._blocks.get(value)) is None:
            return super().format_definition(value)
        definition = f"const f32 t{value.index} = block{member.leader.index}.column[{member.column}];"
        if member.leader is not value:
            return definition
        address = f"{self._format_address(value.attribute, value.dtype)} - {member.column}"
        block = f"load_block<{value.attribute.env_stride}>({address})"
        if value.operands:
            block = f"gather_block({address}, {self.format_operand(value.operands[0])})"
        return f"const Block block{value.index} = {block}; {definition}"

    def _format_address(self, cell: Cell, dtype: torch.dtype) -> str:
        row, column = self._table.positions[cell]
        return f"({MEMORY_TYPES[dtype]}*)rows[{row}] + {column}" + f" + env * {cell.env_stride}" * bool(cell.env_stride)

    def format_load(self, cell: Cell, dtype: torch.dtype, offset: str | None = None) -> str:
        address = self._format_address(cell, dtype)
        vector = f"gather({address}, {offset})" if offset else f"load<{cell.env_stride}>({address})"
        return f"to_mask({vector})" if dtype == torch.bool else vector

    def format_store(self, store: Store) -> str:
        cell, value = store
        address, vector = self._format_address(cell, value.dtype), self.format_operand(value)
        if cell == FAULT_CELL:
            return f"if (any({vector})) *({address}) = 1;"
        row, column = self._table.positions[cell]
        if row in self._staged_rows:
            return f"columns{row}[{column}] = {vector};"
        return f"store<{cell.env_stride}>({address}, {f'to_bytes({vector})' if value.dtype == torch.bool else vector});"

    def format_any(self, condition: str) -> str:
        return f"any({condition})"

    def format_constant(self, value: Value) -> str:
        number = str(-int(value.constant)) if value.dtype == torch.bool else format_number(value.constant)
        return f"splat<{SCALAR_TYPES[value.dtype]}>({number})"

    def format_expression(self, value: Value, operands: list[str]) -> str:
        match value.operation:
            case "env_index":
                return "index_envs(first_env + env, last_env)"
            case "cast":
                return (
                    f"convert<{self.types[value.dtype]}>({'-' * (value.operands[0].dtype == torch.bool)}{operands[0]})"
                )
            case "invert":
                return f"~{operands[0]}"
            case "lt" | "le" | "eq" | "ne" | "select" if value.operands[-1].dtype.itemsize == 8:
                return f"{value.operation}({', '.join(operands)})"
            case "select":
                return "{} < 0 ? {} : {}".format(*operands)
            case _:
                return super().format_expression(value, operands)


def generate_source(statements: list[Statement], table: RowTable) -> str:
    """A C++ file that exports `run`."""
    writer, uniform = _SimdWriter(table, statements), split_uniform(statements)
    layout = []
    for row in table.rows:
        # A shared row's width may depend on the env count, and the driver does not need it.
        size = row.dtype.itemsize if row.start.env_stride else 0
        layout.append(f"{{{row.start.env_stride * size}, {row.width * size}, {int(row.is_written)}}}")
    return _TEMPLATE.format(
        runtime=Path(__file__).with_name("simd.h").read_text(encoding="utf-8"),
        uniform=writer.format_body(uniform),
        body=writer.format_loop_body(statements),
        layout=", ".join(layout),
        row_count=len(layout),
    )


def build_launcher(
    statements: list[Statement], table: RowTable, binding: Binding, num_envs: int, compiler: str
) -> Launcher:
    """The kernel uses as many threads as torch does, where there are enough envs."""
    run = build_library(generate_source(statements, table), compiler).run
    run.restype = None
    # As bytes, which ctypes passes with the least overhead.
    packed_binding = np.stack(binding, axis=1).astype(np.int64).tobytes()
    max_threads = num_envs // MIN_ENVS_PER_THREAD

    def launch(addresses: list[int]) -> None:
        thread_count = min(max_threads, torch.get_num_threads()) if max_threads > 1 else 1
        run(struct.pack(f"{len(addresses)}P", *addresses), packed_binding, num_envs, thread_count)

    return launch
