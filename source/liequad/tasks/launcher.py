"""Ties the tasks to Isaac Lab's launcher, and corrects what Isaac Lab 3.0.0 gets wrong there.

The launcher loads the env config, loads the agent config, starts `Launcher`, and then calls `make_env`.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from isaaclab.app import SimulationLauncher, launch_simulation

from liequad.errors import UserError
from liequad.learning.checkpoints import RECORD_FILE, SHIPPED_FOLDER, find_checkpoint, newest_checkpoint
from liequad.runtime.physics import FlightCfg
from liequad.tasks import ENV
from liequad.tasks.base_cfg import default_device
from liequad.tasks.checks import require_positive, require_seed
from liequad.tasks.config_tree import fields
from liequad.tasks.record import Record
from liequad.tasks.setup import Setup, make_config

_BACKENDS = "isaaclab_rl.entrypoints.backends."


@dataclass
class _Launch:
    """The configs that Isaac Lab has loaded and will resolve in place. It hands the hook neither."""

    env_cfg: Any = None
    agent_cfg: Any = None
    setup: Setup | None = None
    action: str | None = None
    """`train` or `play`, when one of those commands is running."""


_launch = _Launch()


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None


@contextmanager
def simulation(cfg: Any, args: Any) -> Iterator[Any]:
    """Isaac Lab's `launch_simulation`, less the traceback that it prints for a user's mistake."""
    try:
        with launch_simulation(cfg, args) as physics, _without_traceback():
            yield physics
    except SystemExit as stop:
        if isinstance(stop.__context__, UserError):
            raise stop.__context__ from None
        raise


@contextmanager
def _command_simulation(cfg: Any, args: Any) -> Iterator[Any]:
    with _without_traceback(), simulation(cfg, args) as physics:
        yield physics


def _running_command() -> FrameType | None:
    """The frame of Isaac Lab's train or play command, if one is calling."""
    frame = sys._getframe()
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(_BACKENDS):
        frame = frame.f_back
    return frame


def load_config(task: str, entry: str) -> Any:
    """A task's config for Isaac Lab. Under its commands, the command line is checked before Isaac Lab applies it."""
    global _launch
    config = make_config(task, entry)
    if entry == ENV:
        _launch = _Launch(env_cfg=config)
        if command := _running_command():
            _launch.action = command.f_globals["__name__"].removeprefix(_BACKENDS).partition("_")[0]
            command.f_globals["launch_simulation"] = _command_simulation
            # The summary on screen is printed before `Launcher` runs, and would show CUDA on every machine.
            if (args := command.f_locals.get("args_cli")) and not getattr(args, "device_explicit", False):
                args.device = default_device()
    elif _launch.action:
        with _without_traceback():
            _launch.agent_cfg, _launch.setup = config, Setup.parse(task, entry, sys.argv[1:])
            _launch.setup.resolve()
    return config


class Launcher(SimulationLauncher):
    """Runs before the run folder is made. It picks the device and the checkpoint, and restores a recorded set-up."""

    def __init__(self, launcher_args: Any = None) -> None:
        args = launcher_args
        if _running_command() is None:
            # An earlier command in this process is over.
            _launch.setup = _launch.action = None
        with _without_traceback():
            self.device = args["device"] = _device(args)
            if _launch.setup is None:
                return
            for flag in ("num_envs", "max_iterations"):
                if args.get(flag) is not None:
                    require_positive(f"--{flag}", args[flag], whole=True)
            # Isaac Lab draws a seed for -1.
            if args.get("seed") not in (None, -1):
                require_seed("--seed", args["seed"])
            if _launch.action == "train" and not args.get("run_timestamp") and not args.get("distributed"):
                # Isaac Lab's name counts whole seconds, so runs that start together would share a directory.
                args["run_timestamp"] = datetime.now().strftime("%Y-%m-%d_%H-%M-%S-%f")
            if args.get("checkpoint") or _launch.action == "play":
                args["checkpoint"] = str(_restore(_launch.setup, args))
            if args.get("ml_framework", "torch") != "torch":
                raise UserError("liequad's skrl agents run on torch only. Leave out --ml_framework.")
            if _launch.action == "train" and _wants_wandb(_launch.setup, args):
                from liequad.learning.run_log import require_wandb_login

                require_wandb_login()
        if _launch.action == "play" and args.get("visualizer") and not args.get("video"):
            args["real_time"] = True
        if _library(_launch.setup) == "rsl_rl":
            from liequad.learning.rsl_rl.runner import install

            # `--device` would move the simulator and leave the learner.
            _launch.agent_cfg.device = self.device
        else:
            from liequad.learning.skrl.runner import install
        install()


