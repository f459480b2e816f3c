name: hummingbird
source: RotorPy 3.0.0. Thrust and torque ratio are derived from its coefficients
mass: 0.5
inertia: [3.65e-3, 3.68e-3, 7.03e-3]
layout: x
arm: 0.17
thrust: [0.0, 12.5]
torque_ratio: 0.024
lag: [0.005, 0.005]
quadratic_drag: [0.005, 0.005, 0.01]  # N·s²/m², along body x, y and z
rotor_drag: 1.19e-4                   # kg/rad
thrust_coefficient: 5.57e-6           # N per (rad/s)²
