"""Registers the tasks with Gymnasium. Isaac Lab imports this at every start, so it imports little."""

from collections.abc import Callable
from typing import Any

import gymnasium

ENV = "env_cfg_entry_point"
DEFAULT_AGENT = "rsl_rl_cfg_entry_point"

TASKS: dict[str, dict[str, str]] = {
    "LieQuad-Hover": {
        ENV: "liequad.tasks.hover_cfg:HoverEnvCfg",
        DEFAULT_AGENT: "liequad.tasks.agents.rsl_rl:HoverRunnerCfg",
        "skrl_cfg_entry_point": "liequad.tasks.agents.skrl:hover_ppo",
        "skrl_sac_cfg_entry_point": "liequad.tasks.agents.skrl:hover_sac",
        "skrl_td3_cfg_entry_point": "liequad.tasks.agents.skrl:hover_td3",
    },
    "LieQuad-Track": {
        ENV: "liequad.tasks.track_cfg:TrackEnvCfg",
        DEFAULT_AGENT: "liequad.tasks.agents.rsl_rl:TrackRunnerCfg",
        "skrl_cfg_entry_point": "liequad.tasks.agents.track_skrl:ppo",
        "skrl_sac_cfg_entry_point": "liequad.tasks.agents.track_skrl:sac",
        "skrl_td3_cfg_entry_point": "liequad.tasks.agents.track_skrl:td3",
    },
    "LieQuad-Race": {
        ENV: "liequad.tasks.race_cfg:RaceEnvCfg",
        DEFAULT_AGENT: "liequad.tasks.agents.race_rsl_rl:RaceRunnerCfg",
        "skrl_cfg_entry_point": "liequad.tasks.agents.race_skrl:ppo",
        "skrl_sac_cfg_entry_point": "liequad.tasks.agents.race_skrl:sac",
        "skrl_td3_cfg_entry_point": "liequad.tasks.agents.race_skrl:td3",
    },
    "LieQuad-Rotate": {
        ENV: "liequad.tasks.rotate_cfg:RotateEnvCfg",
        DEFAULT_AGENT: "liequad.tasks.agents.rotate_rsl_rl:RotateRunnerCfg",
        "skrl_cfg_entry_point": "liequad.tasks.agents.rotate_skrl:ppo",
        "skrl_sac_cfg_entry_point": "liequad.tasks.agents.rotate_skrl:sac",
        "skrl_td3_cfg_entry_point": "liequad.tasks.agents.rotate_skrl:td3",
    },
}
"""For each task, the class or function that makes each of its configs."""


def _loader(task: str, entry: str) -> Callable[[], Any]:
    def load_config() -> Any:
        from liequad.tasks.launcher import load_config

        return load_config(task, entry)

    return load_config


def register(task: str, configs: dict[str, str]) -> None:
    """Add a task, such as your own variant of one of these."""
    TASKS[task] = configs
    gymnasium.register(
        task,
        entry_point="liequad.tasks.launcher:make_env",
        disable_env_checker=True,
        kwargs={"default_agent": "rsl_rl", **{entry: _loader(task, entry) for entry in configs}},
    )


for _task, _configs in TASKS.items():
    register(_task, _configs)
