"""The environments: the fused step, and the tie between the vehicle and the Isaac Lab scene."""
