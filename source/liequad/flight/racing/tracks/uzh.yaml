name: uzh
source: The seven gates of the University of Zurich's racing track, as FSC-Lab/TOGT-Planner gives them
start: {position: [-5.0, 4.5, 1.2]}
gates:
  - {position: [-1.1, -1.6, 3.6], yaw_deg: 0, width: 2.4}
  - {position: [9.2, 6.6, 1.0], yaw_deg: -20, width: 2.4}
  - {position: [9.2, -4.0, 1.2], yaw_deg: -130, width: 2.4}
  - {position: [-4.5, -6.0, 3.5], yaw_deg: 180, width: 2.4}
  - {position: [-4.5, -6.0, 0.8], yaw_deg: 0, width: 2.4}
  - {position: [4.75, -0.9, 1.2], yaw_deg: 70, width: 2.4}
  - {position: [-2.8, 6.8, 1.2], yaw_deg: 200, width: 2.4}
