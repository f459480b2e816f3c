"""A study's file, and its runs."""

import csv
import json
import shutil
import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import torch
import yaml

from liequad.errors import UserError
from liequad.evaluation.evaluate import evaluate, prepare
from liequad.evaluation.policies import open_policy
from liequad.evaluation.study.blocks import Blocks
from liequad.evaluation.study.launch import run_study
from liequad.evaluation.study.plan import kept_plan, read_plan
from liequad.evaluation.study.spec import SHIPPED, read_study
from liequad.evaluation.study.store import Stopwatch, Store, read_json
from liequad.evaluation.study.testing import evaluate_runs
from liequad.evaluation.study.training import Trainer
from liequad.evaluation.trials import fly, opened
from liequad.flight.vehicle import SHIPPED as VEHICLES

HOVER = "task: LieQuad-Hover\nseeds: 1\n"
BOMB = "a: &a [1, 1]\n" + "".join(
    f"{new}: &{new} [{f'*{old},' * 9}]\n" for old, new in zip("abcdefg", "bcdefgh", strict=True)
)


def saved(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "study.yaml").write_text(text, encoding="utf-8")
    return str(folder / "study.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HOVER + "axes: {obs: [obs_lie, obs_nominl]}", "obs_nominl: Unknown preset.*Did you mean 'obs_nominal'"),
        (HOVER + "axes: {a: {Mine: {agnet: skrl}}}", "axes: a: Mine: Unknown key 'agnet'. Did you mean 'agent'"),
        (HOVER + "agent: sac", "Did you mean 'skrl_sac'"),
        ("task: LieQuad-Rotate\naxes: {net: [net_emlp]}", "net_emlp has nothing to work with"),
        ("task: LieQuad-Rotate\nscenarios: [setpoint]", "scenario 'setpoint': .* has one scenario"),
        (HOVER + "scenarios: {slow: {scenario: setpoint, overrides: {env.decimation: 2}}}", "was trained with"),
        (HOVER + "overrides: {env.vehicle: mine.yaml}", "No file .*mine.yaml"),
        (HOVER + "overrides: {agent.seed: 3}", "'seeds' sets agent.seed"),
        (HOVER + "axes: {a: [obs_lie]}\nwhen: [{match: {a: obs_nominal}, skip: true}]", "when: Unknown a:"),
        (HOVER + "axes: {a: [obs_lie, obs_lie]}", "given twice"),
        (HOVER + "tables: [{metrics: [position_rmse]}]", "table 1: .*Did you mean 'position_rmse_cm'"),
        (HOVER + "axes: {a: [obs_lie]}\ntables: [{metrics: train_s, published: {obs_lie: [12,9]}}]", "2 entries for 1"),
        (HOVER + "axes: {std: [obs_lie]}", "cannot be called 'std'"),
        (HOVER + "axes: {a: []}", "axes: a: it is empty"),
        (HOVER + "tables: [{spread: all}]", "tables: item 1: spread: .*'seeds' or 'trials'"),
        (HOVER + "overrides: &a {}\naxes: {a: {b: {overrides: {<<: *a}}}}", "'<<' is not supported"),
        pytest.param(
            HOVER + "scenarios: {a: {scenario: setpoint, physics: isaacsim_physx}}",
            "needs Isaac Sim",
            marks=pytest.mark.skipif(find_spec("isaacsim") is not None, reason="Isaac Sim is installed"),
        ),
        (HOVER + "axes: {a: [obs_lie]}\ntables: [{metrics: train_s, published: {obs_lie: 3 s}}]", "not '3 s'"),
        ("seeds: 2", "No task"),
        (HOVER + f"axes: {json.dumps({axis: list('abcdefghij') for axis in 'abcdefghi'})}", "limit of 10,000"),
        (BOMB, "limit of 100,000 values"),
        ("axes: &self {a: *self}", "nested deeper"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        run_study(saved(tmp_path, text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_as_people_type_it_reads_as_a_clean_one(tmp_path):
    clean = read_study(Path(saved(tmp_path, HOVER + "scenarios: [setpoint, figure8]\naxes: {obs: [obs_lie]}")))
    typed = "\ufeffTask: LieQuad-Hover \n\nSEEDS: 1\nScenarios: setpoint, figure8,\nAxes:\n obs:\n -\n - obs_lie\n"
    assert read_study(Path(saved(tmp_path, typed.replace("\n", "\r\n")))) == clean
    assert (list(clean.scenarios), list(clean.axes["obs"])) == (["setpoint", "figure8"], ["obs_lie"])


def test_a_run_is_known_by_what_it_trains_and_not_by_how_that_is_written(tmp_path):
    def names(folder, text, vehicle):
        path = saved(tmp_path / folder, text)
        (tmp_path / folder / "mine.yaml").write_text(vehicle)
        return [(entry.run.name, entry.tests.popitem()[1].digest) for entry in read_plan(path).entries]

    vehicle = VEHICLES["fdcl"].read_text()
    plain = HOVER + "overrides: {env.vehicle: mine.yaml, agent.algorithm.learning_rate: 0.001}\n"
    (first,) = names("a", plain, vehicle)
    spelled = """
    Task: LieQuad-Hover
    seeds: [0]
    overrides: {agent.algorithm.learning_rate: 0.5, env.vehicle: ./mine.yaml}
    when: [{match: {rate: 1.10}, overrides: {agent.algorithm.learning_rate: 1e-3}}]
    parts:
      Same: {axes: {rate: {1.10: obs_lie, 1.1: obs_lie}}, scenarios: [setpoint]}
      More trials: {axes: {rate: {1.10: }}, trials: 7}
    """
    same, other_rate, more_trials = names("b", spelled, vehicle)
    assert same == first
    assert (other_rate[0] != first[0], other_rate[1] == first[1]) == (True, True)
    assert (more_trials[0] == first[0], more_trials[1] != first[1]) == (True, True)
    assert names("a", plain, vehicle.replace("mass: 2", "mass: 1"))[0][0] != first[0]

    def path_flown(seconds):
        rows = "".join(f"{seconds * i / 20},{i / 100},0,1\n" for i in range(21))
        (tmp_path / "a" / "path.csv").write_text(f"t,x,y,z\n{rows}")
        return names("a", plain + "scenarios: {mine: {reference: path.csv}}", vehicle)[0]

    assert path_flown(2) == path_flown(2) != path_flown(3)


def test_a_block_flies_as_its_own_env_would_with_noise_and_a_drawn_vehicle():
    def paths(count, seeds=None):
        policy = prepare(partial(open_policy, "track"), "lemniscate-fast").policy
        with opened(policy.env_cfg, count, seed=0) as env:
            return fly(Blocks(env, 6, seeds) if seeds else env, policy.actor(env), 0.2, seed=5).x.p_w

    alone, (other, *same, _) = paths(6), paths(20, [3, 5, 5]).split(6, dim=1)
    torch.testing.assert_close(same, [alone, alone], atol=1e-6, rtol=0)
    assert (other - alone).abs().max() > 1e-3


def results(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("runs/*/result.json")}


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """The smoke study, killed in its fourth run. It goes on as one part of a study whose other part cannot finish."""
    folder = tmp_path_factory.mktemp("study")
    out = folder / "out"
    command = [sys.executable, "-c", "from liequad.cli.main import main; main()", "study", "smoke", "--workers", "1"]
    with subprocess.Popen([*command, "--out", out], stdout=subprocess.DEVNULL) as first:
        try:
            while len(results(out)) < 3 or not any(out.glob("runs/*/progress")):
                assert first.poll() is None
                time.sleep(0.05)
            with pytest.raises(UserError, match="A study is running"):
                run_study(saved(folder, HOVER), out)
            workers = psutil.Process(first.pid).children()
        finally:
            first.kill()
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        time.sleep(0.05)
    before = results(out)

    smoke = yaml.safe_load(SHIPPED["smoke"].read_text(encoding="utf-8"))
    broken = smoke["overrides"] | {"agent.max_iterations": 1, "agent.algorithm.learning_rate": 1e30}
    broken = {"task": "LieQuad-Rotate", "seeds": [9], "overrides": broken}
    study = saved(folder, yaml.safe_dump({"parts": {"Smoke": smoke, "Broken": broken}}, sort_keys=False))
    return out, before, run_study(study, out, workers=1, wandb="project")


def test_a_killed_study_resumes_with_no_run_lost_or_repeated_and_reports_a_failure(resumed):
    out, before, result = resumed
    assert 3 <= len(before) < 8
    assert before.items() < results(out).items()
    assert (result["runs"], result["trained"], result["evaluations_left"]) == (9, 8, 0)
    (failure,) = result["failed"]
    assert failure.startswith("Broken, seed 9: ")
    assert not list(out.glob("runs/*/replay"))

    stored = {path: path.stat().st_mtime_ns for path in out.glob("runs/**/*")}
    assert run_study("smoke", out)["failed"] == []
    assert stored == {path: path.stat().st_mtime_ns for path in out.glob("runs/**/*")}


def test_runs_of_both_libraries_are_one_wandb_group(resumed):
    out, before, _ = resumed
    logs = [log.read_bytes() for run in results(out) for log in run.parent.glob("wandb/offline-*/*.wandb")]
    assert len(logs) == 8 - len(before)
    assert all(b"study-out" in log and b"Train/env_steps" in log for log in logs)
    assert all(any(name in log for log in logs) for name in (b"PPO, Lie error, seed 1", b"TD3, Lie error, seed 1"))


def test_a_changed_cell_has_no_results_and_the_earlier_plan_still_reports_them(resumed, tmp_path):
    out = shutil.copytree(resumed[0], tmp_path / "out")
    changed = SHIPPED["smoke"].read_text(encoding="utf-8").replace("gradient_steps: 3", "gradient_steps: 4")
    assert run_study(saved(tmp_path, changed), out, train=False)["trained"] == 4
    assert run_study(None, out, dry_run=True)["runs_left"] == 4
    assert run_study(str(out / "plans" / "0001.json"), out)["trained"] == 8
    assert kept_plan(str(out / "plans" / "0001.json"), Store(out)).entries == read_plan("smoke").entries


def test_a_lost_checkpoint_fails_only_its_own_evaluation(resumed, tmp_path):
    store, (lost, kept, *_) = Store(shutil.copytree(resumed[0], tmp_path / "out")), read_plan("smoke").evaluations
    expected = read_json(store.result(*kept))["trials"]
    for path in (store.result(*lost), store.result(*kept), *store.run_folder(lost[0]).glob("*.pt")):
        path.unlink()
    evaluate_runs([lost, kept], store, Stopwatch())
    assert "checkpoint" in read_json(store.failure(*lost))["reason"]
    assert read_json(store.result(*kept))["trials"]["return_mean"] == pytest.approx(expected["return_mean"], rel=1e-4)


def test_its_figures_are_those_of_liequad_eval_on_the_run_folder(resumed):
    out, sheets = resumed[0], {}
    for name in ("runs", "scores"):
        with (out / "report" / f"{name}.csv").open(encoding="utf-8-sig") as file:
            sheets[name] = list(csv.DictReader(file))[7]
    run = out / sheets["runs"]["run"]
    alone = evaluate(str(run), trials=100, seed=1)
    assert {key: float(sheets["scores"][key]) for key in alone} == pytest.approx(alone, rel=1e-4)
    curve = read_json(run / "result.json")["curve"]
    assert curve["env_steps"][::31] == [0, 50 * 256]
    last_point = evaluate(str(run), trials=curve["episodes"], seed=1)["return_mean"]
    assert curve["return"][-1] == pytest.approx(last_point, rel=1e-3)
    assert curve["return"][-1] > curve["return"][0] + 10


def test_a_run_does_not_depend_on_what_its_worker_ran_before(resumed, tmp_path):
    """The worker trained these after others in the same env. Here one comes first, and the other follows it."""
    plan, earlier, store = read_plan("smoke"), Store(resumed[0]), Store(tmp_path)
    trainer = Trainer(store, Stopwatch(), None)
    try:
        for run in (plan.runs[7], plan.runs[3]):
            trainer.train(run)
            assert read_json(store.result(run))["curve"] == read_json(earlier.result(run))["curve"]
    finally:
        trainer.close()
