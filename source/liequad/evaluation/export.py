"""What `liequad export` does."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from liequad.deploy import check
from liequad.deploy.controller import Controller
from liequad.deploy.describe import describe
from liequad.deploy.folder import check_destination, is_export, staged
from liequad.deploy.graph import trace
from liequad.deploy.header import header
from liequad.deploy.metadata import FILES, HEADER, METADATA, ONNX
from liequad.deploy.runtimes import header_step, onnx_step
from liequad.errors import UserError
from liequad.evaluation.margins import AXES, margins
from liequad.evaluation.policies import open_policy
from liequad.evaluation.scenarios import Scenario
from liequad.evaluation.trials import configure, opened

_CHECK = Scenario("figure8", start={"position": 0.6, "velocity": 1.5, "tilt_deg": 40.0, "rate": 2.0}, heading_deg=180.0)
"""Rough starts along a curve that turns, so that every input matters."""
_CHECK_TRIALS = 8


def export(
    policy: str, out: Path, vehicle: str | None = None, with_margins: bool = True, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    """Write `policy`, a run folder, a checkpoint or a shipped policy, to the folder `out` as a whole controller.

    `overrides` are as for the launcher. The margins are found without them.
    """
    check_destination(out)
    if policy in ("geometric", "raptor"):
        raise UserError(f"'{policy}' is a baseline. Only a trained policy can be exported, or flown in RotorPy.")
    if is_export(Path(policy).expanduser()):
        raise UserError(f"{policy} is an export already. Give the run folder or checkpoint that it came from.")
    words = [f"env.vehicle={vehicle!r}"] if vehicle else []
    loaded = open_policy(policy, ["physics=flight", *words, *overrides])
    if loaded.record is None or loaded.task not in ("LieQuad-Hover", "LieQuad-Track"):
        raise UserError(f"Policies of LieQuad-Hover and LieQuad-Track can be exported, but not those of {loaded.task}.")
    configure(loaded.env_cfg, _CHECK)
    loaded.env_cfg.commands.reference.from_start = False
    loaded.env_cfg.observations.policy.enable_corruption = False
    with opened(loaded.env_cfg, _CHECK_TRIALS, seed=0) as env:
        actor = loaded.actor(env)
        controller = Controller(env, actor)
        metadata = describe(env, controller, loaded.record)
        samples = check.record(env, actor, controller, metadata)
        model, header_text = trace(controller), header(controller, metadata)
    with staged(out) as folder:
        (folder / ONNX).write_bytes(model.SerializeToString())
        (folder / HEADER).write_text(header_text, encoding="utf-8")
        steps = {ONNX: onnx_step(folder, metadata), HEADER: header_step(folder, metadata)}
        metadata.check = {file: step and check.check(file, step, samples) for file, step in steps.items()}
        if steps[HEADER] is None:
            print(
                f"No C compiler was found, so {HEADER} is unchecked. Install gcc to have it checked.", file=sys.stderr
            )
        metadata.margins = margins(policy, vehicle=vehicle) if with_margins else None
        (folder / METADATA).write_text(metadata.model_dump_json(indent=1), encoding="utf-8")
    return {
        "files": [str(out / name) for name in FILES],
        "rate_hz": metadata.rate_hz,
        "outputs": list(metadata.outputs),
        "onnx_difference": metadata.check[ONNX],
        "header_difference": metadata.check[HEADER],
        "margins": metadata.margins and {key: metadata.margins[key] for key in (*AXES, "notes")},
    }
