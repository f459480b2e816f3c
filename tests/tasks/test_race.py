import math
from pathlib import Path

import numpy as np
import pytest
import torch
from isaaclab_rl.entrypoints.dispatch import run_cli

from liequad.errors import UserError
from liequad.evaluation.evaluate import evaluate
from liequad.evaluation.policies import open_policy
from liequad.evaluation.race import configure_race, measure_race
from liequad.evaluation.scenarios import Scenario
from liequad.flight.dynamics import State
from liequad.geometry import so3
from liequad.tasks import ENV, TASKS
from liequad.tasks.mdp.commands import tracking
from liequad.tasks.mdp.race import near_miss, race
from liequad.tasks.rotation_presets import ROTATION_PRESETS
from liequad.tasks.setup import Setup

RACE = "LieQuad-Race"
FROM_START = "env.commands.reference.anywhere_fraction=0.0"


def straight(turn=0.0):
    """Two gates in a row and a pole beside them, turned about z by `turn` degrees."""

    def at(x, y):
        point = complex(x, y) * np.exp(1j * math.radians(turn))
        return [float(point.real), float(point.imag)]

    return {
        "start": {"position": [*at(-3, 0), 1], "yaw_deg": turn},
        "gates": [{"position": [*at(x, 0), 1], "yaw_deg": turn, "width": 0.5} for x in (0, 3)],
        "poles": [{"position": at(0, 2), "height": 1.5}],
    }


def shoot(env, positions, velocities):
    """One step from these states. It gives each env's terminations by name."""
    p_w, v_w = torch.tensor(positions, dtype=torch.float), torch.tensor(velocities, dtype=torch.float)
    level = so3.from_yaw(torch.zeros(len(p_w)))
    env.quadrotor.place(torch.ones(len(p_w), dtype=torch.bool), State(p_w, v_w, level, 0 * p_w))
    env.step(torch.zeros(len(p_w), 4))
    manager = env.termination_manager
    return [{name for name in manager.active_terms if manager.get_term(name)[i]} for i in range(len(p_w))]


@pytest.mark.parametrize("physics", ["flight", "newton_mjwarp"])
def test_at_20_m_s_nothing_tunnels_and_gates_count_in_order_and_direction(make_env, physics):
    env = make_env(f"physics={physics}", f"env.track={straight()}", FROM_START, task=RACE)
    fast, back = (20, 0, 0), (-20, 0, 0)
    cases = [
        ((-0.2, 0, 1), fast, set(), 1),
        ((0.2, 0, 1), back, set(), 0),
        ((2.8, 0, 1), fast, set(), 0),
        ((-0.2, 0.45, 1), fast, set(), 0),
        ((-0.2, 0.19, 1), fast, {"contact"}, 0),
        ((-0.2, 2.08, 1), fast, {"contact"}, 0),
        ((1, 0, 0.3), (0, 0, -12), {"contact"}, 0),
        ((5.9, 0, 1), fast, {"out_of_bounds"}, 0),
    ]
    positions, velocities, ends, passed = zip(*cases, strict=True)
    assert shoot(env, positions, velocities) == list(ends)
    assert race(env).next.tolist() == list(passed)
    assert (env.reward_buf[4:] < env.reward_buf[2]).all()
    assert shoot(env, [(2.8, 0, 1)] * 8, [fast] * 8) == [{"finished"}] + [set()] * 7
    assert env.reward_buf[0] > 2
    assert race(env).next[0] == 0


def test_a_near_miss_costs_more_the_closer_it_comes_to_a_frame_a_pole_or_the_floor(make_env):
    env = make_env(f"env.track={straight()}", FROM_START, task=RACE)
    radius = float(race(env).course.radius)
    gaps = np.array([0.25, 0.5, 1.5, 0.25, 0.5, 1.5, 0.5, 1.5])
    away = radius * (1 + gaps)
    places = [(0, 0.25 - d, 1) for d in away[:3]] + [(0, 2.015 + d, 1) for d in away[3:6]]
    shoot(env, places + [(1, 0, d) for d in away[6:]], [(0, 0, 0.1)] * 8)
    assert np.allclose(near_miss(env), np.maximum(1 - gaps, 0) ** 2, atol=0.02)
    assert shoot(env, [(math.nan, 0, 1)] * 8, [(0, 0, 0)] * 8)[0] >= {"diverged"}
    assert env.reward_buf.isfinite().all()


def test_a_lap_counts_when_its_last_step_ends_out_of_bounds(make_env):
    overhead = {"position": [0, 0, 1.5], "yaw_deg": 0, "pitch_deg": -90, "width": 1}
    track = {"start": {"position": [0, 0, 1]}, "gates": [overhead], "bounds": [[-1, -1, 0], [1, 1, 1.5]]}
    env = make_env(f"env.track={track}", task=RACE, edit=lambda cfg: configure_race(cfg, Scenario()))
    figures = measure_race(env, lambda _: torch.tensor([[1.0, 0, 0, 0]] * 8), seed=0)
    assert figures["success_rate"].all()
    assert not figures["out_of_bounds_rate"].any()


