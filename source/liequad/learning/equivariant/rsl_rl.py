"""Equivariant actors and invariant critics for rsl_rl."""

from typing import Any, Self

from rsl_rl.models import MLPModel
from rsl_rl.modules import MLP
from tensordict import TensorDict
from torch import nn

from liequad.errors import UserError
from liequad.learning.equivariant.layout import action_pattern, observation_pattern
from liequad.learning.equivariant.network import equivariant_mlp, with_plain_matrices


def with_equivariant_models(settings: dict[str, Any], env: Any) -> dict[str, Any]:
    """A runner's settings, with `EquivariantModel` in place of each MLP and the patterns of the env's terms."""
    groups = {group: observation_pattern(env, group) for group in env.observation_manager.active_terms}
    for role, outputs in ("actor", action_pattern(env)), ("critic", "s"):
        if (name := settings[role]["class_name"]) != "MLPModel":
            raise UserError(f"presets=net_emlp replaces rsl_rl's MLPModel, but agent.{role}.class_name is '{name}'.")
        model = {"class_name": f"{__name__}:EquivariantModel", "groups": groups, "outputs": outputs}
        settings = settings | {role: settings[role] | model}
    return settings


class EquivariantModel(MLPModel):
    """`groups` holds the pattern of each observation group, and `outputs` that of the actions or the value."""

    def __init__(self, obs: TensorDict, *args: Any, groups: dict[str, str], outputs: str, **options: Any) -> None:
        super().__init__(obs, *args, **options)
        shape = len(outputs) if self.distribution is None else self.distribution.input_dim
        if "x" in outputs and shape != len(outputs):
            raise UserError("With actions that turn about z, presets=net_emlp needs rsl_rl's GaussianDistribution.")

        def hidden_layers(inputs: int, width: int) -> nn.Module:
            mlp = MLP(inputs, width if "x" in outputs else shape, options["hidden_dims"], options["activation"])
            if self.distribution is not None:
                self.distribution.init_mlp_weights(mlp)
            return mlp

        self.mlp = equivariant_mlp("".join(groups[group] for group in self.obs_groups), outputs, hidden_layers)

    def for_inference(self) -> Self:
        """A copy made of plain matrices."""
        # The distribution holds its last batch, whose graph cannot be copied.
        return with_plain_matrices(self, shared=self.distribution)

    def as_jit(self) -> nn.Module:
        return with_plain_matrices(super().as_jit())

    def as_onnx(self, verbose: bool) -> nn.Module:
        return with_plain_matrices(super().as_onnx(verbose))
