"""Learn quadrotor control with the right geometry, in Isaac Lab."""
