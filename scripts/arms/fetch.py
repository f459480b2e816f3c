"""gymnasium-robotics' Fetch tasks, with control of the gripper's orientation and with poses for goals.

A pose is 12 values: the position from the gripper's start in units of `LENGTH`, then the rotation matrix by rows.
"""

import math
from operator import itemgetter
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium_robotics.envs.fetch.pick_and_place import MujocoFetchPickAndPlaceEnv
from gymnasium_robotics.envs.fetch.reach import MujocoFetchReachEnv
from scipy.spatial.transform import Rotation

from liequad.geometry.representations import RotationAction
from liequad.wrappers import VectorRotationActionWrapper

STEPS = 50
PERIOD = 0.04
"""Of a step [s]."""
STRIDE = 0.05
"""The distance [m] that an action of 1 asks for."""
DISTANCE_TOLERANCE, ANGLE_TOLERANCE = 0.05, math.pi / 10
GOAL_ANGLE = math.pi / 2
LENGTH = 0.1
"""[m]. It makes positions about as large as a matrix's entries."""

# The tool frame has z along the fingers, as on the primer's arm. The link's has x there, and so starts in gimbal lock.
_TOOL_IN_LINK = np.array([1.0, 0.0, 1.0, 0.0]) / math.sqrt(2)
_LINK_IN_TOOL = np.array([1.0, 0.0, -1.0, 0.0]) / math.sqrt(2)
_XYZW = np.array([1, 2, 3, 0])
_DOWN = np.diag([-1.0, 1.0, -1.0])
_FINGERS = slice(13, 15)

# From the robot's model [m]: pan axis to shoulder, wrist to grip, and shoulder to wrist at the elbow's two extremes.
_SHOULDER_OFFSET, _HAND, _FOLDED, _STRETCHED = 0.117, 0.325, 0.291, 0.673

_SCALES = np.repeat([1 / LENGTH, 1.0, PERIOD, PERIOD / LENGTH], [3, 9, 3, 3])


def within(pose: Any, goal: Any) -> Any:
    """Whether poses [..., 12] meet both tolerances, for arrays and tensors alike. ‖R − G‖² = 8·sin²(θ/2)."""
    squares = (pose - goal) ** 2
    near = squares[..., :3].sum(-1) <= (DISTANCE_TOLERANCE / LENGTH) ** 2
    return near & (squares[..., 3:].sum(-1) <= 8 * math.sin(ANGLE_TOLERANCE / 2) ** 2)


def _turn(rng: np.random.Generator) -> np.ndarray:
    """A matrix drawn uniformly from the rotations by at most `GOAL_ANGLE`."""
    while abs((q := rng.normal(size=4))[3]) < math.cos(GOAL_ANGLE / 2) * math.sqrt(q @ q):
        pass
    return Rotation.from_quat(q).as_matrix()


