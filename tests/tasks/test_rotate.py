"""LieQuad-Rotate in the real env, solved by a controller that is written with SciPy and sees only observations."""

import math

import numpy as np
import pytest
import torch
from isaaclab_rl.entrypoints.dispatch import run_cli
from scipy.spatial.transform import Rotation

from liequad.errors import UserError
from liequad.evaluation.evaluate import evaluate
from liequad.evaluation.metrics import averaged
from liequad.evaluation.rotate import measure_rotate
from liequad.geometry.representations import MAX_STEP
from liequad.tasks.rotation_presets import ROTATION_PRESETS
from liequad.tasks.setup import Setup

TASK = "LieQuad-Rotate"
EULER_RANGE = np.array([math.pi, math.pi / 2, math.pi])


def from_columns(values):
    return Rotation.from_matrix(values.double().numpy().reshape(-1, 3, 3).swapaxes(1, 2))


def controller(name, delta):
    """Asks for the next attitude on the geodesic, in whichever frame the observation is."""

    def act(observations):
        seen = observations["policy"]
        attitude = from_columns(seen[:, :9])
        goal = from_columns(seen[:, 9:]) if seen.shape[1] == 18 else Rotation.identity(len(seen))
        e = (attitude.inv() * goal).as_rotvec()
        step = Rotation.from_rotvec(e * MAX_STEP / np.linalg.norm(e, axis=1, keepdims=True).clip(MAX_STEP))
        wanted = step if delta else attitude * step
        if name == "euler" and delta:
            change = (attitude * step).as_euler("xyz") - attitude.as_euler("xyz")
            a = ((change + math.pi) % (2 * math.pi) - math.pi) / EULER_RANGE
        elif name == "euler":
            a = wanted.as_euler("xyz") / EULER_RANGE
        elif name == "tangent":
            a = wanted.as_rotvec() / (MAX_STEP if delta else math.pi)
        elif name == "quat":
            a = wanted.as_quat()
        else:
            a = wanted.as_matrix().swapaxes(1, 2).reshape(-1, 9)[:, : 9 if name == "matrix" else 6]
        return torch.tensor(a, dtype=torch.float32)

    return act


# Only global actions and Euler angles depend on the frame, which obs_lie changes.
CASES = [f"{name},obs_nominal" for name in ROTATION_PRESETS] + ["act_quat,obs_lie", "act_delta_euler,obs_lie"]


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("presets", CASES)
def test_a_controller_scores_the_optimum_through_every_representation(make_env, presets):
    env = make_env(f"presets={presets}", "env.terminations.time_out=null", task=TASK, num_envs=32)
    result = averaged(measure_rotate(env, controller(*ROTATION_PRESETS[presets.partition(",")[0]]), seed=0))
    assert result["success_rate"] == 1
    assert result["return_mean"] == pytest.approx(result["optimal_return"], abs=1e-3)


@pytest.mark.parametrize(
    ("presets", "optimum", "deviation"), [("default", -2.337, 1.24), ("reward_sparse", -6.213, 2.08)]
)
def test_episodes_have_the_optimal_return_found_by_quadrature(make_env, presets, optimum, deviation):
    env = make_env(f"presets={presets}", task=TASK, num_envs=256)
    act, observations, returns = controller("tangent", True), env.obs_buf, torch.zeros(4, 256)
    for step in range(200):
        observations, reward, terminated, truncated, _ = env.step(act(observations))
        returns[step // 50] += reward
        assert not terminated.any()
        assert (truncated == (step % 50 == 49)).all()
    assert returns.mean() == pytest.approx(optimum, abs=3 * deviation / returns.numel() ** 0.5)
    assert returns.std() == pytest.approx(deviation, rel=0.07)


def test_no_step_exceeds_alpha_even_for_wild_actions(make_env):
    env = make_env("presets=act_matrix,obs_nominal", task=TASK, num_envs=64)
    before = from_columns(env.obs_buf["policy"][:, :9])
    for scale in (0.0, 1e-20, 1.0, 1e20, math.inf, math.nan):
        after = from_columns(env.step(scale * torch.randn(64, 9))[0]["policy"][:, :9])
        assert (before.inv() * after).magnitude().max() < MAX_STEP + 1e-5
        before = after


@pytest.mark.parametrize(
    ("task", "words", "message"),
    [
        (TASK, "presets=act_rates", "Unknown preset"),
        (TASK, "presets=act_quat,act_euler", "Choose one"),
        (TASK, "presets=net_emlp", "obs_nominal"),
        (TASK, "presets=net_emlp,obs_nominal,act_quat", "negates a quaternion"),
        (TASK, "env.actions.control.centring=add", "env.actions.control: .*'additive'"),
        (TASK, "env.actions.control.frame=body", "Unknown frame"),
        ("LieQuad-Hover", "presets=net_emlp,act_euler", "cannot be equivariant"),
        ("LieQuad-Hover", "presets=act_rates env.actions.control.max_rate=[1,2]", "three positive rates"),
    ],
)
def test_what_cannot_work_is_refused_before_the_simulator_starts(task, words, message):
    with pytest.raises(UserError, match=message):
        Setup.parse(task, None, words.split()).resolve()


def test_paper_preset_gives_the_primers_table_settings():
    def rotation(presets):
        return Setup.parse(TASK, None, [f"presets={presets}"]).resolve()[0].actions.control.rotation()

    assert rotation("act_delta_quat").centring == "additive"
    assert (rotation("act_delta_quat,paper").centring, rotation("act_delta_quat,paper").scaled) == ("none", False)
    assert rotation("paper").scaled


def test_the_default_agent_trains_and_eval_reports_its_return(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["--max_iterations", "2", "presets=act_6d,obs_nominal,reward_sparse", "env.compile=false"]
    run_cli("train", ["--task", TASK, *words])
    (run,) = map(str, tmp_path.glob("logs/rsl_rl/liequad_rotate/*"))
    result = evaluate(run, trials=20, plot=tmp_path / "distance.png")
    assert result["trials"] == 20
    assert -50 <= result["return_mean"] < result["optimal_return"] < -4
    assert (tmp_path / "distance.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(UserError, match="one scenario"):
        evaluate(run, scenario="setpoint")
