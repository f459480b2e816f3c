import subprocess
import sys

import pytest
from isaaclab.managers import RewardTermCfg
from isaaclab.utils import configclass

from liequad.errors import UserError
from liequad.tasks import DEFAULT_AGENT, hover_cfg
from liequad.tasks.hover_cfg import HoverEnvCfg
from liequad.tasks.mdp import rewards
from liequad.tasks.setup import Setup


def resolve(*words):
    return Setup.parse("LieQuad-Hover", DEFAULT_AGENT, words).resolve()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("env.decimatoin=3", "Unknown key 'env.decimatoin'. Did you mean 'env.decimation'"),
        ("env.reward.alive.weight=3", "Unknown key 'env.reward'. Did you mean 'env.rewards'"),
        ("agent.algorithm.gama=0.9", "Did you mean 'agent.algorithm.gamma'"),
        ("env.events.start.params.tilt=3", "Did you mean 'env.events.start.params.tilt_deg'"),
        ("decimation=3", "Did you mean 'env.decimation'"),
        ("preset=paper", "Did you mean 'presets'"),
        ("presets=obs_nomnal", "Did you mean 'obs_nominal'"),
        ("presets=reward_sparse", "preset for LieQuad-Hover: 'reward_sparse'"),
        ("presets=obs_lie,obs_nominal", "Conflicting"),
        ("physics=mjwarp", "Did you mean 'newton_mjwarp'"),
        ("env.rewards.rate.weight=high", "env.rewards.rate.weight takes a number"),
        ("env.events.vehicle.params.mass=None", "takes a number"),
        ("env.rewards.position.params.knee=0", "knee must be a positive number"),
        ("env.observations.privileged=None", "agent.obs_groups.critic names"),
        ("env.remember=no", "takes true or false"),
        ("agent.actor.activation=rleu", "agent.actor.activation"),
        ("agent.algorithm.schedule=lineer", "Did you mean 'linear'"),
        ("agent.algorithm.gamma=9.7", "from 0 to 1"),
        ("env.decimation=0", "env.decimation must be a positive whole number"),
        ("env.vehicle=fdlc", "env.vehicle: Unknown vehicle 'fdlc'. Did you mean 'fdcl'"),
        ("env.vehicle.mass=-1", "env.vehicle has no fields"),
        ("env.events.vehicle.params.mass=1.5", "env.events.vehicle.params.mass .* no mass is negative"),
    ],
)
def test_a_mistake_is_named_with_the_nearest_valid_choice(word, message):
    with pytest.raises(UserError, match=message):
        resolve(word)


@pytest.mark.parametrize("physics", ["flight", "newton_mjwarp", "isaacsim_physx"])
def test_every_backend_keeps_the_control_rate(physics):
    for presets, rate in (("obs_lie", 50), ("paper,obs_nominal,act_rotors", 200)):
        cfg, _ = resolve(f"physics={physics}", f"presets={presets}")
        assert cfg.sim.dt * cfg.decimation == pytest.approx(1 / rate)


def test_only_the_paper_preset_lifts_the_rotor_limits():
    assert resolve()[0].actions.control.rotor_limits
    assert not resolve("presets=paper")[0].actions.control.rotor_limits


def test_the_viewer_listens_on_loopback():
    assert resolve()[0].sim.default_visualizer_cfg.bind_address == "127.0.0.1"


def test_configs_load_nothing_that_must_wait_for_isaac_sim():
    script = (
        "import sys, liequad.tasks.launcher as l, liequad.tasks as t\n"
        "[l.load_config(task, t.ENV) for task in t.TASKS]\n"
        "print([name for name in ('pxr', 'omni', 'scipy') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "[]"


def test_the_papers_unlimited_wrench_is_refused_for_a_vehicle_with_lag():
    with pytest.raises(UserError, match="cannot fly a vehicle with lag"):
        resolve("presets=paper", "env.vehicle=crazyflie")


@configclass
class EditedHoverCfg(HoverEnvCfg):
    def __post_init__(self):
        self.rewards.extra = RewardTermCfg(func=rewards.alive, weight=2.0)
        self.actions.control.debug_vis = True
        self.episode_length_s.default = 7.0


@pytest.mark.parametrize(("presets", "episode_length_s"), [("default", 7), ("paper", 20), ("act_quat", 7)])
def test_assignments_on_an_unresolved_preset_take_effect(monkeypatch, presets, episode_length_s):
    monkeypatch.setattr(hover_cfg, "HoverEnvCfg", EditedHoverCfg)
    cfg, _ = Setup.parse("LieQuad-Hover", None, [f"presets={presets}"] * (presets != "default")).resolve()
    assert (cfg.rewards.extra.weight, cfg.actions.control.debug_vis) == (2, True)
    assert cfg.episode_length_s == episode_length_s
    monkeypatch.undo()
    assert not hasattr(Setup.parse("LieQuad-Hover", None, []).resolve()[0].rewards, "extra")
