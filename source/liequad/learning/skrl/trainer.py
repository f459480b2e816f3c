"""The training loop, in iterations that mean what they do under rsl_rl."""

import math
import time
from typing import Any

import skrl
import torch
from skrl.trainers.torch import SequentialTrainer
from torch import Tensor

from liequad.errors import say
from liequad.learning.run_log import RunLog
from liequad.learning.skrl.settings import Settings


class Trainer(SequentialTrainer):
    """Trains one of our agents from where it stands. skrl's would count from zero again after a resume."""

    agents: Any
    env: Any

    def __init__(self, env: Any, agent: Any, settings: Settings[Any]) -> None:
        cfg = settings.trainer.model_dump(exclude={"stagger_episodes"})
        super().__init__(env=env, agents=agent, cfg=cfg)
        self._settings = settings

    def train(self) -> None:
        agent, env = self.agents, self.env
        rollouts, experiment = self._settings.agent.rollouts, self._settings.agent.experiment
        first = math.ceil(agent.timestep / rollouts)
        last = first + math.ceil(self.cfg.timesteps / rollouts)
        logger = "wandb" if experiment.wandb else "tensorboard"
        log = RunLog(agent.experiment_dir, env.num_envs, rollouts, logger, experiment.wandb_project, str(env.device))
        log.init_logging_writer()
        agent.enable_training_mode(True)
        agent.resume()
        if (idle := agent.idle_steps()) >= (steps := (last - first) * rollouts):
            say(
                f"This run will learn nothing: it takes {steps:,} steps of each env, and the first {idle:,} only fill "
                "the replay. Raise --max_iterations, or lower agent.agent.learning_starts."
            )
        observations = self._start()
        log.begin(last - first)
        interval, iteration = experiment.checkpoint_interval, first
        try:
            for iteration in range(first, last):
                agent.schedule(iteration / last)
                collecting = learning = 0.0
                for timestep in range(iteration * rollouts, (iteration + 1) * rollouts):
                    clock = {"timestep": timestep, "timesteps": last * rollouts}
                    start = time.perf_counter()
                    observations = self._step(observations, clock, log)
                    stepped = time.perf_counter()
                    agent.post_interaction(**clock)
                    collecting += stepped - start
                    learning += time.perf_counter() - stepped
                agent.timestep = (iteration + 1) * rollouts
                with torch.no_grad():
                    std, rate = agent.action_std(observations), agent.policy_optimizer.param_groups[0]["lr"].item()
                log.log(iteration, first, last, collecting, learning, agent.take_losses(), rate, std, None)
                if iteration == last - 1 or (interval and agent.timestep % interval < rollouts):
                    self._save(log, iteration)
        except KeyboardInterrupt:
            self._save(log, iteration)
            log.end(resume_from=agent.checkpoint_path)
            raise
        log.end()

    def _save(self, log: RunLog, iteration: int) -> None:
        self.agents.write_checkpoint()
        log.save_model(str(self.agents.checkpoint_path), iteration)

    @torch.no_grad()
    def _start(self) -> Tensor:
        env = self.env
        # A resumed run would otherwise draw the very starts and noise of its beginning again.
        env.reset(seed=(skrl.config.torch.key + self.agents.timestep) % 2**32)
        # The first step compiles, which is no part of the training time.
        observations = env.step(torch.zeros(env.num_envs, self.agents.policy.num_actions, device=env.device))[0]
        if self._settings.trainer.stagger_episodes:
            env._unwrapped.episode_length_buf.random_(int(env._unwrapped.max_episode_length))
        return observations

    @torch.no_grad()
    def _step(self, observations: Tensor, clock: dict[str, int], log: RunLog) -> Tensor:
        agent, env = self.agents, self.env
        states = env.state()
        actions, _ = agent.act(observations, states, **clock)
        following, rewards, terminated, truncated, extras = env.step(actions)
        log.process_env_step(rewards[:, 0], (terminated | truncated)[:, 0], extras)
        agent.record_transition(
            observations=observations,
            states=states,
            actions=actions,
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            infos=extras,
            **env.reached,
            **clock,
        )
        return following
