"""Prints the env steps a second of l2f on one core: a physics step, reward, termination, reset and observation.

`benchmark.py step --l2f PYTHON` runs this with an interpreter that has l2f. It takes 1, 2, 4, … 8,192 envs.
"""

import os
import sys
import time
from statistics import median

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

import l2f  # noqa: E402 (OpenMP sizes its thread pool as it is loaded.)
import numpy as np  # noqa: E402

num_envs = int(sys.argv[1])
vector, device = l2f.vector_selector[num_envs], l2f.Device()
rng, env, params = vector.VectorRng(), vector.VectorEnvironment(), vector.VectorParameters()
state, following = vector.VectorState(), vector.VectorState()
vector.initialize_rng(device, rng, 0)
vector.initialize_environment(device, env)
vector.sample_initial_parameters(device, env, params, rng)
vector.sample_initial_state(device, env, params, state, rng)

observations = np.zeros((num_envs, env.OBSERVATION_DIM), np.float32)
rewards, ended = np.zeros(num_envs, np.float32), np.zeros(num_envs, bool)
actions = np.random.default_rng(0).uniform(-1, 1, (244, num_envs, 4)).astype(np.float32)
rates = []
for _ in range(6):
    start = time.perf_counter()
    for action in actions:
        vector.step(device, env, params, state, action, following, rng)
        vector.reward(device, env, params, state, action, following, rewards, rng)
        vector.terminated(device, env, params, following, ended, rng)
        state, following = following, state
        vector.sample_initial_state_if_truncated(device, env, params, state, ended, rng)
        vector.observe(device, env, params, state, observations, rng)
    rates.append(len(actions) * num_envs / (time.perf_counter() - start))
print(median(rates[1:]))
