"""The last layer of a policy whose action holds a rotation, for any learning library."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from liequad.geometry.projection import nearest_columns
from liequad.geometry.representations import RotationAction


class RotationHead(nn.Module):
    """Centres and projects the rotation that ends at index `stop` of actions [..., width]. Other values pass through.

    It is applied to a distribution's mean, so the distribution stays Gaussian and its log-probabilities stay exact.
    The task projects whatever is sampled. It has no parameters and adds nothing to a checkpoint.
    """

    gain: Tensor
    offset: Tensor

    def __init__(self, rotation: RotationAction, width: int, stop: int | None = None) -> None:
        super().__init__()
        self.rotation, self.stop = rotation, stop or width
        self.start = self.stop - rotation.size
        gain, offset = torch.ones(width), torch.zeros(width)
        self.centres = rotation.form.encode is not None and rotation.delta and rotation.centring != "none"
        if self.centres:
            offset[self.start : self.stop] = torch.tensor(rotation.form.identity)
            gain[self.start : self.stop] = rotation.max_step / math.pi if rotation.centring == "scaled" else 1.0
        self.register_buffer("gain", gain, persistent=False)
        self.register_buffer("offset", offset, persistent=False)

    def centre(self, output: Tensor) -> Tensor:
        """I + x for a delta under "additive" centring, I + (α/π)·x under "scaled", and otherwise x."""
        return torch.addcmul(self.offset, self.gain, output) if self.centres else output

    def project(self, action: Tensor) -> Tensor:
        """The action that writes the same rotation exactly: a unit quaternion, or orthonormal columns."""
        form = self.rotation.form
        if form.encode is None:
            return action
        values = action[..., self.start : self.stop]
        # A learner pays for each operation. An export, which has one row, needs those that ONNX and C can hold.
        batch = self.rotation.representation == "matrix" and values.dim() == 2 and len(values) > 1
        projected = nearest_columns(values) if batch else form.encode(form.decode(values))
        return torch.cat([action[..., : self.start], projected, action[..., self.stop :]], dim=-1)

    def sampled(self, action: Tensor) -> Tensor:
        """What a stochastic policy hands over: its sample, projected only under the `project_samples` ablation."""
        return self.project(action) if self.rotation.project_samples else action

    def forward(self, output: Tensor) -> Tensor:
        """A Gaussian policy's mean, from its network's output."""
        return self.project(self.centre(output))

    def __prepare_scriptable__(self) -> nn.Module:
        # TorchScript cannot parse the geometry functions, but they have no branches, so a trace is exact.
        return torch.jit.trace(self, self.offset[None], check_trace=False)  # pyright: ignore[reportReturnType]


def head_for(env: Any) -> RotationHead | None:
    """The head for an unwrapped env, if one of its action terms has a `rotation` with something to project."""
    manager, stop = env.action_manager, 0
    for term in map(manager.get_term, manager.active_terms):
        stop += term.action_dim
        rotation = getattr(term, "rotation", None)
        if isinstance(rotation, RotationAction) and rotation.form.encode is not None:
            return RotationHead(rotation, manager.total_action_dim, stop).to(env.device)
    return None
