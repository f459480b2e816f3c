# The table of Schuck et al., "A Primer on SO(3) Action Representations in Deep Reinforcement Learning" (ICLR 2026),
# and its ablations. Results, and what is smaller than in the primer: docs/results/so3-actions.md
title: Rotation actions on the idealised task
description: Eight ways to write a rotation as an action, under three algorithms, with the primer's env steps.

task: LieQuad-Rotate
presets: [paper, obs_nominal]
overrides:
  env.scene.num_envs: 512
seeds: 3
trials: 500

parts:
  Representations:
    axes:
      learner:
        PPO dense:
          agent: skrl
          overrides: &ppo
            agent.trainer.timesteps: 780
            agent.agent.rollouts: 6
            agent.agent.learning_epochs: 3
            agent.agent.learning_rate: 0.004
            agent.agent.discount_factor: 0.8
            agent.agent.gae_lambda: 0.6
            agent.models.actor.activation: silu
            agent.models.critic.activation: silu
        SAC dense: {agent: skrl_sac}
        SAC sparse: {agent: skrl_sac, presets: [reward_sparse]}
        TD3 dense: {agent: skrl_td3}
        TD3 sparse: {agent: skrl_td3, presets: [reward_sparse]}
      action:
        Matrix: act_matrix
        Delta matrix: act_delta_matrix
        Quaternion: act_quat
        Delta quaternion: act_delta_quat
        Tangent: act_tangent
        Delta tangent: act_delta_tangent
        Euler: act_euler
        Delta Euler: act_delta_euler
    when:
      - match: {learner: [SAC dense, SAC sparse, TD3 dense, TD3 sparse]}
        overrides:
          agent.trainer.timesteps: 250
          agent.agent.random_timesteps: 15
          agent.agent.learning_starts: 15
          agent.agent.gradient_steps: 24
          agent.agent.batch_size: 128
          agent.agent.learning_rate: 0.006
          agent.models.actor.hidden_dims: [64, 64]
          agent.models.actor.activation: silu
          agent.models.actor.products: 48
          agent.models.critic.hidden_dims: [64, 64]
          agent.models.critic.activation: silu
          agent.models.critic.products: 48
      - match: {learner: [SAC dense, TD3 dense]}
        overrides: {agent.agent.discount_factor: 0.8}
      - match: {learner: [SAC sparse, TD3 sparse]}
        overrides: {agent.agent.discount_factor: 0.95}
      - match: {learner: [TD3 dense, TD3 sparse]}
        overrides: {agent.agent.exploration_std: 0.2, agent.agent.final_exploration_std: 0.2}
      # At this learning rate, TD3's tanh saturates for good unless the action's size has a cost.
      - {match: {learner: TD3 dense}, overrides: {agent.agent.smoothness.magnitude: 0.03}}
      - {match: {learner: TD3 sparse}, overrides: {agent.agent.smoothness.magnitude: 0.3}}
    baseline: {action: Delta tangent}
    tables:
      - title: Return
        rows: [action]
        columns: [learner]
        metrics: [return_mean]
        published:
          Matrix: [-5.4 ± 0.2, -4.7 ± 0.3, -29.4 ± 0.7, -4.7 ± 0.2, -6.4 ± 0.5]
          Delta matrix: [-12.3 ± 1.1, -5.1 ± 0.3, -31.0 ± 1.5, -4.9 ± 0.3, -20.7 ± 13.4]
          Quaternion: [-11.5 ± 1.8, -5.0 ± 0.5, -30.2 ± 1.1, -5.3 ± 0.6, -9.2 ± 1.5]
          Delta quaternion: [-22.1 ± 1.8, -5.0 ± 0.3, -29.3 ± 0.9, -5.2 ± 0.4, -21.6 ± 12.9]
          Tangent: [-8.4 ± 0.5, -7.1 ± 1.5, -33.5 ± 1.8, -6.4 ± 0.8, -30.3 ± 2.2]
          Delta tangent: [-5.4 ± 0.2, -2.9 ± 0.3, -7.9 ± 0.8, -3.5 ± 0.3, -6.9 ± 0.5]
          Euler: [-10.8 ± 0.6, -5.5 ± 0.7, -35.2 ± 2.1, -7.3 ± 4.2, -16.2 ± 3.4]
          Delta Euler: [-7.9 ± 0.5, -5.8 ± 0.5, -15.7 ± 8.4, -7.4 ± 0.9, -31.2 ± 13.1]

  Centring:
    agent: skrl
    overrides: *ppo
    axes:
      action: {Delta matrix: act_delta_matrix, Delta quaternion: act_delta_quat}
      centring:
        Plain:
        Centred: {overrides: {env.actions.control.centring: additive}}
    tables:
      - {title: Return with centring, rows: [action], columns: [centring], metrics: [return_mean], best: centring}

  Scaling:
    agent: skrl
    overrides: *ppo
    axes:
      scaling:
        Scaled: act_delta_tangent
        Unscaled: &unscaled
          presets: [act_delta_tangent]
          overrides: {env.actions.control.scaled: false, agent.agent.initial_log_std: -2.0}
    tables:
      - {title: Return of the tangent delta, rows: [scaling], metrics: [return_mean]}

  Entropy:
    agent: skrl
    overrides: *ppo
    axes:
      action: {Quaternion: act_quat, Delta tangent: act_delta_tangent, Unscaled delta tangent: *unscaled}
      entropy:
        No bonus:
        Bonus 0.05: {overrides: {agent.agent.entropy_loss_scale: 0.05}}
    tables:
      - {title: Entropy bonus, rows: [action, entropy], columns: [metric], metrics: [return_mean, action_norm]}

  Sample projection:
    agent: skrl
    overrides: *ppo
    axes:
      action: {Matrix: act_matrix, Quaternion: act_quat}
      projection:
        Mean only:
        Samples too: {overrides: {env.actions.control.project_samples: true}}
    tables:
      - {title: Return with projection, rows: [action], columns: [projection], metrics: [return_mean], best: projection}
