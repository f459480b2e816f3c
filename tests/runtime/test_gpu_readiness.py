"""What a GPU needs of the step, as far as a CPU can show it. `test_kernels.py` builds the CUDA kernels."""

import os
import subprocess
import sys

import pytest
import torch

SHORT = "env.episode_length_s=0.1"


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("LieQuad-Hover", ["presets=paper"]),
        ("LieQuad-Hover", ["presets=obs_nominal,act_rotors", "env.reference=circle"]),
        ("LieQuad-Track", ["presets=act_delta_euler", "env.vehicle=crazyflie"]),
        ("LieQuad-Race", ["env.commands.reference.gate_shift_m=0.02"]),
        ("LieQuad-Rotate", ["presets=act_delta_matrix"]),
    ],
)
def test_no_tensor_of_a_step_is_on_the_default_device(make_env, task, words):
    env = make_env(*words, SHORT, task=task)
    action = torch.zeros_like(env.action_input)
    # A tensor that is made without a device lands on this one, where it cannot meet the others.
    with torch.device("meta"):
        env.draws.refresh(force=True)
        steps = [env.step(action) for _ in range(21)]
    assert any(truncated.any() for _, _, _, truncated, _ in steps)
    assert steps[-1][0]["policy"].isfinite().all()


def test_an_outdated_driver_is_reported_once(tmp_path):
    source = "int cuDriverGetVersion(int *version) { *version = 12040; return 0; }"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=source, text=True, check=True)
    script = "from liequad.runtime.driver import report_outdated_driver as report; report(); report()"
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert result.stderr.count("supports CUDA 12.4, but torch needs CUDA 13.0") == 1
