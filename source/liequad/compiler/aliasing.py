"""Finds the inputs that share memory."""

from collections.abc import Sequence

from torch import Tensor

type Aliasing = tuple[tuple[int, int, int], ...]
"""For each input in the buffer of an earlier one: its index, the first one's index, and its byte offset from that."""


def find_aliasing(inputs: Sequence[Tensor]) -> Aliasing:
    """Inputs whose storages overlap form one buffer. `from_numpy` and Warp give one memory several storages."""
    storages = [tensor.untyped_storage() for tensor in inputs]
    groups: list[list[int]] = []
    end = 0
    for start, size, index in sorted((storage.data_ptr(), storage.nbytes(), i) for i, storage in enumerate(storages)):
        if start >= end:
            groups.append([])
        groups[-1].append(index)
        end = max(end, start + size)
    pairs = sorted((index, min(group)) for group in groups for index in group if index != min(group))
    return tuple((index, first, inputs[index].data_ptr() - inputs[first].data_ptr()) for index, first in pairs)
