"""The env on stock physics backends: Isaac Lab's own step, plus what the quadrotor terms need."""

import warnings
from typing import Any

import torch
import warp as wp
from isaaclab.envs import ManagerBasedRLEnv, VecEnvStepReturn
from torch import Tensor

from liequad.flight.vehicle import load_vehicle
from liequad.runtime.quadrotor import Quadrotor
from liequad.runtime.restarts import assign
from liequad.runtime.scene_quadrotor import SceneQuadrotor

FRAME_TIME = 0.04
"""Simulated seconds between frames in a viewer."""


class QuadrotorEnv(ManagerBasedRLEnv):
    """A manager-based env whose terms reach the vehicles through `quadrotor`."""

    cfg: Any
    quadrotor: Quadrotor
    reward_weights: Tensor
    """The reward terms' current weights, [K]. As a tensor they can change with no new compilation."""

    def __init__(self, cfg: Any, render_mode: str | None = None, **kwargs: Any) -> None:
        # Derived here and not in the config, where later overrides would leave them stale.
        self.vehicle = load_vehicle(cfg.vehicle)
        cfg.scene.robot.spawn.vehicle = self.vehicle.model_dump()
        if cfg.sim.render_interval < cfg.decimation or cfg.sim.render_interval == 1:
            cfg.sim.render_interval = cfg.decimation * max(1, round(FRAME_TIME / (cfg.sim.dt * cfg.decimation)))
        if not wp.is_cuda_available():
            # ovphysx asks for pinned memory even on a CPU, which fails with no NVIDIA driver.
            cpu: Any = wp.get_device("cpu")
            cpu.pinned_allocator = cpu.default_allocator
        warnings.filterwarnings("ignore", "Newton shape color replacement", FutureWarning)
        super().__init__(cfg, render_mode, **kwargs)

    def _make_quadrotor(self) -> Quadrotor:
        return SceneQuadrotor(self)

    def load_managers(self) -> None:
        self.quadrotor = self._make_quadrotor()
        super().load_managers()
        observing = [term.func for terms in self.observation_manager._group_obs_term_cfgs.values() for term in terms]
        self._advancing: list[Any] = [
            term for term in (*self.command_manager._terms.values(), *observing) if hasattr(term, "advance")
        ]
        self._weights = [term.weight for term in self.reward_manager._term_cfgs]
        self.reward_weights = torch.tensor(self._weights, dtype=torch.float, device=self.device)
        terminations = self.termination_manager.compute

        # The stock step has no hook between physics and terminations.
        def after_physics_then_terminations() -> Tensor:
            self._after_physics()
            return terminations()

        self.termination_manager.compute = after_physics_then_terminations
        departing: list[Any] = [term for term in self.command_manager._terms.values() if hasattr(term, "depart")]
        process = self.action_manager.process_action

        # Nor one before physics, by when anything may have moved the vehicle since the last step.
        def depart_then_process(action: Tensor) -> None:
            for term in departing:
                term.depart()
            process(action)

        if departing:
            self.action_manager.process_action = depart_then_process

    def step(self, action: Tensor) -> VecEnvStepReturn:
        self._before_step()
        result = super().step(action)
        self._log_divergences()
        return result

    def expect_steps(self, step_count: int) -> None:
        """Announce the length of the coming rollouts. `FusedEnv` decides from it whether to compile."""

    def _log_divergences(self) -> None:
        if "log" in self.extras:
            self.extras["log"]["Metrics/divergences"] = self.quadrotor.divergences.sum()

    def _after_physics(self) -> None:
        self.quadrotor.quarantine()
        assign(self.action_manager.action, self.quadrotor.diverged, 0)
        # Isaac Lab advances commands after the rewards, which would compare the vehicle with an old reference.
        for term in self._advancing:
            term.advance()

    def _reset_idx(self, env_ids: Any) -> None:
        self.quadrotor.conditions.restart_ids(env_ids)
        super()._reset_idx(env_ids)

    def reset(self, *args: Any, seed: int | None = None, **kwargs: Any) -> Any:
        if seed is not None:
            self.seed(seed)
        self.quadrotor.conditions.draw_noise()
        return super().reset(*args, **kwargs)

    def _before_step(self) -> None:
        self.extras.pop("log", None)
        self.quadrotor.conditions.draw_noise()
        weights = [term.weight for term in self.reward_manager._term_cfgs]
        if weights != self._weights:
            self._weights = weights
            self.reward_weights.copy_(torch.tensor(weights))
