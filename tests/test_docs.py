"""Every page's examples. A YAML block that starts with `# NAME.yaml` is the file that other examples call so."""

import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import typer
import yaml

from liequad.cli.main import app
from liequad.evaluation.check import check
from liequad.evaluation.export import export
from liequad.evaluation.study.plan import read_plan
from liequad.flight.racing.files import is_track
from liequad.flight.references import NAMED
from liequad.flight.vehicle import Vehicle, load_vehicle
from liequad.tasks import DEFAULT_AGENT, TASKS
from liequad.tasks.setup import Setup

ROOT = Path(__file__).parents[1]
PATHS = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))}
PAGES = {name: page.read_text(encoding="utf-8") for name, page in PATHS.items()}
PLACEHOLDERS = {"AGENT": "skrl_cfg_entry_point", "SEED": "1"}


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)
    return [text for marked, text in found if marked == language]


def commands(page):
    """The words of each `isaaclab` or `liequad` command in the page's shell blocks, from that name on."""
    text = "\n".join(blocks(page, "")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|\s)((?:isaaclab (?:train|play)|liequad) .*)", text, re.MULTILINE)
    return [[PLACEHOLDERS.get(word, word) for word in shlex.split(line, comments=True)] for line in lines]


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


@pytest.fixture(autouse=True)
def folder(page, tmp_path, monkeypatch):
    """The working folder, with the manual's example files. The page's own come last, and so count."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for each in (*PAGES, page):
        for text in blocks(each, "yaml"):
            if name := re.match(r"# ([\w-]+\.yaml)", text):
                Path(name[1]).write_text(text, encoding="utf-8")
    tables = [(table, set(table)) for table in (TASKS, NAMED)]
    yield
    for table, before in tables:
        for name in set(table) - before:
            del table[name]


def run_python(page):
    """The page's Python blocks, in order, as one module."""
    name = f"examples_of_{Path(page).stem.replace('-', '_')}"
    Path(f"{name}.py").write_text("\n\n".join(blocks(page, "python")), encoding="utf-8")
    importlib.invalidate_caches()
    return importlib.import_module(name)


@pytest.mark.parametrize("page", sorted(set(pages_with("python")) - {"extending.md", "export.md"}))
def test_the_python_examples_run(page):
    run_python(page)


@pytest.mark.parametrize("page", ["extending.md"])
def test_the_examples_of_extending_do_what_the_page_says(page, make_env):
    assert run_python(page).reward.shape == (16,)

    env = make_env("env.events.vehicle=None", "env.events.start=None", task="My-Hover")
    observations = env.step(torch.zeros(8, 4))[0]["policy"]
    assert observations.shape == (8, 22)
    assert observations[:, 19:].abs().max() < 1e-6, "Zero action is hover."

    ahead = make_env("env.reference=spiral", "env.commands.reference.from_start=true", task="LieQuad-Track")
    assert ahead.command_manager.get_term("reference").ahead(5.0).state.p_w[0].norm() == pytest.approx(1.0)


@pytest.mark.parametrize("page", ["export.md"])
def test_the_examples_of_export_run_on_an_export(page):
    (curve,) = blocks(page, "yaml")
    Path("curved.yaml").write_text(Path("my_drone.yaml").read_text(encoding="utf-8") + curve, encoding="utf-8")
    export("hover", Path("my_policy"), "curved.yaml", with_margins=False)
    examples = run_python(page)
    assert examples.fault == 0
    assert examples.thrusts.sum() > load_vehicle("curved.yaml").weight, "It climbs to the setpoint."

    # The functions that the page leaves to the firmware are not declared.
    flags = "-std=c99", "-fsyntax-only", "-Werror", "-Wno-implicit-function-declaration", "-Imy_policy"
    subprocess.run(["gcc", *flags, "-xc", "-"], input="".join(blocks(page, "c")), text=True, check=True)


@pytest.mark.parametrize("page", sorted(set(pages_with("yaml")) - {"export.md"}))
def test_the_yaml_examples_pass_their_readers(page):
    for text in blocks(page, "yaml"):
        path = Path("example.yaml")
        path.write_text(text, encoding="utf-8")
        if set(yaml.safe_load(text)) <= set(Vehicle.model_fields):
            load_vehicle(path)
        elif is_track(str(path)):
            assert check(str(path), "crazyflie")["passages"]
        else:
            read_plan(str(path))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_have_valid_options_presets_and_overrides(page, monkeypatch):
    for program, action, *words in commands(page):
        if program == "liequad":
            group = typer.main.get_command(app)
            group.commands[action].make_context(action, words)
            continue
        for name in re.findall(r"=([\w-]+\.csv)", " ".join(words)):
            Path(name).write_text("t,x,y,z\n0,0,0,0\n2,1,0,0\n4,1,1,0\n")
        library = "rsl_rl"
        if "--rl_library" in words:
            _, library = (words.pop(at) for at in [words.index("--rl_library")] * 2)
        # Isaac Lab's parser leaves the words that are not its flags in `sys.argv`.
        monkeypatch.setattr(sys, "argv", ["isaaclab"])
        args = importlib.import_module(f"isaaclab_rl.entrypoints.backends.{action}_{library}")._parse_args(words)
        agent = args.agent or ("skrl_cfg_entry_point" if library == "skrl" else DEFAULT_AGENT)
        Setup.parse(args.task, agent, sys.argv[1:]).resolve()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", PAGES[page])):
        assert (PATHS[page].parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[Path(target).name or page], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target
