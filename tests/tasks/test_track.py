from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from liequad.errors import UserError
from liequad.evaluation.evaluate import evaluate
from liequad.evaluation.geometric import geometric_actor, geometric_cfg
from liequad.evaluation.metrics import summarise
from liequad.evaluation.scenarios import SCENARIOS
from liequad.evaluation.trials import configure, fly, opened
from liequad.flight.geometric import Gains
from liequad.tasks.mdp.commands import tracking
from liequad.tasks.record import Record
from liequad.tasks.setup import Setup

TRACK = "LieQuad-Track"
ON_CURVE = (
    "env.events.start.params.rest_fraction=1.0",
    "env.commands.reference.heading_deg=0.0",
    "env.commands.reference.any_heading_fraction=0.0",
)


def stored(request, name):
    return str(request.config.rootpath / "tests" / "stored" / "format_1" / name)


@pytest.mark.parametrize("physics", ["flight", "newton_mjwarp"])
def test_episodes_start_on_the_curve_and_rewards_see_the_reference_of_their_own_time(make_env, physics):
    words = "env.reference=circle", "env.commands.reference.from_start=true", "env.events.vehicle=None"
    env = make_env(f"physics={physics}", *ON_CURVE, *words, "env.conditions.delay_ms=[40,40]", task=TRACK)
    x, d = tracking(env)
    assert np.allclose(d.p_w, [1, 0, 0])
    error = tracking(env)
    assert all(
        e.abs().max() < 1e-5 for e in (error.position(), error.velocity(), error.attitude()[:, :3], error.rate())
    )
    env.step(torch.ones(8, 4))
    # The delay line holds the flat inputs, so the wild action has not arrived and the vehicle is still on the curve.
    x, d = tracking(env)
    assert np.allclose(d.p_w, [np.cos(np.pi / 100), np.sin(np.pi / 100), 0], atol=1e-6)
    assert (x.p_w - d.p_w).abs().max() < 2e-4
    assert (x.omega_b - d.omega_b).abs().max() < 0.01
    position_cost = env.reward_manager._step_reward[:, env.reward_manager.active_terms.index("position")]
    assert position_cost.abs().max() < 60 * 3e-4


def test_the_lie_observation_is_the_same_on_turned_copies_of_a_file(make_env, tmp_path):
    t = np.arange(0, 4, 0.01)
    seen = []
    for turn in (0.0, 2.0):
        path = np.exp(1j * turn) * (np.sin(2 * t) + 0.5j * np.sin(3 * t))
        rows = np.c_[t, path.real, path.imag, 0.2 * np.sin(t), 0.3 * t + turn]
        np.savetxt(tmp_path / f"{turn}.csv", rows, delimiter=",", header="t,x,y,z,yaw", comments="")
        calm = "env.conditions.wind_m_s=[0,0]", "env.conditions.noise=[0,0]", "env.vehicle=crazyflie_brushless"
        env = make_env(f"env.reference={tmp_path}/{turn}.csv", *ON_CURVE, *calm, task=TRACK)
        seen.append([env.step(torch.full((8, 4), 0.05))[0]["policy"] for _ in range(8)][-1])
    assert seen[0].shape == (8, 52)
    torch.testing.assert_close(*seen, atol=2e-3, rtol=0)


def test_an_episode_times_out_where_its_reference_ends(make_env):
    words = "env.reference=lemniscate-fast", "env.episode_length_s=20.0", "env.terminations.position=None"
    env = make_env(*words, "env.sim.dt=0.25", "env.terminations.rate=None", "env.events.start=None", task=TRACK)
    assert [bool(env.step(torch.zeros(8, 4))[3].all()) for _ in range(14)] == [False] * 13 + [True]


