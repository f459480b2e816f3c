"""Exports of real checkpoints. The oracles are the live env, the C compilers, NumPy and RotorPy."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from liequad.deploy import stand_in
from liequad.deploy.metadata import FILES, HEADER, METADATA, ONNX, Metadata
from liequad.deploy.runtimes import header_step, onnx_step
from liequad.errors import UserError
from liequad.evaluation.evaluate import evaluate
from liequad.evaluation.export import export
from liequad.evaluation.policies import open_policy
from liequad.evaluation.scenarios import Scenario
from liequad.evaluation.sim_to_sim import open_for_rotorpy
from liequad.evaluation.trials import configure, fly, opened
from liequad.flight.vehicle import load_vehicle
from liequad.learning.rsl_rl import runner as rsl_rl
from liequad.learning.skrl import runner as skrl
from liequad.tasks.record import Record
from liequad.tasks.setup import Setup

STORED = str(Path(__file__).parents[1] / "stored" / "format_1" / "hover.pt")
CURVE = [[0.0, 1000.0], [3.0, 1450.0], [7.0, 1750.0], [12.0, 2000.0]]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-std=c99"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os", "--specs=nosys.specs"]


def untrained(run, task, agent, *words):
    """A checkpoint whose actor has random weights, large enough for every observation to show in the action."""
    setup = Setup.parse(f"LieQuad-{task}", f"{agent}_cfg_entry_point", ["env.compile=false", *words])
    env_cfg, agent_cfg = setup.resolve()
    Record.of(setup, env_cfg, agent_cfg).write(run)
    with opened(env_cfg, 2, seed=0) as env:
        runner = (rsl_rl if agent == "rsl_rl" else skrl).make_runner(env, agent_cfg, run)
        actor, saver = (runner.alg.get_policy(), runner) if agent == "rsl_rl" else (runner.agent.policy, runner.agent)
        for weights in actor.parameters():
            weights.data += 0.05 * torch.randn_like(weights)
        saver.save(str(run / "model_0.pt"))
    return str(run)


@pytest.fixture(scope="module")
def hover(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    vehicle = folder / "drone.yaml"
    vehicle.write_text(json.dumps(load_vehicle("fdcl").model_dump() | {"command_curve": CURVE}))
    assert export(STORED, folder / "out", str(vehicle))["files"] == [str(folder / "out" / name) for name in FILES]
    return folder / "out"


def at_rest(metadata, **changes):
    inputs = {name: np.zeros(port.shape, np.float32) for name, port in metadata.inputs.items()}
    return inputs | {name: np.float32(value) for name, value in ({"attitude_xyzw": [0, 0, 0, 1]} | changes).items()}


@pytest.mark.parametrize(
    ("task", "agent", "words", "command"),
    [
        ("Track", "rsl_rl", ["presets=net_emlp,act_delta_matrix", "env.vehicle=racer"], "attitude_setpoint_xyzw"),
        ("Hover", "skrl_sac", ["presets=obs_nominal,act_rates", "env.vehicle=crazyflie"], "rates_setpoint_b"),
    ],
)
def test_other_agents_networks_and_actions_match_the_live_policy(tmp_path, task, agent, words, command):
    run = untrained(tmp_path / "run", task, agent, *words)
    result = export(run, tmp_path / "out", with_margins=False)
    assert max(result["onnx_difference"], result["header_difference"]) < 1e-4
    assert result["outputs"][:2] == ["thrust", command]

    flights = []
    for policy in open_policy(run, []), open_policy(str(tmp_path / "out"), []):
        configure(policy.env_cfg, Scenario("circle", delay_ms=10.0))
        with opened(policy.env_cfg, 2, seed=0) as env:
            flights.append(fly(env, policy.actor(env), 0.2, seed=0))
    torch.testing.assert_close(flights[1].x, flights[0].x, atol=1e-3, rtol=0)


def test_an_export_flies_as_its_checkpoint_does_here_and_in_rotorpy(hover):
    live, exported = (evaluate(policy, trials=1) for policy in (STORED, str(hover)))
    assert exported == pytest.approx(live, rel=1e-3, abs=1e-3)
    pytest.importorskip("rotorpy")
    other = evaluate(str(hover), physics="rotorpy", trials=1)
    assert other["success_rate"] == 1
    assert other["position_rmse_cm"] == pytest.approx(live["position_rmse_cm"], rel=0.1)
    assert other["position_rmse_cm"] != exported["position_rmse_cm"]
    assert "se3_mean_distance_cm" in other


def test_a_checkpoint_is_exported_for_the_vehicle_that_rotorpy_flies():
    pytest.importorskip("rotorpy")
    cfg = open_for_rotorpy(STORED, ["env.vehicle=hummingbird"]).env_cfg
    assert load_vehicle(cfg.actions.control.tuned_for) == load_vehicle("hummingbird")


@pytest.mark.parametrize("runtime", [onnx_step, header_step])
def test_commands_are_physical_and_a_bad_input_is_reported(hover, runtime):
    metadata = Metadata.read(hover)
    step, weight = runtime(hover, metadata), 2.15 * 9.81
    assert step(at_rest(metadata))["thrusts"] == pytest.approx(weight / 4, rel=0.05)
    # Ahead of the setpoint it must raise its nose: more thrust at the front, and a torque about −y.
    ahead = step(at_rest(metadata, position_w=[0.3, 0, 0]))
    front, _, back, _ = ahead["thrusts"]
    assert (metadata.motors[0].position_b, ahead["fault"]) == ((0.23, 0), 0)
    assert front > back
    assert metadata.margins["mass_scale"] > 1
    assert ahead["wrench"][2] == pytest.approx(0.23 * (back - front), abs=1e-5)
    assert ahead["motor_commands"] == pytest.approx(np.interp(ahead["thrusts"], *np.array(CURVE).T), abs=1e-3)

    faults = [at_rest(metadata, attitude_xyzw=[0, 0, 0, 0])]
    for name, port in metadata.inputs.items():
        for index in range(np.prod(port.shape)):
            for bad in np.nan, np.inf, -1e30:
                faults.append(at_rest(metadata))
                faults[-1][name].flat[index] = bad
    for inputs in faults:
        outputs = step(inputs)
        assert outputs["fault"] == 1
        assert outputs["thrusts"] == pytest.approx(weight / 4)
        assert all(np.isfinite(value).all() for value in outputs.values())


@pytest.mark.parametrize("compiler", [["cc"], ["arm-none-eabi-gcc", *CORTEX_M4]])
def test_the_header_compiles_cleanly_and_refuses_to_lose_its_guard(hover, tmp_path, compiler):
    if shutil.which(compiler[0]) is None:
        pytest.skip(f"{compiler[0]} is not installed")
    main = tmp_path / "main.c"
    main.write_text(
        f'#include "{HEADER}"\nliequad_input in; liequad_output out; float memory[LIEQUAD_MEMORY_SIZE];\n'
        "int main(void) { return liequad_step(&in, memory, &out); }\n"
    )
    command = [*compiler, *STRICT, f"-I{hover}", main, "-lm", "-o", tmp_path / "main"]
    subprocess.run(command, check=True)
    assert b"guard against NaN" in subprocess.run([*command, "-ffast-math", "-E"], capture_output=True).stderr


def test_the_onnx_file_needs_nothing_of_ours(hover):
    script = (
        "import sys, numpy, onnxruntime; session = onnxruntime.InferenceSession(sys.argv[1]);"
        "print(session.run(['fault'], {i.name: numpy.full(i.shape, 0.5, 'f') for i in session.get_inputs()})[0][0])"
    )
    assert subprocess.check_output([sys.executable, "-I", "-c", script, hover / ONNX], text=True) == "0.0\n"


def test_a_mismatch_fails_and_leaves_an_earlier_export_as_it_was(hover, monkeypatch):
    before = {path: path.read_bytes() for path in hover.iterdir()}
    real = stand_in.stand_in
    monkeypatch.setattr(
        "liequad.deploy.controller.stand_in", lambda env, x, *rest: real(env, x._replace(v_w=1.01 * x.v_w), *rest)
    )
    with pytest.raises(UserError, match="differs from the live policy"):
        export(STORED, hover)
    assert {path: path.read_bytes() for path in hover.iterdir()} == before


def test_foreign_folders_and_damaged_files_are_refused(hover, tmp_path):
    (tmp_path / METADATA).write_text('{"format": 1}')
    for out in tmp_path, tmp_path / METADATA:
        with pytest.raises(UserError, match="not a folder that `liequad export` wrote"):
            export(STORED, out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format": 1}']

    (tmp_path / "cut.pt").write_bytes(Path(STORED).read_bytes()[:2000])
    with pytest.raises(UserError, match="cut short"):
        export(str(tmp_path / "cut.pt"), tmp_path / "new")
    assert not (tmp_path / "new").exists()

    newer = (hover / METADATA).read_bytes().replace(b'"format": 1', b'"format": 2')
    for name, content, message in (ONNX, b"\x08", "usable ONNX"), (METADATA, b"{", "cut"), (METADATA, newer, "Upgrade"):
        copy = shutil.copytree(hover, tmp_path / "copy", dirs_exist_ok=True)
        (copy / name).write_bytes(content)
        with pytest.raises(UserError, match=message):
            evaluate(str(copy))

    for key, value in ("command", "rates_setpoint_b"), ("reference_times_s", [0, 0.1]):
        (copy / METADATA).write_text(json.dumps(json.loads((hover / METADATA).read_bytes()) | {key: value}))
        with pytest.raises(UserError, match=f"{key}: "):
            evaluate(str(copy))


@pytest.mark.parametrize(("curve", "message"), [(CURVE[::-1], "must both rise"), (CURVE[:-1], "does not cover")])
def test_a_command_curve_must_rise_and_cover_the_thrust(curve, message):
    with pytest.raises(UserError, match=message):
        load_vehicle(load_vehicle("fdcl").model_dump() | {"command_curve": curve})
