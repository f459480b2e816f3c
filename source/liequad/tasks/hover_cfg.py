"""LieQuad-Hover: reach a setpoint and a heading, and stay there."""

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

from liequad.tasks.base_cfg import FlightEnvCfg, SceneCfg, by_physics, observed, paper, simulation
from liequad.tasks.mdp import actions, commands, events, memory, observations, rewards, terminations
from liequad.tasks.rotation_presets import on_board_actions, with_on_board_loops


@configclass
class PolicyObservations(ObservationGroupCfg):
    position = observed(
        observations.position_error_w, observations.position_error_d, paper(4.0, 1.0), limit=paper(1.0, None)
    )
    velocity = observed(observations.velocity_error_w, observations.velocity_error_d, paper(1.0, 1 / 4))
    attitude = observed(observations.attitude_w, observations.attitude_error_d, paper(2.0, 1.0))
    heading = Obs(func=observations.heading_error, scale=paper(2.0, 1 / math.pi))
    rate = observed(observations.rate_error_b, observations.lie_rate_error_b, paper(0.25, 1 / (2 * math.pi)))
    # Only where there is lag or delay.
    recent_actions = Obs(func=memory.RecentActions, scale=1.0)
    integral = observed(memory.ErrorIntegralW, memory.ErrorIntegralD, 30.0)


@configclass
class PrivilegedObservations(ObservationGroupCfg):
    """What only a critic may see."""

    thrust_surplus = Obs(func=observations.thrust_surplus, scale=10.0)


@configclass
class Observations:
    policy = PolicyObservations()
    privileged = paper(PrivilegedObservations(), None)


_WRENCH = paper(actions.WrenchActionCfg(), actions.WrenchActionCfg(torque=1.0, rotor_limits=False))


@configclass
class Actions:
    control = preset(default=_WRENCH, act_wrench=_WRENCH, act_rotors=actions.RotorActionCfg(), **on_board_actions())


@configclass
class Commands:
    reference = commands.FlightCommandCfg(any_heading_fraction=paper(0.25, 0.0))


@configclass
class Rewards:
    """Weights are per second."""

    position = Reward(func=rewards.position_log, weight=-16.0, params={"knee": 1.0})
    heading = Reward(func=rewards.heading_log, weight=-3.0, params={"knee": 0.5})
    rate = Reward(func=rewards.rate_squared, weight=-0.006)
    fast_turn = Reward(func=rewards.rate_excess_squared, weight=-1.5, params={"limit": 4.5})
    crash = Reward(func=rewards.crashed, weight=-1000.0)


@configclass
class PaperRewards:
    """Equation (3) as clip(1 − C/13, 0, 1) at each of 200 steps a second, with the cost C on scaled errors."""

    alive = Reward(func=rewards.alive, weight=200.0)
    position = Reward(func=rewards.position_squared, weight=-200 / 13 * 6)
    velocity = Reward(func=rewards.velocity_squared, weight=-200 / 13 * 0.4 / 4**2)
    heading = Reward(func=rewards.heading_absolute, weight=-200 / 13 * 6 / math.pi)
    rate = Reward(func=rewards.rate_squared, weight=-200 / 13 * 0.6 / (2 * math.pi) ** 2)
    crash = Reward(func=rewards.clip_step_reward, weight=1.0, params={"low": 0.0, "high": 1.0, "on_crash": -1.0})


@configclass
class Terminations:
    time_out = Done(func=terminations.time_out, time_out=True)
    diverged = Done(func=terminations.diverged)
    position = Done(func=terminations.position_beyond, params={"limit": paper(3.0, 1.0)})
    velocity = Done(func=terminations.velocity_beyond, params={"limit": paper(8.0, 4.0)})
    rate = Done(func=terminations.rate_beyond, params={"limit": paper(12.0, 2 * math.pi)})


@configclass
class Events:
    vehicle = Event(
        func=events.RandomVehicle,
        mode="reset",
        params={"mass": 0.1, "inertia": 0.1, "arm": 0.1, "torque_ratio": 0.1, "thrust": 0.05}
        | {"thrust_follows_weight": paper(False, True)},
    )
    start = Event(
        func=events.StartState,
        mode="reset",
        params={"position": paper(0.6, 0.5), "velocity": 2.0, "tilt_deg": 50.0, "rate": math.pi}
        | {"rest_fraction": paper(0.75, 0.2), "rest_position": paper(0.5, 0.0)},
    )


@configclass
class HoverEnvCfg(FlightEnvCfg):
    defaults = {"vehicle": "fdcl", "reference": "setpoint"}
    scene = SceneCfg(num_envs=512, env_spacing=1.5)
    sim = simulation(dt=paper(by_physics(with_on_board_loops(0.02, 0.01), 0.005), 0.005))
    decimation = paper(by_physics(with_on_board_loops(1, 2), 4), 1)
    episode_length_s = paper(1.6, 20.0)
    observations = Observations()
    actions = Actions()
    commands = Commands()
    rewards = paper(Rewards(), PaperRewards())
    terminations = Terminations()
    events = Events()
