"""LieQuad-Track: follow a moving reference, through delay, wind and noise. `presets=paper` is the primer's task."""

# Isaac Lab's annotations do not allow for presets, or for classes as terms.
# pyright: reportArgumentType=false

import math

from isaaclab.managers import EventTermCfg as Event
from isaaclab.managers import ObservationGroupCfg
from isaaclab.managers import ObservationTermCfg as Obs
from isaaclab.managers import RewardTermCfg as Reward
from isaaclab.managers import TerminationTermCfg as Done
from isaaclab.utils import configclass
from isaaclab_tasks.utils import preset

from liequad.runtime.conditions import ConditionsCfg
from liequad.tasks.base_cfg import FlightEnvCfg, SceneCfg, by_physics, observed, paper, simulation
from liequad.tasks.hover_cfg import PrivilegedObservations
from liequad.tasks.mdp import actions, commands, events, memory, observations, preview, rewards, terminations
from liequad.tasks.rotation_presets import on_board_actions


@configclass
class PolicyObservations(ObservationGroupCfg):
    position = observed(observations.position_error_w, observations.position_error_d, 10.0, limit=0.4)
    velocity = observed(observations.velocity_error_w, observations.velocity_error_d, 2.0)
    attitude = observed(observations.attitude_w, observations.attitude_error_d, 3.0)
    heading = Obs(func=observations.heading_error, scale=2.0)
    rate = observed(observations.rate_error_b, observations.lie_rate_error_b, 0.4)
    desired_thrust = observed(preview.desired_acceleration_w, preview.desired_thrust_d, 0.25)
    desired_velocity = observed(preview.desired_velocity_w, preview.desired_velocity_d, 0.3)
    desired_turning = observed(preview.desired_turning, preview.desired_turning_d, 0.3)
    preview = observed(preview.acceleration_preview_w, preview.acceleration_preview_d, 0.3, seconds=(0.08, 0.18))
    recent_actions = Obs(func=memory.RecentActions, scale=1.5)
    integral = observed(memory.ErrorIntegralW, memory.ErrorIntegralD, 60.0)


@configclass
class PrimerObservations(ObservationGroupCfg):
    path = observed(preview.position_preview_w, preview.position_preview_d, 2.0, seconds=[i / 10 for i in range(10)])
    velocity = observed(observations.velocity_error_w, observations.velocity_error_d, 1.0)
    attitude = observed(observations.attitude_w, observations.attitude_error_d, 1.0)
    rate = observed(observations.rate_error_b, observations.lie_rate_error_b, 0.25)


@configclass
class Observations:
    policy = paper(PolicyObservations(), PrimerObservations())
    privileged = paper(PrivilegedObservations(), None)


_ON_BOARD = on_board_actions()


@configclass
class Actions:
    control = preset(
        default=paper(actions.WrenchActionCfg(), _ON_BOARD["act_delta_tangent"]),
        act_wrench=actions.WrenchActionCfg(),
        act_rotors=actions.RotorActionCfg(),
        **_ON_BOARD,
    )


@configclass
class Commands:
    reference = commands.FlightCommandCfg(
        heading_deg=paper(25.0, 0.0), any_heading_fraction=paper(0.15, 0.0), level=paper(False, True)
    )


@configclass
class Rewards:
    """Weights are per second."""

    position = Reward(func=rewards.position_log, weight=-60.0, params={"knee": 0.05})
    heading = Reward(func=rewards.heading_log, weight=-3.0, params={"knee": 0.5})
    rate = Reward(func=rewards.rate_squared, weight=-0.02)
    smoothness = Reward(func=rewards.action_change_squared, weight=-1.0)
    crash = Reward(func=rewards.crashed, weight=-500.0)


@configclass
class PrimerRewards:
    position = Reward(func=rewards.position_nearness, weight=50.0, params={"rate": 2.0})


@configclass
class Terminations:
    time_out = Done(func=terminations.time_out, time_out=True)
    diverged = Done(func=terminations.diverged)
    position = Done(func=terminations.position_beyond, params={"limit": 3.0})
    rate = Done(func=terminations.rate_beyond, params={"limit": 30.0})


@configclass
class Events:
    vehicle = paper(
        Event(
            func=events.RandomVehicle,
            mode="reset",
            params=dict.fromkeys(["mass", "inertia", "arm", "torque_ratio", "lag", "drag"], 0.1) | {"thrust": 0.05},
        ),
        None,
    )
    start = Event(
        func=events.StartState,
        mode="reset",
        params=paper(
            {"position": 0.6, "velocity": 1.5, "tilt_deg": 40.0, "rate": math.pi / 2, "rest_fraction": 0.6},
            {"position": 0.1, "velocity": 0.5},
        ),
    )


@configclass
class TrackEnvCfg(FlightEnvCfg):
    defaults = paper({"vehicle": "fdcl", "reference": "random"}, {"vehicle": "crazyflie", "reference": "upright-eight"})
    scene = SceneCfg(num_envs=1024, env_spacing=2.0)
    sim = simulation(dt=paper(by_physics(0.01, 0.005), 0.002), eye=(4.2, -3.0, 2.8))
    decimation = paper(by_physics(2, 4), 10)
    episode_length_s = paper(3.0, 10.0)
    conditions = paper(ConditionsCfg(delay_ms=(0.0, 30.0), wind_m_s=(0.0, 2.5), noise=(1.0, 1.0)), ConditionsCfg())
    observations = Observations()
    actions = Actions()
    commands = Commands()
    rewards = paper(Rewards(), PrimerRewards())
    terminations = Terminations()
    events = Events()
