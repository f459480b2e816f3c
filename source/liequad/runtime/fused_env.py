"""The env of `physics=flight`, whose whole step is one compiled kernel."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from isaaclab.envs import VecEnvStepReturn
from isaaclab.utils.noise import NoiseCfg
from isaaclab.utils.string import string_to_callable
from torch import Tensor

from liequad.compiler.backend import CompiledFunction
from liequad.errors import CompileError, UserError, say
from liequad.geometry.vectors import zeros
from liequad.runtime import stages
from liequad.runtime.env import QuadrotorEnv
from liequad.runtime.episode_log import EpisodeLog
from liequad.runtime.free_quadrotor import FreeQuadrotor
from liequad.runtime.mirror import WatchedRigidObject
from liequad.runtime.plan import is_masked_event, make_plan
from liequad.runtime.restarts import Draws, MaskedReset

COMPILATION_COST = 450
"""In eager steps of a few envs with two substeps. Both times grow with the number of operations in the step."""

LOG_INTERVAL = 16
"""Env steps between reports in `extras["log"]`."""


class FusedEnv(QuadrotorEnv):
    """Runs the same config and term objects as the stock step.

    Where a term cannot join the kernel, the step runs as a few compiled stages with that term between them.
    """

    quadrotor: FreeQuadrotor
    final_obs: dict[str, Any]

    def __init__(self, cfg: Any, render_mode: str | None = None, **kwargs: Any) -> None:
        cfg.scene.robot.class_type = WatchedRigidObject
        super().__init__(cfg, render_mode, **kwargs)

    @property
    def device(self) -> str:
        # The stock property asks the physics manager, which cannot be traced.
        return self.cfg.sim.device

    @property
    def common_step_counter(self) -> int:
        if torch.compiler.is_compiling():
            torch._dynamo.graph_break("a graph would freeze the step count")
        return self._steps

    @common_step_counter.setter
    def common_step_counter(self, steps: int) -> None:
        self._steps = steps

    def _make_quadrotor(self) -> FreeQuadrotor:
        scene = self.scene
        if others := sorted({*scene.articulations, *scene.rigid_objects, *scene.sensors} - {"robot"}):
            raise UserError(f"physics=flight simulates the robot alone, not {others}. Use physics=newton_mjwarp.")
        return FreeQuadrotor(self)

    def load_managers(self) -> None:
        super().load_managers()
        count, device = self.num_envs, self.device
        actions, rewards = self.action_manager, self.reward_manager
        actions._action, actions._prev_action = (zeros(count, actions.total_action_dim, device) for _ in range(2))
        # Laid out by env, as a policy gives it.
        self.action_input = torch.zeros(count, actions.total_action_dim, device=device)
        rewards._episode_sum_buf, rewards._step_reward = (
            zeros(count, len(rewards.active_terms), device) for _ in range(2)
        )
        self.termination_manager._term_dones = self.termination_manager._term_dones.T.contiguous().T
        rewards._episode_sums = dict(zip(rewards.active_terms, rewards._episode_sum_buf.unbind(1), strict=True))

        for term in itertools.chain(*self.observation_manager._group_obs_term_cfgs.values()):
            # Isaac Lab names its noise functions by a lazy string, which Dynamo cannot call.
            if isinstance(term.noise, NoiseCfg) and isinstance(term.noise.func, str):
                term.noise.func = string_to_callable(term.noise.func)

        commands = {name: term for name, term in self.command_manager._terms.items() if isinstance(term, MaskedReset)}
        self.masked_commands: list[Any] = list(commands.values())
        names = [f"Episode_Reward/{name}" for name in rewards.active_terms]
        names += [f"Episode_Termination/{name}" for name in self.termination_manager.active_terms]
        names += [f"Metrics/{name}/{metric}" for name, term in commands.items() for metric in term.metrics]
        self.episode_log = EpisodeLog(names, count, device)
        # In the order of the stock reset.
        terms: list[Any] = [self.quadrotor.conditions]
        terms += [term.func for term in self.event_manager._mode_term_cfgs.get("reset", []) if is_masked_event(term)]
        terms += [term.func for group in self.observation_manager._group_obs_class_term_cfgs.values() for term in group]
        terms += [*actions._terms.values(), *(term.func for term in rewards._class_term_cfgs), *commands.values()]
        terms += [term.func for term in self.termination_manager._class_term_cfgs]
        self.draws = Draws([term for term in terms if isinstance(term, MaskedReset)], count, device)

        self.scene_used_by_terms = self.quadrotor.mirror.watched
        self._compiles_on_demand = self.cfg.compile is None
        # At the first reset or step, so that the terms are probed on a real state.
        self._is_planned = False

    def expect_steps(self, step_count: int) -> None:
        # An eager step costs twice as much with 4,000 envs as with a few, and with seven substeps as with two.
        cost = step_count * (1 + self.num_envs / 4000) * (self.cfg.decimation + 3) / 5
        if self._compiles_on_demand and cost >= COMPILATION_COST:
            self._compiles_on_demand = False
            self.plan_step(compiled=True)

    def plan_step(self, compiled: bool, trust_users: bool = True) -> None:
        """Decide how later steps run. Without `trust_users`, only the stages with no user-defined term are compiled."""
        self._is_planned, self._compiling, self._trust_users = True, compiled, trust_users
        self.plan = make_plan(self, compiled, trust_users)
        self.compiled: dict[Callable[..., None], CompiledFunction] = {}
        if self.plan.slow_terms and compiled:
            say(f"The step is slower than it could be: {', '.join(self.plan.slow_terms)} cannot join its one kernel.")

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        with torch.inference_mode(False), torch.no_grad():
            self.quadrotor.mirror.begin_step()
            result = super().reset(*args, **kwargs)
            self.draws.refresh(force=True)
            if not self._is_planned:
                self.plan_step(bool(self.cfg.compile))
        self.extras.pop("log")
        return result

    def step(self, action: Tensor) -> VecEnvStepReturn:
        if action.shape != self.action_input.shape:
            raise ValueError(f"Expected actions of shape {tuple(self.action_input.shape)}, got {tuple(action.shape)}.")
        # Callers differ in autograd mode, and each mode would need a compilation of its own.
        with torch.inference_mode(False), torch.no_grad():
            if not self._is_planned:
                self.plan_step(bool(self.cfg.compile))
            self.action_input.copy_(action)
            self._before_step()
            self.draws.refresh()
            self.quadrotor.mirror.begin_step()
            self._steps += 1
            self._sim_step_counter += self.cfg.decimation
            if self.plan.slow_terms:
                self._step_in_stages()
            elif self.quadrotor.mirror.external_b is not None:
                for stage in (stages.decide, *[stages.fly] * self.cfg.decimation, stages.conclude):
                    self._run(stage)
            else:
                self._run(stages.whole)
            if not self.plan.stock_reset:
                self._after_masked_reset()
            self._log_divergences()
            if self.sim.is_rendering or self.video_recorders:
                self._show()
        if self.cfg.compute_final_obs:
            self.extras["final_obs"] = self.final_obs
        return self.obs_buf, self.reward_buf, self.reset_terminated, self.reset_time_outs, self.extras

    def _run(self, stage: Callable[..., None]) -> None:
        if not self._compiling or stage in self.plan.eager_stages:
            stage(self)
            return
        if (compiled := self.compiled.get(stage)) is None:
            if not self.compiled:
                say("Compiling the step, which takes a few seconds.")
            compiled = self.compiled[stage] = CompiledFunction(stage, self.num_envs, self.device)
        mirror = self.quadrotor.mirror
        mirror.pull()
        if stage is stages.fly:
            mirror.take_wrenches()
        try:
            compiled(self)
        except CompileError as error:
            self._fall_back(str(error), without_user_terms=self._trust_users)
            stage(self)
            return
        if compiled.failure:
            self._fall_back(compiled.failure)
        if mirror.watched:
            substeps = {stages.whole: self.cfg.decimation, stages.run_substeps: self.cfg.decimation, stages.fly: 1}
            mirror.push(elapsed=substeps.get(stage, 0) * self.physics_dt)

    def _fall_back(self, reason: str, without_user_terms: bool = False) -> None:
        say(f"{'Part of the' if without_user_terms else 'The'} step runs eagerly from here on, because {reason}.")
        self.plan_step(compiled=without_user_terms, trust_users=False)

    def _step_in_stages(self) -> None:
        recorders = self.recorder_manager
        self._run(stages.decide)
        recorders.record_pre_step()
        if (
            recorders.active_terms
            or stages.fly in self.plan.eager_stages
            or self.quadrotor.mirror.external_b is not None
        ):
            for _ in range(self.cfg.decimation):
                self._run(stages.fly)
                recorders.record_post_physics_decimation_step()
        else:
            self._run(stages.run_substeps)
        self._run(stages.tick)
        self._run(stages.judge)
        if self.cfg.compute_final_obs or recorders.active_terms:
            self._run(stages.observe_final)
            self.obs_buf = self.final_obs
            recorders.record_post_step()
        if len(env_ids := self._ended_ids()):
            recorders.record_pre_reset(env_ids)
            if self.plan.stock_reset:
                self.termination_manager._last_episode_dones[env_ids] = self.termination_manager._term_dones[env_ids]
                self._reset_idx(env_ids)
            else:
                self.curriculum_manager.compute(env_ids)
                self.draws.refresh()
                self._run(stages.restart)
                for manager in (self.observation_manager, self.event_manager, recorders):
                    manager.reset(env_ids)
            recorders.record_post_reset(env_ids)
        if len(self.masked_commands) < len(self.command_manager.active_terms):
            self.command_manager.compute(self.step_dt)
        else:
            self._run(stages.command)
        if "interval" in self.event_manager.active_terms:
            self.event_manager.apply(mode="interval", dt=self.step_dt)
        self._run(stages.observe)

    def _ended_ids(self) -> Any:
        return self.reset_buf.nonzero()[:, 0].int()

    def _after_masked_reset(self) -> None:
        self.draws.replace(self.reset_buf)
        if self.quadrotor.mirror.external_b is not None and len(env_ids := self._ended_ids()):
            self.scene.reset(env_ids)
        if self._steps % LOG_INTERVAL == 0 and (log := self.episode_log.report()):
            self.extras["log"] = log | self.curriculum_manager.reset()

    def _show(self) -> None:
        self.quadrotor.mirror.watch()
        if self._sim_step_counter % self.cfg.sim.render_interval < self.cfg.decimation:
            # The solver moves nothing. This is where a paused viewer holds the simulation.
            self.sim.step(render=False)
            self.sim.render(skip_app_pumping=not self.render_enabled)
        for recorder in self.video_recorders:
            recorder.step()
        if self.sim.consume_reset_request():
            self.reset()
            self.reset_terminated = torch.ones_like(self.reset_terminated)
