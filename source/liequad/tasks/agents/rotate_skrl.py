"""PPO, SAC and TD3 under skrl for LieQuad-Rotate, within the primer's env steps: 400,000 for PPO, else 128,000."""

from typing import Any

from isaaclab_tasks.utils import preset

from liequad.tasks.agents import skrl
from liequad.tasks.agents.smoothness import smoothness
from liequad.tasks.base_cfg import paper
from liequad.tasks.rotate_cfg import STEPS
from liequad.tasks.rotation_presets import by_range


def _by_reward(dense: float, sparse: float) -> Any:
    return preset(default=dense, reward_sparse=sparse)


def _for_rotate(cfg: dict[str, Any], episodes: int, hidden_dims: Any, activation: str, **agent: Any) -> dict[str, Any]:
    """Hover's config `cfg`, changed to run `episodes` in each env. `activation` is the primer's."""
    for body in ("actor", "critic"):
        cfg["models"][body] = {
            "class": "liequad.learning.products:mlp_on_products",
            "hidden_dims": hidden_dims,
            "activation": paper("silu", activation),
            # Under obs_nominal a network must multiply R by G, which takes a plain MLP many times the arithmetic.
            "products": preset(default=0, obs_nominal=paper(48, 0)),
        }
    cfg["agent"] |= {"rollouts": STEPS, "rewards_shaper_scale": 1.0, "smoothness": smoothness(), **agent}
    cfg["agent"]["experiment"] |= {"directory": "liequad_rotate", "checkpoint_interval": 50 * STEPS}
    cfg["trainer"]["timesteps"] = episodes * STEPS
    return cfg


def _off_policy(cfg: dict[str, Any], paper_gradient_steps: int, **agent: Any) -> dict[str, Any]:
    shared = {
        "discount_factor": paper(_by_reward(0.8, 0.95), 0.9),
        "learning_rate": paper(6e-3, 1e-3),
        "gradient_steps": paper(preset(default=2, obs_nominal=3), paper_gradient_steps),
        "batch_size": paper(256, 2048),
        "critic_huber_delta": None,
        "polyak": 0.05,
        "random_timesteps": STEPS,
        "learning_starts": STEPS,
    }
    cfg["memory"] = {
        "class": "liequad.learning.skrl.hindsight:HindsightReplay",
        "capacity": 128_000,
        "hindsight": _by_reward(0.0, 0.8),
    }
    return _for_rotate(cfg, 80, paper([64, 64], [256, 256, 256]), "relu", **shared | agent)


def ppo() -> dict[str, Any]:
    return _for_rotate(
        skrl.hover_ppo(),
        250,
        [64, 64],
        "tanh",
        discount_factor=paper(0.8, 0.9),
        gae_lambda=paper(0.6, 0.82),
        learning_rate=paper(4e-3, 1e-3),
        learning_epochs=paper(5, 15),
        mini_batches=4,
        initial_log_std=by_range(paper(-0.5, 0.0), -2.0),
    )


def sac() -> dict[str, Any]:
    return _off_policy(
        skrl.hover_sac(), 6, learn_entropy=True, initial_entropy_value=0.01, target_entropy=None, initial_log_std=0.0
    )


def td3() -> dict[str, Any]:
    return _off_policy(
        skrl.hover_td3(),
        3,
        policy_delay=2,
        exploration_std=0.7,
        final_exploration_std=0.4,
        smooth_regularization_std=0.1,
        uniform_action_share=paper(0.0, 0.3),
        target_range=paper(None, [-50.0, 0.0]),
        # The limiter hides an action's excess length, so without a cost on it tanh saturates and the policy chatters.
        smoothness=smoothness(magnitude=by_range(paper(_by_reward(0.03, 0.3), 0.0), 0.0)),
    )
