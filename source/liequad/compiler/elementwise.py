"""ATen's elementwise operators as functions of scalar `Value`s. Each takes the operator's own arguments."""

import math
from collections.abc import Callable

import torch

from liequad.compiler.program import Value
from liequad.errors import CompileError

LIBM_FUNCTIONS = (
    *("sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("exp", "expm1", "log", "erf"),
)
"""Operators that have the same name in ATen, in the scalar program and in C."""

COMPARISONS: dict[str, Callable[..., Value]] = {
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "eq": lambda a, b: a.is_equal(b),
    "ne": lambda a, b: a.apply("ne", b),
}
"""Their operands are converted to a common dtype, where those of other operators take the result's."""


def _maximum(a: Value, b: Value) -> Value:
    return ((a < b) | b.is_nan()).select(b, a)


def _minimum(a: Value, b: Value) -> Value:
    return ((a > b) | b.is_nan()).select(b, a)


def _clamp(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else _maximum(x, low)
    return x if high is None else _minimum(x, high)


def _absolute(x: Value) -> Value:
    return x.apply("fabs") if x.dtype.is_floating_point else (x < 0).select(-x, x)


def _log1p(x: Value) -> Value:
    # Kahan's correction for the rounding of 1 + x.
    u = x + 1
    return (u.is_equal(1) | u.is_equal(math.inf)).select(x, u.apply("log") * (x / (u - 1)))


def _power(base: Value, exponent: Value) -> Value:
    if exponent.constant in (0, 1, 2, 3, 4):
        return math.prod([base] * int(exponent.constant), start=base.coerce(1))  # pyright: ignore
    if not base.dtype.is_floating_point:
        raise CompileError("aten.pow of integers needs a constant exponent from 0 to 4")
    if exponent.constant == 0.5:
        return base.apply("sqrt")
    if exponent.constant in (-0.5, -1, -2):
        return 1 / _power(base, -exponent)
    return base.apply("pow", exponent)


def _divide_truncated(a: Value, b: Value) -> Value:
    if a.dtype.is_floating_point:
        return (a / b).apply("trunc")
    a.program.add_fault(b.is_equal(0))
    # The processor traps on a zero divisor, and on the minimum integer over -1.
    is_trap = b.is_equal(0) | b.is_equal(-1)
    return is_trap.select(-a, a.apply("quotient", is_trap.select(1, b)))


def _fmod(a: Value, b: Value) -> Value:
    return a.apply("fmod", b) if a.dtype.is_floating_point else a - _divide_truncated(a, b) * b


def _rounds_up(a: Value, b: Value) -> Value:
    """Whether truncating a/b rounds it upwards."""
    return ~_fmod(a, b).is_equal(0) & ((_fmod(a, b) < 0) ^ (b < 0))


def _divide_floored(a: Value, b: Value) -> Value:
    if not a.dtype.is_floating_point:
        return _divide_truncated(a, b) - _rounds_up(a, b)
    return b.is_equal(0).select(a / b, ((a - _fmod(a, b)) / b - _rounds_up(a, b)).apply("rint"))


def _divide(a: Value, b: Value, rounding_mode: str | None = None) -> Value:
    return {None: Value.__truediv__, "trunc": _divide_truncated, "floor": _divide_floored}[rounding_mode](a, b)


def _nan_to_num(x: Value, nan: Value | None = None, high: Value | None = None, low: Value | None = None) -> Value:
    if not x.dtype.is_floating_point:
        return x
    largest = torch.finfo(x.dtype).max
    finite = x.is_equal(math.inf).select(high or largest, x.is_equal(-math.inf).select(low or -largest, x))
    return x.is_nan().select(nan or 0, finite)


def _round(x: Value, decimals: int = 0) -> Value:
    return (x * 10.0**decimals).apply("rint") / 10.0**decimals if x.dtype.is_floating_point else x


def _elu(x: Value, alpha: Value | float = 1, scale: Value | float = 1, input_scale: Value | float = 1) -> Value:
    return (x > 0).select(x, (x * input_scale).apply("expm1") * alpha) * scale


def _softplus(x: Value, beta: Value | float = 1, threshold: Value | float = 20) -> Value:
    return (x * beta > threshold).select(x, _log1p((x * beta).apply("exp")) / beta)


def _gelu(x: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        return x * 0.5 * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).apply("tanh") + 1)
    return x * 0.5 * ((x * math.sqrt(0.5)).apply("erf") + 1)


def _make_call(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.apply(name, *others) if x.dtype.is_floating_point else x


RULES: dict[str, Callable[..., Value]] = {
    **{name: _make_call(name) for name in (*LIBM_FUNCTIONS, "floor", "ceil", "trunc")},
    **dict.fromkeys(["clone", "_to_copy", "lift_fresh_copy"], lambda x, **_: x),
    **dict.fromkeys(["copy", "fill"], lambda _, source, *__: source),
    **dict.fromkeys(["bitwise_and", "logical_and"], lambda a, b: a & b),
    **dict.fromkeys(["bitwise_or", "logical_or"], lambda a, b: a | b),
    **dict.fromkeys(["bitwise_xor", "logical_xor"], lambda a, b: a ^ b),
    **dict.fromkeys(["bitwise_not", "logical_not"], lambda x: ~x),
    **dict.fromkeys(["maximum", "clamp_min"], _maximum),
    **dict.fromkeys(["minimum", "clamp_max"], _minimum),
    **dict.fromkeys(["sign", "sgn"], lambda x: x.coerce(x > 0) - (x < 0)),
    **COMPARISONS,
    "abs": _absolute,
    "add": lambda a, b, alpha=1: a + b * alpha,
    "addcdiv": lambda x, a, b, value=1: x + a * value / b,
    "addcmul": lambda x, a, b, value=1: x + a * value * b,
    "atanh": lambda x: (_log1p(x) - _log1p(-x)) * 0.5,
    "clamp": _clamp,
    "copysign": lambda x, sign: ((sign < 0) | (1 / sign < 0)).select(-_absolute(x), _absolute(x)),
    "deg2rad": lambda x: x * math.radians(1),
    "div": _divide,
    "elu": _elu,
    "exp2": lambda x: x.coerce(2).apply("pow", x),
    "floor_divide": _divide_floored,
    "fmax": lambda a, b: ((a < b) | a.is_nan()).select(b, a),
    "fmin": lambda a, b: ((a > b) | a.is_nan()).select(b, a),
    "fmod": _fmod,
    "gelu": _gelu,
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, x.coerce(low), x.coerce(high)),
    "hypot": lambda a, b: (a * a + b * b).apply("sqrt"),
    "leaky_relu": lambda x, slope=0.01: (x > 0).select(x, x * slope),
    "lerp": lambda a, b, weight: (_absolute(weight) < 0.5).select(a + weight * (b - a), b - (b - a) * (1 - weight)),
    "log10": lambda x: x.apply("log") / math.log(10),
    "log1p": _log1p,
    "log2": lambda x: x.apply("log") / math.log(2),
    "masked_fill": lambda x, mask, value: mask.select(value, x),
    "mish": lambda x: x * _softplus(x).apply("tanh"),
    "mul": lambda a, b: a * b,
    "nan_to_num": _nan_to_num,
    "neg": lambda x: -x,
    "pow": _power,
    "rad2deg": lambda x: x * math.degrees(1),
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: _maximum(x, x.coerce(0)),
    "remainder": lambda a, b: _rounds_up(a, b).select(_fmod(a, b) + b, _fmod(a, b)),
    "round": _round,
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "sigmoid": lambda x: 1 / ((-x).apply("exp") + 1),
    "silu": lambda x: x / ((-x).apply("exp") + 1),
    "softplus": _softplus,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "where": lambda condition, a, b: condition.select(a, b),
    "zero": lambda x: x.coerce(0),
}
"""By operator name, without the trailing underscore of an in-place variant."""

CONDITION_ARGUMENTS = {"where": 0, "masked_fill": 1}
"""The index of the argument that stays boolean."""
