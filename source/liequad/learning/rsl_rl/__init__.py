"""PPO under rsl_rl 5.5.1."""
