"""ATen's other operators, written with views, elementwise operators and `Lookup`.

An operator that works along an axis takes that axis apart with views. So the recording shows which axes are only ever
used elementwise, and `env_axes` needs no rule per operator.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from liequad.errors import CompileError

MAX_AXIS_SIZE = 1024
"""Of an axis that an operator takes apart."""

type Dims = int | Sequence[int] | None


class Lookup(NamedTuple):
    """result[...] = table[..., i₁[...], …, iₖ[...]] for k `indices`. The leading axes broadcast."""

    table: Tensor
    indices: list[Tensor]
    allows_negative: bool


def _unbind(x: Tensor, dim: int) -> tuple[Tensor, ...]:
    if not 0 < x.shape[dim] <= MAX_AXIS_SIZE:
        raise CompileError(f"it combines values across envs, or along an axis of size {x.shape[dim]:,}")
    return x.unbind(dim)


def _normalize_dims(x: Tensor, dims: Dims) -> list[int]:
    """In descending order. No `dims` means all."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return sorted({dim % x.ndim for dim in listed}, reverse=True) if x.ndim else []


def _reduce(combine: Callable[..., Tensor], x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    for dim in _normalize_dims(x, dims):
        x = functools.reduce(combine, _unbind(x, dim))
        x = x.unsqueeze(dim) if keepdim else x
    return x


def _promote_dtype(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64))


def _sum(x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: torch.dtype | None = None) -> Tensor:
    return _reduce(operator.add, _promote_dtype(x, dtype), dims, keepdim)


