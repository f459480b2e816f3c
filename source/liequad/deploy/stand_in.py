"""Runs a task's own observation and action terms on a state and a reference that no env is in."""

import copy
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from liequad.errors import UserError
from liequad.flight.dynamics import State
from liequad.flight.flatness import Flat
from liequad.tasks.mdp.memory import Memory
from liequad.tasks.mdp.rotation_actions import AttitudeAction, OnBoardAction

GROUP = "policy"


class _Partial(SimpleNamespace):
    """Part of an env, which refuses a term that reads any other part."""

    def __getattr__(self, name: str) -> Any:
        raise UserError(f"Cannot export: a term reads '{name}', which does not follow from a state and a reference.")


def stand_in(env: Any, x: State, ahead: Callable[[float], Flat], action: Tensor, prev_action: Tensor) -> Any:
    """What terms see in place of `env`: the state x, the reference by seconds from now, and the last two actions."""
    reference = _Partial(desired=ahead(0.0).state, ahead=ahead)
    return _Partial(
        num_envs=len(action),
        device=env.device,
        step_dt=env.step_dt,
        vehicle=env.vehicle,
        quadrotor=_Partial(state=x, measured=x, rotors=env.quadrotor.rotors),
        command_manager=_Partial(get_term={"reference": reference}.get),
        action_manager=_Partial(action=action, prev_action=prev_action),
    )


def memories(env: Any) -> list[Memory]:
    """The policy's observation terms with memory, in order."""
    terms = env.observation_manager._group_obs_term_cfgs[GROUP]
    return [term.func for term in terms if isinstance(term.func, Memory)]


def observe(env: Any, world: Any, values: list[Tensor], flying: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The policy's observation of the stand-in `world`, [N, O], and what each of `memories(env)` holds afterwards.

    `values` is what they held at the step before. Where `flying` [N, 1] is unset there was none, and nothing advances.
    """
    manager = copy.copy(env.observation_manager)
    terms, kept = [copy.copy(term) for term in manager._group_obs_term_cfgs[GROUP]], []
    for name, term in zip(manager.active_terms[GROUP], terms, strict=True):
        if term.history_length or term.delay_max_lag:
            raise UserError(f"Cannot export the observation '{name}': Isaac Lab's history and delay are not traceable.")
        term.noise = None
        if isinstance(term.func, Memory):
            before, memory = values[len(kept)], copy.copy(term.func)
            memory._env, memory._value = world, before.clone()
            memory.advance()  # pyright: ignore[reportAttributeAccessIssue]
            memory._value = torch.where(flying, memory._value, before)
            kept.append(memory._value)
            term.func = memory
    manager._env, manager._group_obs_term_cfgs = world, {GROUP: terms}
    return manager.compute_group(GROUP), kept


def action_term(env: Any) -> Any:
    """The env's one action term."""
    names = env.action_manager.active_terms
    if len(names) != 1:
        raise UserError(f"Cannot export a policy with {len(names)} action terms.")
    return env.action_manager.get_term(names[0])


def decode(term: Any, x: State, world: Any, action: Tensor) -> dict[str, Tensor]:
    """What the action term `term` would send to a vehicle in the state x, in physical units and by output name.

    The term is stopped where a flight controller takes over: at the rotors, or at the on-board loops.
    """
    rotors, sent = world.quadrotor.rotors, {}
    quadrotor = _Partial(state=x, rotors=rotors)
    term = copy.copy(term)
    # Isaac Lab's finaliser looks for `sim`.
    term._env, term._line = _Partial(quadrotor=quadrotor, command_manager=world.command_manager, sim=None), None
    term._action = torch.zeros_like(action)
    if isinstance(term, AttitudeAction):
        term._setpoint = torch.zeros_like(x.q)
        term.process_actions(action)
        command = term.received()
        return {"thrust": term.total_thrust(command[:, :1]), "attitude_setpoint_xyzw": command[:, 1:]}
    if isinstance(term, OnBoardAction):
        vars(term)["_follow"] = lambda thrust, rates: sent.update(
            thrust=term.total_thrust(thrust)[:, None], rates_setpoint_b=rates
        )
    else:
        quadrotor.drive = lambda thrusts: sent.update(thrusts=thrusts.clamp(*rotors.limits.unbind()))
        # Real rotors have limits, even for a policy that trained without them.
        quadrotor.apply_wrench = lambda wrench: quadrotor.drive(rotors.allocate(wrench))
    term.process_actions(action)
    term.apply_actions()
    return sent
