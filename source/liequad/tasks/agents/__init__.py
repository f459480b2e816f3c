"""The learners' configs."""