def _wants_wandb(setup: Setup, args: dict[str, Any]) -> bool:
    if _library(setup) == "rsl_rl":
        return (args.get("logger") or _launch.agent_cfg.logger) == "wandb"
    return _launch.agent_cfg["agent"]["experiment"]["wandb"]


def _library(setup: Setup) -> str:
    return "rsl_rl" if str(setup.agent).startswith("rsl_rl") else "skrl"


def _device(args: dict[str, Any]) -> str:
    if args.get("distributed"):
        return args["device"]
    configured = getattr(getattr(_launch.env_cfg, "sim", None), "device", default_device())
    chosen = args.get("device_explicit") or (args.get("device") and not _launch.action)
    device = args["device"] if chosen else configured
    if "cuda" in device and not torch.cuda.is_available():
        if args.get("device_explicit"):
            raise UserError(f"--device {device} needs a GPU, and torch finds none.")
        return "cpu"
    return device


def _checkpoint(setup: Setup, args: dict[str, Any]) -> Path:
    choice = args.get("checkpoint") or "latest"
    if choice.startswith(("wandb:", "https://wandb.")):
        from isaaclab_rl.utils.wandb import resolve_wandb_checkpoint

        choice = resolve_wandb_checkpoint(choice)
    if choice not in ("latest", "best"):
        return find_checkpoint(Path(choice).expanduser()).resolve()
    name = args.get("experiment_name") or getattr(_launch.agent_cfg, "experiment_name", "*")
    runs = Path("logs", _library(setup)).glob(f"{name}/*/{RECORD_FILE}")
    for run in sorted((path.parent for path in runs), key=lambda run: run.name, reverse=True):
        if checkpoint := newest_checkpoint(run):
            record = Record.read(checkpoint)
            if (record.task, record.agent) == (setup.task, setup.agent):
                return checkpoint.resolve()
    raise UserError(f"No run of {setup.task} by {setup.agent} has a checkpoint in logs/{_library(setup)}. Train first.")


def _restore(asked: Setup, args: dict[str, Any]) -> Path:
    """Isaac Lab would run a checkpoint under whatever set-up the command line gives."""
    checkpoint = _checkpoint(asked, args)
    action = "train" if args.get("train_env_cfg") else str(_launch.action)
    _launch.setup, env_cfg, agent_cfg = Record.read(checkpoint).rebuild(asked, checkpoint, action)
    live = _launch.env_cfg
    if type(env_cfg.sim.physics) is not type(live.sim.physics) and "isaacsim_physx" in _launch.setup.presets:
        raise UserError(f"{checkpoint} was trained in Isaac Sim. Add physics=isaacsim_physx or physics=flight.")
    # The launcher has already put its viewers and recorders into these.
    live.sim.dt, live.sim.physics, live.sim.gravity = env_cfg.sim.dt, env_cfg.sim.physics, env_cfg.sim.gravity
    env_cfg.sim, env_cfg.video_recorders = live.sim, live.video_recorders
    vars(live).update(vars(env_cfg))
    (fields(_launch.agent_cfg) or {}).update(fields(agent_cfg) or {})
    if action == "play" and checkpoint.parent == SHIPPED_FOLDER:
        # `play` writes its exports and videos beside the checkpoint, which must not be inside the package.
        folder = Path("logs", "shipped", checkpoint.stem).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(checkpoint, folder / checkpoint.name)
    return checkpoint


def make_env(cfg: Any, render_mode: str | None = None, **_: Any) -> Any:
    """The env that suits the config's physics."""
    from liequad.runtime.env import QuadrotorEnv
    from liequad.runtime.fused_env import FusedEnv

    cfg.settle()
    env_class = FusedEnv if isinstance(cfg.sim.physics, FlightCfg) else QuadrotorEnv
    if cfg is not _launch.env_cfg or _launch.setup is None:
        return env_class(cfg, render_mode)
    record = Record.of(_launch.setup, cfg, _launch.agent_cfg)
    env = env_class(cfg, render_mode)
    if _launch.action == "train":
        record.write(Path(cfg.log_dir))
    return env
