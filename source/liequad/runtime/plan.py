"""Sorts an env's terms into those that the fused step can hold and those that have to run beside it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from isaaclab.managers import ManagerTermBase

from liequad.compiler.backend import can_compile
from liequad.runtime import stages
from liequad.runtime.restarts import MaskedReset

_OBSERVING: set[Callable[..., None]] = {stages.observe, stages.observe_final}


@dataclass
class Plan:
    """What runs outside the one graph."""

    slow_terms: list[str] = field(default_factory=list)
    """Their config keys."""
    eager_stages: set[Callable[..., None]] = field(default_factory=set)
    stock_reset: bool = False
    """Whether a term needs Isaac Lab's whole reset by index."""
    loops_substeps: bool = True
    """Whether one physics step is traced and repeated. Otherwise all are traced, which takes longer."""


def is_masked_event(term: Any) -> bool:
    """Whether the event with this config can run by mask."""
    return isinstance(term.func, MaskedReset) and term.mode == "reset" and not term.min_step_count_between_reset


def resets_by_index(term: Any) -> bool:
    """Whether `term` keeps state that only its `reset` clears."""
    has_reset = isinstance(term, ManagerTermBase) and type(term).reset is not ManagerTermBase.reset
    return has_reset and not isinstance(term, MaskedReset)


def _remembers(term: Any) -> bool:
    return bool(getattr(term, "history_length", 0) or getattr(term, "delay_max_lag", 0))


def _function_terms(env: Any) -> Iterator[tuple[str, Any, set[Callable[..., None]]]]:
    for section, manager in (("terminations", env.termination_manager), ("rewards", env.reward_manager)):
        for name, term in zip(manager._term_names, manager._term_cfgs, strict=True):
            yield f"{section}.{name}", term, {stages.judge}
    manager = env.observation_manager
    for group, names in manager._group_obs_term_names.items():
        for name, term in zip(names, manager._group_obs_term_cfgs[group], strict=True):
            yield f"observations.{group}.{name}", term, _OBSERVING


def _list_state_updates(env: Any) -> Iterator[tuple[Any, str, Callable[[], Any], set[Callable[..., None]]]]:
    """The other methods that the step calls on stateful terms: the term, the method's name, a call and its stages."""
    mask = torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)
    for term, sample in env.draws.pair_terms_with_samples():
        yield term, "restart", lambda term=term, sample=sample: term.restart(mask, sample), {stages.restart}
    for term in env._advancing:
        yield term, "advance", term.advance, {stages.tick}
    for term in env.masked_commands:
        yield term, "compute", lambda term=term: term.compute(env.step_dt), {stages.command}
        if hasattr(term, "depart"):
            yield term, "depart", term.depart, {stages.decide}


def _can_compile_term(env: Any, call: Callable[[], Any], in_loop: bool) -> bool:
    # As outputs these must have an env axis, so a term that mixes envs fails even where there are only a few.
    per_env = *env.quadrotor.state, env.action_manager.action, env.episode_length_buf

    def call_and_copy() -> Any:
        result = call()
        return result.clone() if isinstance(result, torch.Tensor) else result, [x.clone() for x in per_env]

    with torch.no_grad():
        return can_compile(call_and_copy, env.num_envs, env.device, in_loop)


def make_plan(env: Any, compiling: bool, trust_users: bool = True) -> Plan:
    """The plan for `env`. Without `trust_users`, only liequad's own terms are compiled."""
    plan = Plan()

    def outside(key: str, eager: set[Callable[..., None]] | None = None, stock_reset: bool = False) -> None:
        plan.slow_terms.append(key)
        plan.eager_stages |= eager or set()
        plan.stock_reset |= stock_reset

    def traces(term: Any, call: Callable[[], Any], in_loop: bool = False) -> bool:
        if not compiling or term.__module__.startswith("liequad."):
            return True
        # An object may have kept the scene's tensors, which are not updated inside a graph.
        may_hold_scene = env.scene_used_by_terms and isinstance(term, ManagerTermBase)
        return trust_users and not may_hold_scene and _can_compile_term(env, call, in_loop)

    for key, term, term_stages in _function_terms(env):
        if _remembers(term) or not traces(term.func, lambda term=term: term.func(env, **term.params)):
            outside(key, term_stages, resets_by_index(term.func))
        elif resets_by_index(term.func):
            outside(key, stock_reset=True)
    observations = env.observation_manager
    processed = any(t.noise or t.modifiers for terms in observations._group_obs_term_cfgs.values() for t in terms)
    undecided = processed and stages.observe not in plan.eager_stages
    if undecided and (observations._group_obs_class_instances or not traces(observations, observations.compute)):
        outside("the observations' noise and modifiers", _OBSERVING)
    for name, term in env.action_manager._terms.items():
        if not traces(term, lambda term=term: (term.process_actions(term.raw_actions), term.apply_actions())):
            outside(f"actions.{name}", {stages.decide, stages.fly}, resets_by_index(term))
            continue
        plan.loops_substeps &= env.cfg.decimation == 1 or traces(term, term.apply_actions, in_loop=True)
        if resets_by_index(term):
            outside(f"actions.{name}", stock_reset=True)
    for name, term in env.command_manager._terms.items():
        if not isinstance(term, MaskedReset):
            outside(f"commands.{name}", stock_reset=True)
    for mode in ("reset", "interval"):
        events = env.event_manager
        for name, term in zip(events._mode_term_names.get(mode, []), events._mode_term_cfgs.get(mode, []), strict=True):
            if not is_masked_event(term):
                outside(f"events.{name}", stock_reset=mode == "reset")
    for term, method, call, term_stages in _list_state_updates(env):
        if not traces(term, call):
            outside(f"{type(term).__name__}.{method}", term_stages)
    for section, manager in (("curriculum", env.curriculum_manager), ("recorders", env.recorder_manager)):
        for name in manager.active_terms:
            outside(f"{section}.{name}")
    return plan
