"""skrl's PPO, SAC and TD3, corrected for Isaac Lab and made faster. Each correction says what skrl 2.1.1 does."""
