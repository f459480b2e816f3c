# The smallest study, and the one to copy: liequad study smoke --out logs/smoke
title: Smoke
description: Two algorithms and two observations on Rotate, with a few seconds of training each.

task: LieQuad-Rotate
overrides:
  env.scene.num_envs: 256
  env.compile: false  # Compiling the step pays only for longer runs.
seeds: 2
trials: 100

axes:
  algorithm:
    PPO:
      agent: rsl_rl
      overrides: {agent.max_iterations: 10, agent.num_steps_per_env: 10, agent.algorithm.num_learning_epochs: 2}
    TD3:
      agent: skrl_td3
      overrides:
        agent.trainer.timesteps: 50
        agent.agent.random_timesteps: 10
        agent.agent.learning_starts: 10
        agent.agent.gradient_steps: 3
  observation:
    Nominal: obs_nominal
    Lie error: obs_lie

baseline: {observation: Nominal}

tables:
  - title: Return and success
    rows: [algorithm, observation]
    metrics: [return_mean, success_rate]
