"""Infers which axis of each buffer runs over the envs.

Sizes cannot tell: with four envs, a [4, 4] tensor may be per-env thrusts or the mixer matrix. But the env axis is only
ever used elementwise. Axes that operations align with each other form a class, and a class qualifies if no view takes
one of its axes apart. Any choice of qualifying classes gives a correct program.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from liequad.compiler.tape import Operation, Tape, View
from liequad.errors import CompileError

type _Axis = tuple[int, int]
"""A buffer, and the stride between envs that the axis implies."""


def find_candidate_axes(operation: Operation, num_envs: int) -> Iterator[tuple[View, dict[int, int]]]:
    """For each view, the env stride implied by each axis that could run over envs, by its index in the output's axes.

    An axis may be the env axis merged with those after it, as `reshape(-1, 3)` merges them.
    """
    for position, view in enumerate(operation.views):
        ndim = count_aligned_axes(operation, position)
        axes = zip(range(-ndim, 0), view.shape, view.strides, strict=False)
        yield view, {axis: stride * size // num_envs for axis, size, stride in axes if stride and size % num_envs == 0}


def count_aligned_axes(operation: Operation, position: int) -> int:
    """How many leading axes of the operation's view at `position` broadcast against the output."""
    is_table = operation.name == "lookup" and position == 0
    return len(operation.views[position].shape) - (len(operation.args) - 1 if is_table else 0)


class _Classes:
    """Union-find over axes."""

    def __init__(self) -> None:
        self._parents: dict[_Axis, _Axis] = {}

    def find_root(self, axis: _Axis) -> _Axis:
        while (parent := self._parents.setdefault(axis, axis)) != axis:
            self._parents[axis] = self._parents[parent]
            axis = parent
        return axis

    def merge(self, axes: list[_Axis]) -> None:
        for first, second in itertools.pairwise([axes[0], *axes]):
            self._parents[self.find_root(second)] = self.find_root(first)

    def list_classes(self) -> list[list[_Axis]]:
        """Largest first."""
        members = defaultdict(list)
        for axis in list(self._parents):
            members[self.find_root(axis)].append(axis)
        return sorted(members.values(), key=len, reverse=True)


def infer_env_strides(tape: Tape, num_envs: int) -> dict[int, int]:
    """The stride between envs, in elements, of each buffer that has an env axis. One env needs no such axis."""
    if num_envs == 1:
        return dict.fromkeys(tape.result_buffers, 1)
    classes = _Classes()
    uses: dict[int, dict[frozenset[int], str]] = defaultdict(dict)
    for operation in tape.operations:
        aligned: dict[int, list[_Axis]] = defaultdict(list)
        for view, strides in find_candidate_axes(operation, num_envs):
            uses[view.buffer].setdefault(frozenset(strides.values()), operation.origin)
            for axis, stride in strides.items():
                aligned[axis].append((view.buffer, stride))
        for axes in aligned.values():
            classes.merge(axes)

    def find_rejection_reason(axes: list[_Axis]) -> str | None:
        for buffer, stride in axes:
            for strides, origin in uses[buffer].items():
                if stride not in strides:
                    return f"{origin} combines or selects values across envs"
        buffers = {buffer for buffer, _ in axes}
        if len(buffers) < len(axes) or not buffers.isdisjoint(env_strides):
            return "a tensor has two env axes"
        return "it builds a tensor from one Python number per env" if buffers & tape.constants.keys() else None

    env_strides: dict[int, int] = {}
    rejection_reasons: dict[int, str] = {}
    for axes in classes.list_classes():
        if reason := find_rejection_reason(axes):
            rejection_reasons = dict.fromkeys((buffer for buffer, _ in axes), reason) | rejection_reasons
        else:
            env_strides.update(axes)
    if shared := sorted(tape.result_buffers - env_strides.keys()):
        raise CompileError(rejection_reasons.get(shared[0], "it writes a tensor that all envs share"))
    return env_strides
