"""Isaac Lab's own train and play commands."""

import importlib.util
import itertools
import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from isaaclab_rl.entrypoints.dispatch import run_cli

from liequad.errors import UserError
from liequad.evaluation.policies import open_policy
from liequad.learning.checkpoints import newest_checkpoint, read_checkpoint, write_checkpoint
from liequad.tasks.mdp import observations

TINY = "--task", "LieQuad-Hover", "--num_envs", "16", "env.compile=false", "agent.num_steps_per_env=8"
TRAINED = "presets=obs_nominal", "env.observations.policy.velocity.scale=0.123", "agent.actor.hidden_dims=[9]"


def launch(folder, action, *words):
    with chdir(folder):
        run_cli(action, list(words))
    return max(folder.glob("logs/rsl_rl/*/*"), key=lambda run: run.stat().st_mtime)


def weights(run):
    return read_checkpoint(newest_checkpoint(run))["actor_state_dict"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("first"), "train", *TINY, *TRAINED, "--max_iterations", "3", "--seed", "5")


def test_the_same_seed_gives_the_same_weights_and_errors_are_logged(run, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    again = launch(tmp_path, "train", *TINY, *TRAINED, "--max_iterations", "3", "--seed", "5")
    torch.testing.assert_close(weights(again), weights(run), atol=0, rtol=0)
    logged = EventAccumulator(str(again)).Reload().Tags()["scalars"]
    assert {"Metrics/reference/position_rmse_cm", "Metrics/reference/heading_rmse_deg"} <= set(logged)


def test_resume_rebuilds_the_recorded_set_up(run, tmp_path):
    shutil.copytree(run.parents[2], tmp_path / "logs")
    words = "--checkpoint", "latest", "--max_iterations", "2", "--run_name", "more", "env.rewards.rate.weight=-1.0"
    more = launch(tmp_path, "train", *TINY, *words)
    config = json.loads((more / "liequad.json").read_text())["config"]
    assert newest_checkpoint(more).name == "model_4.pt"
    assert config["env"]["observations"]["policy"]["velocity"]["func"].endswith("velocity_error_w")
    assert config["env"]["observations"]["policy"]["velocity"]["scale"] == 0.123
    assert config["env"]["rewards"]["rate"]["weight"] == -1.0


@pytest.mark.parametrize("action", ["play", "train"])
@pytest.mark.parametrize(
    "word", ["presets=obs_lie", "presets=act_rotors", "presets=paper", "env.decimation=2", TRAINED[1] + "4"]
)
def test_a_checkpoint_is_refused_under_other_observations_or_actions(run, tmp_path, action, word):
    with pytest.raises(SystemExit, match=f"was trained with .* Run: isaaclab {action} --task LieQuad-Hover --check"):
        launch(tmp_path, action, "--task", "LieQuad-Hover", "--checkpoint", str(run), word)
    assert not (tmp_path / "logs").exists()


def test_a_checkpoint_alone_opens_as_trained(run, tmp_path):
    cfg = open_policy(shutil.copy(newest_checkpoint(run), tmp_path / "mine.pt").as_posix(), []).env_cfg
    assert cfg.observations.policy.velocity.func is observations.velocity_error_w
    assert cfg.observations.policy.velocity.scale == 0.123


def test_nothing_that_a_checkpoint_names_or_holds_is_run(run, tmp_path):
    content = read_checkpoint(newest_checkpoint(run))
    content["liequad"] = content["liequad"].replace("liequad.tasks.mdp.observations:attitude_w", "this:s")
    torch.save(content, tmp_path / "named.pt")
    with pytest.raises(UserError, match=r"was trained with env.observations.policy.attitude.func"):
        open_policy(str(tmp_path / "named.pt"), [])
    assert "this" not in sys.modules

    torch.save({"liequad": subprocess.Popen}, tmp_path / "pickled.pt")
    (tmp_path / "short.pt").write_bytes(newest_checkpoint(run).read_bytes()[:2000])
    for name in ("pickled.pt", "short.pt"):
        with pytest.raises(UserError, match="cut short or is not a checkpoint"):
            open_policy(str(tmp_path / name), [])


def test_an_interrupted_save_leaves_the_last_checkpoint_whole(tmp_path):
    class Interrupts:
        def __reduce__(self):
            raise KeyboardInterrupt

    write_checkpoint({"iter": 1}, tmp_path / "model_1.pt", tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_checkpoint({"iter": Interrupts()}, tmp_path / "model_1.pt", tmp_path)
    assert read_checkpoint(newest_checkpoint(tmp_path)) == {"iter": 1}


def test_ctrl_c_saves_a_checkpoint_and_wandb_runs_by_the_flag(tmp_path):
    command = [Path(sys.executable).with_name("isaaclab"), "train", *TINY, "--max_iterations", "100000"]
    with subprocess.Popen(
        [*command, "--logger", "wandb"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("logs/*/*/*/model_0.pt")):
            time.sleep(0.2)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=120)[0]
    assert read_checkpoint(Path(output.split("Resume with --checkpoint ")[1].splitlines()[0]))["iter"] > 0
    assert list(tmp_path.rglob("*.wandb"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["env.decimatoin=3"], "Did you mean 'env.decimation'"),
        (["--checkpoint", "latest"], "Train first"),
        (["--seed", "-5"], "--seed must be a whole number from 0"),
        (["agent.seed=-5"], "agent.seed must"),
    ],
)
def test_a_mistake_stops_before_any_run_folder(tmp_path, words, message):
    with pytest.raises(SystemExit, match=message):
        launch(tmp_path, "train", *TINY, *words)
    assert not (tmp_path / "logs").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named(tmp_path):
    with pytest.raises(SystemExit, match="needs a GPU"):
        launch(tmp_path, "train", *TINY, "--device", "cuda:0")


@pytest.mark.skipif(importlib.util.find_spec("isaacsim") is not None, reason="Isaac Sim is installed")
@pytest.mark.parametrize("words", [["physics=isaacsim_physx"], ["--viz", "kit"]])
def test_a_missing_isaac_sim_is_named(tmp_path, capfd, caplog, words):
    with pytest.raises(SystemExit) as stopped:
        launch(tmp_path, "train", *TINY, *words)
    assert "Isaac Sim is not installed" in "".join([*capfd.readouterr(), caplog.text, str(stopped.value)])


def test_runs_that_start_in_the_same_second_get_separate_directories(tmp_path, monkeypatch):
    from isaaclab_rl.entrypoints.backends import train_rsl_rl

    from liequad.tasks import launcher

    microseconds = itertools.count()
    clock = SimpleNamespace(now=lambda: datetime(2030, 1, 1, microsecond=next(microseconds)))
    for module in (launcher, train_rsl_rl):
        monkeypatch.setattr(module, "datetime", clock, raising=False)
    runs = [launch(tmp_path, "train", *TINY, "--max_iterations", "1", "--seed", seed) for seed in "12"]
    assert [json.loads((run / "liequad.json").read_text())["config"]["env"]["seed"] for run in runs] == [1, 2]


def test_a_checkpoint_with_non_finite_weights_is_not_saved(run, tmp_path):
    content = read_checkpoint(newest_checkpoint(run))
    next(iter(content["actor_state_dict"].values())).fill_(torch.nan)
    with pytest.raises(UserError, match="'actor_state_dict' is not finite"):
        write_checkpoint(content, tmp_path / "model_9.pt", tmp_path)
    assert not list(tmp_path.iterdir())
