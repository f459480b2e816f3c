"""Puts the report together, and writes its files."""

import base64
import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from liequad.atomic_file import write_text_atomically
from liequad.evaluation.study.grids import Grid, named
from liequad.evaluation.study.jobs import Plan, Recipe
from liequad.evaluation.study.layout import Layout
from liequad.evaluation.study.report import figures, formats, sheets, tables
from liequad.evaluation.study.report.formats import Picture, Section
from liequad.evaluation.study.report.results import DONE, FAILED, PENDING, Results
from liequad.evaluation.study.store import Store, read_json, write_json

_DPI = 150
_CURVES = "The deterministic policy from fixed starts of the training task. Mean ± standard deviation over seeds."


class _Numbered:
    """Files named after titles, which may repeat and may hold anything. A manifest lists them for later removal."""

    def __init__(self, directory: Path, *suffixes: str) -> None:
        self._directory, self._stems = directory, []
        self._manifest = directory.with_name(f".{directory.name}.json")
        directory.mkdir(parents=True, exist_ok=True)
        previous = set((read_json(self._manifest) or {}).get("stems", ()))
        for path in directory.iterdir():
            if path.stem in previous and path.suffix in suffixes:
                path.unlink()

    def next(self, *titles: str) -> Path:
        words = re.findall(r"[a-z0-9]+", " ".join(titles).lower())
        self._stems.append(f"{len(self._stems) + 1:02}-{'-'.join(words)[:60]}")
        write_json(self._manifest, {"stems": self._stems})
        return self._directory / self._stems[-1]


def write_report(plan: Plan, store: Store) -> dict[str, Any]:
    """Write the report, and give the command's result."""
    results, folder = Results(plan, store), store.folder / "report"
    table_files, figure_files = _Numbered(folder / "tables", ".tex"), _Numbered(folder / "figures", ".pdf", ".png")
    rows = {each.__name__: list(each(results)) for each in (sheets.runs, sheets.scores, sheets.curves, sheets.times)}
    rows |= {"summary": [], "differences": []}
    sections = []
    for grid in plan.grids:
        shown = tables.layouts(grid, results)
        found = tables.contrasts(grid, results, shown)
        rows["summary"] += sheets.summary(results, grid, shown)
        rows["differences"] += sheets.differences(results, grid, found)
        printed = [*(tables.print_table(grid, results, each) for each in shown), *tables.print_contrasts(grid, found)]
        commands = {named(e.labels): _command(e.run.recipe) for e in plan.entries if e.part == grid.name}
        title, description = (grid.part.title or grid.name, grid.part.description) if grid.name else ("", "")
        sections.append(Section(title, printed, description, _pictures(grid, results, shown, figure_files), commands))
    sections.append(Section("Cost", [tables.print_times(results)]))

    for name, its_rows in rows.items():
        sheets.write_sheet(folder / f"{name}.csv", its_rows)
    for section in sections:
        for each in section.tables:
            write_text_atomically(
                table_files.next(section.title, each.title).with_suffix(".tex"), formats.latex_table(each)
            )
    write_text_atomically(folder / "tables.md", formats.markdown(sections))

    statuses = Counter(results.status(run) for run in plan.runs)
    unflown = sum(results.status(*pair) == PENDING for pair in plan.evaluations)
    status = f"{statuses[DONE]} of {len(plan.runs)} runs are trained."
    status += f" {statuses[FAILED]} failed." * bool(statuses[FAILED])
    status += f" The study is not finished: {unflown} evaluations are still to come." * bool(unflown)
    failures, page = results.failures(), folder / "report.html"
    write_text_atomically(page, formats.html(plan=plan, status=status, failures=failures, sections=sections))
    counts = {"runs": len(plan.runs), "trained": statuses[DONE], "evaluations_left": unflown}
    return {"report": str(page), **counts, "overhead": results.overhead("wall"), "failed": failures}


def _command(recipe: Recipe) -> str:
    library = ["--rl_library", "skrl", "--agent", recipe.agent] if recipe.agent.startswith("skrl") else []
    words = [word for word in recipe.words if word != "presets="]
    return shlex.join(["isaaclab", "train", "--task", recipe.task, *library, *words])


def _pictures(grid: Grid, results: Results, shown: list[Layout], files: _Numbered) -> list[Picture]:
    def saved(figure: Figure, title: str, note: str) -> Picture:
        path = files.next(grid.name, title)
        figure.savefig(path.with_suffix(".png"), dpi=_DPI)
        # The layout is settled, and solving it again would take as long as drawing.
        figure.set_layout_engine("none")
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
        encoded = base64.b64encode(path.with_suffix(".png").read_bytes()).decode()
        return Picture(title, note, round(100 * figure.get_figwidth()), encoded)

    with figures.style():
        curves = figures.learning_curves(grid, results)
        pictures = [] if curves is None else [saved(curves, "Learning curves", _CURVES)]
        for layout in (each for each in shown if each.table.plot):
            note = f"Mean ± standard deviation over {layout.table.spread}."
            pictures.append(saved(figures.table_plot(grid, results, layout), layout.table.title, note))
    return pictures
