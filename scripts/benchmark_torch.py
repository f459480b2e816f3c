"""Times the flight model through the step's compiler, without Isaac Lab.

uv run python scripts/benchmark_torch.py [ENVS ...]

A physics step allocates a wrench to four limited rotors and takes one Runge-Kutta step of 2 ms. It reads and writes the
whole state, and each step is a call of its own. The error is against the same steps in float64, uncompiled, on the CPU.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch

from liequad.compiler.backend import CompiledFunction
from liequad.flight.dynamics import State, derivative, runge_kutta
from liequad.flight.rotors import Rotors
from liequad.flight.vehicle import load_vehicle
from liequad.geometry.vectors import zeros

VEHICLE = load_vehicle("fdcl")
CHECKED_ENVS, CHECKED_STEPS = 64, 250


class Flight:
    """Vehicles that tumble under a wrench of their own."""

    def __init__(self, draws: torch.Tensor) -> None:
        def kept(values: torch.Tensor) -> torch.Tensor:
            return zeros(*values.shape, draws.device).to(draws.dtype).copy_(values)

        p, v, q, omega, action, inertia, mass = draws.split([3, 3, 4, 3, 4, 3, 1], dim=1)
        self.state = State(*map(kept, (p, v, q / q.norm(dim=1, keepdim=True), omega)))
        self.rotors = Rotors(VEHICLE, draws.device)
        self.wrench = kept(self.rotors.wrench_middle + 0.1 * action * self.rotors.wrench_reach)
        self.inertia = kept((1 + 0.1 * inertia) * draws.new_tensor([0.022, 0.022, 0.035]))
        self.mass = 2.15 * (1 + 0.1 * mass[:, 0])
        self.gravity_w = draws.new_tensor([0, 0, -9.81])


def step(flight: Flight) -> None:
    wrench = flight.rotors.mix(flight.rotors.allocate(flight.wrench))
    f = partial(derivative, wrench=wrench, mass=flight.mass, inertia=flight.inertia, gravity_w=flight.gravity_w)
    for buffer, value in zip(flight.state, runge_kutta(f, flight.state, 0.002), strict=True):
        buffer.copy_(value)


def steps_per_second(run: Callable[[Flight], None], flight: Flight, steps: int) -> float:
    """The median of five windows, each of which ends by waiting for the device."""
    rates = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(steps):
            run(flight)
        flight.mass[0].item()
        rates.append(steps * len(flight.mass) / (time.perf_counter() - start))
    return median(rates)


@torch.no_grad()
def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("envs", nargs="*", type=int, default=[4096, 65_536, 1_048_576])
    sizes = parser.parse_args().envs
    print(torch.cuda.get_device_name() if device == "cuda" else f"CPU, {torch.get_num_threads()} threads")
    print(f"{'envs':>11}{'eager steps/s':>17}{'compiled steps/s':>19}{'error, mm':>11}")
    for count in sizes:
        draws = 2 * torch.rand(count, 21, device=device) - 1
        flight, exact = Flight(draws), Flight(draws[-CHECKED_ENVS:].cpu().double())
        compiled = CompiledFunction(step, count, device)
        for _ in range(CHECKED_STEPS):
            compiled(flight)
            step(exact)
        error = 1000 * (flight.state.p_w[-CHECKED_ENVS:].cpu() - exact.state.p_w).norm(dim=1).max()
        fused, eager = steps_per_second(compiled, flight, 200), steps_per_second(step, Flight(draws), 5)
        print(f"{count:>11,}{eager:>17,.0f}{fused:>19,.0f}{error:>11.4f}", flush=True)


if __name__ == "__main__":
    main()
