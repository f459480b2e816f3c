"""What a skrl config may hold. Keys that skrl also has keep its names and meanings.

skrl's other keys are refused: its runner passes some to `eval`, and running normalisers would break equivariance.
"""

import pkgutil
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from liequad.errors import UserError, unknown
from liequad.learning.bodies import ACTIVATIONS
from liequad.learning.smoothness import Smoothness
from liequad.yaml_file import validated

type Share = Annotated[float, Field(ge=0, le=1)]


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("the least value comes first")
    return bounds


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Plugin(BaseModel):
    """A factory named as `package.module:name`. Any further keys are passed to it."""

    model_config = ConfigDict(extra="allow")
    factory: str = Field(alias="class", pattern=r"^[\w.]+:[\w.]+$")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"factory"})

    def resolve(self) -> Any:
        """The factory itself."""
        try:
            return pkgutil.resolve_name(self.factory)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"Cannot import {self.factory}: {error}") from None


class Body(Plugin):
    """Called with a `liequad.learning.bodies.Ports`."""

    hidden_dims: list[PositiveInt]
    activation: str


class Memory(Plugin):
    """A `Replay` or a subclass, called with the unwrapped env."""

    capacity: PositiveInt
    """Transitions on each rank."""


class Models(_Section):
    actor: Body
    critic: Body


class Experiment(_Section):
    directory: str
    experiment_name: str = ""
    checkpoint_interval: NonNegativeInt = 0
    """Steps between checkpoints. The last one is always written."""
    write_interval: Literal[0] = 0
    """The launcher sets this under `play`. Training logs once an iteration."""
    wandb: bool = False
    wandb_project: str = "liequad"


class Trainer(_Section):
    timesteps: PositiveInt
    """Steps of each env in this launch, after those of a resumed checkpoint."""
    stagger_episodes: bool = True
    """Cut each env's first episode short at random, so that the envs do not all restart together."""
    close_environment_at_exit: bool = False


class AgentSettings(_Section):
    algorithm: str = Field(alias="class")
    experiment: Experiment
    rollouts: PositiveInt
    """Steps of each env in an iteration, which is what `--max_iterations` counts."""
    discount_factor: Share
    learning_rate: PositiveFloat
    final_learning_rate_share: Share = 1.0
    """The rate falls linearly to this share of itself over the run."""
    grad_norm_clip: NonNegativeFloat = 0.0
    rewards_shaper_scale: PositiveFloat = 1.0
    smoothness: Smoothness = Smoothness()
    trace_updates: bool = True
    """Off for a network that depends on changing Python values. See `liequad.learning.tracing`."""
    onnx_updates: bool = False
    """Whether ONNX Runtime does a traced update's arithmetic, on a CPU. See `liequad.learning.onnx_replay`."""


class PpoSettings(AgentSettings):
    learning_epochs: PositiveInt
    mini_batches: PositiveInt
    gae_lambda: Share
    ratio_clip: PositiveFloat
    entropy_loss_scale: NonNegativeFloat = 0.0
    initial_log_std: float


class OffPolicySettings(AgentSettings):
    gradient_steps: PositiveInt
    """Updates after each step of the envs."""
    batch_size: PositiveInt
    polyak: Annotated[float, Field(gt=0, le=1)]
    random_timesteps: NonNegativeInt
    """Steps of each env with uniform actions."""
    learning_starts: NonNegativeInt
    """Steps of each env that the replay holds before the first update."""
    critic_huber_delta: PositiveFloat | None = None
    """The TD error beyond which the critics' loss is linear. None is squared error throughout."""
    target_range: Annotated[tuple[float, float], AfterValidator(_ascending)] | None = None
    """The least and the most that the critics' target may be."""
    save_replay: bool = True


class SacSettings(OffPolicySettings):
    learn_entropy: bool
    initial_entropy_value: PositiveFloat
    target_entropy: float | None = None
    """Minus the number of actions if None."""
    initial_log_std: float = 0.0


class Td3Settings(OffPolicySettings):
    policy_delay: PositiveInt
    exploration_std: NonNegativeFloat
    final_exploration_std: NonNegativeFloat
    """The noise falls linearly to this over the run."""
    smooth_regularization_std: NonNegativeFloat
    smooth_regularization_clip: NonNegativeFloat
    uniform_action_share: Share = 0.0
    """The share of training actions that are drawn uniformly, after the warm-up too."""


ALGORITHMS = {"PPO": PpoSettings, "SAC": SacSettings, "TD3": Td3Settings}


class Settings[Agent: AgentSettings](_Section):
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    models: Models
    memory: Memory | None = None
    """For SAC and TD3."""
    agent: Agent
    trainer: Trainer


def read_settings(cfg: Mapping[str, Any]) -> Settings[Any]:
    """The checked settings of a resolved config."""
    algorithm = str(cfg["agent"]["class"])
    if algorithm not in ALGORITHMS:
        raise unknown("agent.agent.class", algorithm, ALGORITHMS)
    settings = validated(Settings[ALGORITHMS[algorithm]], cfg, "agent")
    if algorithm != "PPO" and settings.memory is None:
        raise UserError(f"{algorithm} needs agent.memory.")
    for body in (settings.models.actor, settings.models.critic):
        if body.activation not in ACTIVATIONS:
            raise unknown("activation", body.activation, ACTIVATIONS)
    for plugin in filter(None, (settings.models.actor, settings.models.critic, settings.memory)):
        plugin.resolve()
    return settings
