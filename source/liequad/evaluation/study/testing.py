"""Evaluates many of a study's runs at once, to the figures that `liequad eval --seed` gives for each."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from liequad.errors import UserError
from liequad.evaluation.evaluate import Evaluation, prepare
from liequad.evaluation.metrics import COVERED, Trials
from liequad.evaluation.policies import open_policy
from liequad.evaluation.study.blocks import MAX_ENVS, Blocks
from liequad.evaluation.study.identity import evaluation_digest
from liequad.evaluation.study.jobs import Run, Test
from liequad.evaluation.study.store import Stopwatch, Store, write_json
from liequad.evaluation.trials import Actor, opened


def evaluate_runs(batch: list[tuple[Run, Test]], store: Store, watch: Stopwatch) -> None:
    """Store the result of each test. They all have the same digest."""
    with watch.timing("evaluation"):
        found = [(pair, each) for pair in batch if (each := _prepared(*pair, store))]
        if not found:
            return
        batch, ready = [pair for pair, _ in found], [each for _, each in found]
        trials, figures = batch[0][1].trials, []
        width = min(len(batch), max(1, MAX_ENVS // trials))
        with opened(ready[0].policy.env_cfg, width * trials, seed=0, compiled=ready[0].compiled) as env:
            for first in range(0, len(batch), width):
                seeds = [run.seed for run, _ in batch[first : first + width]]
                figures += _side_by_side(env, ready[first : first + width], seeds, trials)
    seconds = watch.take(shares=len(batch))
    for (run, test), each, its_figures in zip(batch, ready, figures, strict=True):
        lists = {name: _listed(values) for name, values in its_figures.items() if name != COVERED}
        write_json(store.result(run, test), {"setting": each.setting, "trials": lists, "seconds": seconds})


def _prepared(run: Run, test: Test, store: Store) -> Evaluation | None:
    """None if it fails, as with a lost checkpoint. That must not take the others in its batch with it."""
    try:
        evaluation = prepare(partial(open_policy, str(store.run_folder(run))), **test.options)
        if evaluation_digest(evaluation, test.trials, test.files) != test.digest:
            raise UserError("Its scenario, or a file that it names, has changed since the study started.")
    except UserError as error:
        store.fail(run, test, str(error))
        return None
    return evaluation


def _side_by_side(env: Any, ready: list[Evaluation], seeds: list[int], trials: int) -> list[Trials]:
    actors: list[Actor] = []
    for each in ready:
        env.cfg.equivariant = each.policy.env_cfg.equivariant
        actors.append(each.policy.actor(env))
    blocks = Blocks(env, trials, seeds)
    idle = env.action_manager.action.new_zeros(env.num_envs - trials * len(seeds), env.action_manager.total_action_dim)

    def act(observations: dict[str, Tensor]) -> Tensor:
        seen = [{group: values[block] for group, values in observations.items()} for block in blocks.slices]
        return torch.cat([*(actor(its) for actor, its in zip(actors, seen, strict=True)), idle])

    figures = ready[0].measure(blocks, act, 0, None)
    return [{name: values[block] for name, values in figures.items()} for block in blocks.slices]


def _listed(values: Tensor) -> list[float | None]:
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in values.float().tolist()]
