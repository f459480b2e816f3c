"""Each operator's kernel against torch, on other inputs than those it was recorded with."""

import math
import platform

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from isaaclab.utils import math as lab

from liequad.compiler import library_cache
from liequad.errors import CompileError

EDGE_VALUES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-30, 100.0, -1e5, math.inf, -math.inf, math.nan]

UNARY_NAMES = (
    "abs neg sign sqrt rsqrt reciprocal square sin cos tan asin acos atan sinh cosh tanh exp exp2 expm1 log log2 "
    "log10 log1p atanh erf floor ceil trunc round frac sigmoid relu deg2rad rad2deg nan_to_num "
    "isnan isinf isfinite logical_not"
)
BINARY_NAMES = (
    "add sub mul div maximum minimum fmax fmin atan2 pow fmod remainder copysign lt le gt ge eq ne logical_xor"
)
ELEMENTWISE = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x) for name in UNARY_NAMES.split()},
    **{name: getattr(torch, name) for name in BINARY_NAMES.split()},
    **{name: lambda x, y, name=name: getattr(F, name)(x) for name in ("elu", "selu", "leaky_relu", "softplus", "silu")},
    "clamp": lambda x, y: x.clamp(-1, 2),
    "clamp to a tensor": lambda x, y: x.clamp(min=y, max=-y),
    "where": lambda x, y: torch.where(x > y, x, 2),
    "masked_fill": lambda x, y: x.masked_fill(y < 0, math.nan),
    "scalar on the left": lambda x, y: (1 - x) + 2 / y + 2**x,
    "constant powers": lambda x, y: x**3 + y**-2 + x**0,
    "floor division": lambda x, y: x // y,
    "alpha": lambda x, y: x.clone().add_(y, alpha=0.25),
    "mixed dtypes": lambda x, y: (x > 0) * y.double() + (y < 0).int(),
    "bounded": lambda x, y: F.mish(x.clamp(-9, 9)) + F.gelu(x.clamp(-9, 9)) + x.clamp(-9, 9).hypot(y.clamp(-9, 9)),
}


def assert_kernel_matches(build_kernel, cases, make_inputs, num_envs, **tolerances):
    def run_cases(*inputs):
        return [case(*inputs) for case in cases.values()]

    torch.manual_seed(0)
    kernel = build_kernel(run_cases, make_inputs(), num_envs)
    inputs = make_inputs()
    actual, expected = (dict(zip(cases, run(*inputs), strict=True)) for run in (kernel, run_cases))
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)


def make_edge_pairs(dtype):
    pairs = torch.cartesian_prod(*[torch.tensor(EDGE_VALUES, dtype=dtype)] * 2)
    pairs = torch.cat([pairs, 2 * torch.randn(300 - len(pairs), 2, dtype=dtype)])
    return [column.clone() for column in pairs[torch.randperm(300)].T]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_elementwise_operators_match_torch_on_nan_and_infinities(build_kernel, cpu_target, dtype):
    assert_kernel_matches(build_kernel, ELEMENTWISE, lambda: make_edge_pairs(dtype), 300, rtol=2e-6, atol=1e-6)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
def test_the_portable_code_without_avx_matches_torch(build_kernel, monkeypatch):
    monkeypatch.setattr(library_cache, "ARCHITECTURE_FLAGS", ("-march=x86-64",))
    assert_kernel_matches(build_kernel, ELEMENTWISE, lambda: make_edge_pairs(torch.float32), 300, rtol=2e-6, atol=1e-6)
    assert_kernel_matches(build_kernel, PER_ENV, lambda: make_vectors(19), 19)


