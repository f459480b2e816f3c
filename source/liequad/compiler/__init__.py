"""Compiles per-env torch code to one C function body. It does not import Isaac Lab."""
