"""The skrl agents under Isaac Lab's own commands, and W&B under both libraries."""

import json
import os
import socket
import struct
import subprocess
import sys
from contextlib import chdir

import pytest
import torch
from isaaclab_rl.entrypoints.backends import play_skrl
from isaaclab_rl.entrypoints.dispatch import run_cli
from wandb.proto import wandb_internal_pb2

from liequad.evaluation.evaluate import evaluate
from liequad.learning.checkpoints import newest_checkpoint, read_checkpoint

HOVER = "--task", "LieQuad-Hover"
TINY = "--num_envs", "8", "env.compile=false", "env.episode_length_s=0.1"
OFF_POLICY = [f"agent.agent.{word}" for word in ("batch_size=16", "gradient_steps=1", "learning_starts=2")]


def agent(name):
    return *HOVER, "--rl_library", "skrl", "--agent", f"{name}_cfg_entry_point"


def train(folder, *words):
    before = set(folder.glob("logs/*/*/*"))
    with chdir(folder):
        run_cli("train", list(words))
    (run,) = set(folder.glob("logs/*/*/*")) - before
    return run


@pytest.mark.parametrize("name", ["skrl", "skrl_sac", "skrl_td3"])
def test_train_resume_play_and_evaluate(tmp_path, monkeypatch, name):
    settings = "presets=obs_nominal", "agent.agent.rollouts=4", "agent.models.actor.hidden_dims=[9]"
    settings += ("agent.agent.experiment.experiment_name=first", *([] if name == "skrl" else OFF_POLICY))
    first = train(tmp_path, *agent(name), *TINY, *settings, "--max_iterations", "2", "--seed", "3", "--device", "cpu")
    assert newest_checkpoint(first).name == "agent_8.pt"
    assert not list(tmp_path.rglob("wandb"))

    later = "--run_timestamp", "2999-01-01_00-00-00"
    more = train(tmp_path, *agent(name), "env.compile=false", "--checkpoint", "latest", "--max_iterations", "1", *later)
    assert "first" not in more.name
    assert [path.name for path in (more / "checkpoints").iterdir()] == ["agent_12.pt"]
    saved = read_checkpoint(newest_checkpoint(more))
    assert name == "skrl" or saved["updates"] == 12 - 2

    def one_step(step, **_):
        scope = dict(zip(step.__code__.co_freevars, (cell.cell_contents for cell in step.__closure__), strict=True))
        step()
        played.append((scope["obs"], scope["env"].unwrapped.action_manager.action.clone()))

    played = []
    monkeypatch.setattr(play_skrl, "run_playback", one_step)
    with chdir(tmp_path):
        run_cli("play", [*agent(name), "--checkpoint", "latest"])
    ((observations, actions),) = played
    w1, b1, w2, b2 = (value for key, value in saved["policy"].items() if key.startswith("body"))
    mean = ((observations @ w1.T + b1).relu() @ w2.T + b2)[:, :4]
    torch.testing.assert_close(actions, mean if name == "skrl" else mean.tanh())
    if name == "skrl_sac":
        assert evaluate(str(more), trials=2)["trials"] == 2


def test_a_mistake_inside_the_runner_gives_no_traceback(tmp_path, capsys):
    with pytest.raises(SystemExit, match="cannot fill 99 mini_batches"):
        train(tmp_path, *agent("skrl"), *TINY, "agent.agent.rollouts=4", "agent.agent.mini_batches=99")
    assert "Traceback" not in capsys.readouterr().err


@pytest.mark.parametrize(("learning_starts", "updates"), [(4, 0), (3, 1)])
def test_a_run_that_ends_before_its_first_update_says_so(tmp_path, capsys, learning_starts, updates):
    words = *OFF_POLICY[:2], f"agent.agent.learning_starts={learning_starts}", "agent.agent.rollouts=4"
    run = train(tmp_path, *agent("skrl_td3"), *TINY, *words, "--max_iterations", "1")
    assert read_checkpoint(newest_checkpoint(run))["updates"] == updates
    assert ("will learn nothing" in capsys.readouterr().err) == (updates == 0)


def wandb_records(data):
    """The file is a LevelDB log: blocks of 32 KiB, holding pieces with headers of 7 bytes. So has the file itself."""
    position, pieces = 7, b""
    while position + 7 <= len(data):
        if (left := -position % 32768) < 7:
            position += left
        _, length, kind = struct.unpack_from("<IHB", data, position)
        position += 7 + length
        pieces += data[position - length : position]
        if kind in (1, 4):  # A whole record, or a last piece.
            yield wandb_internal_pb2.Record.FromString(pieces)
            pieces = b""


def wandb_run(run):
    """The config, the rows and the files of a run folder's offline W&B run."""
    (path,) = run.glob("wandb/offline-run-*/*.wandb")
    config, rows = {}, []
    for record in wandb_records(path.read_bytes()):
        config |= {item.key: json.loads(item.value_json) for item in record.run.config.update}
        if record.HasField("history"):
            rows.append({item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item})
    return config, rows, path.parent / "files"


def test_offline_wandb_runs_hold_the_same_metrics_under_both_libraries(tmp_path):
    words = *TINY, "--max_iterations", "2"
    runs = [
        train(tmp_path, *HOVER, *words, "--logger", "wandb", "agent.num_steps_per_env=16"),
        train(tmp_path, *agent("skrl"), *words, "agent.agent.experiment.wandb=true", "agent.agent.rollouts=16"),
    ]
    names = []
    for run in runs:
        config, rows, files = wandb_run(run)
        assert config["config"]["env"]["episode_length_s"] == 0.1
        assert [row["Train/env_steps"] for row in rows] == [128, 256]
        assert 0 < rows[-1]["Metrics/reference/position_rmse_cm"] < 200
        assert rows[-1]["Train/mean_episode_length"] == pytest.approx(5, abs=0.5)
        assert (files / "model_1.pt").read_bytes() == newest_checkpoint(run).read_bytes()
        names.append(set(rows[-1]))
    assert names[0] == names[1]


def test_a_missing_wandb_login_gives_a_message_before_any_run_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("WANDB", "XDG"))}
        environment |= {"HOME": str(tmp_path), "NETRC": str(tmp_path / "netrc"), "WANDB_ERROR_REPORTING": "false"}
        environment["WANDB_BASE_URL"] = f"http://127.0.0.1:{server.getsockname()[1]}"
        command = [sys.executable, "-m", "isaaclab", "train", *agent("skrl_td3"), "agent.agent.experiment.wandb=true"]
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode != 0
    assert "wandb login" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "logs").exists()
