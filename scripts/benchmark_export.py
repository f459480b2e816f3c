"""Measures an exported header: its warnings, its flash on a Cortex-M4, and its time for a call on this machine.

uv run python scripts/benchmark_export.py EXPORTED_FOLDER

It needs gcc, and Debian's gcc-arm-none-eabi and libnewlib-arm-none-eabi.
"""

import subprocess
import tempfile
from pathlib import Path

import typer

STRICT = ["-Wall", "-Wextra", "-Werror", "-std=c99"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
# No start-up code, so that the size is the controller's and what it takes from libm and libc.
BARE = ["-nostartfiles", "-Wl,--gc-sections,-e,step", "--specs=nano.specs", "-fstack-usage"]

STEP = """
#include "liequad_policy.h"
int step(const liequad_input *in, float *memory, liequad_output *out) { return liequad_step(in, memory, out); }
"""
TIMER = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "liequad_policy.h"
int step(const liequad_input *in, float *memory, liequad_output *out);
int main(void) {
    enum { INPUTS = 1000, CALLS = 100000 };
    static liequad_input in[INPUTS];
    liequad_output out;
    float memory[LIEQUAD_MEMORY_SIZE] = {0};
    int faults = 0;
    for (int i = 0; i < INPUTS; ++i) {
        for (size_t j = 0; j < sizeof *in / sizeof(float); ++j) ((float *)&in[i])[j] = 0.2f * rand() / RAND_MAX - 0.1f;
        in[i].attitude_xyzw[3] = 1;
    }
    const clock_t start = clock();
    for (int i = 0; i < CALLS; ++i) faults += step(&in[i % INPUTS], memory, &out);
    printf("%.2f", 1e6 * (clock() - start) / CLOCKS_PER_SEC / CALLS);
    return faults > 0;
}
"""


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "step.c").write_text(STEP)
        Path(scratch, "timer.c").write_text(TIMER)

        def run(*words: str) -> str:
            return subprocess.check_output(words, cwd=scratch, text=True)

        flags = [*STRICT, f"-I{folder.resolve()}", "step.c"]
        for level in ("-O2", "-Os"):
            run("gcc", level, *flags, "timer.c", "-lm", "-o", "timer")
            run("arm-none-eabi-gcc", level, *CORTEX_M4, *BARE, *flags, "-lm", "-o", "m4")
            text, data = map(int, run("arm-none-eabi-size", "m4").splitlines()[1].split()[:2])
            stack = max(int(line.split()[1]) for line in next(Path(scratch).glob("*.su")).read_text().splitlines())
            print(
                f"{level}: {run('./timer')} µs a call here; Cortex-M4: {text + data:,} B of flash, {stack:,} B of stack"
            )


if __name__ == "__main__":
    typer.run(main)
