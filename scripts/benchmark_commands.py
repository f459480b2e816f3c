"""Times the `liequad` command as a user calls it, start-up included, on small and large inputs.

uv run python scripts/benchmark_commands.py            # every case
uv run python scripts/benchmark_commands.py check fit  # those of some subcommands
"""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from liequad.flight.curves import from_formula
from liequad.flight.flatness import flat_states, needed_thrusts
from liequad.flight.vehicle import load_vehicle

VEHICLE = "crazyflie_brushless"
CASES = [
    "--help",
    "check fdcl",
    "check path_10_100.csv",
    "check path_1000000_100.csv",
    f"replay log_10_100.csv --vehicle {VEHICLE}",
    f"replay log_2000_100.csv --vehicle {VEHICLE}",
    f"replay log_1000000_100.csv --vehicle {VEHICLE}",
    f"replay log_1000000_1000.csv --vehicle {VEHICLE}",
    f"fit log_2000_100.csv --vehicle {VEHICLE} --out fitted.yaml --force",
    f"fit log_1000000_100.csv --vehicle {VEHICLE} --out fitted.yaml --force",
    f"fit log_1000000_1000.csv --vehicle {VEHICLE} --out fitted.yaml --force",
    "eval hover --trials 1",
    "eval track",
    "eval track --trials 10000",
    "eval geometric",
    "eval track --reference path_10000_100.csv",
    "margins track --trials 1",
    "margins track",
    "margins track --trials 100",
    "export track --out exported",
]
"""A file is named for its kind, its rows and its rate [Hz]."""
NOISE = [0.001] * 3 + [0.01] * 3 + [0.004] * 4 + [0.02] * 3
"""On position [m], velocity [m/s], the quaternion and body rates [rad/s]."""


def write_input(path: Path) -> None:
    """A trajectory or a flight log of a Lissajous curve that never repeats, with sensor noise."""
    kind, rows, rate = path.stem.split("_")
    t = torch.arange(int(rows), dtype=torch.double) / int(rate)
    curve = from_formula(0.0, lambda t: ((1.1 * t).sin(), (2**0.5 * t).sin(), (3**0.5 * t).sin() / 2, t.sin() / 2))
    derivatives = curve.derivatives(t)[:, :, 0]
    flat, rng = flat_states(derivatives), np.random.default_rng(0)
    if kind == "path":
        header, columns = "t,x,y,z,yaw", [rng.normal(derivatives[0], NOISE[0])]
    else:
        header = "t,px,py,pz,vx,vy,vz,qx,qy,qz,qw,wx,wy,wz,u1,u2,u3,u4"
        columns = [rng.normal(np.hstack(flat.state), NOISE), needed_thrusts(flat, load_vehicle(VEHICLE))]
    np.savetxt(path, np.column_stack([t, *columns]), "%.6f", ",", header=header, comments="")


def measure(words: list[str], folder: Path) -> tuple[float, float, float]:
    """Wall time [s], CPU time [s] and peak memory [GB] of one call."""
    # A child's peak memory would start from this process's, so a fresh interpreter's child is measured.
    report = "import resource as r; u = r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    call = "import subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL)"
    command = [sys.executable, "-S", "-c", f"{call}; {report}", Path(sys.executable).with_name("liequad"), *words]
    start = time.perf_counter()
    cpu, kilobytes = subprocess.check_output(command, cwd=folder, text=True).split()
    return time.perf_counter() - start, float(cpu), int(kilobytes) / 1e6


def main(
    subcommands: Annotated[list[str] | None, typer.Argument()] = None,
    inputs: Annotated[Path | None, typer.Option(help="A folder that keeps the input files between runs.")] = None,
) -> None:
    """Print a Markdown table. A call that takes under 3 s is timed three times, and the median is given."""
    print("| `liequad` | Wall, s | CPU, s | Peak memory, GB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = inputs or Path(scratch)
        for words in map(shlex.split, CASES):
            if subcommands and words[0].lstrip("-") not in subcommands:
                continue
            for name in words:
                if name.endswith(".csv") and not (folder / name).exists():
                    write_input(folder / name)
            runs = [measure(words, folder)]
            runs += [measure(words, folder) for _ in range(2 * (runs[0][0] < 3))]
            wall, cpu, memory = np.median(runs, axis=0)
            print(f"| `{' '.join(words)}` | {wall:.2f} | {cpu:.2f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
