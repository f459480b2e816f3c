"""Prints the env steps a second of Crazyflow's figure-eight env on one core, at 10 physics steps an env step.

`benchmark.py step --crazyflow PYTHON` runs this with an interpreter that has Crazyflow.
"""

import os
import sys
import time
from statistics import median

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

import jax  # noqa: E402 (JAX sizes its thread pool as it is imported.)
from crazyflow.envs.figure_8_env import FigureEightEnv  # noqa: E402

num_envs = int(sys.argv[1])
env = FigureEightEnv(num_envs=num_envs, freq=50)
env.reset(seed=0)
actions = [jax.numpy.asarray(env.action_space.sample()) for _ in range(61)]
rates = []
# The first round compiles.
for _ in range(6):
    start = time.perf_counter()
    for action in actions:
        result = env.step(action)
    jax.block_until_ready(result)
    rates.append(len(actions) * num_envs / (time.perf_counter() - start))
print(median(rates[1:]))
