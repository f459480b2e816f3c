name: fdcl
source: fdcl-gwu/gym-rotor, the vehicle of the Lie-error paper
mass: 2.15                      # kg
inertia: [0.022, 0.022, 0.035]  # kg·m², about body x, y and z
layout: plus
arm: 0.23                       # m, centre to rotor
thrust: [0.5, 11.6]             # N, least and most of one rotor
torque_ratio: 0.0135            # m, yaw torque over thrust
