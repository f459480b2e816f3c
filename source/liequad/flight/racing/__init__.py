"""Race tracks: their files, and gate passage and contact."""
