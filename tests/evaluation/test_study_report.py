"""The report, from results that are made up here or that an earlier release stored."""

import csv
import html
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from liequad.errors import UserError
from liequad.evaluation.study import jobs
from liequad.evaluation.study.grids import make_grids
from liequad.evaluation.study.launch import run_study
from liequad.evaluation.study.report.statistics import difference, steps_to_90
from liequad.evaluation.study.report.write import write_report
from liequad.evaluation.study.schedule import Schedule
from liequad.evaluation.study.spec import read_study
from liequad.evaluation.study.store import Store, read_json, write_json

STORED = Path(__file__).parents[1] / "stored" / "format_1" / "study"
AWKWARD = r"=1+1 <script>a_b</script> & 5% $\x^$ \input{x} [α]|#"
STUDY = f"""
title: '{AWKWARD}'
task: LieQuad-Hover
seeds: 2
scenarios: [setpoint]
axes:
  algorithm: [PPO, SAC]
  method: [Nom, '{AWKWARD}']
tables:
  - title: '{AWKWARD}'
    metrics: [position_rmse_cm, success_rate]
    spread: trials
    published:
      PPO: {{Nom: [12.90 ± 4.39, 90]}}
  - {{rows: [method], metrics: position_rmse_cm, plot: true}}
"""


def planned(folder):
    """Four cells, in one env for each algorithm."""
    (folder / "study.yaml").write_text(STUDY, encoding="utf-8")
    study = read_study(folder / "study.yaml")
    (grid,) = make_grids(study)
    entries = []
    for number, cell in enumerate(grid.cells):
        env = cell.labels["algorithm"]
        recipe = jobs.Recipe(cell.task, "rsl_rl", (), (), f"cell{number}", env, 2000)
        tests = {"setpoint": jobs.Test({}, (), 3, env)}
        entries += [jobs.Entry("", cell.labels, jobs.Run(recipe, seed), tests) for seed in grid.seeds]
    return jobs.Plan("study", study.title, "", [grid], entries), Store(folder / "out")


def compute_welch_interval(values, baseline):
    variances = [np.var(side, ddof=1) / len(side) for side in (values, baseline)]
    freedom = sum(variances) ** 2 / (variances[0] ** 2 / (len(values) - 1) + variances[1] ** 2 / (len(baseline) - 1))
    return scipy.stats.t.interval(0.95, freedom, np.mean(values) - np.mean(baseline), sum(variances) ** 0.5)


def sheet(folder, name):
    with (folder / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """PPO is finished. Under SAC, one seed of one method is, two runs have failed and one has not started."""
    plan, store = planned(tmp_path_factory.mktemp("report"))
    errors = [[10, 12, None], [14, 16, 18], [5, 6, 7], [7, 8, 9], [20, 20, 23]]
    for entry, values in zip(plan.entries, errors, strict=False):
        curve = {"env_steps": [0, 1000, 2000], "return": [0, 5 if entry.labels["method"] == "Nom" else 10, 10]}
        seconds = {"training": {"wall": 10, "cpu": 5}, "start_up": {"wall": 1, "cpu": 1}}
        write_json(store.result(entry.run), {"env_steps": 2000, "curve": curve, "seconds": seconds})
        trials = {"position_rmse_cm": values, "success_rate": [float(value is not None) for value in values]}
        write_json(store.result(entry.run, entry.tests["setpoint"]), {"trials": trials, "seconds": {}})
    for entry in plan.entries[5:7]:
        store.fail(entry.run, None, "Out of <memory>.")
    return write_report(plan, store), store.folder / "report"


def test_tables_hold_the_figures_beside_the_published_ones_and_say_what_is_missing(report):
    result, folder = report
    assert (result["runs"], result["trained"], len(result["failed"])) == (8, 5, 2)
    assert result["overhead"] == pytest.approx(0.1)
    page = (folder / "report.html").read_text(encoding="utf-8")
    pooled, by_seed = (re.findall(r'<td class="(\w*)">(.*?)</td>', table) for table in page.split("<table>")[1:3])
    assert pooled[:8] == [
        *[("", "14.00 ± 3.16"), ("published", "12.90 ± 4.39"), ("", "83.3"), ("published", "90")],
        *[("", "7.00 ± 1.41"), ("published", ""), ("", "100.0"), ("published", "")],
    ]
    assert [text for _, text in by_seed] == ["13.50 ± 3.54", "21.00 (1 of 2 seeds, 1 failed)", "7.00 ± 1.41", "failed"]
    assert re.findall(r'<th colspan="(\d)".*?>(.*?)<', page)[:4] == [
        *[("2", "Position RMSE [cm]"), ("2", "Success [%]"), ("1", "Ours"), ("1", "Published")]
    ]
    assert "Out of &lt;memory&gt;." in page
    assert "The study is not finished" in page

    summary = sheet(folder, "summary")
    assert [float(summary[1][key]) for key in ("mean", "published")] == pytest.approx([5 / 6, 0.9], rel=1e-5)
    assert [row["status"] for row in sheet(folder, "runs")] == ["done"] * 5 + ["failed"] * 2 + ["not run yet"]
    gaps = {row["metric"]: row for row in sheet(folder, "differences")}
    interval = [float(gaps["position_rmse_cm"][key]) for key in ("difference", "low", "high")]
    assert interval == pytest.approx([-6.5, *compute_welch_interval([6, 8], [11, 16])], rel=1e-5)
    assert (summary[0]["trials"], summary[0]["excluded_trials"]) == ("5", "1")
    assert [float(gaps["steps_to_90"][key]) for key in ("difference", "percent")] == [-900, -50]


def test_names_stay_text_and_the_page_needs_no_other_file(report):
    _, folder = report
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert AWKWARD in html.unescape(page)
    assert [source[:15] for source in re.findall(r'(?:src|href)="(.*?)"', page)] == ["data:image/png;"] * 2
    assert sheet(folder, "scores")[2]["method"] == f"'{AWKWARD}"
    assert "<script" not in (folder / "tables.md").read_text(encoding="utf-8").replace(r"\<", "")
    assert r"\input" not in min((folder / "tables").iterdir()).read_text(encoding="utf-8")
    assert [path.read_bytes()[:4] for path in (folder / "figures").glob("*.pdf")] == [b"%PDF"] * 2


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(report, tmp_path):
    inputs = "".join(rf"\input{{{path}}}" for path in sorted((report[1] / "tables").iterdir()))
    source = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{inputs}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source)
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, input=b"", capture_output=True)
    assert done.returncode == 0, done.stdout[-800:]


