"""LieQuad-Rotate: the primer's idealised task. Turn to a goal attitude, by at most α a step, and stay there."""

from typing import Any

from isaaclab.managers import EventTermCfg as Event
from isaaclab.managers import ObservationGroupCfg
from isaaclab.managers import ObservationTermCfg as Obs
from isaaclab.managers import RewardTermCfg as Reward
from isaaclab.managers import TerminationTermCfg as Done
from isaaclab.utils import configclass
from isaaclab_tasks.utils import preset

from liequad.errors import UserError
from liequad.runtime.conditions import ConditionsCfg
from liequad.tasks.base_cfg import QuadrotorEnvCfg, SceneCfg, paper, simulation
from liequad.tasks.mdp import goals, observations, terminations
from liequad.tasks.mdp.rotation_actions import TurnActionCfg
from liequad.tasks.rotation_presets import rotation_actions

STEPS = 50
_DT = 0.1
"""[s]. The task has no time scale, so this only sets the pace in a viewer."""


@configclass
class NominalObservations(ObservationGroupCfg):
    attitude = Obs(func=observations.attitude_w)
    goal = Obs(func=goals.goal_w)


@configclass
class LieObservations(ObservationGroupCfg):
    error = Obs(func=observations.attitude_error_d)


@configclass
class Observations:
    policy = preset(
        default=paper(LieObservations(), NominalObservations()),
        obs_lie=LieObservations(),
        obs_nominal=NominalObservations(),
    )


_TURNS = rotation_actions(TurnActionCfg, frame=paper("desired", "world"))


@configclass
class Actions:
    control = preset(default=_TURNS["act_delta_tangent"], **_TURNS)


@configclass
class Commands:
    reference = goals.GoalCommandCfg()


@configclass
class Rewards:
    goal = preset(
        default=Reward(func=goals.distance_cost, weight=-1.0), reward_sparse=Reward(func=goals.miss_cost, weight=-1.0)
    )


@configclass
class Terminations:
    time_out = Done(func=terminations.time_out, time_out=True)
    diverged = Done(func=terminations.diverged)


@configclass
class Events:
    start = Event(func=goals.UniformAttitude, mode="reset")  # pyright: ignore[reportArgumentType]


@configclass
class RotateEnvCfg(QuadrotorEnvCfg):
    scene = SceneCfg(num_envs=32, env_spacing=1.5)
    # With no gravity and no thrust, physics leaves the body where the action puts it.
    sim = simulation(dt=_DT).replace(gravity=(0.0, 0.0, 0.0))  # pyright: ignore[reportAttributeAccessIssue]
    decimation = 1
    episode_length_s = STEPS * _DT
    observations: Any = Observations()
    actions = Actions()
    commands = Commands()
    rewards = Rewards()
    terminations = Terminations()
    events = Events()

    def validate_config(self) -> None:
        super().validate_config()
        if self.conditions != ConditionsCfg():
            raise UserError("env.conditions does not apply to LieQuad-Rotate, whose dynamics are idealised.")
        if self.equivariant and isinstance(self.observations.policy, LieObservations):
            raise UserError(
                "presets=net_emlp has nothing to work with on LieQuad-Rotate under obs_lie: turning the scene leaves "
                "the error GᵀR as it is. Use presets=net_emlp,obs_nominal or presets=net_mlp."
            )
