"""Builds the kernel of a traced graph during its first call, and compares it with the eager result."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from liequad.compiler.kernel import Kernel
from liequad.compiler.recorder import Recorder
from liequad.errors import CompileError

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 1e-4

MISMATCH_FRACTION = 0.002
"""Of a tensor's elements. Rounding can move an env across a threshold, and then its whole result differs."""


def record_call(
    graph: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], num_envs: int, device: torch.device
) -> tuple[Recorder, Sequence[Tensor]]:
    """Run `graph` eagerly under a recorder, and restore the random state afterwards."""
    recorder = Recorder(inputs, num_envs, device)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        return recorder, recorder.run(graph)


def build_verified_kernel(
    graph: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], num_envs: int, device: torch.device
) -> tuple[Kernel | str, Sequence[Tensor]]:
    """Run `graph` once. Returns its kernel, or the reason why it has none, and the call's outputs."""
    recorder, expected_outputs = record_call(graph, inputs, num_envs, device)
    modified = recorder.modified_inputs
    expected = [tensor.clone() for tensor in (*modified, *expected_outputs)]
    recorder.restore_inputs()
    try:
        kernel = Kernel(recorder.get_tape(), num_envs, device)
        outputs = kernel.run(inputs, [tensor.data_ptr() for tensor in inputs])
        for actual, reference in zip((*modified, *outputs), expected, strict=True):
            _check_close(actual, reference)
    except Exception as error:  # Warp, ctypes and the file system raise exceptions that share no narrower base class.
        recorder.restore_inputs()
        return summarize_error(error), graph(*inputs)
    return kernel, outputs


def summarize_error(error: BaseException) -> str:
    """The first line of the message."""
    line = (str(error).strip().splitlines() or [""])[0].rstrip(".")
    return line if isinstance(error, CompileError) else f"{type(error).__name__}: {line}"


def _check_close(actual: Tensor, expected: Tensor) -> None:
    matches = actual == expected
    if actual.is_floating_point():
        matches = torch.isclose(actual, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
    mismatch_count = int((~matches).sum())
    if mismatch_count > MISMATCH_FRACTION * matches.numel():
        raise CompileError(
            f"its kernel differs from the eager step in {mismatch_count:,} of the {matches.numel():,} values "
            f"of a tensor of shape {tuple(actual.shape)}"
        )
