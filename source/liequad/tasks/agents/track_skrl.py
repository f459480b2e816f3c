"""LieQuad-Track under skrl: Hover's agents with wider actors. They have not been tuned for it."""

from typing import Any

from liequad.tasks.agents import skrl
from liequad.tasks.agents.smoothness import smoothness


def _for_track(cfg: dict[str, Any]) -> dict[str, Any]:
    cfg["models"]["actor"]["hidden_dims"] = [64, 64]
    cfg["agent"]["experiment"]["directory"] = "liequad_track"
    cfg["agent"]["smoothness"] = smoothness()
    return cfg


def ppo() -> dict[str, Any]:
    cfg = _for_track(skrl.hover_ppo())
    cfg["agent"]["onnx_updates"] = False
    return cfg


def sac() -> dict[str, Any]:
    return _for_track(skrl.hover_sac())


def td3() -> dict[str, Any]:
    return _for_track(skrl.hover_td3())
