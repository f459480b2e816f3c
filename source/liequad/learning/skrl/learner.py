"""What the three agents share: schedules, smoothness, and checkpoints that resume."""

import dataclasses
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from skrl.agents.torch import Agent
from torch import Tensor, nn

from liequad.errors import UserError
from liequad.learning.checkpoints import read_checkpoint, write_checkpoint
from liequad.learning.skrl.optimizer import Adam
from liequad.learning.tracing import Tensors, Traced

FORMAT = 1


def stock_settings(settings: Any, stock: type) -> dict[str, Any]:
    """The settings that skrl's config class `stock` also has. skrl's own logging and saving stay off."""
    names = {field.name for field in dataclasses.fields(stock)}
    experiment = {"directory", "experiment_name"}
    return settings.model_dump(include=names) | {
        "experiment": settings.experiment.model_dump(include=experiment)
        | {"write_interval": 0, "checkpoint_interval": 0}
    }


class Learner(Agent):
    """Goes before one of skrl's agents among the bases."""

    policy: Any
    memory: Any
    device: Any

    def __init__(self, *, settings: Any, hover: Tensor | None = None, **kwargs: Any) -> None:
        """`hover` [A] is the action that the magnitude penalty pulls towards. The rest goes to skrl."""
        super().__init__(**kwargs)
        self.settings = settings
        self.timestep = 0
        """Steps of each env so far, those before a resume included."""
        self.updates = 0
        self.optimizers: list[Adam] = []
        self._hover = torch.zeros(self.policy.num_actions, device=self.device) if hover is None else hover
        self._losses: dict[str, list[Tensor]] = defaultdict(list)
        self._saved_at: int | None = None
        self.loaded_from: Path | None = None

    def add_optimizer(self, name: str, *modules: nn.Module) -> Adam:
        """An optimiser that is scheduled and saved. It takes the place of skrl's of that name."""
        optimizer = Adam(nn.ModuleList(modules).parameters(), self.settings.learning_rate, self.settings.grad_norm_clip)
        self.optimizers.append(optimizer)
        self.checkpoint_modules[name] = optimizer
        return optimizer

    def traced(self, step: Callable[[Tensors], Tensors]) -> Traced:
        """`step`, replayed as the settings ask."""
        return Traced(step, self.settings.trace_updates, self.settings.onnx_updates)

    def schedule(self, progress: float) -> None:
        """Set what changes over the run, for the share of it that is done."""
        for optimizer in self.optimizers:
            optimizer.scale_rate(1 - progress * (1 - self.settings.final_learning_rate_share))

    def smoothed(self, loss: Tensor, observations: Tensor, next_observations: Tensor, losses: dict) -> Tensor:
        """The actor's `loss` plus the smoothness penalties, which are also entered in `losses`."""
        if not self.settings.smoothness.enabled:
            return loss
        penalty = self.settings.smoothness.loss(self.policy, observations, next_observations, self._hover)
        losses["smoothness"] = penalty.detach()
        return loss + penalty

    def note_update(self, losses: dict[str, Tensor]) -> None:
        self.updates += 1
        for name, value in losses.items():
            self._losses[name].append(value)

    def take_losses(self) -> dict[str, float]:
        """The means since the last call."""
        means = {name: torch.stack(values).mean().item() for name, values in self._losses.items()}
        self._losses.clear()
        return means

    def action_std(self, observations: Tensor) -> Tensor:
        """How widely the agent explores at these observations."""
        return self.policy.act({"observations": observations})[1]["log_std"].exp()

    @property
    def checkpoint_path(self) -> Path:
        return Path(self.experiment_dir, "checkpoints", f"agent_{self.timestep}.pt")

    def write_checkpoint(self, *, timestep: int = 0, timesteps: int = 0) -> None:
        """Save under the agent's own step count. The launcher's leaves out the steps before a resume."""
        if self._saved_at != self.timestep:
            self.save_run()
            self._saved_at = self.timestep

    def save_run(self) -> None:
        """Write all that a resume needs. Every rank calls this."""
        if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
            self.save(str(self.checkpoint_path))

    def save(self, path: str) -> None:
        # skrl writes in place, and leaves out the counters and SAC's temperature.
        content = {name: module.state_dict() for name, module in self.checkpoint_modules.items()}
        content |= {"format": FORMAT, "timestep": self.timestep, "updates": self.updates}
        for folder in (Path(path).parent, Path(self.experiment_dir)):
            folder.mkdir(parents=True, exist_ok=True)
        write_checkpoint(content, Path(path), run=Path(self.experiment_dir))

    def load(self, path: str) -> None:
        # skrl's unpickles whatever the file holds.
        content = read_agent(Path(path), str(self.device))
        try:
            for name, module in self.checkpoint_modules.items():
                module.load_state_dict(content[name])
        except (KeyError, RuntimeError, ValueError) as error:
            raise UserError(f"{path} does not fit this {self.settings.algorithm} agent: {error}") from None
        self.timestep, self.updates = content["timestep"], content["updates"]
        self.loaded_from = Path(path)
        self.retrace()

    @abstractmethod
    def retrace(self) -> None:
        """Start new records of the updates. Loading replaces the optimisers' tensors, to which the old ones refer."""

    def idle_steps(self) -> int:
        """How many more steps of each env only fill the replay, with no update."""
        return 0

    def resume(self) -> None:
        """Restore what only training needs. The launcher calls `load` for playing too."""


def read_agent(path: Path, device: str) -> dict[str, Any]:
    """The content of a skrl checkpoint."""
    content = read_checkpoint(path, device)
    if "policy" not in content or "format" not in content:
        raise UserError(f"{path} is not a checkpoint of liequad's skrl agents.")
    if content["format"] > FORMAT:
        raise UserError(f"{path} comes from a newer liequad. Upgrade liequad to open it.")
    return content