def _accumulate(combine: Callable[..., Tensor], x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _stack(list(itertools.accumulate(_unbind(_promote_dtype(x, dtype), dim), combine)), dim)


def _count_elements(x: Tensor, dims: Dims) -> int:
    return math.prod(x.shape[dim] for dim in _normalize_dims(x, dims))


def _mean(x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: torch.dtype | None = None) -> Tensor:
    return _sum(x, dims, keepdim, dtype) / _count_elements(x, dims)


def _variance(x: Tensor, dims: Dims = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
    squares = (x - _mean(x, dims, keepdim=True)).square()
    return _sum(squares, dims, keepdim) / max(0, _count_elements(x, dims) - (1 if correction is None else correction))


def _vector_norm(x: Tensor, order: float = 2, dims: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    x = _promote_dtype(x, dtype)
    if math.isinf(order):
        return _reduce(torch.maximum if order > 0 else torch.minimum, x.abs(), dims, keepdim)
    if order == 0:
        return _sum(x != 0, dims, keepdim)
    return _sum((x if order == 2 else x.abs()) ** order, dims, keepdim) ** (1 / order)


def _find_extremum(is_better: Callable[..., Tensor], x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The first extremum along `dim` and its index. NaN wins, as in torch."""
    x, dim = (x.flatten(), 0) if dim is None else (x, dim)
    best, *others = _unbind(x, dim)
    best_index = torch.zeros_like(best, dtype=torch.int64)
    for index, candidate in enumerate(others, start=1):
        replace = (is_better(candidate, best) | (candidate != candidate)) & (best == best)
        best, best_index = torch.where(replace, candidate, best), torch.where(replace, index, best_index)
    return (best.unsqueeze(dim), best_index.unsqueeze(dim)) if keepdim else (best, best_index)


def _make_extremum(is_better: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda x, *args: _find_extremum(is_better, x, *args) if args else _find_extremum(is_better, x)[0]


def _concatenate(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    parts = [part for part in parts if part.shape != (0,)]
    sizes, shape = [part.shape[dim] for part in parts], list(parts[0].shape)
    shape[dim] = sum(sizes)
    result = parts[0].new_empty(shape, dtype=functools.reduce(torch.promote_types, (part.dtype for part in parts)))
    for target, part in zip(result.split(sizes, dim), parts, strict=True):
        target.copy_(part)
    return result


def _stack(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    return _concatenate([part.unsqueeze(dim) for part in parts], dim)


def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims:
        x = _stack(_unbind(x, dim)[::-1], dim)
    return x


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return _roll(x.flatten(), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = _concatenate(x.tensor_split([-shift % x.shape[dim]], dim)[::-1], dim)
    return x


def _repeat(x: Tensor, counts: Sequence[int]) -> Tensor:
    x = x[(None,) * (len(counts) - x.ndim)]
    for dim, count in enumerate(counts):
        if x.shape[dim] == 1:
            x = x.expand(*x.shape[:dim], count, *x.shape[dim + 1 :])
        elif count > 1:
            x = _concatenate([x] * count, dim)
    return x


def _pad(x: Tensor, widths: Sequence[int], value: float = 0) -> Tensor:
    for dim, (before, after) in zip(range(x.ndim - 1, -1, -1), itertools.batched(widths, 2), strict=False):
        x = x.narrow(dim, max(0, -before), x.shape[dim] + min(0, before) + min(0, after))
        borders = [x.new_full((*x.shape[:dim], max(0, size), *x.shape[dim + 1 :]), value) for size in (before, after)]
        x = _concatenate([borders[0], x, borders[1]], dim)
    return x


def _cross(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    u, v = a.unbind(dim), b.unbind(dim)
    return _stack([u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)], dim)


def _multiply_matrices(a: Tensor, b: Tensor) -> Tensor:
    pairs = zip(_unbind(a, -1), _unbind(b, -2), strict=True)
    return functools.reduce(operator.add, (column[..., None] * row[..., None, :] for column, row in pairs))


def _make_accumulating(multiply: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, a, b, beta=1, alpha=1: alpha * multiply(a, b) + beta * x if beta else alpha * multiply(a, b)


def _shift_by_maximum(x: Tensor, dim: int) -> Tensor:
    return x - _reduce(torch.maximum, x, dim, keepdim=True)


def _softmax(x: Tensor, dim: int, _half_to_float: bool) -> Tensor:
    weights = _shift_by_maximum(x, dim).exp()
    return weights / _sum(weights, dim, keepdim=True)


def _index(x: Tensor, indices: Sequence[Tensor | None], allows_negative: bool = True) -> Lookup:
    indexed = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype == torch.bool for index in indexed.values()):
        raise CompileError("indexing with a boolean mask gives a shape that depends on the data")
    dims = list(indexed)
    # Adjacent indices leave their axes where the first one was. Others move them to the front.
    leading_count = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    trailing_count = x.ndim - len(dims) - leading_count
    new_axes = (None,) * max(index.ndim for index in indexed.values())
    table = x.movedim(dims, list(range(-len(dims), 0)))[(slice(None),) * leading_count + new_axes]
    return Lookup(table, [index[(..., *[None] * trailing_count)] for index in indexed.values()], allows_negative)


def _index_own_rows(x: Tensor, indices: Sequence[Tensor]) -> Lookup:
    """x[arange(len(x)), *indices], for `indices` of at most one axis. The first axis stays elementwise."""
    table = x.movedim(list(range(1, len(indices) + 1)), list(range(-len(indices), 0)))
    return Lookup(table, [index.view(-1, *[1] * (x.ndim - len(indices) - 1)) for index in indices], True)


def _gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Lookup:
    for axis, size in enumerate(index.shape):
        x = x if axis == dim % x.ndim else x.narrow(axis, 0, size)
    return Lookup(x.unsqueeze(-1).transpose(dim % x.ndim, -1), [index], False)


def _assign_along(x: Tensor, dim: int, index: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    """`x` with `values` written at `index` along `dim`, in order. Both have the axes of `x`."""
    positions = torch.arange(x.shape[dim], device=x.device).view(-1, *[1] * (x.ndim - dim % x.ndim - 1))
    for position, value in zip(_unbind(index, dim), _unbind(values, dim), strict=True):
        value = value.unsqueeze(dim)
        x = torch.where(positions == position.unsqueeze(dim), x + value if accumulate else value, x)
    return x


def _wrap_index(index: Tensor, size: int) -> Tensor:
    """`index` in [0, `size`), through a lookup, which reports one that is out of range."""
    return torch.arange(size, device=index.device)[index[..., None]][..., 0]


def _scatter(x: Tensor, dim: int, index: Tensor, source: Tensor | float, reduce: str | None = None) -> Tensor:
    values = source if isinstance(source, Tensor) else x.new_full((), source).expand(index.shape)
    other_sizes = [[size for axis, size in enumerate(t.shape) if axis != dim % x.ndim] for t in (x, index)]
    if reduce == "multiply" or values.shape != index.shape or other_sizes[0] != other_sizes[1]:
        raise CompileError("it is supported where the index and the source span all other axes")
    checked = _wrap_index(torch.where(index < 0, x.shape[dim], index), x.shape[dim])
    return _assign_along(x, dim, checked, values, accumulate=reduce == "add")


def _index_put(x: Tensor, indices: Sequence[Tensor | None], value: Tensor, accumulate: bool = False) -> Tensor:
    *skipped, index = indices
    dim = len(skipped)
    if index is not None and all(other is None for other in skipped):
        if index.dtype == torch.bool and value.ndim <= x.ndim - dim - index.ndim:
            mask = index[(..., *[None] * (x.ndim - dim - index.ndim))]
            return torch.where(mask, x + value if accumulate else value, x)
        if index.dtype != torch.bool and index.ndim == 1 and dim > 0:
            shape = *x.shape[:dim], len(index), *x.shape[dim + 1 :]
            index = _wrap_index(index, x.shape[dim]).view(*[1] * dim, -1, *[1] * (x.ndim - dim - 1))
            return _assign_along(x, dim, index, value.expand(shape), accumulate)
    raise CompileError("this assignment by index is not supported. Use torch.where")


def _index_put_own_rows(x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False) -> Tensor:
    """x[arange(len(x)), index] = value."""
    (index,) = indices
    index = _wrap_index(index, x.shape[1]).view(-1, *[1] * (x.ndim - 1))
    return _assign_along(x, 1, index, value.expand(len(x), *x.shape[2:])[:, None], accumulate)


OWN_ROW_DECOMPOSITIONS: dict[str, Callable[..., Any]] = {"index": _index_own_rows, "index_put": _index_put_own_rows}
"""For a first index that is `arange(len(x))`. They take the remaining indices."""

DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "_log_softmax": lambda x, dim, _: (y := _shift_by_maximum(x, dim)) - _sum(y.exp(), dim, keepdim=True).log(),
    "_softmax": _softmax,
    "addmm": _make_accumulating(torch.mm),
    "addmv": _make_accumulating(torch.mv),
    "all": lambda x, *args: _reduce(operator.and_, x.bool(), *args),
    "amax": functools.partial(_reduce, torch.maximum),
    "amin": functools.partial(_reduce, torch.minimum),
    "any": lambda x, *args: _reduce(operator.or_, x.bool(), *args),
    "argmax": lambda *args: _find_extremum(operator.gt, *args)[1],
    "argmin": lambda *args: _find_extremum(operator.lt, *args)[1],
    "baddbmm": _make_accumulating(torch.bmm),
    "bmm": lambda a, b: torch.mm(a[0], b[0])[None] if len(a) == 1 else _multiply_matrices(a, b),
    "cat": _concatenate,
    "constant_pad_nd": _pad,
    "cumprod": functools.partial(_accumulate, operator.mul),
    "cumsum": functools.partial(_accumulate, operator.add),
    "dot": lambda a, b: _sum(a * b),
    "flip": _flip,
    "gather": _gather,
    "index": _index,
    "index_put": _index_put,
    "index_select": lambda x, dim, index: _index(x, [None] * (dim % x.ndim) + [index.view(-1)], allows_negative=False),
    "isinf": lambda x: x.abs() == math.inf,
    "isnan": lambda x: x != x,
    "linalg_cross": _cross,
    "linalg_vector_norm": _vector_norm,
    "max": _make_extremum(operator.gt),
    "mean": _mean,
    "min": _make_extremum(operator.lt),
    "mm": _multiply_matrices,
    "mv": lambda a, b: torch.mm(a, b[:, None])[:, 0],
    "prod": lambda x, *args, dtype=None: _reduce(operator.mul, _promote_dtype(x, dtype), *args),
    "repeat": _repeat,
    "roll": _roll,
    "scatter": _scatter,
    "scatter_add": functools.partial(_scatter, reduce="add"),
    "stack": _stack,
    "std": lambda *args, **kwargs: _variance(*args, **kwargs).sqrt(),
    "sum": _sum,
    "var": _variance,
}
"""By operator name, without the trailing underscore of an in-place variant."""
