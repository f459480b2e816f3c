"""The vehicle, its dynamics and its tracking errors, with no Isaac Lab."""
