import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from liequad.evaluation.evaluate import evaluate
from liequad.evaluation.metrics import Flights, summarise
from liequad.evaluation.scenarios import SCENARIOS
from liequad.flight.dynamics import State
from liequad.geometry import so3

STORED = Path(__file__).parents[1] / "stored" / "format_1" / "hover.pt"


def liequad(*words):
    return subprocess.run([Path(sys.executable).with_name("liequad"), *map(str, words)], capture_output=True, text=True)


def decaying(dt, starts):
    """Errors of start·e^(−2t) m along x and 0.1 rad in heading."""
    decay = torch.exp(-2 * dt * torch.arange(round(5 / dt) + 1))[:, None] * torch.tensor(starts)
    zero = torch.zeros(*decay.shape, 3)
    x = State(decay[..., None] * torch.eye(3)[0], zero, so3.from_yaw(torch.full_like(decay, 0.1)), zero)
    d = State(zero, zero, so3.from_yaw(torch.zeros_like(decay)), zero)
    actions = 0.1 * (torch.arange(len(decay) - 1) % 2)[:, None, None].expand(-1, len(starts), 4)
    return Flights(dt, x, d, actions, actions, torch.zeros(len(starts), dtype=torch.bool))


@pytest.mark.parametrize("dt", [0.02, 0.005])
def test_figures_match_their_integrals_and_leave_out_failures(dt):
    result = summarise(decaying(dt, [0.2, 0.4, 1.5]), SCENARIOS["setpoint"])
    assert result == pytest.approx(
        {
            "trials": 3,
            "success_rate": 2 / 3,
            "errors_cover_trials": 2,
            "position_rmse_cm": 30 * math.sqrt(1 / 20),
            "mean_distance_cm": 30 / 10,
            "heading_rmse_deg": math.degrees(0.1),
            "final_error_cm": 30 * math.sqrt((math.exp(-16) - math.exp(-20)) / 4),
            "action_change_rms": 0.1,
        },
        rel=1e-3,
    )
    assert summarise(decaying(dt, [2.9, 3.1]), SCENARIOS["recovery"])["success_rate"] == 0.5
    assert summarise(decaying(dt, [1.5]), SCENARIOS["setpoint"])["position_rmse_cm"] is None


def test_a_stored_checkpoint_still_hovers_and_json_is_alone_on_standard_output(tmp_path):
    result = json.loads(liequad("eval", STORED, "--json", "--trials", 20, "--plot", tmp_path / "a" / "b.png").stdout)
    assert (result["trials"], result["success_rate"]) == (20, 1)
    assert result["position_rmse_cm"] < 11
    assert result["final_error_cm"] < 1
    assert (tmp_path / "a" / "b.png").read_bytes().startswith(b"\x89PNG")


def test_the_same_policy_flies_alike_on_mjwarp():
    from liequad.evaluation.evaluate import evaluate

    fused, stock = (evaluate(str(STORED), physics=physics, trials=10) for physics in ("flight", "newton_mjwarp"))
    assert stock["position_rmse_cm"] == pytest.approx(fused["position_rmse_cm"], rel=0.05)


def test_a_mistake_gives_a_message_and_no_traceback():
    result = liequad("eval", STORED, "--scenario", "setpont", "--json")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Did you mean 'setpoint'" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_step_is_compiled_only_where_that_is_faster_and_the_metrics_are_the_same(capfd):
    results = []
    for trials, overrides, is_compiled in ((20, [], False), (20, ["env.compile=true"], True), (6000, [], True)):
        results.append(evaluate(str(STORED), trials=trials, overrides=overrides))
        assert ("Compiling the step" in capfd.readouterr().err) == is_compiled
    assert results[1] == pytest.approx(results[0], rel=1e-4)
