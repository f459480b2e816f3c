name: crazyflie_brushless
source: Crazyflow 0.4.0. Arm, torque ratio and lag are derived from its coefficients
mass: 0.0434                           # kg
inertia: [25.0e-6, 28.0e-6, 49.0e-6]   # kg·m², about body x, y and z
layout: x
arm: 0.050                             # m, centre to rotor
thrust: [0.0214, 0.20]                 # N, least and most of one rotor
torque_ratio: 0.0061                   # m, yaw torque over thrust
lag: [0.057, 0.062]                    # s, as thrust rises and as it falls
linear_drag: [0.0216, 0.0216, 0.0248]  # N·s/m, along body x, y and z
