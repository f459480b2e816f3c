"""A study's folder. A result exists once its JSON file does, and each file is written whole or not at all."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liequad.atomic_file import write_text_atomically
from liequad.errors import UserError
from liequad.evaluation.study.jobs import Run, Test

FORMAT = 1
_MARK = "liequad-study.json"


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text_atomically(path, json.dumps({"format": FORMAT, **content}))


def read_json(path: Path) -> dict[str, Any] | None:
    """None if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
        newer = content["format"] > FORMAT
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Delete it, and the study will make it again.") from None
    if newer:
        raise UserError(f"{path} comes from a newer liequad. Upgrade liequad to open it.")
    return content


@dataclass(frozen=True)
class Store:
    folder: Path

    def check(self) -> None:
        """Refuse a folder whose files the study could overwrite."""
        if self.folder.exists() and not self.folder.is_dir():
            raise UserError(f"--out {self.folder} is a file. Give a folder.")
        if read_json(self.folder / _MARK) is None and any(self.folder.glob("[!.]*")):
            raise UserError(f"--out {self.folder} holds other files and no study. Give a new or empty folder.")

    def create(self) -> None:
        write_json(self.folder / _MARK, {})

    def run_folder(self, run: Run) -> Path:
        return self.folder / "runs" / run.name

    def result(self, run: Run, test: Test | None = None) -> Path:
        """The file of a training, or of one of its evaluations."""
        return self.run_folder(run) / ("result.json" if test is None else f"evaluations/{test.digest}.json")

    def failure(self, run: Run, test: Test | None = None) -> Path:
        """The file that says why there is no such result."""
        return self.result(run, test).with_suffix(".failed.json")

    def fail(self, run: Run, test: Test | None, reason: str) -> None:
        if not self.result(run, test).exists():
            write_json(self.failure(run, test), {"reason": reason})

    def is_over(self, run: Run, test: Test | None = None) -> bool:
        """Whether it has a result or has failed."""
        return any(path.exists() for path in (self.result(run, test), self.failure(run, test), self.failure(run)))

    def progress(self, run: Run) -> Path:
        """While the run trains, the file that holds the share that is done."""
        return self.run_folder(run) / "progress"

    @property
    def plans(self) -> Path:
        """The folder with each version of the study that was launched here."""
        return self.folder / "plans"

    @property
    def launches(self) -> Path:
        """The folder with each launch's own times."""
        return self.folder / "launches"


class Stopwatch:
    """Wall and CPU seconds by phase. The CPU seconds include those of children, such as the compiler."""

    def __init__(self) -> None:
        self._seconds: dict[str, dict[str, float]] = {}

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        wall, cpu = time.perf_counter(), sum(os.times()[:4])
        try:
            yield
        finally:
            seconds = self._seconds.setdefault(phase, {"wall": 0.0, "cpu": 0.0})
            seconds["wall"] += time.perf_counter() - wall
            seconds["cpu"] += sum(os.times()[:4]) - cpu

    def take(self, shares: int = 1) -> dict[str, dict[str, float]]:
        """One of `shares` equal parts of the seconds since the last call."""
        taken, self._seconds = self._seconds, {}
        return {phase: {clock: value / shares for clock, value in each.items()} for phase, each in taken.items()}
