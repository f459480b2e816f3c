# The Lie-error paper's open question. Results: docs/results/aggressive.md
title: Lie group errors on aggressive references
description: >-
  The four methods on Track, all told the reference's acceleration, velocity, rates and near future. They train on random
  curves and then fly circles of growing tilt.

task: LieQuad-Track
agent: rsl_rl
overrides:
  env.vehicle: racer  # It has thrust to spare at 60° of tilt, where the default vehicle has none.
  agent.max_iterations: 100
  agent.num_steps_per_env: 32
  agent.algorithm.num_mini_batches: 16
  agent.algorithm.learning_rate: 0.003
seeds: 3
trials: 25

scenarios:
  15°: {reference: banked-15}
  30°: {reference: banked-30}
  45°: {reference: banked-45}
  60°: {reference: banked-60}

axes:
  method:
    Nom-MLP: [obs_nominal, net_mlp]
    Nom-EMLP: [obs_nominal, net_emlp]
    Err-MLP: [obs_lie, net_mlp]
    Err-EMLP: [obs_lie, net_emlp]

baseline: [{method: Nom-EMLP}, {method: Nom-MLP}, {method: Err-MLP}]

tables:
  - {title: Position error by tilt, rows: [method], columns: [scenario], metrics: [position_rmse_cm]}
  - {title: Heading error by tilt, rows: [method], columns: [scenario], metrics: [heading_rmse_deg]}
  - {title: Success by tilt, rows: [method], columns: [scenario], metrics: [success_rate]}
  - {title: Training, rows: [method], columns: [metric], scenarios: [15°], metrics: [steps_to_90, final_return]}
