"""Hands the arithmetic of a recorded gradient step to ONNX Runtime, on a CPU.

Even in a replay, most of a small update goes to torch's dispatcher and allocator. ONNX Runtime plans its memory once,
and needs no compiler. Each unbroken run of arithmetic becomes one session. Random draws, optimiser steps and any
operation that is not listed here stay in torch, in their order.
"""

import io
import operator
import warnings
from collections.abc import Callable
from functools import reduce
from typing import Any

import onnxruntime
import torch
from torch import Tensor, fx

aten: Any = torch.ops.aten


def _silu_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return grad * torch.addcmul(gate, x * gate, 1 - gate)


def _slice_backward(grad: Tensor, sizes: list[int], dim: int, start: int, end: int | None, step: int) -> Tensor:
    rows, last = torch.eye(sizes[dim], dtype=grad.dtype)[start:end:step], len(sizes) - 1
    return (grad.transpose(dim % len(sizes), last) @ rows).transpose(dim % len(sizes), last)


def _sum(x: Tensor, dims: list[int] | None = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if x.dim() == 2 and dims == [0] and keepdim and x.is_floating_point() and dtype is None:
        return torch.ones(1, len(x), dtype=x.dtype) @ x
    return x.sum(dims, keepdim, dtype=dtype) if dims else x.sum(dtype=dtype)


def _power(x: Tensor, exponent: Any) -> Tensor:
    whole = isinstance(exponent, int | float) and exponent in (1, 2, 3)
    return reduce(operator.mul, [x] * int(exponent)) if whole else x**exponent


def _mean_or_sum(values: Tensor, reduction: int) -> Tensor:
    return (values, values.mean(), values.sum())[reduction]


_REWRITES: dict[Any, Callable[..., Tensor]] = {
    aten._to_copy: lambda x, dtype=None, **_: x.to(dtype or x.dtype),
    aten._unsafe_view: torch.reshape,
    aten.sum: _sum,
    aten.mm: torch.matmul,
    aten.pow: _power,
    aten.silu: lambda x: x * x.sigmoid(),
    aten.silu_backward: _silu_backward,
    aten.tanh_backward: lambda grad, y: grad * (1 - y * y),
    # A step made of products, since ONNX Runtime's comparisons and `Where` are not vectorised.
    aten.threshold_backward: lambda grad, y, at: grad * ((y - at if at else y) * 1e30).clamp(0.0, 1.0),
    aten.hardtanh_backward: lambda grad, x, low, high: grad * ((x > low) & (x < high)),
    aten.softplus_backward: lambda grad, x, beta, _: grad * (beta * x).sigmoid(),
    aten.slice_backward: _slice_backward,
    aten.select_backward: lambda grad, sizes, dim, at: _slice_backward(
        grad.unsqueeze(dim), sizes, dim, at, at + 1 or None, 1
    ),
    aten.mse_loss: lambda x, y, reduction=1: _mean_or_sum((x - y) * (x - y), reduction),
    aten.mse_loss_backward: lambda grad, x, y, reduction: (x - y) * (grad * (2 / x.numel() if reduction == 1 else 2)),
}
"""Operations that the exporter lacks, or that are slow as it writes them."""

_EXPORTED = """
    acos add addcmul addmm cat clamp clone cos div eq exp expand ge gt hardtanh le linalg_cross
    linalg_vector_norm log logical_and lt masked_fill mean minimum mul neg ones_like permute reciprocal relu
    roll rsqrt rsub scalar_tensor select slice softplus split split_with_sizes sqrt squeeze stack sub t tanh transpose
    unbind unsqueeze view where zeros zeros_like
"""
_ARITHMETIC = {getattr(aten, name) for name in _EXPORTED.split()} | set(_REWRITES)
_OUT_OF_PLACE = {
    aten.relu_.default: aten.relu.default,
    aten.masked_fill_.Scalar: aten.masked_fill.Scalar,
    aten.logical_and_.default: aten.logical_and.default,
}

_sessions: dict[str, onnxruntime.InferenceSession] = {}
"""By the code and shapes of their graphs. Weights are inputs, so the runs of a study share them."""


def _writes(node: Any) -> list[fx.Node]:
    """The arguments that `node` changes in place."""
    found: list[fx.Node] = []
    for place, argument in enumerate(node.target._schema.arguments if hasattr(node.target, "_schema") else ()):
        if argument.alias_info and argument.alias_info.is_write:
            given = node.args[place] if place < len(node.args) else node.kwargs.get(argument.name)
            fx.map_arg(given, found.append)  # pyright: ignore[reportArgumentType]
    return found


def _is_arithmetic(node: Any) -> bool:
    operation = getattr(node.target, "overloadpacket", None)
    if operation in (aten.slice_backward, aten.select_backward):
        # Their rewrites cost the square of the axis.
        return node.args[1][node.args[2]] <= 256
    return operation in _ARITHMETIC


def _shared(node: Any) -> list[fx.Node]:
    """`node` and what it is a view of, unless that is a fresh result which nothing else reads."""
    chain = [node]
    while chain[-1].target is operator.getitem or getattr(chain[-1].target, "is_view", False):
        chain.append(chain[-1].args[0])
    return [] if _is_arithmetic(chain[-1]) and all(len(each.users) == 1 for each in chain) else chain


def _untangle(graph: fx.Graph) -> set[fx.Node]:
    """Drop needless ties to tensors' memory, and give the nodes whose memory must stay torch's."""
    for node in list[Any](graph.nodes):
        if node.target in (aten.detach.default, aten.alias.default):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
        elif node.target is aten.randn_like.default:
            node.target, node.args = aten.randn.default, (list(node.meta["val"].shape),)
            node.kwargs = {"dtype": node.meta["val"].dtype}
        elif node.target in _OUT_OF_PLACE and not _shared(node.args[0]):
            node.target = _OUT_OF_PLACE[node.target]
    return {each for node in graph.nodes for written in _writes(node) for each in _shared(written)}


def _session(nodes: list[fx.Node], inputs: dict[fx.Node, Tensor], outputs: list[fx.Node]) -> Any:
    graph = fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in inputs}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in outputs))
    key = str(graph) + str([(each.shape, each.dtype) for each in inputs.values()])
    if key not in _sessions:
        for node in graph.nodes:
            node.target = _REWRITES.get(getattr(node.target, "overloadpacket", None), node.target)
        file: Any = io.BytesIO()
        names = {"input_names": [node.name for node in inputs], "output_names": [node.name for node in outputs]}
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(fx.GraphModule({}, graph), tuple(inputs.values()), file, dynamo=False, **names)  # pyright: ignore[reportArgumentType]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        _sessions[key] = onnxruntime.InferenceSession(file.getvalue(), options, providers=["CPUExecutionProvider"])
    return _sessions[key]


