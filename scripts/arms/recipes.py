"""How each task is trained, the same for every representation. `liequad.learning.skrl.settings` explains the keys."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recipe:
    """A task's budget, and its agent."""

    steps: int
    """Of all envs together."""
    envs: int
    body: dict[str, Any]
    memory: dict[str, Any]
    agent: dict[str, Any]

    @property
    def has_goals(self) -> bool:
        return "hindsight" in self.memory


def _mlp(*hidden_dims: int, activation: str = "relu", products: int = 0) -> dict[str, Any]:
    factory = "liequad.learning.products:mlp_on_products"
    return {"class": factory, "hidden_dims": hidden_dims, "activation": activation, "products": products}


def _hindsight(capacity: int) -> dict[str, Any]:
    return {"class": "liequad.learning.skrl.hindsight:HindsightReplay", "capacity": capacity, "hindsight": 0.8}


_TD3 = {
    "class": "TD3",
    "rollouts": 50,
    "discount_factor": 0.98,
    "learning_rate": 1e-3,
    "batch_size": 4096,
    "gradient_steps": 2,
    "polyak": 0.05,
    "random_timesteps": 200,
    "learning_starts": 200,
    "policy_delay": 2,
    "exploration_std": 0.2,
    "final_exploration_std": 0.2,
    "uniform_action_share": 0.3,
    "smooth_regularization_std": 0.1,
    "smooth_regularization_clip": 0.5,
    "target_range": (-50.0, 0.0),
    # Without a cost on the action, tanh saturates in the first updates and the arm stays in a corner.
    "smoothness": {"magnitude": 0.5},
}
_SMALL_TD3 = _TD3 | {"discount_factor": 0.9, "learning_rate": 4e-3, "final_learning_rate_share": 0.0, "batch_size": 256}
_SAC = {
    "class": "SAC",
    "rollouts": 50,
    "discount_factor": 0.99,
    "learning_rate": 5e-4,
    "batch_size": 128,
    "gradient_steps": 2,
    "polyak": 0.005,
    "random_timesteps": 500,
    "learning_starts": 500,
    "learn_entropy": True,
    "initial_entropy_value": 1.0,
}
_REPLAY = {"class": "liequad.learning.skrl.memory:Replay", "capacity": 1_000_000}

PANDA_TASKS = (
    *("Lift", "Stack", "Door", "Wipe", "NutAssemblyRound", "PickPlaceCan"),
    *("TwoArmLift", "TwoArmPegInHole", "TwoArmHandover"),
)
RECIPES = {
    "ReachOrient": Recipe(400_000, 80, _mlp(64, 64, activation="silu", products=24), _hindsight(400_000), _SMALL_TD3),
    "PickAndPlaceOrient": Recipe(25_000_000, 80, _mlp(256, 256, 256), _hindsight(1_000_000), _TD3),
    **dict.fromkeys(PANDA_TASKS, Recipe(5_000_000, 4, _mlp(256, 256), _REPLAY, _SAC)),
}
