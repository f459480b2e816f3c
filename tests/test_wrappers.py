"""The wrappers around a joint that follows SciPy's conventions, for every way that an env may take a rotation."""

import itertools
import math
import subprocess
import sys
import warnings
from operator import itemgetter

import gymnasium as gym
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from liequad.errors import UserError
from liequad.geometry.representations import MAX_STEP, NAMED, RotationAction
from liequad.wrappers import FORMATS, FRAMES, RotationActionWrapper, VectorRotationActionWrapper

EULER_RANGE = np.array([math.pi, math.pi / 2, math.pi])
READERS = {
    "rotvec": (3, Rotation.from_rotvec),
    "euler": (3, lambda a: Rotation.from_euler("xyz", a)),
    "quat": (4, Rotation.from_quat),
    "quat_wxyz": (4, lambda a: Rotation.from_quat(a, scalar_first=True)),
    "matrix": (9, lambda a: Rotation.from_matrix(a.reshape(3, 3))),
}


class Joint(gym.Env):
    """Its action is two values that it only keeps, a rotation, and one more value. It observes its orientation."""

    observation_space = gym.spaces.Box(-1, 1, (4,), float)

    def __init__(self, takes="rotvec", frame="base", unit=1.0):
        size, self.read = READERS[takes]
        self.frame, self.unit = frame, unit
        self.action_space = gym.spaces.Box(-4, 4, (size + 3,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rotation = Rotation.random(rng=self.np_random)
        return self.rotation.as_quat(), {}

    def step(self, action):
        assert action in self.action_space
        self.others, given = action[[0, 1, -1]], self.read(self.unit * action[2:-1])
        self.rotation = {"body": self.rotation * given, "base": given * self.rotation, "absolute": given}[self.frame]
        return self.rotation.as_quat(), 0.0, False, False, {}


def wrap(env, rotation="delta_tangent", **options):
    wrapper = VectorRotationActionWrapper if isinstance(env, gym.vector.VectorEnv) else RotationActionWrapper
    defaults = {"orientation": lambda observed: observed, "takes": "rotvec", "frame": "base", "start": 2}
    return wrapper(env, rotation, **defaults | options)


def towards(name, now, goal):
    """The named action that asks for `goal` from `now`."""
    if name == "delta_euler":
        return ((goal.as_euler("xyz") - now.as_euler("xyz") + math.pi) % (2 * math.pi) - math.pi) / EULER_RANGE
    if name == "delta_tangent":
        error = (now.inv() * goal).as_rotvec()
        return error / max(MAX_STEP, np.linalg.norm(error))
    target = now.inv() * goal if name.startswith("delta") else goal
    columns = target.as_matrix().T.ravel()
    written = {"matrix": columns, "6d": columns[:6], "quat": target.as_quat(), "tangent": target.as_rotvec() / math.pi}
    return (written | {"euler": target.as_euler("xyz") / EULER_RANGE})[name.removeprefix("delta_")]


def stepped(now, goal):
    error = (now.inv() * goal).as_rotvec()
    return now * Rotation.from_rotvec(error * min(1, MAX_STEP / np.linalg.norm(error)))


@pytest.mark.parametrize("name", NAMED)
def test_an_action_turns_the_env_along_the_geodesic_whatever_the_env_takes(name):
    rng = np.random.default_rng(0)
    for seed, (takes, frame) in enumerate(itertools.product(FORMATS, FRAMES)):
        env = wrap(Joint(takes, frame, unit=0.9), name, takes=takes, frame=frame, unit=0.9)
        now = Rotation.from_quat(env.reset(seed=seed)[0])
        for distance in (0.2, 1.2):
            goal = now * Rotation.from_rotvec(distance * Rotation.random(rng=rng).apply([1, 0, 0]))
            action = np.r_[2.0, -3.0, towards(name, now, goal), 0.5]
            assert action in env.action_space
            expected, now = stepped(now, goal), Rotation.from_quat(env.step(action)[0])
            assert (now.inv() * expected).magnitude() < 1e-5, (takes, frame)
            assert env.unwrapped.others.tolist() == [2.0, -3.0, 0.5]


@pytest.mark.parametrize("mode", [gym.vector.AutoresetMode.NEXT_STEP, gym.vector.AutoresetMode.SAME_STEP])
def test_a_vector_env_moves_as_its_envs_would_alone_across_resets(mode):
    def make():
        return gym.wrappers.TimeLimit(Joint(), 2)

    together = wrap(gym.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode), "matrix")
    apart = gym.vector.SyncVectorEnv([lambda: wrap(make(), "matrix")] * 3, autoreset_mode=mode)
    assert (together.action_space, together.single_action_space) == (apart.action_space, apart.single_action_space)
    np.testing.assert_allclose(together.reset(seed=0)[0], apart.reset(seed=0)[0])
    for action in np.random.default_rng(0).uniform(-1, 1, (6, 3, 12)):
        np.testing.assert_allclose(together.step(action)[0], apart.step(action)[0], atol=1e-9)


def test_two_wrappers_turn_two_joints():
    class Pair(gym.Env):
        action_space, observation_space = gym.spaces.Box(-4, 4, (12,), float), gym.spaces.Box(-1, 1, (2, 4), float)
        joints = Joint(), Joint()

        def reset(self, *, seed=None, options=None):
            return np.array([joint.reset(seed=seed + index)[0] for index, joint in enumerate(self.joints)]), {}

        def step(self, action):
            parts = zip(self.joints, action.reshape(2, 6), strict=True)
            return np.array([joint.step(part)[0] for joint, part in parts]), 0.0, False, False, {}

    env = wrap(wrap(Pair(), "quat", orientation=itemgetter(1), start=8), "matrix", orientation=itemgetter(0))
    now, goals = Rotation.from_quat(env.reset(seed=0)[0]), Rotation.random(2, rng=np.random.default_rng(9))
    action = np.r_[0, 0, towards("matrix", now[0], goals[0]), 0, 0, 0, towards("quat", now[1], goals[1]), 0]
    for index, reached in enumerate(env.step(action)[0]):
        assert (Rotation.from_quat(reached).inv() * stepped(now[index], goals[index])).magnitude() < 1e-5


@pytest.mark.parametrize(("takes", "unit", "count"), [("rotvec", 0.1, 1), ("quat", 0.1, 1), ("quat", 0.25, 0)])
def test_a_rotation_that_the_env_would_clip_is_warned_of_once(takes, unit, count):
    env = wrap(Joint(takes), takes=takes, frame="absolute", unit=unit)
    env.reset(seed=0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            env.convert(np.zeros(6))
    assert ["outside the env's action space" in str(each.message) for each in caught] == [True] * count


def test_only_the_rotation_is_clipped():
    env = wrap(Joint(frame="body"), frame="body")
    env.reset(seed=0)
    np.testing.assert_allclose(env.convert([3, 3, 9, 0, -0.5, 3])[[0, 1, 5]], 3)
    np.testing.assert_allclose(env.convert([0, 0, 9, 0, -0.5, 0]), env.convert([0, 0, 1, 0, -0.5, 0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rotation": "delta_tangnet"}, "Did you mean 'delta_tangent'"),
        ({"takes": "wxyz"}, "Did you mean 'quat_wxyz'"),
        ({"frame": "world"}, "Valid: absolute, base, body"),
        ({"start": 4}, "do not fit at index 4 of 6"),
        ({"unit": 0}, "positive number"),
        ({"unit": 0.125, "rotation": RotationAction(max_step=0.6)}, "at most 0.5 rad"),
        ({"orientation": lambda observed: observed[:3]}, r"shape \(4,\), not \(3,\)"),
        ({"orientation": lambda observed: 0 * observed}, "unit quaternions"),
    ],
)
def test_a_wrong_description_of_the_env_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        wrap(Joint(), **options).reset()


def test_misuse_is_refused():
    with pytest.raises(UserError, match="flat Box"):
        wrap(gym.make("CartPole-v1"))
    with pytest.raises(UserError, match="single env needs"):
        VectorRotationActionWrapper(Joint(), "quat", orientation=np.array, takes="rotvec", frame="base")
    env = wrap(Joint(), "quat")
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.zeros(7))
    env.reset()
    with pytest.raises(UserError, match=r"shape \(7,\)"):
        env.step(np.zeros(6))
    with pytest.raises(UserError, match="NaN"):
        env.step(np.full(7, np.nan))


def test_the_wrappers_import_without_isaac_lab():
    program = "import sys; sys.modules['isaaclab'] = None; import liequad.wrappers"
    subprocess.run([sys.executable, "-c", program], check=True)
