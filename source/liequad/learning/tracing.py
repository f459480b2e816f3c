"""Replay a whole gradient step as a flat list of tensor operations.

With networks this small, most of an update's time goes to Python, `nn.Module` calls and autograd's bookkeeping.
Recording the operations once removes all three. It takes a fraction of a second and needs no compiler.
"""

import logging
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

type Tensors = dict[str, Tensor]

aten: Any = torch.ops.aten

_BINDINGS = {
    getattr(aten, name).default: getattr(torch, name)
    for name in "addcmul addmm cat exp minimum mm neg randn_like relu relu_ stack t tanh unsqueeze".split()  # noqa: SIM905
} | {
    aten.add.Tensor: torch.add,
    aten.sub.Tensor: torch.sub,
    aten.mul.Tensor: torch.mul,
    aten.div.Tensor: torch.div,
    aten.sum.dim_IntList: torch.sum,
    aten.unbind.int: torch.unbind,
    aten.where.self: torch.where,
    aten.view.default: "view",
    aten.expand.default: "expand",
}
"""Functions and methods with the same signatures as these operators, which cost 1 µs less to call."""


def _streamlined(record: fx.GraphModule) -> Callable[..., list[Tensor]]:
    """The same arithmetic, without the operations that only autograd and the profiler needed."""
    graph = fx.Graph()
    copies: dict[fx.Node, Any] = {}
    fixed: dict[Any, Tensor] = {}
    nodes: list[Any] = list(record.graph.nodes)
    for node in nodes:
        target, source = node.target, node.args[0] if node.args else None
        if node.op == "get_attr":
            fixed[node] = attrgetter(target)(record).detach()
        elif getattr(target, "is_view", False) and source in fixed and isinstance(node.meta.get("val"), Tensor):
            # A view of a parameter, such as its transpose, follows the parameter's updates.
            fixed[node] = target(fixed[source], *node.args[1:], **node.kwargs)
    for node in fixed:
        copies[node] = graph.placeholder(node.name)
    for node in nodes:
        if node in fixed or getattr(node.target, "namespace", None) == "profiler":
            continue
        if node.target in (aten.detach.default, aten.alias.default):
            copies[node] = copies[node.args[0]]
        elif node.target is aten.t.default and node.args[0].target is aten.t.default:
            copies[node] = copies[node.args[0].args[0]]
        else:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.eliminate_dead_code(lambda node: node.op != "call_function" or node.target is not aten.t.default)
    for node in graph.nodes:
        node.target = _BINDINGS.get(node.target, node.target)
        if node.op == "call_function" and isinstance(node.target, str):
            node.op = "call_method"
    return partial(fx.GraphModule({}, graph).forward, *fixed.values())


def _warn(cause: str, error: Exception) -> None:
    logging.getLogger(__name__).warning("Updates run more slowly, because %s: %s", cause, str(error).partition("\n")[0])


class Traced:
    """Call `step` once as it is, record its second call, and replay the record from then on.

    Forward passes, backward passes, random draws and optimiser steps are all replayed. Python is not: whatever changes
    between calls must be in the batch, whose shapes are fixed, or be a tensor that is changed in place. A step that
    branches on a tensor's value cannot be recorded, and keeps running as it is.
    """

    def __init__(self, step: Callable[[Tensors], Tensors], enabled: bool = True, onnx: bool = False) -> None:
        """With `onnx`, ONNX Runtime does the arithmetic of a replay on a CPU."""
        self._onnx = onnx
        self._step = step
        self._enabled = enabled
        self._names: list[str] | None = None
        self.replay: Callable[..., list[Tensor]] | None = None

    def __call__(self, batch: Tensors) -> Tensors:
        if self._names is None or not self._enabled:
            # Whatever a module or an optimiser sets up on the first call must not become part of the record.
            results = self._step(batch)
            self._names = list(results)
            return results
        if self.replay is None:
            return self._record(batch)
        with torch.inference_mode():
            return dict(zip(self._names, self.replay(*batch.values()), strict=True))

    def _record(self, batch: Tensors) -> Tensors:
        results: Tensors = {}

        def flat_step(*values: Tensor) -> tuple[Tensor, ...]:
            results.update(self._step(dict(zip(batch, values, strict=True))))
            return tuple(results.values())

        try:
            record = make_fx(flat_step)(*batch.values())
        except RuntimeError as error:
            self._enabled = False
            _warn("they cannot be traced", error)
            return self._step(batch)
        self.replay = _streamlined(record)
        if self._onnx and all(value.is_cpu for value in batch.values()):
            from liequad.learning.onnx_replay import in_onnx_runtime

            try:
                self.replay = _streamlined(in_onnx_runtime(record))
            except Exception as error:  # The exporter's and the runtime's errors share no narrower class.
                _warn("ONNX Runtime does not take them", error)
        return results