def _buffer(node: fx.Node) -> Tensor:
    return torch.zeros(node.meta["val"].shape, dtype=node.meta["val"].dtype)


def _fuse(record: fx.GraphModule, nodes: list[fx.Node], before: fx.Node) -> None:
    """Put one call of a session in place of `nodes`. It reads weights where they lie, and copies its other inputs."""
    inside = set(nodes)
    outputs = [node for node in nodes if not inside.issuperset(node.users)]
    sources = dict.fromkeys(each for node in nodes for each in node.all_input_nodes if each not in inside)
    held = {node: operator.attrgetter(str(node.target))(record).detach() for node in sources if node.op == "get_attr"}
    copied = [node for node in sources if node not in held or not held[node].is_contiguous()]
    inputs = {node: _buffer(node) if node in copied else held[node] for node in sources}
    if outputs:
        session, results = _session(nodes, inputs, outputs), [_buffer(node) for node in outputs]
        binding, needed = session.io_binding(), {each.name for each in session.get_inputs()}
        for node, tensor in [*inputs.items(), *zip(outputs, results, strict=True)]:
            if node in inside or node.name in needed:
                bind = binding.bind_output if node in inside else binding.bind_input
                bind(node.name, "cpu", 0, tensor.numpy().dtype, list(tensor.shape), tensor.data_ptr())
        buffers = [inputs[node] for node in copied]

        def run(*values: Tensor) -> list[Tensor]:
            for buffer, value in zip(buffers, values, strict=True):
                buffer.copy_(value)
            session.run_with_iobinding(binding)
            return results

        with record.graph.inserting_before(before):
            call = record.graph.call_function(run, tuple(copied))
            for place, node in enumerate(outputs):
                result = record.graph.call_function(operator.getitem, (call, place))
                result.meta["val"] = node.meta["val"]
                node.replace_all_uses_with(result, lambda user: user not in inside)
    for node in reversed(nodes):
        record.graph.erase_node(node)


def in_onnx_runtime(record: fx.GraphModule) -> fx.GraphModule:
    """`record`, changed in place so that sessions do its arithmetic."""
    written = _untangle(record.graph)
    pending: dict[fx.Node, None] = {}
    for node in list[Any](record.graph.nodes):
        waits = any(each in pending for each in node.all_input_nodes)
        if (_is_arithmetic(node) and node not in written) or (waits and node.target is operator.getitem):
            pending[node] = None
        elif waits or _writes(node):
            _fuse(record, list(pending), node)
            pending = {}
    # The next call overwrites a session's results.
    output: Any = record.graph.output_node()
    with record.graph.inserting_before(output):
        output.args = fx.map_arg(output.args, lambda each: record.graph.call_function(torch.clone, (each,)))
    return record
