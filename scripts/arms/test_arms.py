# ruff: noqa: ANN001, ANN002, ANN201, ANN202
"""Run with `uv run pytest` in this folder. Each task's simulators are built once and serve all of its tests."""

import dataclasses
import functools
import json
import math

import fetch
import numpy as np
import pytest
import torch
from experiment import Experiment
from main import PRIMER, app
from recipes import PANDA_TASKS, RECIPES
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from liequad.errors import UserError
from liequad.geometry.representations import NAMED
from liequad.learning.checkpoints import newest_checkpoint, read_checkpoint

EULER_RANGE = np.array([math.pi, math.pi / 2, math.pi])
BRIEF = {"rollouts": 10, "random_timesteps": 1, "learning_starts": 1, "gradient_steps": 1, "batch_size": 16}


@functools.cache
def experiment_on(task):
    """The task with its own networks, a few envs, and updates from the second step on. Tracing them takes seconds."""
    recipe = RECIPES[task]
    agent = recipe.agent | BRIEF | {"trace_updates": task in ("PickAndPlaceOrient", "Lift")}
    envs = {"ReachOrient": 16, "PickAndPlaceOrient": 8}.get(task, 1)
    return Experiment(
        task, dataclasses.replace(recipe, envs=envs, agent=agent, memory=recipe.memory | {"capacity": 999})
    )


def towards(name, now, goal, max_step):
    """The named actions [N, n] that ask for the rotations `goal` from the rotations `now`."""
    if name == "delta_euler":
        return ((goal.as_euler("xyz") - now.as_euler("xyz") + math.pi) % (2 * math.pi) - math.pi) / EULER_RANGE
    if name == "delta_tangent":
        error = (now.inv() * goal).as_rotvec()
        return error / np.linalg.norm(error, axis=1, keepdims=True).clip(min=max_step)
    target = now.inv() * goal if name.startswith("delta") else goal
    columns = target.inv().as_matrix().reshape(-1, 9)
    written = {"matrix": columns, "6d": columns[:, :6], "quat": target.as_quat()}
    written |= {"tangent": target.as_rotvec() / math.pi, "euler": target.as_euler("xyz") / EULER_RANGE}
    return written[name.removeprefix("delta_")]


def rotation_of(pose):
    return Rotation.from_matrix(pose[:, 3:12].reshape(-1, 3, 3))


def fetch_action(name, observed, position, goal, fingers=0.0):
    """Towards a position in the observations' units, and a rotation."""
    move = (position * fetch.LENGTH / fetch.STRIDE).clip(-1, 1)
    turn = towards(name, Rotation.from_quat(observed["orientation"]), goal, math.pi / 10)
    return np.c_[move, np.broadcast_to(fingers, len(move)), turn]


def reach(envs, name, seed, steps=30):
    """The scripted controller's last rewards and observations."""
    observed, _ = envs.reset(seed=seed)
    for _ in range(steps):
        goal = observed["desired_goal"]
        error = (goal - observed["achieved_goal"])[:, :3]
        observed, rewards, *_ = envs.step(fetch_action(name, observed, error, rotation_of(goal)))
    return rewards, observed


@pytest.mark.parametrize("name", NAMED)
def test_fetch_reaches_its_goals_through(name):
    envs = experiment_on("ReachOrient").wrapped(name)
    start = Rotation.from_quat(envs.reset(seed=0)[0]["orientation"])
    assert (start.magnitude() > 3).all(), "The gripper points down, so its frame is not the world's."
    rewards, observed = reach(envs, name, seed=0)
    links = [env.unwrapped.data.body("robot0:gripper_link").xmat.reshape(3, 3) for env in envs.unwrapped.envs]
    tools = Rotation.from_matrix(links) * Rotation.from_euler("y", math.pi / 2)
    errors = (tools.inv() * rotation_of(observed["desired_goal"])).magnitude()
    assert np.median(errors) < 0.03
    assert errors.max() < fetch.ANGLE_TOLERANCE
    assert (rewards == 0).all()


def test_goals_and_tolerances_are_the_primers():
    env = fetch.ReachOrient()
    env.reset(seed=0)
    goals = np.array([env.reset()[0]["desired_goal"] for _ in range(300)])
    angles = (Rotation.from_quat([0, 1, 0, 0]).inv() * rotation_of(goals)).magnitude()
    assert 1.5 < angles.max() <= math.pi / 2
    for metres, radians, reward in ((0.049, 0.31, 0), (0.051, 0.0, -1), (0.0, 0.32, -1)):
        turned = rotation_of(goals) * Rotation.from_rotvec(radians * np.array([0.6, 0.0, 0.8]))
        poses = np.c_[goals[:, :3] + metres / fetch.LENGTH * np.array([0, 0.6, 0.8]), turned.as_matrix().reshape(-1, 9)]
        assert (env.compute_reward(poses, goals, {}) == reward).all()


def test_a_scripted_fetch_places_the_cube_at_poses():
    envs = experiment_on("PickAndPlaceOrient").wrapped("delta_tangent")
    observed, _ = envs.reset(seed=0)
    goal, down = observed["desired_goal"], Rotation.from_quat(observed["orientation"])
    for step in range(fetch.STEPS):
        cube, gripper = observed["observation"][:, :12], observed["observation"][:, 18:30]
        if step < 17:
            above = np.array([0, 0, 0.7 if step < 7 else 0.0])
            action = fetch_action("delta_tangent", observed, (cube - gripper)[:, :3] + above, down, 1 - 2 * (step > 13))
        else:
            target = rotation_of(goal) * rotation_of(cube).inv() * rotation_of(gripper)
            action = fetch_action("delta_tangent", observed, (goal - cube)[:, :3], target, -1.0)
        observed, rewards, *_ = envs.step(action)
    in_the_air = goal[:, 2] > goal[:, 2].min()
    assert (rewards[~in_the_air] == 0).all()
    assert (rewards[in_the_air] == 0).any()


