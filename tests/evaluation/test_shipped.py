"""The policies that need no training: `hover`, `track`, `race` and `raptor`."""

import re
from pathlib import Path

import pytest
from isaaclab_rl.entrypoints.dispatch import run_cli

from liequad.errors import UserError
from liequad.evaluation.evaluate import evaluate
from liequad.learning.checkpoints import SHIPPED, SHIPPED_FOLDER, find_checkpoint, read_checkpoint
from liequad.runtime.fused_env import FusedEnv


@pytest.mark.parametrize("name", ["hover", "track", "race"])
def test_a_shipped_policy_is_small_names_its_command_and_holds_no_path(name):
    content = SHIPPED[name].read_bytes()
    assert len(content) < 200_000
    assert not re.search(rb"[\"' =]/[a-z]{3,}/", content)
    assert read_checkpoint(SHIPPED[name])["infos"]["command"].startswith(
        f"isaaclab train --task LieQuad-{name.title()}"
    )


def test_a_users_own_run_comes_before_the_shipped_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("track").mkdir()
    assert find_checkpoint(Path("track")) == SHIPPED["track"]
    Path("track/model_3.pt").touch()
    assert find_checkpoint(Path("track")) == Path("track/model_3.pt")
    with pytest.raises(UserError, match="shipped policies are hover, "):
        find_checkpoint(Path("hovr"))


def test_play_takes_a_name_and_writes_nothing_into_the_package(tmp_path, monkeypatch):
    step, vehicles = FusedEnv.step, []

    def step_once_then_interrupt(env, action):
        step(env, action)
        vehicles.append(env.vehicle.name)
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(FusedEnv, "step", step_once_then_interrupt)
    run_cli("play", ["--task", "LieQuad-Track", "--checkpoint", "track"])
    assert vehicles == ["crazyflie_brushless"]
    assert set(SHIPPED_FOLDER.iterdir()) == set(SHIPPED.values())


def test_race_finishes_its_track_and_draws_its_line(tmp_path):
    result = evaluate("race", trials=20, plot=tmp_path / "line.png")
    assert (result["success_rate"], result["gates_passed"]) == (1, 4)
    assert 2.5 < result["lap_time_s"] < 3.4
    assert (tmp_path / "line.png").stat().st_size > 20_000


def test_track_has_a_tenth_of_raptors_error():
    pytest.importorskip("foundation_policy")
    ours, raptor = (evaluate(name, "lemniscate-fast", "crazyflie_brushless", trials=10) for name in ("track", "raptor"))
    assert ours["success_rate"] == raptor["success_rate"] == 1
    assert 10 * ours["mean_distance_cm"] < raptor["mean_distance_cm"] < 40


def test_raptor_flies_a_plus_layout_to_any_heading():
    pytest.importorskip("foundation_policy")
    result = evaluate("raptor", "setpoint", "fdcl", trials=10)
    assert result["success_rate"] == 1
    assert result["heading_rmse_deg"] < 15