def test_vectorized_functions_are_accurate_at_every_scale(build_kernel):
    rng = np.random.default_rng(0)
    x, y = (rng.choice([-1, 1], (2, 200_000)) * 10 ** rng.uniform(-40, 8, (2, 200_000))).astype(np.float32)
    x[::2] = rng.uniform(-100, 100, 100_000)
    names = "sin", "cos", "exp", "expm1", "log", "log1p", "tanh", "asin", "acos", "atan"
    inputs = [torch.tensor(x), torch.tensor(y)]
    kernel = build_kernel(lambda x, y: [*(getattr(x, name)() for name in names), x.atan2(y)], inputs, len(x))
    with np.errstate(all="ignore"):
        exact = [*(getattr(np, name)(x.astype(float)) for name in names), np.atan2(x.astype(float), y.astype(float))]
        for name, actual, expected in zip((*names, "atan2"), kernel(*inputs), exact, strict=True):
            # Near their zeros, the error of sin and cos is that of reducing the argument.
            atol = 1e-10 if name in ("sin", "cos") else 1e-44
            np.testing.assert_allclose(actual, expected.astype(np.float32), rtol=5e-7, atol=atol, err_msg=name)


def test_integers_keep_all_64_bits(build_kernel, cpu_target):
    cases = {
        **{name: getattr(torch, name) for name in ("add", "mul", "lt", "eq", "maximum", "bitwise_xor")},
        **{name: getattr(torch, name) for name in ("floor_divide", "remainder", "fmod", "div")},
        "truncating division": lambda a, b: a.div(b, rounding_mode="trunc"),
        "large constant": lambda a, b: (a.abs() + 2**40).clamp(min=-(2**63)),
        "casts": lambda a, b: a.int() + (a.double() / 3).long() + a.bool(),
    }

    def make_inputs():
        small = torch.tensor([1, -1, 7, -7, 2**32])[torch.randint(5, (50,))]
        return [torch.randint(-(2**50), 2**50, (100,)), torch.cat([small, torch.randint(1, 2**62, (50,))])]

    assert_kernel_matches(build_kernel, cases, make_inputs, 100, rtol=0, atol=0)


def assign_masked(x, mask):
    x = x.clone()
    x[mask] = 0.5
    return x


def assign_by_index(m, v, index):
    m = m.clone()
    m[:, [2, 0]] = v[:, None]
    m[torch.arange(len(m)), index] = 2 * v
    return m


def fill_columns(v):
    result = torch.zeros(len(v), 5)
    result[:, 1:4], result[:, 4] = v, 2.0
    return result


PER_ENV = {
    "norm": lambda v, q, m, i, t: (
        v.norm(dim=1) + torch.linalg.norm(m, dim=(1, 2)) + q.norm(1, -1) + q.norm(math.inf, 1)
    ),
    "normalize": lambda v, q, m, i, t: F.normalize(v),
    "sum": lambda v, q, m, i, t: m.sum((1, 2), keepdim=True) + m.mean(1)[:, None] + m.prod(-1)[..., None],
    "count": lambda v, q, m, i, t: (v > 0).sum(1) + (v > 0).any(1) + (v > 0).all(1),
    "extrema": lambda v, q, m, i, t: v.amax(1) + v.min(1).values + q.max(1).indices + m.argmin(2)[:, 0],
    "statistics": lambda v, q, m, i, t: q.std(1) + q.var(1, correction=0) + q.softmax(1)[:, 0] + q.cumsum(1)[:, 2],
    "cross": lambda v, q, m, i, t: torch.cross(v, q[:, :3], dim=1),
    "bmm": lambda v, q, m, i, t: m.mT @ m @ v[..., None],
    "einsum": lambda v, q, m, i, t: torch.einsum("nij,nj->ni", m, v),
    "shared matrix": lambda v, q, m, i, t: F.linear(m, t[:, :3], t[:, 3]).tanh() + (q @ t[0])[:, None, None],
    "merged env axis": lambda v, q, m, i, t: (m.reshape(-1, 3) * t[0, :3]).sum(1).view(-1, 3),
    "rearranging": lambda v, q, m, i, t: torch.cat([v.flip(1), q.roll(1, 1), F.pad(v, (1, -1)), v.repeat(1, 2)], 1),
    "broadcast constant": lambda v, q, m, i, t: v * torch.tensor([1.0, 2, 3]).repeat(len(v), 1) + torch.eye(3)[0],
    "table rows": lambda v, q, m, i, t: t[i] + t.index_select(0, i.abs()) + t[i, i.abs() % 4][:, None],
    "constant columns": lambda v, q, m, i, t: q[:, [3, 0, -2]],
    "gather": lambda v, q, m, i, t: q.gather(1, (i % 4)[:, None]),
    "own row": lambda v, q, m, i, t: m[torch.arange(len(m)), i % 3],
    "env index": lambda v, q, m, i, t: torch.arange(len(v)) * 0.5 + v[:, 0],
    "masked assignment": lambda v, q, m, i, t: assign_masked(v, i > 0),
    "indexed assignment": lambda v, q, m, i, t: assign_by_index(m, v, i % 3 - 3),
    "scatter": lambda v, q, m, i, t: q.scatter(1, (i % 4)[:, None], 1.0).scatter_add(1, (v > 0).long(), v).cumprod(1),
    "slice assignment": lambda v, q, m, i, t: fill_columns(v),
    "quat_apply": lambda v, q, m, i, t: lab.quat_apply(q, v) + lab.quat_apply_inverse(q, v) + lab.quat_apply_yaw(q, v),
    "quat_mul": lambda v, q, m, i, t: lab.quat_unique(lab.quat_mul(lab.quat_inv(q), lab.yaw_quat(q))),
    "matrix_from_quat": lambda v, q, m, i, t: lab.matrix_from_quat(q) + lab.skew_symmetric_matrix(v),
    "Euler angles": lambda v, q, m, i, t: lab.quat_from_euler_xyz(*map(lab.wrap_to_pi, lab.euler_xyz_from_quat(q))),
    "quat_error": lambda v, q, m, i, t: lab.quat_error_magnitude(q, lab.quat_from_angle_axis(v[:, 0], m[:, 0])),
}
"""Of a vector, a quaternion, a matrix and an index per env, and a table that all envs share."""