def test_the_primers_task(make_env):
    env = make_env("presets=paper,obs_nominal", task=TRACK)
    assert (env.vehicle.name, env.physics_dt, env.step_dt) == ("crazyflie", 0.002, 0.02)
    observations, reward, *_ = env.step(torch.zeros(8, 4))
    x, d = tracking(env)
    points = observations["policy"][:, :30].reshape(8, 10, 3) / 2 + x.p_w[:, None]
    phase = torch.atan2(d.p_w[:, 0], d.v_w[:, 0] / (np.pi / 5))[:, None] + np.pi / 5 * 0.1 * torch.arange(10)
    torch.testing.assert_close(points, torch.stack([phase.sin(), 0 * phase, 1.2 + (2 * phase).sin()], -1))
    torch.testing.assert_close(reward, (-2 * (x.p_w - d.p_w).norm(dim=1)).exp())


@pytest.mark.parametrize(
    ("task", "words", "remembers"),
    [
        ("LieQuad-Hover", [], False),
        ("LieQuad-Hover", ["env.vehicle=crazyflie"], True),
        ("LieQuad-Hover", ["env.conditions.delay_ms=[0,10]"], True),
        (TRACK, [], True),
    ],
)
def test_recent_actions_are_observed_where_there_is_lag_or_delay(task, words, remembers):
    policy = Setup.parse(task, None, words).resolve()[0].observations.policy
    assert (policy.recent_actions is not None) == (policy.integral is not None) == remembers


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("env.reference=figure-8", "env.reference: Unknown reference 'figure-8'. Did you mean 'figure8'"),
        ("env.reference=missing.csv", "env.reference: No file 'missing.csv'"),
        ("env.conditions.delay_ms=[30,10]", r"env.conditions.delay_ms takes \[least, most\]"),
    ],
)
def test_mistakes_are_named(word, message):
    with pytest.raises(UserError, match=message):
        Setup.parse(TRACK, None, [word]).resolve()


def test_the_geometric_controller_tracks_and_leaves_no_offset_under_a_wrong_mass():
    scenario = SCENARIOS["lemniscate-fast"]
    cfg = geometric_cfg(["env.vehicle=crazyflie_brushless"])
    configure(cfg, scenario)
    with opened(cfg, 10, seed=0) as env:
        flights = fly(env, geometric_actor(env, Gains()), None, seed=0)
    assert summarise(flights, scenario)["mean_distance_cm"] < 2.5
    assert (flights.x.p_w - flights.d.p_w)[-175:, :, 2].mean(0).abs().max() < 0.003


def test_a_stored_track_policy_flies_a_file(request, tmp_path):
    t = np.arange(0, 3, 0.05)
    np.savetxt(tmp_path / "mine.csv", np.c_[t, np.sin(t), t, 0 * t], delimiter=";", header="T;X;Y;Z", comments="")
    result = evaluate(stored(request, "track.pt"), reference=str(tmp_path / "mine.csv"), trials=10, wind_m_s=1.0)
    assert result["success_rate"] == 1
    assert result["mean_distance_cm"] < 1.5


@pytest.mark.parametrize("name", ["hover.pt", "track.pt"])
def test_a_target_10_m_away_is_flown_to(request, name):
    from liequad.evaluation.policies import open_policy

    policy = open_policy(stored(request, name), [])
    configure(policy.env_cfg, replace(SCENARIOS["setpoint"], start={"position": 10.0}))
    with opened(policy.env_cfg, 20, seed=0) as env:
        distance = fly(env, policy.actor(env), 20.0, seed=0).distance
    assert distance[0].max() > 10
    assert (distance.amax(0) < distance[0] + 0.1).all()
    assert distance[-1].max() < 0.02


@pytest.mark.parametrize(("name", "reference"), [("hover.pt", "circle"), ("track.pt", "setpoint")])
def test_stored_runs_resume_as_they_are_and_on_another_reference(request, name, reference):
    path = Path(stored(request, name))
    record = Record.read(path)
    for words in ([], [f"env.reference={reference}"]):
        _, cfg, _ = record.rebuild(Setup.parse(record.task, record.agent, words), path, "train")
    assert cfg.reference == reference


@pytest.mark.parametrize(
    ("word", "message"),
    [("env.commands.reference.level=true", "was trained with"), ("env.conditions.delay_ms=[90,90]", "Use --scenario")],
)
def test_eval_refuses_another_desired_frame_and_what_it_would_ignore(request, word, message):
    with pytest.raises(UserError, match=message):
        evaluate(stored(request, "track.pt"), overrides=[word])
