"""The Kit manifest and the Docker files agree with the package. `.ci/wheel` checks the wheel."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
MANIFEST = tomllib.loads((ROOT / "exts" / PROJECT["name"] / "config/extension.toml").read_text(encoding="utf-8"))


def test_the_manifest_describes_this_package_in_the_terms_of_isaac_labs_template():
    path = distribution("isaaclab").locate_file("isaaclab/tools/template/templates/extension/config/extension.toml")
    template = tomllib.loads(path.read_text(encoding="utf-8"))
    for table, content in MANIFEST.items():
        assert set(content) <= set(template[table])
    for key in ("version", "description"):
        assert MANIFEST["package"][key] == PROJECT[key]


def test_the_manifests_module_registers_every_task_and_needs_no_simulator():
    from liequad.tasks import TASKS

    (module,) = (each["name"] for each in MANIFEST["python"]["module"])
    assert [module] == list(PROJECT["entry-points"]["isaaclab.tasks"].values())
    code = f"import {module}, gymnasium, sys; print(*gymnasium.registry, *sys.modules)"
    found = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {task for task in TASKS if task.startswith("LieQuad-")} <= found
    assert not found & {"isaaclab", "omni", "pxr"}


def test_the_image_gets_what_the_wheel_is_built_from_and_no_key():
    dockerfile = (ROOT / "docker/Dockerfile").read_text(encoding="utf-8")
    copied = {name for line in re.findall(r"^COPY (.*)", dockerfile, re.MULTILINE) for name in line.split()[:-1]}
    allowed = re.findall(r"^!(.*)", (ROOT / "docker/Dockerfile.dockerignore").read_text(encoding="utf-8"), re.MULTILINE)
    assert copied == set(allowed) == {"pyproject.toml", "source", PROJECT["readme"], *PROJECT["license-files"]}
    assert f"FROM python:{PROJECT['requires-python'].strip('=.*')}-" in dockerfile

    service = yaml.safe_load((ROOT / "docker/compose.yaml").read_text(encoding="utf-8"))["services"]["cpu"]
    assert "WANDB_API_KEY" in service["environment"]
    assert "WANDB" not in dockerfile + str(service["build"])
    assert service["volumes"][0]["target"] == re.findall(r"^WORKDIR (.*)", dockerfile, re.MULTILINE)[-1] + "/logs"
