"""Reads users' trajectory files and flight logs."""
