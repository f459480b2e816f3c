"""Networks that commute with rotations about z: `presets=net_emlp`."""
