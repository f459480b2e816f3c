"""Seeded random programs against torch. Their operators are exactly rounded, so the results must be identical."""

import math
import random

import pytest
import torch

WIDTH = 4

# Each takes three tensors [N, WIDTH], an index [N] and a shared table [WIDTH, WIDTH].
EXPRESSIONS = [
    lambda a, b, c, i, t: a + b * c,
    lambda a, b, c, i, t: a / b - 0.3,
    lambda a, b, c, i, t: torch.where(a < b, c, -a),
    lambda a, b, c, i, t: torch.where((a >= b) | (c != c), 2.0, b.abs()),
    lambda a, b, c, i, t: torch.where((i > 0)[:, None], a, b),
    lambda a, b, c, i, t: torch.maximum(a, b).clamp(max=c) + 0.0,
    lambda a, b, c, i, t: a.nan_to_num(1.0, 2.0, -3.0),
    lambda a, b, c, i, t: (a.double() * b).float(),
    lambda a, b, c, i, t: a[:, :1] * b.roll(1, 1),
    lambda a, b, c, i, t: torch.stack([a[:, 3], b[:, 0], *c[:, 1:3].unbind(1)]).T,
    lambda a, b, c, i, t: a.view(-1, 2, 2).mT.flatten(1),
    lambda a, b, c, i, t: t[i] - a,
    lambda a, b, c, i, t: t[1] * t[a.nan_to_num().argmax(1), i][:, None],
    lambda a, b, c, i, t: a.gather(1, (i % WIDTH)[:, None].expand(-1, WIDTH)) + b,
]
TARGETS = [lambda x: x, lambda x: x[:, 1], lambda x: x[:, 2:], lambda x: x[:, ::2]]


def generate_program(seed):
    """A function that assigns to its arguments in place, and returns intermediate results."""

    def run(first, second, wide, alias, index, table):
        rng = random.Random(seed)
        registers = [first, second, wide[:, :WIDTH], wide[:, 2:], alias]
        for _ in range(40):
            result = rng.choice(EXPRESSIONS)(*rng.choices(registers, k=3), index, table)
            if rng.random() < 0.4:
                select = rng.choice(TARGETS)
                select(rng.choice(registers)).copy_(select(result).clone())
            else:
                registers.append(result)
        return registers[-6:]

    return run


def make_inputs(num_envs, seed):
    generator = torch.Generator().manual_seed(seed)

    def sample(*shape):
        values = torch.randn(shape, generator=generator)
        special = torch.tensor([math.nan, math.inf, -math.inf, 0.0])[torch.randint(4, shape, generator=generator)]
        return torch.where(torch.rand(shape, generator=generator) < 0.05, special, values)

    second = sample(WIDTH, num_envs).T
    index = torch.randint(-WIDTH, WIDTH, (num_envs,), generator=generator)
    # Through NumPy, the same memory has a storage of its own.
    alias = torch.from_numpy(second.numpy())
    return [sample(num_envs, WIDTH), second, sample(num_envs, WIDTH + 2), alias, index, sample(WIDTH, WIDTH)]


def assert_program_matches(build_kernel, seed, num_envs):
    program = generate_program(seed)
    kernel = build_kernel(program, make_inputs(num_envs, seed=0), num_envs)
    actual, expected = make_inputs(num_envs, seed=1), make_inputs(num_envs, seed=1)
    for _ in range(2):
        outputs = [*kernel(*actual), *actual], [*program(*expected), *expected]
        torch.testing.assert_close(*outputs, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_match_torch_for_any_env_count(build_kernel, seed):
    for num_envs in (1, 3, 4, 19, 1001):
        assert_program_matches(build_kernel, seed, num_envs)


@pytest.mark.parametrize(("seed", "num_envs"), [(8, 1), (9, 4), (10, 1001)])
def test_random_programs_match_torch_without_a_cpp_compiler(build_kernel, monkeypatch, seed, num_envs):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert_program_matches(build_kernel, seed, num_envs)


def test_threads_cover_every_env_once(build_kernel):
    thread_count = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert_program_matches(build_kernel, seed=0, num_envs=4099)
    finally:
        torch.set_num_threads(thread_count)