def make_vectors(num_envs):
    quaternion = F.normalize(torch.randn(num_envs, 4))
    index = torch.randint(-6, 7, (num_envs,))
    return [torch.randn(num_envs, 3), quaternion, torch.randn(num_envs, 3, 3), index, torch.randn(7, 4)]


@pytest.mark.parametrize("num_envs", [1, 3, 4, 7, 19])
def test_per_env_operators_match_torch_when_the_env_count_equals_another_axis(build_kernel, num_envs):
    assert_kernel_matches(build_kernel, PER_ENV, lambda: make_vectors(num_envs), num_envs)


def test_per_env_operators_match_torch_without_a_cpp_compiler(build_kernel, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert_kernel_matches(build_kernel, PER_ENV, lambda: make_vectors(19), 19)


@pytest.mark.parametrize(("index", "divisor"), [(7, 1), (-8, 1), (2**32, 1), (0, 0)])
def test_an_index_out_of_range_or_a_zero_divisor_raises(build_kernel, cpu_target, index, divisor):
    table, valid = torch.arange(7.0), torch.ones(19, dtype=torch.long)
    kernel = build_kernel(lambda t, i, d: [t[i], i // d], [table, valid, valid.clone()], 19)
    invalid = [valid.index_fill(0, torch.tensor(18), value) for value in (index, divisor)]
    with pytest.raises(IndexError, match="out of range"):
        kernel(table, *invalid)
    assert kernel(table, -valid, valid)[0].tolist() == [6] * 19


def test_the_lanes_after_the_last_env_index_nothing_out_of_range(build_kernel):
    table = torch.randn(41)
    kernel = build_kernel(lambda t, x: [t[2 * torch.arange(19) + 4] + x], [table, torch.zeros(19)], 19)
    assert torch.equal(kernel(table, torch.zeros(19))[0], table[4::2])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, shared: [x - x.mean(0)], "across envs"),
        (lambda x, shared: [x.roll(1, 0)], "across envs"),
        (lambda x, shared: [x[:, :1] - x[:, 0]], "two env axes"),
        (lambda x, shared: [x + shared.add_(1)], "all envs share"),
        (lambda x, shared: [x.sort(1).values], "aten.sort"),
        (lambda x, shared: [x * shared.cumsum(0)], "aten.cumsum"),
        (lambda x, shared: [x.half() * 2], "float16"),
    ],
)
def test_unsupported_code_is_rejected_with_its_cause(build_kernel, function, message):
    with pytest.raises(CompileError, match=message):
        build_kernel(function, [torch.randn(19, 3), torch.zeros(())], 19)
