"""`CompiledFunction` against the same Python function, run eagerly."""

import gc
import random

import pytest
import torch

from liequad.compiler import elementwise
from liequad.compiler.backend import CompiledFunction, can_compile
from liequad.compiler.loops import repeat_in_place
from liequad.errors import CompileError
from liequad.geometry.vectors import pack, zeros

N = 21


@pytest.fixture(autouse=True)
def disable_autograd():
    with torch.no_grad():
        yield


class Buffers:
    def __init__(self):
        torch.manual_seed(0)
        for name in ("swapped", "shifted", "previous", "total", "viewed"):
            setattr(self, name, zeros(N, 3, "cpu").normal_())


def run_both(function, edit=lambda state, step: None, step_count=4):
    """Compares all attributes after each step. Returns the compiled function and its state."""
    eager, fused, compiled = Buffers(), Buffers(), CompiledFunction(function, N, "cpu")
    for step in range(step_count):
        for state, run in ((eager, function), (fused, compiled)):
            edit(state, step)
            torch.manual_seed(step)
            run(state)
        torch.testing.assert_close(vars(fused), vars(eager))
    return compiled, fused


def shuffle(state):
    """Writes whose order matters: a swap, a shift, and old values that are kept."""
    state.before = state.swapped.clone()
    x, y, z = state.swapped.unbind(1)
    state.swapped.copy_(pack(y, x, torch.atan2(z, x)))
    state.previous.copy_(state.shifted)
    state.shifted.copy_(torch.cat([state.shifted[:, 1:], state.before[:, :1]], dim=1))
    state.total += state.previous
    state.first = state.viewed.mul_(0.9)[:, 0]
    state.last = state.before[:, 2]


def test_in_place_writes_and_output_aliasing_match_eager_code():
    compiled, state = run_both(shuffle)
    total, version = state.total, state.total._version
    compiled(state)
    assert compiled.failure is None
    assert state.total is total
    assert total._version > version
    assert state.first.data_ptr() == state.viewed.data_ptr()
    assert state.last.data_ptr() == state.before[:, 2].data_ptr()


def test_an_input_rebound_to_other_memory_needs_no_new_kernel():
    def rebind(state, step):
        state.shifted = zeros(N, 3, "cpu").fill_(step)

    compiled, _ = run_both(shuffle, rebind)
    assert [len(graph.kernels) for graph in compiled.graphs] == [1]


def read_through_view(state):
    state.viewed.add_(1)
    state.total.copy_(state.column[:, None])


@pytest.mark.parametrize(("columns", "is_compiled"), [([None, 2, 1, None, 2], True), ([None, 2, 1, 0, 2], False)])
def test_an_input_that_starts_to_alias_another_gets_its_own_kernel(columns, is_compiled):
    def rebind(state, step):
        state.column = torch.ones(N) if columns[step] is None else state.viewed[:, columns[step]]

    compiled, _ = run_both(read_through_view, rebind, len(columns))
    assert (compiled.failure is None) == is_compiled


def test_inputs_shifted_along_the_env_axis_run_eagerly():
    def rebind(state, step):
        values = torch.arange(N + 1.0)
        state.viewed, state.column = values[1:], values[:-1]

    compiled, _ = run_both(read_through_view, rebind)
    assert "shifted along the env axis" in compiled.failure


def add_noise(state):
    state.total += torch.randn_like(state.total) + torch.rand(N, 1) * torch.empty(N, 3).uniform_(-1, 1)


def test_random_numbers_come_from_torchs_stream():
    compiled, _ = run_both(add_noise)
    assert compiled.failure is None


def integrate(state):
    gain = state.viewed.exp()

    def advance():
        old = state.previous.clone()
        state.previous.copy_(state.shifted)
        state.shifted.copy_(old)
        state.total.add_(gain * old)

    repeat_in_place(5, advance)
    state.result = state.total + state.shifted


def test_a_loop_carries_swapped_variables(cpu_target):
    compiled, _ = run_both(integrate)
    assert compiled.failure is None


def scale(state):
    state.total.mul_(state.gain.value)


def test_a_changed_python_value_or_a_deleted_class_is_traced_again_up_to_a_limit():
    state, compiled = Buffers(), CompiledFunction(scale, N, "cpu")
    state.total.fill_(1)
    for value in (2, 2, 3, 3):
        if not hasattr(state, "gain") or state.gain.value != value:
            state.gain = type("Gain", (), {"value": value})()
            gc.collect()
        compiled(state)
    assert len(compiled.graphs) == 2
    state.gain.value = 5
    compiled(state)
    state.gain.value = 7
    with pytest.raises(CompileError, match="keeps changing"):
        compiled(state)
    assert state.total.unique().tolist() == [180]


def test_a_wrong_kernel_is_detected_on_its_first_call(monkeypatch):
    monkeypatch.setitem(elementwise.RULES, "atan2", lambda y, x: x.apply("atan2", y))
    compiled, _ = run_both(shuffle)
    assert "differs from the eager step" in compiled.failure


def test_a_failing_cpp_compiler_leaves_the_eager_result(monkeypatch):
    monkeypatch.setenv("CXX", "false")
    compiled, _ = run_both(shuffle)
    assert "false failed: exit status 1" in compiled.failure


def branch_on_data(state):
    state.total.add_(1)
    if state.total.sum() > 0:
        state.total.zero_()


def test_an_untraceable_function_raises_before_it_has_any_effect():
    state = Buffers()
    with pytest.raises(CompileError):
        CompiledFunction(branch_on_data, N, "cpu")(state)
    torch.testing.assert_close(vars(state), vars(Buffers()))


def test_a_probe_has_no_effect_and_rejects_python_state_in_a_loop():
    state = Buffers()
    random_state = torch.get_rng_state()
    assert can_compile(lambda: shuffle(state), N, "cpu")
    assert can_compile(lambda: add_noise(state), N, "cpu")
    assert can_compile(lambda: state.total.add_(1), N, "cpu", in_loop=True)
    assert not can_compile(lambda: shuffle(state), N, "cpu", in_loop=True)
    assert not can_compile(lambda: state.total.add_(torch.rand(N, 3)), N, "cpu", in_loop=True)
    assert not can_compile(lambda: state.total.add_(1).sort(1).values, N, "cpu")
    assert not can_compile(lambda: state.total.add_(random.uniform(0, 1)), N, "cpu", in_loop=True)
    assert not can_compile(lambda: state.total.add_(1)[:, state.shifted[0].long() + 99], N, "cpu")
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.testing.assert_close(vars(state), vars(Buffers()))