def test_starts_follow_the_protocol_and_those_in_flight_touch_nothing(make_env):
    env = make_env("env.commands.reference.anywhere_fraction=0.5", task=RACE, num_envs=1000)
    x, command = env.quadrotor.state, race(env)
    waiting = (x.v_w == 0).all(1)
    assert 400 < waiting.sum() < 600
    assert np.allclose((x.p_w[waiting] - torch.tensor([1, 1.5, 0.138])).abs().amax(0), [0.1, 0.1, 0], atol=3e-3)
    assert np.allclose(so3.to_euler(x.q[waiting]).abs().amax(0), [0, 0, 0.1], atol=3e-3)
    assert np.allclose(env.quadrotor.thrusts, 0.0328 * 9.81 / 4)
    assert not command.next[waiting].any()
    assert command.next[~waiting].unique().tolist() == [0, 1, 2, 3]
    assert (command.course.clearance(command.layout, x.p_w, x.p_w) > 0).all()


def test_a_turned_track_is_observed_and_flown_the_same_by_a_global_action(make_env):
    seen = []
    for turn in (0.0, 110.0):
        words = f"env.track={straight(turn)}", "env.commands.reference.start_spread_m=0.0", "presets=act_quat"
        env = make_env(*words, FROM_START, task=RACE)
        assert np.allclose(so3.yaw(tracking(env).d.q), math.radians(turn))
        seen.append([env.step(torch.tensor([[0.4, 0.1, 0.2, 0.1, 0.9]] * 8))[0]["policy"] for _ in range(10)][-1])
    assert seen[0][:, 3].abs().min() > 0.1, "It has tilted."
    torch.testing.assert_close(*seen, atol=1e-4, rtol=0)


def test_the_nominal_observation_shows_each_envs_moved_gates_in_the_world(make_env):
    words = f"env.track={straight(90)}", "env.commands.reference.gate_shift_m=0.1", "presets=obs_nominal"
    env = make_env(*words, FROM_START, task=RACE)
    gate, p_w = race(env).gate(), env.quadrotor.state.p_w
    assert 0.02 < gate.p_w.std(0).min() < 0.1
    way, direction, _, _, pole, no_pole = env.obs_buf["policy"][:, 16:34].split(3, dim=1)
    assert np.allclose(way, 2 * (gate.p_w - p_w) / 3, atol=1e-5)
    assert np.allclose(direction, [0, 1, 0], atol=1e-5)
    assert np.allclose(pole, 1.5 * torch.nn.functional.normalize(torch.tensor([-2, 0, 1]) - p_w), atol=1e-5)
    assert not no_pole.any()


def test_every_action_and_agent_resolves():
    agents = [agent for agent in TASKS[RACE] if agent != ENV]
    for i, action in enumerate(["act_wrench", "act_rotors", "act_rates", *ROTATION_PRESETS]):
        cfg, _ = Setup(RACE, agents[i % 4], (action, *["paper"] * (i % 2))).resolve()
        assert getattr(cfg.actions.control, "max_step", 0.4 * math.pi) == 0.4 * math.pi


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("env.vehicle=fdcl", "gate 1 of primer, .* narrower than fdcl"),
        ("env.track=uhz", "Did you mean 'uzh'"),
        ("presets=net_emlp", "presets=obs_nominal,net_emlp"),
        ("env.commands.reference.anywhere_fraction=2", "from 0 to 1"),
        ("env.commands.reference.gate_shift_m=0.7", "gate 1 of primer below the floor"),
        ("env.commands.reference.start_spread_m=1.0", "some touch pole 3"),
        ("env.observations.policy.poles.params.count=5", "at most 4"),
    ],
)
def test_what_cannot_work_is_refused_before_the_simulator_starts(word, message):
    with pytest.raises(UserError, match=message):
        Setup.parse(RACE, None, [word]).resolve()


def test_a_checkpoint_of_format_1_keeps_its_own_rewards_and_still_finishes():
    stored = str(Path(__file__).parents[1] / "stored" / "format_1" / "race.pt")
    rewards = open_policy(stored, []).env_cfg.rewards
    assert (rewards.near_miss, rewards.progress.weight) == (None, 2)
    assert evaluate(stored, trials=5)["success_rate"] == 1


def test_a_run_keeps_its_track_after_the_file_has_gone_and_its_units_on_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(str(straight()))
    small = "--num_envs", "8", "--max_iterations", "1", "agent.num_steps_per_env=4", "env.compile=false"
    run_cli("train", ["--task", RACE, *small, "env.track=mine.yaml", "presets=obs_nominal,net_emlp"])
    Path("mine.yaml").unlink()
    run = str(next(Path("logs/rsl_rl/liequad_race").iterdir()))
    result = evaluate(run, trials=2)
    assert (result["track"], result["success_rate"], result["lap_time_s"]) == ("mine", 0, None)
    assert result["contact_rate"] == 1, "An untrained policy sinks to the floor."
    cfg = open_policy(run, ["env.track=uzh"]).env_cfg
    assert (cfg.track, cfg.commands.reference.unit_length_m) == ("uzh", 3)
