"""skrl actors for actions that hold a rotation, each projecting where the SO(3) primer does."""

from typing import Any

from torch import Tensor, nn

from liequad.learning.rotation_head import RotationHead
from liequad.learning.skrl.models import DeterministicActor, GaussianActor, Outputs, SquashedActor


class RotationGaussianActor(GaussianActor):
    """PPO's: the mean is centred and projected, samples are drawn around it, and the env projects them."""

    head: RotationHead

    def act(self, inputs: dict[str, Any], *, role: str = "") -> Outputs:
        actions, outputs = super().act(inputs, role=role)
        if self.head.rotation.project_samples and "taken_actions" not in inputs:
            actions = self.head.project(actions)
            outputs["log_prob"] = self.distribution().log_prob(actions).sum(-1, keepdim=True)
        return actions, outputs


class _Centring(nn.Module):
    def __init__(self, whole: RotationHead) -> None:
        super().__init__()
        self.whole = whole

    def forward(self, output: Tensor) -> Tensor:
        return self.whole.centre(output)


class RotationSquashedActor(SquashedActor):
    """SAC's: the mean is centred before tanh, and projection is left to the env."""

    head: _Centring

    def __init__(self, body: nn.Module, head: RotationHead, initial_log_std: float, **spaces: Any) -> None:
        super().__init__(body, _Centring(head), initial_log_std, **spaces)

    def forward(self, observations: Tensor) -> Tensor:
        return self.head.whole.sampled(super().forward(observations))

    def act(self, inputs: dict[str, Any], *, role: str = "") -> Outputs:
        actions, outputs = super().act(inputs, role=role)
        return self.head.whole.sampled(actions), outputs


class RotationDeterministicActor(DeterministicActor):
    """TD3's: it projects before and after adding noise, so its critics are asked about rotations only."""

    head: RotationHead

    def perturb(self, actions: Tensor, noise: Tensor) -> Tensor:
        return self.head.project(super().perturb(actions, noise))


ROTATION_ACTORS = {"PPO": RotationGaussianActor, "SAC": RotationSquashedActor, "TD3": RotationDeterministicActor}
