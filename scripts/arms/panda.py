"""RoboSuite's benchmark tasks on Panda arms, with shaped rewards and operational-space control at 20 Hz."""

import dataclasses
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
import robosuite
from scipy.spatial.transform import Rotation

from liequad.geometry.representations import RotationAction
from liequad.wrappers import VectorRotationActionWrapper

STEPS = 500
MAX_STEP = 0.866
"""α [rad]: the corner of the stock controller's box of ±0.5 rad."""


class Panda(gym.Env):
    """An action is, for each arm, a displacement and a rotation vector in its base frame, then its fingers' if any.

    `observation` is RoboSuite's state of objects and robots. `orientation_N` is arm N's tool in its base frame (xyzw).
    """

    def __init__(self, task: str) -> None:
        arms = 2 if task.startswith("TwoArm") else 1
        controller = robosuite.load_composite_controller_config(robot="Panda")
        # Seen from the base, a turn of α can lie along one axis, where the stock controller would clip it.
        reach = [0.05] * 3 + [MAX_STEP] * 3
        controller["body_parts"]["right"] |= {"output_max": reach, "output_min": [-value for value in reach]}
        self.suite = robosuite.make(
            task,
            robots=["Panda"] * arms,
            controller_configs=controller,
            reward_shaping=True,
            control_freq=20,
            # RoboSuite reports a time-out as it does a failure.
            ignore_done=True,
            hard_reset=False,
            has_offscreen_renderer=False,
            use_camera_obs=False,
        )
        self._keys = ["object-state", *(f"robot{arm}_proprio-state" for arm in range(arms))]
        self.rotation_starts = [3 + arm * self.suite.robots[0].action_dim for arm in range(arms)]
        self.action_space = gym.spaces.Box(*self.suite.action_spec, dtype=np.float64)
        shapes = {key: value.shape for key, value in self.reset()[0].items()}
        boxes = {key: gym.spaces.Box(-np.inf, np.inf, shape, np.float64) for key, shape in shapes.items()}
        self.observation_space = gym.spaces.Dict(boxes)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        # RoboSuite draws from NumPy's global generator.
        np.random.seed(self.np_random.integers(2**32))
        return self._observed(self.suite.reset()), {}

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        observed, reward, failed, _ = self.suite.step(action)
        return self._observed(observed), reward, bool(failed), False, {}

    def close(self) -> None:
        self.suite.close()

    def _observed(self, raw: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        observed = {"observation": np.concatenate([raw[key] for key in self._keys])}
        for arm, robot in enumerate(self.suite.robots):
            base = robot.composite_controller.get_controller_base_pose("right")[1]
            # The controller turns the site. `eef_quat` is the hand's body, a quarter turn away.
            tool = self.suite.sim.data.site_xmat[robot.eef_site_id["right"]].reshape(3, 3)
            observed[f"orientation_{arm}"] = Rotation.from_matrix(base.T @ tool).as_quat()
        return observed


def simulators(task: str, count: int) -> gym.vector.VectorEnv:
    """`count` envs of a task, with its own actions."""
    # Some objects get their size once, when the model is built.
    np.random.seed(0)
    makers = [lambda: gym.wrappers.TimeLimit(Panda(task), STEPS)] * count
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


def with_rotation(envs: gym.vector.VectorEnv, rotation: RotationAction) -> VectorRotationActionWrapper:
    """The same envs, taking `rotation` for each tool's orientation."""
    rotation = dataclasses.replace(rotation, max_step=MAX_STEP)
    for arm, start in reversed(list(enumerate(envs.get_attr("rotation_starts")[0]))):
        orientation = itemgetter(f"orientation_{arm}")
        envs = VectorRotationActionWrapper(
            envs, rotation, orientation=orientation, takes="rotvec", frame="base", start=start, unit=MAX_STEP
        )
    return envs
