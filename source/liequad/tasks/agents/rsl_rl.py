"""PPO under rsl_rl."""

from isaaclab.utils import configclass
from isaaclab_rl.rsl_rl import RslRlMLPModelCfg, RslRlOnPolicyRunnerCfg, RslRlPpoAlgorithmCfg

from liequad.tasks.agents.smoothness import hover_smoothness, smoothness
from liequad.tasks.base_cfg import default_device, paper


@configclass
class PpoCfg(RslRlPpoAlgorithmCfg):
    class_name = "liequad.learning.rsl_rl.ppo:PPO"
    num_learning_epochs = 3
    num_mini_batches = paper(16, 8)
    learning_rate = paper(4e-3, 1e-3)
    schedule = "linear"
    """`linear` falls to zero over the run. rsl_rl's `fixed` and `adaptive` work too."""
    gamma = paper(0.97, 0.99)
    lam = paper(0.99, 0.9)
    entropy_coef = 0.0
    desired_kl = 0.01
    max_grad_norm = 1.0
    value_loss_coef = 1.0
    use_clipped_value_loss = False
    clip_param = 0.2
    smoothness: dict = smoothness()
    onnx_updates: bool = False
    """Whether ONNX Runtime finds the gradients, on a CPU. It uses one thread, and so suits small updates."""


@configclass
class HoverRunnerCfg(RslRlOnPolicyRunnerCfg):
    experiment_name = "liequad_hover"
    wandb_project = "liequad"
    device = default_device()
    num_steps_per_env = paper(64, 32)
    max_iterations = paper(120, 122)
    save_interval = 50
    # The env lets no NaN through, and the check would stall a GPU at every step.
    check_for_nan = False
    obs_groups = {"actor": ["policy"], "critic": paper(["policy", "privileged"], ["policy"])}
    actor = RslRlMLPModelCfg(
        hidden_dims=paper([32, 32], [24, 24]),
        activation="relu",
        distribution_cfg=RslRlMLPModelCfg.GaussianDistributionCfg(init_std=paper(0.5, 0.37), std_type="log"),
    )
    critic = RslRlMLPModelCfg(hidden_dims=paper([32, 32], [62, 62]), activation="relu")
    algorithm = PpoCfg(smoothness=hover_smoothness(), onnx_updates=True)


@configclass
class TrackRunnerCfg(HoverRunnerCfg):
    experiment_name = "liequad_track"
    max_iterations = paper(160, 31)
    actor = RslRlMLPModelCfg(
        hidden_dims=[64, 64],
        activation="relu",
        distribution_cfg=RslRlMLPModelCfg.GaussianDistributionCfg(init_std=0.25, std_type="log"),
    )
    critic = RslRlMLPModelCfg(hidden_dims=[64, 64], activation="relu")
    algorithm = PpoCfg(learning_rate=paper(2e-3, 3e-3), gamma=0.97, lam=paper(0.95, 0.9), num_mini_batches=16)
