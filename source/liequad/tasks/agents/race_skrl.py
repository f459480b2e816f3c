"""LieQuad-Race under skrl. PPO has the settings that it has under rsl_rl. SAC and TD3 have not been tuned for it."""

from typing import Any

from liequad.tasks.agents import skrl
from liequad.tasks.agents.smoothness import smoothness
from liequad.tasks.base_cfg import paper


def _for_race(cfg: dict[str, Any], **agent: Any) -> dict[str, Any]:
    for model in cfg["models"].values():
        model["hidden_dims"] = paper([64, 64], [128, 128])
    cfg["agent"]["experiment"]["directory"] = "liequad_race"
    cfg["agent"] |= {"smoothness": smoothness(), "discount_factor": 0.98, **agent}
    return cfg


def ppo() -> dict[str, Any]:
    cfg = _for_race(
        skrl.hover_ppo(),
        rollouts=paper(32, 64),
        learning_rate=paper(3e-3, 2e-3),
        gae_lambda=paper(0.98, 0.95),
        learning_epochs=paper(4, 3),
        mini_batches=paper(8, 16),
        initial_log_std=-0.7,
        onnx_updates=paper(True, False),
    )
    cfg["trainer"]["timesteps"] = paper(305 * 32, 381 * 64)
    return cfg


def sac() -> dict[str, Any]:
    return _for_race(skrl.hover_sac())


def td3() -> dict[str, Any]:
    return _for_race(skrl.hover_td3())
