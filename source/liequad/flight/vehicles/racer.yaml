name: racer
source: Agilicious, from third-party transcriptions. Its drag has not been identified
mass: 0.752
inertia: [2.5e-3, 2.1e-3, 4.3e-3]
layout: x
arm: 0.125
arm_angle_deg: 53.1301  # rotors at x ±75 mm, y ±100 mm
thrust: [0.0, 8.5]
torque_ratio: 0.022
lag: [0.033, 0.033]
