"""Runs a function eagerly and records its ATen operations on a `Tape`."""

import functools
import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from liequad.compiler import elementwise
from liequad.compiler.aliasing import find_aliasing
from liequad.compiler.decompositions import DECOMPOSITIONS, OWN_ROW_DECOMPOSITIONS, Lookup
from liequad.compiler.program import NUMPY_TYPES
from liequad.compiler.tape import Operation, Repetition, Tape, View
from liequad.errors import CompileError

_FILL_VALUES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"], lambda *_: 0),
    **dict.fromkeys(["zeros", "zeros_like", "new_zeros"], lambda *_: 0),
    **dict.fromkeys(["ones", "ones_like", "new_ones"], lambda *_: 1),
    **dict.fromkeys(["full", "full_like", "new_full", "scalar_tensor"], lambda *args: args[-1]),
}
_CONSTANT_FACTORIES = "eye", "linspace"
_TF32_OPERATORS = "mm", "bmm", "addmm", "baddbmm"
"""Training turns TF32 on, which is too coarse to check a kernel against. Their decompositions are float32."""
_SAMPLERS = (
    "rand",
    "randn",
    "randint",
    "rand_like",
    "randn_like",
    "randint_like",
    "uniform",
    "normal",
    "random",
    "bernoulli",
)

_active_recorder: ContextVar["Recorder | None"] = ContextVar("active_recorder", default=None)


@functools.cache
def _get_torch_decompositions() -> Any:
    return torch.export.default_decompositions()


@functools.cache
def _is_composite(function: Any) -> bool:
    """Whether torch defines the operator only through others. Autograd expands these, except inside a dispatch mode."""
    return function.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)


def run_loop(count: int, body: Callable[..., Any], *args: Any) -> None:
    """Call `body(*args)` `count` times. A recorder records it once, as a loop."""
    if recorder := _active_recorder.get():
        recorder.record_loop(count, lambda: body(*args))
    else:
        for _ in range(count):
            body(*args)


