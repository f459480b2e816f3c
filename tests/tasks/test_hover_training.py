from contextlib import chdir

from isaaclab_rl.entrypoints.dispatch import run_cli

from liequad.evaluation.evaluate import evaluate


def test_the_default_command_learns_to_hover_on_the_kernel(tmp_path, capfd):
    with chdir(tmp_path):
        run_cli("train", ["--task", "LieQuad-Hover", "--device", "cpu"])
    messages = capfd.readouterr().err
    assert "Compiling the step" in messages
    assert "eagerly" not in messages
    (run,) = tmp_path.glob("logs/rsl_rl/*/*")
    metrics = evaluate(str(run), "setpoint")
    assert metrics["success_rate"] == 1
    assert metrics["position_rmse_cm"] < 9
    assert metrics["final_error_cm"] < 1
