# The drone benchmarks of Schuck et al., "A Primer on SO(3) Action Representations in Deep Reinforcement Learning"
# (ICLR 2026). Results, and what is smaller than in the primer: docs/results/drone-actions.md
title: Rotation actions on a drone
description: A Crazyflie's attitude setpoint in four representations, under PPO.

agent: rsl_rl
presets: paper
seeds: 3
trials: 100

parts:
  Race:
    task: LieQuad-Race
    overrides:  # Delete these for the primer's starts, 25 M steps and 2×128 networks.
      env.commands.reference.anywhere_fraction: 0.7
      env.commands.reference.detour: 1.0
      agent.max_iterations: 100
      agent.actor.hidden_dims: [64, 64]
      agent.critic.hidden_dims: [64, 64]
      agent.algorithm.learning_rate: 0.003
    scenarios:
      lap: {track: primer}
    axes: &axes
      action:
        Delta tangent: act_delta_tangent
        Delta Euler: act_delta_euler
        Matrix: act_matrix
        Quaternion: act_quat
    baseline: {action: Delta tangent}
    tables:
      - title: Race
        rows: [action]
        columns: [metric]
        metrics: [final_return, steps_to_90, gates_passed, success_rate, lap_time_s]

  Track:
    task: LieQuad-Track
    scenarios:
      eight: {reference: upright-eight}
    axes: *axes
    baseline: {action: Delta tangent}
    tables:
      - title: Track
        rows: [action]
        columns: [metric]
        metrics: [final_return, steps_to_90, success_rate, position_rmse_cm]
