"""The `torch.compile` backend. Dynamo traces the Python code, and its guards keep the trace valid."""

import gc
import inspect
import logging
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo.eval_frame import _debug_get_cache_entry_list
from torch._dynamo.exc import BackendCompilerFailed, TorchDynamoException

from liequad.compiler.aliasing import Aliasing, find_aliasing
from liequad.compiler.kernel import Kernel
from liequad.compiler.loops import extract_loops
from liequad.compiler.lowering import lower_tape
from liequad.compiler.verification import build_verified_kernel, record_call, summarize_error
from liequad.errors import CompileError

MAX_COMPILATIONS = 3
"""Per function. More means that it reads a Python value that keeps changing."""

_DYNAMO_SETTINGS = dict.fromkeys(
    ["use_lamba_guard_for_object_aliasing", "record_runtime_overhead", "run_gc_after_compile"], False
)
"""Dynamo checks aliasing in C++, leaves no marks for the profiler, and does not collect garbage after a trace."""

_LIBRARY_GLOBALS = ("G['__builtins", *(f"G['__import_{name}_dot_" for name in ("liequad", "torch", "isaaclab")))
_PROCESS_GUARDS = "AUTOGRAD_SAVED_TENSORS_HOOKS", "GLOBAL_STATE", "TORCH_FUNCTION_STATE", "DEFAULT_DEVICE"
"""Settings such as torch's thread count, on which a kernel does not depend."""


class _ProbeFinishedError(Exception):
    """Ends a probe before Dynamo applies the traced function's Python side effects."""


def _is_guard_needed(guard: Any) -> bool:
    """Guards are checked at each call. Those on the functions, classes and modules of the libraries are left out."""
    is_code = guard.has_value and (callable(guard.value) or isinstance(guard.value, types.ModuleType))
    return guard.guard_type not in _PROCESS_GUARDS and not (is_code and guard.name.startswith(_LIBRARY_GLOBALS))


def _copy_function(function: Any, code: types.CodeType | None = None) -> Any:
    """Dynamo keeps its cache and its limits on the code object, which all envs would otherwise share."""
    return types.FunctionType(code or function.__code__.replace(), function.__globals__, closure=function.__closure__)


def _compile_function(function: Any, backend: Callable[..., Any]) -> Callable[..., Any]:
    options: Any = {"guard_filter_fn": lambda guards: list(map(_is_guard_needed, guards))}
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=False, options=options)


