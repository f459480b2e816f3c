"""The weights of `liequad.learning.smoothness`, for any agent's config."""

from typing import Any

from liequad.tasks.base_cfg import paper


def smoothness(temporal: Any = 0.0, spatial: Any = 0.0, magnitude: Any = 0.0) -> dict[str, Any]:
    return {"temporal": temporal, "spatial": spatial, "magnitude": magnitude, "noise_std": 0.05}


def hover_smoothness() -> dict[str, Any]:
    """Off, or gym-rotor's under `presets=paper`."""
    return smoothness(paper(0.0, 0.4), paper(0.0, 0.3), paper(0.0, 0.6))
