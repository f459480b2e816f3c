"""Puts the rotation head on an rsl_rl actor."""

import copy
from typing import Any

from rsl_rl.modules.distribution import GaussianDistribution
from torch import Tensor, nn

from liequad.errors import UserError
from liequad.learning.rotation_head import RotationHead, head_for


class RotationGaussian(GaussianDistribution):
    """A Gaussian in Euclidean space, about a mean that is an exact rotation. It takes over `plain`'s deviations."""

    def __init__(self, plain: GaussianDistribution, head: RotationHead) -> None:
        nn.Module.__init__(self)
        vars(self).update(vars(plain))
        self.head = head

    def update(self, mlp_output: Tensor) -> None:
        super().update(self.head(mlp_output))

    def sample(self) -> Tensor:
        return self.head.sampled(super().sample())

    def deterministic_output(self, mlp_output: Tensor) -> Tensor:
        return self.head(mlp_output)

    def as_deterministic_output_module(self) -> nn.Module:
        return copy.deepcopy(self.head)


def add_rotation_head(actor: Any, env: Any) -> None:
    """Give `actor` the head that the unwrapped env's action needs, if it needs one. Its parameters stay as they are."""
    if (head := head_for(env)) is None:
        return
    if type(actor.distribution) is not GaussianDistribution:
        raise UserError(
            f"A '{head.rotation.representation}' action needs rsl_rl's GaussianDistribution, whose mean can be "
            f"projected, not {type(actor.distribution).__name__}."
        )
    actor.distribution = RotationGaussian(actor.distribution, head)
