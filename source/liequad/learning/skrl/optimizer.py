"""Adam with everything that one gradient step needs, in a form that `liequad.learning.tracing` can replay."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from liequad.learning.gradients import flat_gradient, limited, pieces


# An operator of its own, because the tracer records operators and not calls into a process group.
@torch.library.custom_op("liequad::mean_over_ranks", mutates_args=())
def _mean_over_ranks(values: Tensor) -> Tensor:
    total = values.clone()
    dist.all_reduce(total)
    return total / dist.get_world_size()


class Adam(torch.optim.Adam):
    """Fused Adam whose learning rate is a tensor, so that a schedule reaches a recorded step."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, max_norm: float = 0.0) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._full_rate = learning_rate
        self._max_norm = max_norm
        super().__init__(self.parameters, lr=torch.tensor(learning_rate, device=self.parameters[0].device), fused=True)
        for parameter in self.parameters:
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            self.state[parameter] = {"step": parameter.new_zeros((), dtype=torch.float), **moments}

    def scale_rate(self, factor: float) -> None:
        self.param_groups[0]["lr"].fill_(self._full_rate * factor)

    def descend(self, loss: Tensor) -> None:
        """Take one step down `loss`, averaged over ranks. No other network's weights are differentiated."""
        if dist.is_initialized() or self._max_norm:
            flat = flat_gradient(loss, self.parameters)
            flat = _mean_over_ranks(flat) if dist.is_initialized() else flat
            gradients = pieces(limited(flat, self._max_norm) if self._max_norm else flat, self.parameters)
        else:
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        # The fused kernel walks memory in order, whatever the strides say.
        self._step([gradient.contiguous() for gradient in gradients])

    @torch.no_grad()
    def _step(self, gradients: list[Tensor]) -> None:
        """`step`, with one counter in place of one for each parameter, which cost as much as the step itself."""
        group, states = self.param_groups[0], [self.state[parameter] for parameter in self.parameters]
        count = states[0]["step"].add_(1)
        moments = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq"))
        options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        beta1, beta2 = group["betas"]
        kernel: Any = torch._fused_adam_
        kernel(self.parameters, gradients, *moments, [], [count] * len(states), beta1=beta1, beta2=beta2, **options)
