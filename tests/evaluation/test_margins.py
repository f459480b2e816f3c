import json

import pytest
from typer.testing import CliRunner

from liequad.cli.main import app
from liequad.evaluation.evaluate import evaluate
from liequad.evaluation.margins import margins
from liequad.flight.vehicle import load_vehicle


def test_the_margins_agree_with_eval_and_with_the_rotors_reach(tmp_path):
    found = margins("track", scenario="lemniscate-fast", trials=2, plot=tmp_path / "a" / "b.png")
    assert (tmp_path / "a" / "b.png").read_bytes().startswith(b"\x89PNG")
    assert found["first_failure"]["delay_ms"] == found["delay_ms"] + 5
    assert found["delay_ms"] >= 30, "it trained on up to 30 ms"
    assert 1 < found["lag_scale"] < 10
    assert found["wind_m_s"] > 2.5

    vehicle = load_vehicle("crazyflie_brushless")
    least, most = (4 * thrust / vehicle.weight for thrust in vehicle.thrust)
    assert least < found["light_mass_scale"] < 0.9
    assert 1.1 < found["mass_scale"] < most

    def success(**conditions):
        return evaluate("track", "lemniscate-fast", trials=10, **conditions)["success_rate"]

    assert success(delay_ms=found["delay_ms"] - 15, wind_m_s=0.0) == 1
    assert success(delay_ms=found["delay_ms"] + 25) < 0.5


def test_what_a_vehicle_lacks_is_null_with_the_reason():
    found = json.loads(CliRunner().invoke(app, ["margins", "hover", "--trials", "1", "--json"]).stdout.splitlines()[-1])
    assert (found["scenario"], found["lag_scale"], found["wind_m_s"]) == ("setpoint", None, None)
    assert "no drag" in " ".join(found["notes"])
    assert 0 < found["lag_ms"] < 300
    assert found["first_failure"]["lag_ms"] == pytest.approx(found["lag_ms"] + 10)
