"""Rotation maths as plain torch functions."""
