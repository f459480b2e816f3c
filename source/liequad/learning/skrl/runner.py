"""Builds our models, agents and trainer from a config. skrl's runner has a closed table of classes."""

import copy
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import skrl
import skrl.utils.runner.torch as stock
from torch import Tensor, nn

from liequad.errors import UserError
from liequad.learning.bodies import Ports, Role
from liequad.learning.equivariant.body import equivariant_body
from liequad.learning.equivariant.network import with_plain_matrices
from liequad.learning.rotation_head import head_for
from liequad.learning.skrl.env import Env
from liequad.learning.skrl.learner import read_agent
from liequad.learning.skrl.memory import Rollouts
from liequad.learning.skrl.models import Actor, Critic, DeterministicActor, GaussianActor, SquashedActor
from liequad.learning.skrl.ppo import PPO
from liequad.learning.skrl.rotation import ROTATION_ACTORS
from liequad.learning.skrl.sac import SAC
from liequad.learning.skrl.settings import Plugin, Settings, read_settings
from liequad.learning.skrl.td3 import TD3
from liequad.learning.skrl.trainer import Trainer
from liequad.learning.smoothness import hover_action

_AGENTS = {"PPO": PPO, "SAC": SAC, "TD3": TD3}
_ACTORS = {"PPO": GaussianActor, "SAC": SquashedActor, "TD3": DeterministicActor}


def install() -> None:
    """Have the launcher use `Runner`, which it imports only after its hook has run."""
    stock.Runner = Runner


def _build(plugin: Plugin, *args: Any) -> Any:
    factory = plugin.resolve()
    try:
        inspect.signature(factory).bind(*args, **plugin.options)
    except TypeError as error:
        raise UserError(f"{plugin.factory} does not fit the other keys of its section: {error}.") from None
    return factory(*args, **plugin.options)


def _body(plugin: Plugin, ports: Ports) -> nn.Module:
    if getattr(ports.env.cfg, "equivariant", False):
        return equivariant_body(ports, lambda inner: _build(plugin, inner))
    return _build(plugin, ports)


def _spaces(env: Env) -> dict[str, Any]:
    return {name: getattr(env, name) for name in ("observation_space", "state_space", "action_space", "device")}


def make_actor(env: Any, settings: Settings[Any]) -> Actor:
    """A new actor for an `Env`."""
    algorithm, models = settings.agent.algorithm, settings.models
    inputs, actions = env.observation_space.shape[0], env.action_space.shape[0]
    role, outputs = ("actor_with_std", 2 * actions) if algorithm == "SAC" else ("actor", actions)
    body = _body(models.actor, Ports(role, inputs, outputs, env._unwrapped, ("policy",)))
    head = head_for(env._unwrapped)
    actor_class: Any = (ROTATION_ACTORS if head else _ACTORS)[algorithm]
    spread = () if algorithm == "TD3" else (settings.agent.initial_log_std,)
    return actor_class(body, head or nn.Identity(), *spread, **_spaces(env))


def make_models(env: Any, settings: Settings[Any]) -> dict[str, Any]:
    """All of an agent's models, by skrl's names."""

    def critic(role: Role) -> Critic:
        space = env.observation_space if env.state_space is None else env.state_space
        inputs = space.shape[0] + (env.action_space.shape[0] if role == "q" else 0)
        ports = Ports(role, inputs, 1, env._unwrapped, env.critic_groups)
        return Critic(_body(settings.models.critic, ports), **_spaces(env))

    models: dict[str, Any] = {"policy": make_actor(env, settings)}
    if settings.agent.algorithm == "PPO":
        return models | {"value": critic("value")}
    models |= {"critic_1": critic("q"), "critic_2": critic("q")}
    followed = [name for name in models if name != "policy" or settings.agent.algorithm == "TD3"]
    return models | {f"target_{name}": copy.deepcopy(models[name]) for name in followed}


class Runner(stock.Runner):
    """`Runner(env, cfg).run()` trains, for an env in skrl's Isaac Lab wrapper or in `Env`, and a resolved config."""

    def __init__(self, env: Any, cfg: dict[str, Any]) -> None:
        self._settings = read_settings(cfg)
        super().__init__(Env(env._env), cfg)
        # `play` keeps skrl's wrapper, which took its seed before the runner set one and would always reset with 0.
        env._seed = skrl.config.torch.key

    def _generate_models(self, env: Any, cfg: dict[str, Any]) -> dict[str, Any]:
        return make_models(env, self._settings)

    def _generate_agent(self, env: Any, cfg: dict[str, Any], models: dict[str, Any]) -> Any:
        settings = self._settings.agent
        if self._settings.memory and settings.algorithm != "PPO":
            memory = _build(self._settings.memory, env._unwrapped)
        else:
            memory = Rollouts(memory_size=settings.rollouts, num_envs=env.num_envs, device=env.device)
        hover = hover_action(env._unwrapped) if settings.smoothness.magnitude else None
        agent_class = _AGENTS[settings.algorithm]
        return agent_class(settings=settings, hover=hover, models=models, memory=memory, **_spaces(env))

    def _generate_trainer(self, env: Any, cfg: dict[str, Any], agent: Any) -> Trainer:
        return Trainer(env, agent, self._settings)


def make_runner(env: Any, agent_cfg: dict[str, Any], run: Path) -> Runner:
    """A runner for an Isaac Lab env, as the launcher makes it. It logs to the folder `run`."""
    agent_cfg = copy.deepcopy(agent_cfg)
    agent_cfg["agent"]["experiment"] |= {"directory": str(run.parent), "experiment_name": run.name}
    return Runner(Env(env), agent_cfg)


def read_actor(env: Any, agent_cfg: dict[str, Any], checkpoint: Path) -> Actor:
    """The checkpoint's actor, a module from observations [N, O] to deterministic actions [N, A]."""
    actor = make_actor(Env(env), read_settings(agent_cfg)).to(env.device)
    try:
        actor.load_state_dict(read_agent(checkpoint, str(env.device))["policy"])
    except RuntimeError as error:
        raise UserError(f"{checkpoint} does not fit this task's actor: {error}") from None
    return with_plain_matrices(actor).requires_grad_(False).eval()


def load_actor(env: Any, agent_cfg: dict[str, Any], checkpoint: Path) -> Callable[[dict[str, Tensor]], Tensor]:
    """The checkpoint's deterministic actor, on an env's observation groups."""
    actor = read_actor(env, agent_cfg, checkpoint)
    return lambda observations: actor(observations["policy"])
