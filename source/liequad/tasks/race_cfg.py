"""LieQuad-Race: fly one lap of a track as fast as possible. `presets=paper` is the primer's task."""

# Isaac Lab's annotations do not allow for presets, or for classes as terms.
# pyright: reportArgumentType=false

import math
from typing import Any

from isaaclab.managers import EventTermCfg as Event
from isaaclab.managers import ObservationGroupCfg
from isaaclab.managers import ObservationTermCfg as Obs
from isaaclab.managers import RewardTermCfg as Reward
from isaaclab.managers import TerminationTermCfg as Done
from isaaclab.utils import configclass
from isaaclab_tasks.utils import preset

from liequad.flight.racing.course import sprint_time
from liequad.tasks.base_cfg import RotorEnvCfg, SceneCfg, by_physics, observed, paper, simulation
from liequad.tasks.checks import checked_vehicle, require_positive
from liequad.tasks.hover_cfg import PrivilegedObservations
from liequad.tasks.mdp import actions, events, memory, observations, race, rewards, terminations
from liequad.tasks.mdp import race_observations as seen
from liequad.tasks.mdp.rotation_actions import RateActionCfg
from liequad.tasks.race_checks import check_race, checked_track
from liequad.tasks.rotation_presets import on_board_actions


@configclass
class PolicyObservations(ObservationGroupCfg):
    velocity = observed(seen.velocity_w, seen.velocity_b, 2.5)
    attitude = observed(observations.attitude_w, seen.gravity_b, 1.5)
    rate = Obs(func=observations.rate_error_b, scale=0.25)
    height = Obs(func=seen.height, scale=1.5)
    gates = observed(seen.gates_w, seen.gates_b, 1.0, count=2)
    poles = observed(seen.poles_w, seen.poles_b, 1.5, count=paper(2, 4))
    recent_actions = paper(Obs(func=memory.RecentActions, scale=0.7), None)


@configclass
class CriticObservations(PrivilegedObservations):
    gates_left = Obs(func=seen.gates_left, scale=0.5)


@configclass
class Observations:
    policy = PolicyObservations()
    privileged = paper(CriticObservations(), None)


_ON_BOARD = on_board_actions(max_step=0.4 * math.pi) | {"act_rates": RateActionCfg(max_rate=(8.0, 8.0, 3.0))}


@configclass
class Actions:
    control = preset(
        default=paper(_ON_BOARD["act_rates"], _ON_BOARD["act_delta_tangent"]),
        act_wrench=actions.WrenchActionCfg(),
        act_rotors=actions.RotorActionCfg(),
        **_ON_BOARD,
    )


@configclass
class Commands:
    reference = race.RaceCommandCfg(
        anywhere_fraction=paper(0.7, 0.0), anywhere_speed=paper(0.25, 0.6), detour=paper(1.0, 0.0)
    )


@configclass
class Rewards:
    """Weights are per second, so 50 gives 1 for one step."""

    progress = Reward(func=race.progress, weight=paper(3.5, 2.0))
    gate = paper(Reward(func=race.gate_passed, weight=50.0), None)
    finish = Reward(func=race.lap_finished, weight=100.0)
    crash = Reward(func=race.crashed, weight=-75.0)
    near_miss = paper(Reward(func=race.near_miss, weight=-10.0), None)
    smoothness = Reward(func=rewards.action_change_squared, weight=-0.1)


@configclass
class Terminations:
    out_of_time = Done(func=terminations.time_out, time_out=True)
    diverged = Done(func=terminations.diverged)
    finished = Done(func=race.finished)
    contact = Done(func=race.contact)
    out_of_bounds = Done(func=race.out_of_bounds)
    too_fast = Done(func=race.too_fast)


@configclass
class Events:
    vehicle = Event(func=events.RandomVehicle, mode="reset", params={"mass": 0.0})


@configclass
class RaceEnvCfg(RotorEnvCfg):
    track: Any = "primer"
    """A shipped track's name, or a file."""
    defaults = {"vehicle": "crazyflie"}
    # Vehicles do not meet each other, so they share one track.
    scene = SceneCfg(num_envs=1024, env_spacing=0.0)
    sim = simulation(dt=paper(by_physics(0.01, 0.005), 0.002))
    decimation = paper(by_physics(2, 4), 10)
    episode_length_s = 30.0
    observations = Observations()
    actions = Actions()
    commands = Commands()
    rewards = Rewards()
    terminations = Terminations()
    events = Events()

    def settle(self) -> None:
        super().settle()
        command = self.commands.reference
        if command.unit_length_m is None:
            command.unit_length_m = checked_track(self).scale
        require_positive("env.commands.reference.unit_length_m", command.unit_length_m)
        if command.unit_speed_m_s is None:
            command.unit_speed_m_s = command.unit_length_m / sprint_time(checked_vehicle(self), command.unit_length_m)

    def validate_config(self) -> None:
        super().validate_config()
        check_race(self)

    def play_mode(self) -> None:
        """Whole laps, from the start."""
        super().play_mode()
        self.commands.reference.anywhere_fraction, self.episode_length_s = 0.0, 3600.0