def test_a_study_of_format_1_still_opens(tmp_path):
    """Never write this folder again: it stands for users' own, whose configs today's defaults may not give."""
    out = shutil.copytree(STORED, tmp_path / "out")
    result = run_study(None, out)
    assert (result["runs"], result["trained"], result["evaluations_left"]) == (5, 4, 0)
    assert [failure.partition(":")[0] for failure in result["failed"]] == ["Diverges, seed 9"]
    tables = (out / "report" / "tables.md").read_text(encoding="utf-8")
    assert "| Nominal | −25.16 ± 5.80 | −5.4 ± 0.2 |\n| Lie error | −1.92 ± 0.25 |" in tables
    assert len(sheet(out / "report", "curves")) == 4 * 32
    with pytest.raises(UserError, match="holds no study yet"):
        run_study(None, tmp_path / "other")


def test_steps_to_90_on_curves_with_a_known_answer():
    steps = np.linspace(0, 1000, 201)
    rising = 1 - np.exp(-steps / 50)
    for returns in (800 * rising, 25 * rising - 28):
        assert steps_to_90(steps.tolist(), returns.tolist()) == pytest.approx(50 * np.log(10), rel=1e-3)
    assert steps_to_90([0, 10, 20, 30], [50, 100, 20, 95]) == pytest.approx(8), "The first crossing of 90 counts."
    assert steps_to_90([0, 10], [-3, -4]) == 0


def test_intervals_from_three_seeds_cover_the_true_difference_95_times_in_100():
    samples = np.random.default_rng(1).normal([[7], [10]], [[1], [2]], (1000, 2, 3)).tolist()
    gaps = [difference(values, baseline)[0] for values, baseline in samples]
    assert np.mean([gap.low < -3 < gap.high for gap in gaps]) == pytest.approx(0.95, abs=0.025)
    assert difference([1.0], [2.0, 4.0])[0] == (-2, None, None)
    assert difference([1.0, 1.0], [2.0, 2.0]) == ((-1, -1, -1), (-50, -50, -50))


def test_only_a_significantly_best_entry_is_bold_and_users_files_are_kept(tmp_path):
    plan, store = planned(tmp_path)
    for entry, error in zip(plan.entries, [20, 20.1, 7, 7.1, 20, 30, 19, 18], strict=True):
        write_json(
            store.result(entry.run, entry.tests["setpoint"]), {"trials": {"position_rmse_cm": [error]}, "seconds": {}}
        )
    write_report(plan, store)
    tables = store.folder / "report" / "tables"
    (tables / "2027-final.tex").write_text("mine")
    plan.grids[0].part.tables.pop(0)
    write_report(plan, store)
    assert re.findall(r"\*\*([\d.]+) ±", (tables.parent / "tables.md").read_text(encoding="utf-8")) == ["7.05"]
    assert (tables / "2027-final.tex").read_text() == "mine"
    assert len(list(tables.glob("01-*"))) == 1


def test_workers_keep_to_their_env_and_go_seed_by_seed(tmp_path):
    plan, store = planned(tmp_path)
    write_json(store.result(plan.runs[0]), {})
    schedule = Schedule(plan.runs, plan.evaluations, store)
    assert schedule.take(None, []).name == "cell1-seed0"
    assert schedule.take(None, ["PPO"]).name == "cell2-seed0"
    assert [schedule.take("PPO", ["SAC"]).name for _ in range(2)] == ["cell0-seed1", "cell1-seed1"]
    store.fail(plan.runs[1], None, "Killed.")
    for run in plan.runs[2:4]:
        write_json(store.result(run), {})
    assert [run.name for run, _ in schedule.take("PPO", ["SAC"])] == ["cell0-seed0", "cell1-seed0", "cell1-seed1"]
    assert schedule.take(None, ["SAC"]).name == "cell3-seed0"


def test_a_folder_of_other_files_and_a_newer_or_damaged_result_are_refused(tmp_path):
    (path := tmp_path / "result.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="holds other files"):
        Store(tmp_path).check()
    with pytest.raises(UserError, match="newer liequad"):
        read_json(path)
    path.write_text('{"form')
    with pytest.raises(UserError, match="damaged"):
        read_json(path)
