"""Puts a run's last rsl_rl checkpoint into the package, as a policy that commands take by name."""

import json
import shlex
from pathlib import Path

import torch
import typer

from liequad.learning.checkpoints import RECORD_KEY, SHIPPED_FOLDER, find_checkpoint, read_checkpoint

MAX_BYTES = 200_000


def main(run: Path, name: str) -> None:
    """Ship RUN as NAME, with the command that trained it under the checkpoint's key `infos`."""
    content = read_checkpoint(find_checkpoint(run))
    record = json.loads(content[RECORD_KEY])
    words = ["isaaclab", "train", "--task", record["task"], "--seed", str(record["config"]["agent"]["seed"])]
    words += [f"presets={','.join(record['presets'])}"] if record["presets"] else []
    content["infos"] = {"command": shlex.join([*words, *record["overrides"]])}
    # Isaac Lab's default here is a folder of the training machine.
    record["config"]["env"]["recorders"]["dataset_export_dir_path"] = None
    content[RECORD_KEY] = json.dumps(record, indent=1)
    # Adam's moments are twice the size of the weights, and training can go on without them.
    content["optimizer_state_dict"]["state"] = {}
    path = SHIPPED_FOLDER / f"{name}.pt"
    torch.save(content, path)
    if (size := path.stat().st_size) >= MAX_BYTES:
        raise SystemExit(f"{path} takes {size:,} bytes, and the limit is {MAX_BYTES:,}.")
    print(f"{path}: {size:,} bytes, from {content['infos']['command']}")


if __name__ == "__main__":
    typer.run(main)