class _Orient:
    """Goes before a Fetch env among the bases.

    An action is the gripper's displacement (3), its fingers' (1), and the tool's orientation in the world (4, wxyz).
    `observation` begins with the achieved pose, and `orientation` is the tool's (xyzw).
    """

    _shared: dict[type, dict[str, Any]] = {}

    def __init__(self, **options: Any) -> None:
        self._tool, self._matrix, self._twist = np.empty(4), np.empty(9), np.empty(6)
        super().__init__(**options)
        self.action_space = gym.spaces.Box(-1.0, 1.0, (8,), np.float64)
        self.observation_space["orientation"] = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)

    def _initialize_simulation(self) -> None:
        """All envs of a task share one model and one start, which take as long to make as a thousand steps."""
        if type(self) not in self._shared:
            before = dict(vars(self))
            super()._initialize_simulation()
            self._shared[type(self)] = {key: value for key, value in vars(self).items() if value is not before.get(key)}
        vars(self).update(self._shared[type(self)])
        self.data = mujoco.MjData(self.model)
        self._link, self._grip = self.data.body("robot0:gripper_link"), self.data.site("robot0:grip")

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        """The stock step's checks and look-ups by name would take longer than ReachOrient's physics."""
        self._set_action(action.clip(-1.0, 1.0))
        mujoco.mj_step(self.model, self.data, self.n_substeps)
        # A step leaves the poses as they were before its last substep.
        mujoco.mj_kinematics(self.model, self.data)
        observed = self._get_obs()
        return observed, self.compute_reward(observed["achieved_goal"], self.goal, {}), False, False, {}

    def compute_reward(self, achieved_goal: np.ndarray, goal: np.ndarray, info: Any) -> Any:
        return within(achieved_goal, goal) - 1.0

    def _set_action(self, action: np.ndarray) -> None:
        self.data.mocap_pos[0] = self._link.xpos + STRIDE * action[:3]
        mujoco.mju_mulQuat(self.data.mocap_quat[0], action[4:], _LINK_IN_TOOL)

    def _get_obs(self) -> dict[str, np.ndarray]:
        mujoco.mju_mulQuat(self._tool, self._link.xquat, _TOOL_IN_LINK)
        mujoco.mju_quat2Mat(self._matrix, self._tool)
        state = self._state(self._motion(self._grip, self._matrix))
        goals = {"achieved_goal": state[:12], "desired_goal": self.goal}
        return goals | {"observation": state, "orientation": self._tool[_XYZW]}

    def _state(self, gripper: np.ndarray) -> np.ndarray:
        return gripper

    def _motion(self, site: Any, matrix: np.ndarray) -> np.ndarray:
        """A site's pose, then how far it would turn and move in a step at its present speed, [18]."""
        mujoco.mj_objectVelocity(self.model, self.data, mujoco.mjtObj.mjOBJ_SITE, site.id, self._twist, 0)
        return np.concatenate([site.xpos - self.initial_gripper_xpos, matrix, self._twist]) * _SCALES

    def _pose(self, position: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return np.concatenate([(position - self.initial_gripper_xpos) / LENGTH, matrix.ravel()])


class ReachOrient(_Orient, MujocoFetchReachEnv):
    """Bring the gripper, which starts pointing down, to a pose. Nothing collides."""

    def _env_setup(self, initial_qpos: dict[str, Any]) -> None:
        # The weld that drives the arm has a time constant of 20 ms, and MuJoCo needs two substeps within it.
        self.model.opt.timestep, self.n_substeps = PERIOD / 4, 4
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        super()._env_setup(initial_qpos)
        # From the stock start, 14 cm further out, the arm is too short to point the gripper back at the robot.
        self.data.mocap_pos[0] = 1.2, 0.75, 0.55
        mujoco.mj_step(self.model, self.data, 300)
        self.initial_gripper_xpos = self.data.site("robot0:grip").xpos.copy()
        self._shoulder = self.data.body("robot0:shoulder_pan_link").xpos + np.array([0.0, 0.0, 0.06])

    def _sample_goal(self) -> np.ndarray:
        """Any orientation within range, at a position where the arm can put its wrist for it."""
        matrix = _DOWN @ _turn(self.np_random)
        while True:
            position = super()._sample_goal()
            x, y, z = position - _HAND * matrix[:, 2] - self._shoulder
            if _FOLDED <= math.hypot(math.hypot(x, y) - _SHOULDER_OFFSET, z) <= _STRETCHED:
                return self._pose(position, matrix)


class PickAndPlaceOrient(_Orient, MujocoFetchPickAndPlaceEnv):
    """Bring a cube to a pose. On the table, where it has to lie flat, a goal turns it about the vertical alone."""

    def _set_action(self, action: np.ndarray) -> None:
        super()._set_action(action)
        self.data.ctrl[:] = self.data.qpos[_FINGERS][::-1] + action[3]

    def _state(self, gripper: np.ndarray) -> np.ndarray:
        site = self.data.site("object0")
        cube = self._motion(site, site.xmat)
        return np.concatenate([cube, gripper, cube[:3] - gripper[:3], self.data.qpos[_FINGERS] / LENGTH])

    def _sample_goal(self) -> np.ndarray:
        position = super()._sample_goal()
        if position[2] > self.height_offset:
            return self._pose(position, _turn(self.np_random))
        return self._pose(position, Rotation.from_euler("z", self.np_random.uniform(-1, 1) * GOAL_ANGLE).as_matrix())


TASKS = {task.__name__: task for task in (ReachOrient, PickAndPlaceOrient)}


def simulators(task: str, count: int) -> gym.vector.VectorEnv:
    """`count` envs of a task, with its own actions."""
    makers = [lambda: gym.wrappers.TimeLimit(TASKS[task](), STEPS)] * count
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


def with_rotation(envs: gym.vector.VectorEnv, rotation: RotationAction) -> VectorRotationActionWrapper:
    """The same envs, taking `rotation` for the tool's orientation."""
    return VectorRotationActionWrapper(
        envs, rotation, orientation=itemgetter("orientation"), takes="quat_wxyz", frame="absolute", start=4
    )
