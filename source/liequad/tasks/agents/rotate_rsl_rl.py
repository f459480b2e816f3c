"""PPO under rsl_rl for LieQuad-Rotate, within the primer's 400,000 env steps."""

from isaaclab.utils import configclass
from isaaclab_rl.rsl_rl import RslRlMLPModelCfg

from liequad.tasks.agents.rsl_rl import HoverRunnerCfg, PpoCfg
from liequad.tasks.base_cfg import paper
from liequad.tasks.rotation_presets import by_range


@configclass
class RotateRunnerCfg(HoverRunnerCfg):
    experiment_name = "liequad_rotate"
    num_steps_per_env = 50
    max_iterations = 250
    obs_groups = {"actor": ["policy"], "critic": ["policy"]}
    # Under obs_nominal the networks must multiply R by G, which swish learns far sooner than tanh.
    actor = RslRlMLPModelCfg(
        hidden_dims=[64, 64],
        activation=paper("swish", "tanh"),
        distribution_cfg=RslRlMLPModelCfg.GaussianDistributionCfg(
            init_std=by_range(paper(0.6, 1.0), 0.135), std_type="log"
        ),
    )
    critic = RslRlMLPModelCfg(hidden_dims=[64, 64], activation=paper("swish", "tanh"))
    algorithm = PpoCfg(
        num_learning_epochs=paper(5, 15),
        num_mini_batches=4,
        learning_rate=paper(4e-3, 1e-3),
        gamma=paper(0.8, 0.9),
        lam=paper(0.6, 0.82),
    )
