"""LieQuad-Race under rsl_rl."""

from isaaclab.utils import configclass
from isaaclab_rl.rsl_rl import RslRlMLPModelCfg

from liequad.tasks.agents.rsl_rl import HoverRunnerCfg, PpoCfg
from liequad.tasks.base_cfg import paper


@configclass
class RaceRunnerCfg(HoverRunnerCfg):
    experiment_name = "liequad_race"
    num_steps_per_env = paper(32, 64)
    max_iterations = paper(305, 381)
    actor = RslRlMLPModelCfg(
        hidden_dims=paper([64, 64], [128, 128]),
        activation="relu",
        distribution_cfg=RslRlMLPModelCfg.GaussianDistributionCfg(init_std=0.5, std_type="log"),
    )
    critic = RslRlMLPModelCfg(hidden_dims=paper([64, 64], [128, 128]), activation="relu")
    algorithm = PpoCfg(
        learning_rate=paper(3e-3, 2e-3),
        gamma=0.98,
        # The more that advantages lean on the critic, the more seeds settle on a slow line.
        lam=paper(0.98, 0.95),
        num_learning_epochs=paper(4, 3),
        num_mini_batches=paper(8, 16),
        onnx_updates=paper(True, False),
    )
