"""The terms that tasks are built from. They reach the vehicle through `env.quadrotor` and work on every backend."""
