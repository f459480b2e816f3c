"""What SAC and TD3 share: warm-up, replay, twin critics and their targets."""

from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from liequad.learning.checkpoints import read_checkpoint, write_checkpoint
from liequad.learning.skrl.learner import FORMAT, Learner
from liequad.learning.skrl.models import Outputs

type Batch = dict[str, Tensor]


def _replay_folder(run: Path) -> Path:
    # Not in `checkpoints/`, where Isaac Lab takes whichever file sorts last for the latest.
    return run / "replay" / f"rank_{dist.get_rank() if dist.is_initialized() else 0}"


class OffPolicy(Learner):
    """Goes before skrl's SAC or TD3 among the bases."""

    critic_1: Any
    critic_2: Any
    target_critic_1: Any
    target_critic_2: Any

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.policy_optimizer = self.add_optimizer("policy_optimizer", self.policy)
        self.critic_optimizer = self.add_optimizer("critic_optimizer", self.critic_1, self.critic_2)
        followed = [name.removeprefix("target_") for name in self.models if name.startswith("target_")]
        online = nn.ModuleList(self.models[name] for name in followed)
        targets = nn.ModuleList(self.models[f"target_{name}"] for name in followed)
        # skrl copies parameters alone, and a body may have buffers too.
        targets.load_state_dict(online.state_dict())
        self._online: list[Tensor] = list(online.parameters())
        self._targets: list[Tensor] = list(targets.parameters())

    @abstractmethod
    def explore(self, observations: Tensor) -> Tensor:
        """Training actions [N, A]."""

    @abstractmethod
    def gradient_step(self, batch: Batch) -> dict[str, Tensor]:
        """One update, and its losses."""

    def init(self, *, trainer_cfg: Any = None) -> None:
        super().init(trainer_cfg=trainer_cfg)
        self.memory.create_tensor(name="truncated", size=1, dtype=torch.bool)
        self._names = ["observations", "actions", "rewards", "next_observations", "terminated"]
        if self.state_space is not None:
            self._names += ["states", "next_states"]

    def act(self, observations: Tensor, states: Tensor | None, *, timestep: int, timesteps: int) -> Outputs:
        # `play` asks for step 0, at which skrl would still be warming up, and adding TD3's noise.
        if not self.training:
            return self.policy(observations), {}
        if timestep < self.settings.random_timesteps:
            # skrl seeds its sampler anew at each call, so each env would repeat one action.
            return observations.new_empty(len(observations), self.policy.num_actions).uniform_(-1, 1), {}
        return self.explore(observations), {}

    def record_transition(self, *, timestep: int, timesteps: int, infos: Any, **transition: Any) -> None:
        if self.training:
            self.memory.add_samples(**transition)

    def post_interaction(self, *, timestep: int, timesteps: int) -> None:
        # By what the replay holds and not by the step count, in case a resume had to start it afresh.
        if self.training and (self.memory.filled or self.memory.memory_index > self.settings.learning_starts):
            self.update(timestep=timestep, timesteps=timesteps)

    def idle_steps(self) -> int:
        memory = self.memory
        return 0 if memory.filled else min(self.settings.learning_starts, memory.memory_size - 1) - memory.memory_index

    def update(self, *, timestep: int, timesteps: int) -> None:
        count = self.settings.gradient_steps
        for batch in self.memory.sample(self._names, batch_size=count * self.settings.batch_size, mini_batches=count):
            self.note_update(self.gradient_step(dict(zip(self._names, batch, strict=True))))

    def q_values(self, critics: list[Any], batch: Batch, actions: Tensor, prefix: str = "") -> list[Tensor]:
        """Each critic's Q [B, 1] for `actions`, at the batch's step or, with the prefix `next_`, the one after."""
        features = torch.cat([batch.get(f"{prefix}states", batch[f"{prefix}observations"]), actions], dim=-1)
        return [critic.body(features) for critic in critics]

    def next_value(self, batch: Batch, next_actions: Tensor) -> Tensor:
        """The lower of the target critics' values [B, 1]."""
        return torch.minimum(*self.q_values([self.target_critic_1, self.target_critic_2], batch, next_actions, "next_"))

    def fit_critics(self, batch: Batch, next_value: Tensor) -> Tensor:
        """Step both critics towards r + γ·`next_value`, and give their mean loss. Only termination ends the sum."""
        rewards = batch["rewards"] * self.settings.rewards_shaper_scale
        target = rewards.add(next_value.masked_fill(batch["terminated"], 0), alpha=self.settings.discount_factor)
        if self.settings.target_range:
            target = target.clamp(*self.settings.target_range)
        first, second = self.q_values([self.critic_1, self.critic_2], batch, batch["actions"])
        delta = self.settings.critic_huber_delta
        error = F.mse_loss if delta is None else partial(F.huber_loss, delta=delta)
        loss = (error(first, target) + error(second, target)) / 2
        self.critic_optimizer.descend(loss)
        return loss.detach()

    def move_targets(self) -> None:
        with torch.no_grad():
            torch._foreach_lerp_(self._targets, self._online, self.settings.polyak)

    def save_run(self) -> None:
        """The checkpoint goes first, since the larger replay may not fit. Only the newest replay is kept."""
        super().save_run()
        if not self.settings.save_replay:
            return
        folder = _replay_folder(Path(self.experiment_dir))
        newest = folder / self.checkpoint_path.name
        write_checkpoint({"format": FORMAT, "replay": self.memory.state_dict()}, newest, run=folder)
        for older in set(folder.glob("agent_*.pt")) - {newest}:
            older.unlink()

    def resume(self) -> None:
        if self.loaded_from is None:
            return
        directory = _replay_folder(self.loaded_from.parent.parent)
        # If writing this checkpoint's replay failed, that of the one before is still there.
        paths = {step: path for path in directory.glob("agent_*.pt") if (step := path.stem.partition("_")[2]).isdigit()}
        earlier_steps = [step for step in paths if int(step) <= self.timestep]
        path = paths[max(earlier_steps, key=int)] if earlier_steps else directory / self.loaded_from.name
        state = read_checkpoint(path).get("replay", {}) if path.is_file() else {}
        usable = torch.tensor(int(self.memory.fits(state)), device=self.device)
        if dist.is_initialized():
            # A rank that started its updates alone would wait for the others' gradients for ever.
            dist.all_reduce(usable, dist.ReduceOp.MIN)
        if usable:
            self.memory.load_state_dict(state)
        else:
            print(f"No replay for {self.memory.num_envs} envs at {path}, so the policy refills it before learning.")
