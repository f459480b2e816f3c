"""Traces a controller into an ONNX graph."""

import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter
from torch.fx.experimental.proxy_tensor import make_fx

from liequad.deploy.controller import Controller

OPSET = 17


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    """ONNX has no atan2, and the exporter's own is NaN at the origin and wrong at x = −0."""
    steep = y.abs() > x.abs()
    angle = (torch.where(steep, x, y) / torch.where(steep, y, torch.where(x == 0, 1.0, x))).atan()
    half_turn = torch.where(y < 0, -math.pi, math.pi)
    return torch.where(steep, half_turn / 2 - angle, torch.where(x < 0, angle + half_turn, angle))


_aten = torch.ops.aten
_REWRITES: dict[Any, Callable[..., Tensor]] = {
    _aten.atan2.default: _atan2,
    _aten.alias.default: lambda x: x,
    _aten.bitwise_and.Tensor: torch.logical_and,
    _aten.copy.default: lambda into, x: x.to(into.dtype).expand(into.shape),
    _aten.detach.default: lambda x: x,
    _aten.lift_fresh_copy.default: lambda x: x,
    _aten._to_copy.default: lambda x, dtype=None, **_: x.to(dtype or x.dtype),
    _aten._unsafe_view.default: torch.reshape,
}
"""Operations that the exporter lacks or gets wrong."""


class _Rewritten(torch.nn.Module):
    def __init__(self, plain: GraphModule) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        interpreter: Any = Interpreter(self.plain)
        interpreter.call_function = lambda target, args, kwargs: (_REWRITES.get(target) or target)(*args, **kwargs)
        return interpreter.run(*inputs)


@torch.no_grad()
def trace(controller: Controller) -> onnx.ModelProto:
    """The controller's operations, with its weights and the vehicle's numbers as constants."""
    inputs = controller.at_rest()
    examples, names = tuple(inputs.values()), list(controller(*inputs.values()))
    # First to plain operations, so that some can be rewritten.
    plain = make_fx(lambda *values: tuple(controller(*values).values()))(*examples)
    plain = make_fx(torch.func.functionalize(plain))(*examples)
    plain.graph.eliminate_dead_code()
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Rewritten(plain),
            examples,
            file,
            input_names=list(inputs),
            output_names=names,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())
