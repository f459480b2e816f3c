"""What every task shares: the scene, the physics backends and the checks."""

from dataclasses import MISSING
from typing import Any

import torch
from isaaclab.assets import RigidObjectCfg
from isaaclab.envs import ManagerBasedRLEnvCfg
from isaaclab.managers import ObservationTermCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sim import SimulationCfg, SpawnerCfg
from isaaclab.utils import configclass
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg
from isaaclab_ov.physics import OvPhysxCfg
from isaaclab_physx.physics import PhysxCfg
from isaaclab_tasks.utils import PresetCfg, preset
from isaaclab_visualizers.viser import ViserVisualizerCfg

from liequad.flight.references import SETPOINT
from liequad.runtime.conditions import ConditionsCfg
from liequad.runtime.driver import report_outdated_driver
from liequad.runtime.physics import FlightCfg
from liequad.tasks.checks import check_conditions, check_env, check_flight, check_reference, checked_vehicle
from liequad.tasks.mdp.commands import SetpointCommand
from liequad.tasks.mdp.trajectory import TrajectoryCommand

STOCK_PHYSICS = "newton_mjwarp", "ovphysx", "isaacsim_physx"


def default_device() -> str:
    """The GPU if there is one. Isaac Lab's own default is CUDA even with none."""
    if torch.cuda.is_available():
        return "cuda:0"
    report_outdated_driver()
    return "cpu"


def paper(default: Any, value: Any) -> Any:
    """`default`, or `value` under `presets=paper`."""
    return preset(default=default, paper=value)


def by_physics(flight: Any, stock: Any) -> Any:
    """One value for the fused step, and another for the first-order integrators of the stock backends."""
    return preset(default=flight, **dict.fromkeys(STOCK_PHYSICS, stock))


def observed(nominal: Any, lie: Any, scale: Any, **params: Any) -> ObservationTermCfg:
    """An observation term with one function for each of `obs_nominal` and `obs_lie`."""
    func: Any = preset(default=lie, obs_lie=lie, obs_nominal=nominal)
    return ObservationTermCfg(func=func, scale=scale, params=params)


def _hooked[Cfg](physics: Cfg) -> Cfg:
    # On the instance: Isaac Lab tells backends apart by their exact class.
    vars(physics)["launcher_type"] = "liequad.tasks.launcher:Launcher"
    return physics


@configclass
class PhysicsPresets(PresetCfg):
    flight = _hooked(FlightCfg())
    newton_mjwarp = _hooked(NewtonCfg(solver_cfg=MJWarpSolverCfg(njmax=1, nconmax=1, disable_contacts=True)))
    ovphysx = _hooked(OvPhysxCfg())
    isaacsim_physx = _hooked(PhysxCfg())
    default = flight


def simulation(dt: Any, eye: tuple[float, float, float] = (2.4, -1.7, 1.5)) -> SimulationCfg:
    """A simulation with physics steps of `dt` [s]. The viewer looks from `eye` [m], and listens on loopback only."""
    viewer = ViserVisualizerCfg(bind_address="127.0.0.1", eye=eye, lookat=(0.0, 0.0, -0.3))
    physics: Any = PhysicsPresets()
    return SimulationCfg(dt=dt, physics=physics, device=default_device(), default_visualizer_cfg=viewer)


@configclass
class QuadrotorSpawnCfg(SpawnerCfg):
    func: Any = "liequad.runtime.model:spawn_quadrotor"
    vehicle: Any = None
    """Filled in from `env.vehicle`."""


@configclass
class SceneCfg(InteractiveSceneCfg):
    robot: RigidObjectCfg = RigidObjectCfg(prim_path="{ENV_REGEX_NS}/Robot", spawn=QuadrotorSpawnCfg())


@configclass
class QuadrotorEnvCfg(ManagerBasedRLEnvCfg):
    scene: SceneCfg = MISSING  # pyright: ignore
    vehicle: Any = "fdcl"
    """A shipped vehicle's name, or a YAML file."""
    conditions: Any = ConditionsCfg()
    compile: bool | None = True
    """Whether `physics=flight` compiles its step. With None it does once `expect_steps` shows that to be faster."""
    equivariant: Any = preset(default=False, net_mlp=False, net_emlp=True)
    """Whether the agents' networks are made to commute with rotations about z."""
    compute_final_obs: bool = True

    def settle(self) -> None:
        """Fill in what follows from other settings. Presets and overrides land too late for `__post_init__`."""

    def validate_config(self) -> None:
        check_env(self)

    def play_mode(self) -> None:
        """A few vehicles with longer episodes, which need no compilation to fly in real time."""
        super().play_mode()
        self.scene.num_envs = 9
        self.episode_length_s = max(self.episode_length_s, 5.0)
        self.compile = False


@configclass
class RotorEnvCfg(QuadrotorEnvCfg):
    """A task whose vehicle flies on its rotors."""

    vehicle: Any = None
    defaults: Any = MISSING
    """The task's own vehicle and reference. They stand apart because a field with presets cannot take a file."""
    remember: bool | None = None
    """Whether the policy observes `recent_actions` and `integral`. By default it does where there is lag or delay."""
    commands: Any = MISSING
    observations: Any = MISSING

    def settle(self) -> None:
        self.vehicle = self.defaults["vehicle"] if self.vehicle is None else self.vehicle
        check_conditions(self.conditions)
        if self.remember is None:
            self.remember = any((*checked_vehicle(self).lag, *self.conditions.delay_ms))
        for name in ("recent_actions", "integral"):
            if not self.remember and hasattr(self.observations.policy, name):
                setattr(self.observations.policy, name, None)

    def validate_config(self) -> None:
        super().validate_config()
        check_flight(self)


@configclass
class FlightEnvCfg(RotorEnvCfg):
    """A task that flies a vehicle along a reference."""

    reference: Any = None
    """A reference's name, or a trajectory file."""

    def settle(self) -> None:
        super().settle()
        self.reference = str(self.defaults["reference"] if self.reference is None else self.reference)
        if self.commands.reference.class_type in (SetpointCommand, TrajectoryCommand):
            still = self.reference.lower() == SETPOINT
            self.commands.reference.class_type = SetpointCommand if still else TrajectoryCommand

    def validate_config(self) -> None:
        super().validate_config()
        check_reference(self)