def test_hindsight_with_the_true_goal_gives_the_true_step():
    env = experiment_on("ReachOrient").env("delta_tangent")
    before, _ = env.reset(seed=0)
    goal, seen = before["policy"][:, -12:], set()
    for _ in range(fetch.STEPS):
        pose = before["policy"].double().numpy()
        observed = {"orientation": rotation_of(pose).as_quat()}
        action = fetch_action("delta_tangent", observed, pose[:, -12:-9] - pose[:, :3], rotation_of(pose[:, -12:]))
        after, rewards, _, truncated, extras = env.step(torch.from_numpy(action))
        first, second = (env.what_if(at, goal) for at in env.reached.chunk(2, dim=1))
        assert torch.equal(first.observe("policy"), before["policy"])
        assert torch.equal(second.observe("policy"), extras["final_obs"]["policy"])
        assert torch.equal(second.reward(), rewards)
        before, seen = after, seen | set(rewards.tolist())
    assert truncated.all()
    assert seen == {-1.0, 0.0}


# Handover's two bases face each other, so neither has the world's frame.
@pytest.mark.parametrize(("task", "name"), [("Lift", name) for name in NAMED] + [("TwoArmHandover", n) for n in PRIMER])
def test_pandas_reach_an_orientation_through(task, name):
    envs = experiment_on(task).wrapped(name)
    observed, _ = envs.reset(seed=0)
    suite = envs.unwrapped.envs[0].unwrapped.suite

    def tool_in_world(arm):
        return Rotation.from_matrix(suite.sim.data.get_site_xmat(f"gripper{arm}_right_grip_site")[None])

    arms = range(len(suite.robots))
    # Both tilt away from the wrist's singularity, where joints 5 and 7 line up and the controller crawls.
    turns = Rotation.from_rotvec([[0.3, -0.25, 0.5], [0.25, -0.3, -0.5]])
    starts = [Rotation.from_quat(observed[f"orientation_{arm}"]) for arm in arms]
    assert all(start.magnitude() > 3 for start in starts), "The gripper points down, so its frame is not the base's."
    goals_in_world = [tool_in_world(arm) * turns[arm] for arm in arms]
    for step in range(18):
        now = [Rotation.from_quat(observed[f"orientation_{arm}"]) for arm in arms]
        parts = [np.c_[[[0, 0, 0.1]], towards(name, now[arm], starts[arm] * turns[arm], 0.866), 0] for arm in arms]
        observed, *_ = envs.step(np.hstack(parts))
        # Feedback would make up for a frame that is slightly off. The first setpoint has had none.
        for arm in arms if step == 0 else ():
            controller = suite.robots[arm].part_controllers["right"]
            setpoint = Rotation.from_matrix(controller.origin_ori @ controller.goal_ori)
            assert (setpoint.inv() * goals_in_world[arm]).magnitude() < 1e-3
    for arm in arms:
        assert (tool_in_world(arm).inv() * goals_in_world[arm]).magnitude() < 0.03


@pytest.mark.parametrize("name", PRIMER)
@pytest.mark.parametrize("task", ["PickAndPlaceOrient", *PANDA_TASKS])
def test_a_run_starts_trains_and_resumes(task, name, tmp_path):
    experiment, saved = experiment_on(task), []
    for timesteps in (20, 30):
        # Each launch has its own seed, so that only loading can make their weights alike.
        experiment.train(name, timesteps, timesteps * experiment.simulators.num_envs, tmp_path)
        (replay,) = tmp_path.glob("replay/*/*.pt")
        saved.append(read_checkpoint(newest_checkpoint(tmp_path)) | read_checkpoint(replay))
    first, second = saved
    assert [(each["timestep"], each["updates"]) for each in saved] == [(20, 19), (30, 29)]
    assert len(second["replay"]["actions"]) == 30
    assert torch.equal(second["replay"]["actions"][:20], first["replay"]["actions"])
    for network in ("policy", "critic_1"):
        # Ten steps of Adam from the loaded weights, and not from new ones. Unlike Python's, torch's max keeps a NaN.
        changes = [(second[network][key] - weights).flatten() for key, weights in first[network].items()]
        assert 0 < torch.cat(changes).abs().max() < 0.03
    assert second["critic_optimizer"]["state"][0]["step"] == 29


def test_the_commands_train_score_and_plot(tmp_path):
    def run(*words):
        return CliRunner().invoke(app, [*words, "--logs", str(tmp_path)], catch_exceptions=False)

    with pytest.raises(UserError, match="holds no run"):
        run("score", "ReachOrient")
    with pytest.raises(UserError, match="Did you mean 'ReachOrient'"):
        run("train", "reach")
    with pytest.raises(UserError, match="Did you mean 'quat'"):
        run("train", "ReachOrient", "--action", "quaternion")
    for _ in range(2):
        assert run("train", "ReachOrient", "--action", "6d", "--seed", "7", "--steps", "4000").exit_code == 0
    result = run("score", "ReachOrient", "--episodes", "80", "--plot", str(tmp_path / "curves.png"))
    assert json.loads(result.stdout)["6d"]["seed_7"] == {"4000": pytest.approx(0, abs=0.05)}
    assert (tmp_path / "curves.png").stat().st_size > 5000