class Recorder(TorchDispatchMode):
    """Records one call. The call always runs to its end: an unsupported operation only sets `error`."""

    def __init__(self, inputs: Sequence[Tensor], num_envs: int, device: torch.device) -> None:
        super().__init__()
        self.error: CompileError | None = None
        self._inputs, self._num_envs, self._device = inputs, num_envs, device
        self._buffers: WeakKeyDictionary[UntypedStorage, tuple[int, int]] = WeakKeyDictionary()
        """Each storage's buffer, and the address of that buffer's offset 0."""
        self._buffer_numbers = itertools.count(len(inputs))
        self._identity_indices: set[View] = set()
        self._dtypes: dict[int, torch.dtype] = {}
        self._snapshots: dict[int, list[tuple[UntypedStorage, UntypedStorage]]] = {}
        self._origin, self._in_loop, self._paused = "", False, False
        first_inputs = {index: first for index, first, _ in find_aliasing(inputs)}
        # An input's buffer is numbered by the first input in it, which is at offset 0.
        self._input_buffers = [first_inputs.get(index, index) for index in range(len(inputs))]
        for tensor, buffer in zip(inputs, self._input_buffers, strict=True):
            self._buffers[tensor.untyped_storage()] = buffer, inputs[buffer].data_ptr()
        self.tape = Tape([])
        self._capture_error(lambda: self.tape.inputs.extend(map(self._make_port_view, inputs)))

    def run(self, function: Callable[..., Sequence[Tensor]]) -> Sequence[Tensor]:
        """Call `function` on the inputs, and return its outputs. If it raises, the inputs are restored."""
        token = _active_recorder.set(self)
        try:
            with self:
                outputs = function(*self._inputs)
        except Exception:
            self.restore_inputs()
            raise
        finally:
            _active_recorder.reset(token)
        self._capture_error(lambda: self.tape.outputs.extend(map(self._make_output_view, outputs)))
        return outputs

    def record_loop(self, count: int, body: Callable[[], Any]) -> None:
        """Call `body` `count` times, and record the first call."""
        entries: Any = self.tape.entries
        start, self._in_loop = len(entries), True
        body()
        entries[start:] = [Repetition(count, entries[start:])]
        self._paused = True
        for _ in range(count - 1):
            body()
        self._in_loop = self._paused = False

    def get_tape(self) -> Tape:
        """Raises `CompileError` if an operation could not be recorded."""
        if self.error:
            raise self.error
        return self.tape

    @property
    def modified_inputs(self) -> list[Tensor]:
        """The inputs that share a buffer with one that the call wrote to."""
        return [x for x, buffer in zip(self._inputs, self._input_buffers, strict=True) if buffer in self._snapshots]

    def restore_inputs(self) -> None:
        """Undo the call's writes to its inputs."""
        for storage, snapshot in itertools.chain(*self._snapshots.values()):
            storage.copy_(snapshot)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_composite(function):
            with self:
                return function.decompose(*args, **kwargs)
        if (
            function.is_view
            or torch.Tag.inplace_view in function.tags
            or function is torch.ops.aten._unsafe_view.default
        ):
            return function(*args, **kwargs)
        name, is_in_place = function.overloadpacket.__name__, function._schema.is_mutable
        if is_in_place:
            for target in tree_leaves(list(kwargs.values()) if "out" in kwargs else args[0]):
                self._take_snapshot(target)
        if self.error or self._paused:
            return function(*args, **kwargs)
        origin = self._origin
        self._origin = origin or f"aten.{name}"
        try:
            return self._record(function, name.removesuffix("_"), is_in_place, args, kwargs)
        finally:
            self._origin = origin

    def _record(self, function: Any, name: str, is_in_place: bool, args: Any, kwargs: dict[str, Any]) -> Any:
        operands = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        is_constant = [self._is_constant(operand) for operand in operands]
        is_random = torch.Tag.nondeterministic_seeded in function.tags
        # With more envs, a constant could acquire an env axis.
        is_folded = self._num_envs == 1 and operands and all(is_constant) and not is_in_place and not is_random
        if name in _CONSTANT_FACTORIES or is_folded:
            return function(*args, **kwargs)
        # A constant's contents are read before the operation can change them.
        self._capture_error(lambda: [self._make_view(operand) for operand in operands])
        is_primitive = name in elementwise.RULES or (name == "mm" and self._num_envs == 1 and any(is_constant))
        decomposed = None
        if not (is_primitive or name in (*_FILL_VALUES, *_SAMPLERS, "arange")):
            decomposed = self._capture_error(lambda: self._decompose(function, name, args, kwargs))
        result = function(*args, **kwargs)
        if is_primitive:
            kwargs = {key: value for key, value in kwargs.items() if key != "out"}
            self._capture_error(lambda: self._append(name, args, kwargs, result))
        elif decomposed is None:
            self._capture_error(lambda: self._append_factory(function, name, args, kwargs, result))
        else:
            self._capture_error(lambda: self._append_copies(decomposed, result))
            if name in _TF32_OPERATORS and result.is_cuda:
                result.copy_(decomposed)
        return result

    def _append_factory(self, function: Any, name: str, args: Any, kwargs: dict[str, Any], result: Tensor) -> None:
        if name in _FILL_VALUES:
            self._append("clone", (_FILL_VALUES[name](*args),), {}, result)
        elif name in _SAMPLERS:
            self._append_sample(function, args, kwargs, result)
        else:
            start, step = args[0] if len(args) > 1 else 0, args[2] if len(args) > 2 else 1
            self._append("arange", (start, step), {}, result)
            if (start, step) == (0, 1):
                self._identity_indices.add(self._make_view(result))

    def _capture_error(self, action: Callable[[], Any]) -> Any:
        try:
            return None if self.error else action()
        except Exception as error:  # Also from a decomposition that lacks a case, such as a tensor with no axes.
            self.error = CompileError(f"{self._origin}: {error}" if self._origin else error)
            return None

    def _decompose(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        decomposition = DECOMPOSITIONS.get(name)
        if name in OWN_ROW_DECOMPOSITIONS and self._indexes_own_rows(*args[:2]):
            decomposition, args = OWN_ROW_DECOMPOSITIONS[name], (args[0], args[1][1:], *args[2:])
        if decomposition is None and function in _get_torch_decompositions() and not function._schema.is_mutable:
            decomposition = _get_torch_decompositions()[function]
        if decomposition is not None and "out" not in kwargs and torch.Tag.nondeterministic_seeded not in function.tags:
            with self:
                if (result := decomposition(*args, **kwargs)) is not NotImplemented:
                    return result
        raise CompileError("this operator is not supported")

    def _indexes_own_rows(self, x: Tensor, indices: Sequence[Any]) -> bool:
        """Whether the first index is an unmodified `arange(len(x))`, and the others are integer vectors."""
        if len(indices) < 2 or any(index is None or index.ndim > 1 or index.dtype == torch.bool for index in indices):
            return False
        view = self._make_view(indices[0])
        return view in self._identity_indices and view.buffer not in self._snapshots and view.shape == (len(x),)

    def _append_copies(self, decomposed: Any, result: Any) -> None:
        """The operator's own result stays in use, since it has the strides that later views expect."""
        if isinstance(decomposed, Lookup):
            options = {"allows_negative": decomposed.allows_negative}
            self._append("lookup", (decomposed.table, *decomposed.indices), options, result)
            return
        for source, target in zip(tree_leaves(decomposed), tree_leaves(result), strict=True):
            self._append("clone", (source,), {}, target)

    def _append_sample(self, function: Any, args: Any, kwargs: dict[str, Any], result: Tensor) -> None:
        """Random numbers become an input that torch samples before each launch, so the random stream is unchanged."""
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        is_template = function._schema.is_mutable or "_like" in function.__name__
        if self._in_loop or len(tensors) > is_template or result.device != self._device:
            raise CompileError(f"random numbers are supported on {self._device}, with scalar parameters, outside loops")
        args = tree_map_only(Tensor, torch.empty_like, args)
        sample = torch.empty_like(result)
        self.tape.samplers[self._register(sample)] = lambda: function(*args, **kwargs)
        self._append("clone", (sample,), {}, result)

    def _append(self, name: str, args: Any, kwargs: dict[str, Any], result: Tensor) -> None:
        dtype = torch.result_type(*args) if name in elementwise.COMPARISONS else result.dtype
        views = tuple(self._make_view(arg) if isinstance(arg, Tensor) else arg for arg in args)
        if result.untyped_storage() not in self._buffers:
            self._register(result)
        if result.numel():
            self.tape.entries.append(Operation(name, views, kwargs, self._make_view(result), dtype, self._origin))

    def _register(self, tensor: Tensor) -> int:
        storage, buffer = tensor.untyped_storage(), next(self._buffer_numbers)
        self._buffers[storage] = buffer, storage.data_ptr()
        return buffer

    def _is_constant(self, tensor: Tensor) -> bool:
        buffer, _ = self._buffers.get(tensor.untyped_storage(), (None, 0))
        return buffer is None or (buffer in self.tape.constants and buffer not in self._snapshots)

    def _make_view(self, tensor: Tensor) -> View:
        storage = tensor.untyped_storage()
        if storage not in self._buffers:
            contents = tensor.detach().as_strided((storage.nbytes() // tensor.itemsize,), (1,), 0)
            self.tape.constants[self._register(tensor)] = contents.to("cpu", copy=True)
        buffer, address = self._buffers[storage]
        if tensor.dtype not in NUMPY_TYPES:
            raise CompileError(f"{tensor.dtype} is not supported")
        if self._dtypes.setdefault(buffer, tensor.dtype) != tensor.dtype:
            raise CompileError(f"one buffer is read as both {self._dtypes[buffer]} and {tensor.dtype}")
        offset = (storage.data_ptr() - address) // tensor.itemsize + int(tensor.storage_offset())
        return View(buffer, offset, tuple(tensor.shape), tensor.stride(), tensor.dtype)

    def _make_port_view(self, tensor: Any) -> View:
        """The view of an input or output, which the kernel addresses directly."""
        if not isinstance(tensor, Tensor):
            raise CompileError("it converts a tensor to a Python number")
        if tensor.device != self._device:
            raise CompileError(f"it uses a tensor on {tensor.device}, and the envs are on {self._device}")
        return self._make_view(tensor)

    def _make_output_view(self, output: Tensor) -> View:
        view = self._make_port_view(output)
        if view.buffer in self.tape.constants and view.buffer not in self._snapshots:
            # The caller gets a new tensor from each launch, so the kernel must write it.
            self._append("clone", (output,), {}, output)
        return view

    def _take_snapshot(self, target: Any) -> None:
        if not isinstance(target, Tensor):
            return
        if target.untyped_storage() not in self._buffers:
            self._capture_error(lambda: self._make_view(target))
        buffer, _ = self._buffers.get(target.untyped_storage(), (None, 0))
        if buffer is not None and buffer not in self._snapshots:
            members = zip(self._inputs, self._input_buffers, strict=True)
            storages = {tensor.untyped_storage() for tensor, input_buffer in members if input_buffer == buffer}
            self._snapshots[buffer] = [(storage, storage.clone()) for storage in storages]
