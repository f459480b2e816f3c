"""PPO, SAC and TD3 under skrl. `liequad.learning.skrl.settings` says what each key means."""

from typing import Any

from liequad.tasks.agents.smoothness import hover_smoothness
from liequad.tasks.base_cfg import paper

ROLLOUTS = 32


def _body(hidden_dims: Any) -> dict[str, Any]:
    return {"class": "liequad.learning.bodies:mlp", "hidden_dims": hidden_dims, "activation": "relu"}


def _base(algorithm: str, timesteps: Any, **agent: Any) -> dict[str, Any]:
    return {
        "seed": 42,
        "models": {
            "actor": _body(paper([32, 32], [24, 24])),
            "critic": _body(paper([64, 64], [62, 62])),
        },
        "agent": {
            "class": algorithm,
            "rollouts": ROLLOUTS,
            "final_learning_rate_share": 0.0,
            "grad_norm_clip": 0.0,
            "rewards_shaper_scale": 1.0,
            "smoothness": hover_smoothness(),
            "trace_updates": True,
            "onnx_updates": True,
            "experiment": {
                "directory": "liequad_hover",
                "experiment_name": "",
                "checkpoint_interval": 50 * ROLLOUTS,
                "wandb": False,
                "wandb_project": "liequad",
            },
            **agent,
        },
        "trainer": {"timesteps": timesteps, "stagger_episodes": True},
    }


def _off_policy(algorithm: str, iterations: int, **agent: Any) -> dict[str, Any]:
    # The paper's 500,000 random steps, shared by 512 envs.
    warm_up = paper(16, 976)
    shared = {
        # A short horizon, a smooth critic and a loss that wild starts cannot swamp keep Q's slope true at the setpoint.
        "discount_factor": paper(0.95, 0.99),
        "critic_huber_delta": paper(0.1, None),
        "learning_rate": paper(3e-3, 1e-3),
        "gradient_steps": 16,
        "batch_size": 256,
        "polyak": paper(0.05, 0.005),
        "random_timesteps": warm_up,
        "learning_starts": warm_up,
        "save_replay": True,
    }
    cfg = _base(algorithm, paper(iterations * ROLLOUTS, 122 * ROLLOUTS), **shared | agent)
    cfg["models"]["critic"]["activation"] = paper("silu", "relu")
    return cfg | {"memory": {"class": "liequad.learning.skrl.memory:Replay", "capacity": paper(500_000, 1_000_000)}}


def hover_ppo() -> dict[str, Any]:
    return _base(
        "PPO",
        paper(240 * ROLLOUTS, 122 * ROLLOUTS),
        rollouts=paper(2 * ROLLOUTS, ROLLOUTS),
        discount_factor=paper(0.97, 0.99),
        learning_rate=paper(4e-3, 1e-3),
        grad_norm_clip=1.0,
        learning_epochs=3,
        mini_batches=paper(16, 8),
        gae_lambda=paper(0.97, 0.9),
        ratio_clip=0.2,
        entropy_loss_scale=0.0,
        initial_log_std=-1.0,
    )


def hover_sac() -> dict[str, Any]:
    return _off_policy(
        "SAC",
        iterations=75,
        learn_entropy=paper(True, False),
        initial_entropy_value=paper(0.02, 0.05),
        # Above the usual −4, which leaves too little variety at the setpoint for the critics to learn its slope.
        target_entropy=-1.5,
        initial_log_std=-1.0,
    )


def hover_td3() -> dict[str, Any]:
    return _off_policy(
        "TD3",
        # With SAC's horizon and length, some seeds settle 6 to 8 cm from the setpoint.
        iterations=150,
        discount_factor=paper(0.97, 0.99),
        policy_delay=paper(2, 3),
        exploration_std=paper(0.25, 0.3),
        final_exploration_std=paper(0.1, 0.05),
        smooth_regularization_std=paper(0.1, 0.2),
        smooth_regularization_clip=0.5,
    )
