# Figure 1 and Tables I and II of Pagnini and Malis, "Lie Group Error Coordinates for Symmetry-Aware Reinforcement
# Learning applied to Quadrotor Low-Level Control". Results, and what differs from the paper: docs/results/lie-error.md
title: Lie group errors against equivariant networks
description: Nominal and Lie errors, each with a plain and an equivariant network, trained on setpoints for 2 M env steps.

task: LieQuad-Hover
presets: paper
overrides:
  # With the paper's 20 s, a policy that has stopped crashing sees too few starts to keep what it has learned.
  env.episode_length_s: 2.5
seeds: 4
trials: 25

scenarios:
  setpoint: {scenario: setpoint}
  setpoint-wide: {scenario: setpoint-wide}
  level: {scenario: figure8, overrides: {env.commands.reference.level: true}}
  tilted: {scenario: figure8}

axes:
  algorithm:
    # Far fewer updates than the paper's, and so larger steps.
    PPO:
      agent: skrl
      overrides:
        agent.agent.learning_rate: 0.004
        agent.agent.mini_batches: 16
        agent.agent.learning_epochs: 5
        agent.agent.rollouts: 64
        agent.agent.gae_lambda: 0.97
        agent.agent.rewards_shaper_scale: 0.02
    SAC: {agent: skrl_sac, overrides: {agent.agent.polyak: 0.05}}
    TD3: {agent: skrl_td3, overrides: {agent.agent.polyak: 0.15}}
  method:
    Nom-MLP: [obs_nominal, net_mlp]
    Nom-EMLP: [obs_nominal, net_emlp]
    Err-MLP: [obs_lie, net_mlp]
    Err-EMLP: [obs_lie, net_emlp]

when:
  - match: {algorithm: [SAC, TD3]}
    overrides:
      agent.agent.learning_rate: 0.006
      agent.agent.gradient_steps: 12
      # Without these, so few updates leave the critics' slope wrong near the setpoint.
      agent.agent.rewards_shaper_scale: 5.0
      agent.agent.critic_huber_delta: 0.1
      agent.models.critic.activation: silu
      agent.memory.capacity: 2000000

baseline: [{method: Nom-EMLP}, {method: Err-MLP}]

tables:
  - title: Table I on setpoint
    scenarios: [setpoint]
    metrics: &metrics [position_rmse_cm, heading_rmse_deg, success_rate]
    spread: trials
    published: &table_1
      PPO: {Nom-EMLP: [12.94 ± 4.39, 3.71 ± 2.69, 100], Err-MLP: [12.61 ± 4.34, 3.11 ± 2.03, 100]}
      SAC: {Nom-EMLP: [12.46 ± 3.93, 3.76 ± 2.88, 100], Err-MLP: [11.26 ± 3.60, 2.93 ± 1.54, 100]}
      TD3: {Nom-EMLP: [12.57 ± 3.91, 3.98 ± 3.10, 100], Err-MLP: [12.42 ± 4.11, 2.94 ± 1.54, 100]}
  - {title: Table I on setpoint-wide, scenarios: [setpoint-wide], metrics: *metrics, spread: trials, published: *table_1}
  - title: Table II with a level desired attitude
    scenarios: [level]
    metrics: *metrics
    spread: trials
    published: &table_2
      PPO: {Nom-EMLP: [34.22 ± 8.83, 4.66 ± 3.80, 100], Err-MLP: [24.76 ± 5.09, 2.71 ± 1.72, 100]}
      SAC: {Nom-EMLP: [33.48 ± 8.19, 4.42 ± 3.70, 90], Err-MLP: [25.49 ± 4.81, 2.73 ± 1.71, 100]}
      TD3: {Nom-EMLP: [34.04 ± 8.96, 4.54 ± 3.71, 100], Err-MLP: [25.03 ± 5.15, 2.83 ± 2.04, 100]}
  - {title: Table II with a tilted desired attitude, scenarios: [tilted], metrics: *metrics, spread: trials, published: *table_2}
  - {title: Learning, metrics: [steps_to_90, peak_return, final_return, train_cpu_s]}