@contextmanager
def _configure_tracing(**dynamo_settings: Any) -> Iterator[None]:
    """Silence Dynamo's log, and suspend the garbage collector, whose passes over Isaac Lab's heap are slow."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch._dynamo", "torch._guards"))}
    was_collecting = gc.isenabled()
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    gc.disable()
    try:
        with torch._dynamo.config.patch(dynamo_settings):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
        if was_collecting:
            gc.enable()


def _resolve_device(device: str) -> torch.device:
    """`device` as tensors report it: `cuda` becomes `cuda:0`."""
    return torch.empty(0, device=device).device


def mark_pure(*modules: types.ModuleType) -> None:
    """Have Dynamo put calls of the modules' public functions in its graph whole, which is faster than inlining them.

    Each must be a pure function of tensors and numbers.
    """
    for module in modules:
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                torch.compiler.allow_in_graph(function)


def can_compile(function: Callable[[], Any], num_envs: int, device: str, in_loop: bool = False) -> bool:
    """Whether `function` traces as one graph and lowers to a scalar program. It has no effect on any state.

    `in_loop` also requires what `repeat_in_place` does of its body, and no random numbers.
    """

    def probe_graph(module: fx.GraphModule, _example_inputs: Any, **_: Any) -> Callable[..., Any]:
        # Dynamo calls Python's `random` before the graph, and passes the results in.
        has_random_inputs = any("random_value" in node.name for node in module.graph.find_nodes(op="placeholder"))

        def probe(*inputs: Tensor) -> None:
            recorder, _ = record_call(module.forward, inputs, num_envs, _resolve_device(device))
            recorder.restore_inputs()
            lower_tape(recorder.get_tape(), num_envs)
            raise CompileError if in_loop and (has_random_inputs or recorder.tape.samplers) else _ProbeFinishedError

        return probe

    # The second output makes a graph even where `function` only returns a stored tensor.
    compiled = _compile_function(
        _copy_function(lambda: (function(), torch.zeros(num_envs, device=device))), backend=probe_graph
    )
    try:
        with _configure_tracing(side_effect_replay_policy="error" if in_loop else "silent"):
            compiled()
    except Exception as error:  # The function runs on a state that it may never see otherwise, and can raise anything.
        return isinstance(error, _ProbeFinishedError)
    return False


class GraphRunner:
    """Runs one of Dynamo's graphs. Its guards cover shapes and strides, but not which inputs share memory."""

    def __init__(self, module: fx.GraphModule, num_envs: int, device: torch.device) -> None:
        extract_loops(module)
        self._graph, self._num_envs, self._device = module.forward, num_envs, device
        self.kernels: dict[Aliasing, Kernel] = {}
        self.failure: str | None = None
        """Why the graph runs eagerly, if it does."""
        self._addresses: list[int] = []
        self._aliasing: Aliasing = ()

    def run(self, *inputs: Tensor) -> Sequence[Tensor]:
        addresses = list(map(Tensor.data_ptr, inputs))
        if addresses != self._addresses:
            self._addresses, self._aliasing = addresses, find_aliasing(inputs)
        if kernel := self.kernels.get(self._aliasing):
            return kernel.run(inputs, addresses)
        if len(self.kernels) == MAX_COMPILATIONS:
            self.failure = "the tensors of a term keep changing how they share memory"
        if self.failure:
            return self._graph(*inputs)
        result, outputs = build_verified_kernel(self._graph, inputs, self._num_envs, self._device)
        if isinstance(result, Kernel):
            self.kernels[self._aliasing] = result
        else:
            self.failure = result
        return outputs


class CompiledFunction:
    """A function of one argument, whose tensor operations run as one kernel over `num_envs` envs.

    A call raises `CompileError`, before it has any effect, if Dynamo cannot trace the function. If only the kernel
    cannot be built or is wrong, the traced graph runs eagerly and `failure` says why.
    """

    def __init__(self, function: Callable[[Any], Any], num_envs: int, device: str) -> None:
        self.graphs: list[GraphRunner] = []
        """One per trace."""
        self._num_envs, self._device = num_envs, _resolve_device(device)
        self._function = _copy_function(function)
        self._compiled = _compile_function(self._function, self._compile_graph)

    @property
    def failure(self) -> str | None:
        for graph in self.graphs:
            if graph.failure:
                return graph.failure
        return None

    def __call__(self, argument: Any) -> Any:
        # Dynamo's wrapper would take a fifth of a small step to do this lookup. torch has no public way around it.
        code = self._function.__code__
        for entry in _debug_get_cache_entry_list(code):
            # An entry loses its code when an object that its guards depend on is deleted.
            if entry.code and entry.guard_manager.check({code.co_varnames[0]: argument}):
                return _copy_function(self._function, entry.code)(argument)
        try:
            with _configure_tracing(**_DYNAMO_SETTINGS):
                return self._compiled(argument)
        except TorchDynamoException as error:
            cause = error.inner_exception if isinstance(error, BackendCompilerFailed) else error
            raise cause if isinstance(cause, CompileError) else CompileError(summarize_error(cause)) from None

    def _compile_graph(self, module: fx.GraphModule, _example_inputs: Any, **_: Any) -> Callable[..., Any]:
        if len(self.graphs) == MAX_COMPILATIONS:
            raise CompileError("a term reads a Python value that keeps changing")
        self.graphs.append(GraphRunner(module, self._num_envs, self._device))
        return self.graphs[-1].run
