name: primer
source: Schuck et al., "A Primer on SO(3) Action Representations", whose gates are crossed along y, so 90° is added to each yaw
start: {position: [1.0, 1.5, 0.07]}
gates:
  - {position: [0.45, -0.5, 0.56], yaw_deg: 224.645, width: 0.45}
  - {position: [1.0, -1.05, 1.11], yaw_deg: 45.309, width: 0.45}
  - {position: [0.0, 1.0, 0.56], yaw_deg: 90.0, width: 0.45}
  - {position: [-0.5, 0.0, 1.11], yaw_deg: 269.909, width: 0.45}
poles:
  - {position: [1.0, 0.0], height: 1.4}
  - {position: [0.5, -1.0], height: 1.4}
  - {position: [0.0, 1.5], height: 1.4}
  - {position: [-0.5, 0.5], height: 1.4}
bounds: [[-3.0, -3.0, 0.0], [3.0, 3.0, 2.5]]
