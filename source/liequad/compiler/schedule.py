"""Orders a program's live statements into loops, one branch and straight-line code."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from liequad.compiler.program import FAULT_CELL, Cell, Loop, Program, Store, Value, find_ancestors

MIN_BRANCH_SELECTS = 24
"""With fewer `select`s on a condition, a branch saves less time than the duplicated code costs."""


@dataclass
class LoopBlock:
    count: int
    updates: dict[Value, Value]
    """The live variables, and their values at the end of an iteration."""
    body: list[Value]


@dataclass
class Branch:
    """`general` is right for any value of `condition`. `specialized` is right where it is false."""

    condition: Value
    general: list[Statement]
    specialized: list[Statement]


type Statement = Value | Store | LoopBlock | Branch


def iterate_statements(statements: list[Statement]) -> Iterator[Value | Store]:
    """Every value and store, at any depth."""
    for statement in statements:
        if isinstance(statement, LoopBlock):
            yield from statement.body
        elif isinstance(statement, Branch):
            yield from iterate_statements([*statement.general, *statement.specialized])
        else:
            yield statement


def schedule_program(program: Program, allow_branch: bool = True) -> list[Statement]:
    """The statements that the stores depend on. Constants are left out, to be written as literals.

    A masked reset is most of a step's memory traffic and half of its observation code, and few envs need it. So the
    code after the most used mask is emitted twice: in full, and simplified for a mask that is false.
    """
    stores = program.stores + ([Store(FAULT_CELL, program.fault)] if program.fault else [])
    live = find_ancestors(store.value for store in stores)
    condition = _choose_condition(live) if allow_branch else None
    if condition is None:
        return _order_statements(live, stores, set(), live)
    specialized_stores = _specialize_stores(program, live, stores, condition)
    specialized = find_ancestors(store.value for store in specialized_stores)
    common_stores = set(stores) & set(specialized_stores)
    roots = [condition, *(store.value for store in common_stores)]
    roots += [value for value in live if value.operation == "loop_result"]
    roots += [value for value in live & specialized if value.operation != "load"]
    common = find_ancestors(roots)
    emitted: set[Value] = set()
    prefix = _order_statements(common, [store for store in stores if store in common_stores], emitted, live)
    arms = (
        _order_statements(values, [store for store in arm_stores if store not in common_stores], set(emitted), values)
        for values, arm_stores in ((live, stores), (specialized, specialized_stores))
    )
    return [*prefix, *([] if condition in emitted else [condition]), Branch(condition, *arms)]


def _choose_condition(live: set[Value]) -> Value | None:
    after_loops = max((value.index for value in live if value.operation == "loop_result"), default=-1)
    uses = Counter(value.operands[0] for value in live if value.operation == "select")
    candidates = [value for value in uses if value.index > after_loops and value.operation != "load"]
    best = max(candidates, key=lambda value: (uses[value], value.index), default=None)
    return best if best is not None and uses[best] >= MIN_BRANCH_SELECTS else None


def _specialize_stores(program: Program, live: set[Value], stores: list[Store], condition: Value) -> list[Store]:
    """The stores that still change something when `condition` is false."""
    replaced = {condition: program.emit_constant(False, torch.bool)}
    for value in sorted(live, key=lambda value: value.index):
        if any(operand in replaced for operand in value.operands):
            operands = tuple(replaced.get(operand, operand) for operand in value.operands)
            replaced[value] = program.emit(value.operation, value.dtype, operands, value.attribute)
    specialized = [Store(cell, replaced.get(value, value)) for cell, value in stores]
    return [store for store in specialized if not store.is_redundant]


def _order_statements(
    values: set[Value], stores: list[Store], emitted: set[Value], live: set[Value]
) -> list[Statement]:
    """`values` and `stores`, without those in `emitted`, which is updated. `live` holds all values needed from here on.

    Loads come as late and stores as early as they can, which shortens the time that a value occupies a register.
    """
    statements: list[Statement] = []
    loads: dict[Cell, Value] = {value.attribute: value for value in live if value.operation == "load"}
    stores_by_value: dict[Value, list[Store]] = defaultdict(list)
    loop_bodies: dict[Loop, list[Value]] = defaultdict(list)
    loop_of: dict[Value, Loop] = {}

    def append_loads(*candidates: Value | None) -> None:
        for value in candidates:
            if value is not None and value.operation == "load" and value not in emitted:
                emitted.add(value)
                statements.append(value)

    def append_store(store: Store) -> None:
        # The cell's previous value is loaded first, if anything still needs it.
        append_loads(store.value, loads.get(store.cell))
        statements.append(store)

    def append_loop(loop: Loop) -> None:
        members = loop_bodies.pop(loop)
        updates = {value: loop.updates[value] for value in members if value.operation == "loop_variable"}
        append_loads(*updates.values(), *(operand for value in members for operand in value.operands))
        statements.append(LoopBlock(loop.count, updates, [value for value in members if value not in updates]))
        emitted.update(members)

    pending = sorted(values - emitted, key=lambda value: value.index)
    computed = [value for value in pending if value.operation not in ("constant", "load")]
    for store in stores:
        stores_by_value[store.value].append(store)
    for value in computed:
        if value.operation == "loop_variable":
            loop_of[value] = value.attribute[0]
        elif value.operation == "loop_result":
            if value.attribute in loop_bodies:
                append_loop(value.attribute)
        elif loop := next((loop_of[operand] for operand in value.operands if operand in loop_of), None):
            loop_of[value] = loop
        if value in loop_of:
            loop_bodies[loop_of[value]].append(value)
            continue
        append_loads(*value.operands)
        statements.append(value)
        emitted.add(value)
        for store in stores_by_value.pop(value, []):
            append_store(store)
    for remaining in stores_by_value.values():
        for store in remaining:
            append_store(store)
    return statements


def split_uniform(statements: list[Statement]) -> list[Value]:
    """Remove and return the values that are the same for all envs, so that a target can compute them once."""
    uniform: dict[Value, None] = {}

    def remove_uniform(block: list) -> None:
        remaining = []
        for statement in block:
            if isinstance(statement, Branch):
                remove_uniform(statement.general)
                remove_uniform(statement.specialized)
            if isinstance(statement, Value) and is_uniform(statement):
                uniform[statement] = None
            else:
                remaining.append(statement)
        block[:] = remaining

    def is_uniform(value: Value) -> bool:
        if value.operation == "load":
            return value.attribute.env_stride == 0
        return bool(value.operands) and all(x in uniform or x.operation == "constant" for x in value.operands)

    remove_uniform(statements)
    return list(uniform)
