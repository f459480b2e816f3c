name: crazyflie
source: Crazyflow 0.4.0, which marks this inertia as unfinished. Arm, torque ratio and lag are derived from its coefficients
mass: 0.0328
inertia: [16.8e-6, 16.8e-6, 29.8e-6]
layout: x
arm: 0.046
thrust: [0.0128, 0.12]
torque_ratio: 0.0070
lag: [0.136, 0.106]
linear_drag: [0.0150, 0.0150, 0.0139]
