"""Tables of numbers in text files, as programs and spreadsheets save them."""

import csv
import io
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from liequad.errors import UserError, require_size
from liequad.flight.files.columns import identify

MAX_BYTES = 500_000_000
MAX_LINES = 5_000_000
MAX_COLUMNS = 1_000
MAX_SECONDS = 200_000
_MAX_PREAMBLE = 1_000
_MAX_VALUE = 1e20
_COMMENTS = ("#", "%", "//", "```")
_QUATERNION = ("qx", "qy", "qz", "qw")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """A file's rows. Columns go by their names in `columns.py`, and only those asked for are checked."""

    path: Path
    headings: list[str]
    """As the file spells them. Empty if it has no header."""
    cells: pd.DataFrame
    """Indexed by line number, with columns numbered from 0."""
    separator: str

    def __contains__(self, name: str) -> bool:
        return bool(self._find(name))

    def _find(self, name: str) -> list[tuple[int, float | None]]:
        found = enumerate(map(identify, self.headings))
        return [(column, known[1]) for column, known in found if known and known[0] == name]

    def fault(self, row: int | np.integer, cause: str) -> UserError:
        """The error for the `row`-th row of data, counted from 0."""
        return UserError(f"{self.path}, line {self.cells.index[row]}: {cause}.")

    def rows(self, which: slice | np.ndarray) -> Self:
        return replace(self, cells=self.cells.iloc[which])

    def numbers(self, *names: str) -> np.ndarray:
        """The named columns in SI units, all finite, [rows, len(names)]."""
        if missing := [name for name in names if name not in self]:
            raise UserError(f"{self.path}: no column for {', '.join(missing)}. Found: {', '.join(self.headings):.300}.")
        return np.stack([self._column(name) for name in names], axis=1)

    def _column(self, name: str) -> np.ndarray:
        (column, scale), *others = self._find(name)
        heading, cells = self.headings[column], self.cells[column]
        if others:
            raise UserError(f"{self.path}: columns '{heading}' and '{self.headings[others[0][0]]}' both give {name}.")
        if scale is None:
            raise UserError(f"{self.path}: column '{heading}' has an unknown unit. Give it in SI units.")
        values = np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=float)
        if (bad := ~(np.abs(values) < _MAX_VALUE)).any():
            cell = cells.iloc[bad.argmax()]
            what = "is empty or NaN" if pd.isna(cell) else f"holds '{cell!s:.40}', which is not a usable number"
            raise self.fault(bad.argmax(), f"column '{heading}' {what}")
        return scale * values

    def in_time(self) -> tuple[np.ndarray, Self]:
        """Rising times [s] from 0, [rows], and their rows. A row that repeats the one before it is left out."""
        stamps = self.numbers("t")[:, 0]
        t = stamps - stamps[0]
        for per_second in (1, 1e3, 1e6, 1e9):
            if 9e8 < stamps[0] / per_second < 5e9:
                # A date since 1970, which gives its unit away. Below a microsecond, float64 holds only noise there.
                t = (t / per_second).round(6)
        steps = np.diff(t, prepend=-1.0)
        repeated = (steps == 0) & self.cells.duplicated().to_numpy() if (steps == 0).any() else np.zeros(len(t), bool)
        if (bad := (steps <= 0) & ~repeated).any():
            row = bad.argmax()
            how = "runs backwards" if steps[row] else "stands still"
            raise self.fault(row, f"time {how}, from {stamps[row - 1]:.16g} to {stamps[row]:.16g}")
        if t[-1] > MAX_SECONDS:
            raise UserError(
                f"{self.path}: lasts {t[-1]:.4g} s, and the limit is {MAX_SECONDS:,} s. "
                "If its time is not in seconds, name the unit in the header, as in 't [ms]'."
            )
        return t[~repeated], self.rows(~repeated)

    @property
    def has_quaternion(self) -> bool:
        return any(name in self for name in (*_QUATERNION, "q3"))

    def quaternions(self) -> np.ndarray:
        """Unit quaternions xyzw, [rows, 4]."""
        if "q3" in self and "qw" not in self:
            raise UserError(
                f"{self.path}: numbered columns do not tell the quaternion's order, wxyz or xyzw. "
                "Name them qw, qx, qy and qz."
            )
        q = self.numbers(*_QUATERNION)
        length = np.linalg.norm(q, axis=1)
        if (bad := np.abs(length - 1) > 0.05).any():
            raise self.fault(bad.argmax(), f"the quaternion has length {length[bad.argmax()]:.3g}, not 1")
        return q / length[:, None]


def read_table(path: Path) -> Table:
    """The table in a file, less its titles, comments and blank rows."""
    lines = [line.rstrip(" \t,;|") for line in _text(path).splitlines()]
    if len(lines) > MAX_LINES:
        raise UserError(f"{path}: longer than the limit of {MAX_LINES:,} lines.")
    header, headings, first = _find_start(path, lines)
    separator, first_cells = _split(lines[first])
    if len(first_cells) == 1:
        separator = _split(header)[0]
    width = len(headings or first_cells)
    if len(first_cells) > width:
        raise UserError(f"{path}, line {first + 1}: {len(first_cells)} cells under a header of {width}.")
    if width > MAX_COLUMNS:
        raise UserError(f"{path}: wider than the limit of {MAX_COLUMNS:,} columns.")

    # Other lines are blanked, not removed, so that pandas' messages count lines as an editor does.
    lines = [
        line if i >= first and line != header and (bare := line.lstrip(' \t,;|"')) and not bare.startswith(_COMMENTS)
        else ""
        for i, line in enumerate(lines)
    ]  # fmt: skip
    body = "\n".join(lines)
    if separator != "," and "." not in body:
        body = body.replace(",", ".")
    try:
        cells = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            comment="#",
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise UserError(f"{path}: {str(error).rpartition('error: ')[2].strip()}.") from None
    numbers = [number for number, line in enumerate(lines, 1) if line]
    if len(numbers) != len(cells):
        raise UserError(f"{path}: a quoted cell runs over several lines.")
    return Table(path, headings, cells.set_axis(numbers), separator)


def _text(path: Path) -> str:
    try:
        require_size(path, MAX_BYTES)
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}.") from None
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise UserError(f"{path}: not a text file. Save it as CSV.")
    # A spreadsheet's error, such as #DIV/0!, must not pass for a comment.
    text = re.sub(r"#(N/A\b|[A-Z/0]{3,8}[!?](?=[,;\t\r\n\"]))", r"\1", text)
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")


def _split(line: str) -> tuple[str, list[str]]:
    """A line's separator and cells."""
    line = line[:100_000].partition("#")[0].rstrip()
    separator = next((mark for mark in ";\t|," if mark in re.sub(r'"[^"]*"', "", line)), " ")
    if separator == " ":
        line = line.replace(" [", "[").replace(" (", "(").strip()
    return separator, [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _headings(line: str) -> list[str]:
    """The cells of a header, which may be a comment such as `# columns: t x y z`."""
    return _split(re.sub(r"^\s*[#%/]+ *([\w ]+: )?", "", line))[1]


def _find_start(path: Path, lines: list[str]) -> tuple[str, list[str], int]:
    """The header line and its headings, both empty if there is none, and the index of the first line of data."""
    header, header_is_comment, title = "", True, ""
    for i, line in enumerate(lines[:_MAX_PREAMBLE]):
        comment = line.lstrip().startswith(_COMMENTS)
        cells = [cell for cell in _headings(line) if cell]
        count = 0 if comment else sum(bool(_NUMBER.fullmatch(cell[:100])) for cell in cells)
        if count and (header or count == len(cells) > 1 or count > max(2, len(cells) / 2)):
            # A line of words, one for each column, gives the header's units, or is a header of unknown names.
            headings, words = _headings(header), _headings(title)
            if not header and len(words) == len(_headings(line)):
                return title, words, i
            if header and not header_is_comment and 3 < len(words) <= len(headings):
                headings[: len(words)] = [f"{a} [{b.strip('[]()')}]" for a, b in zip(headings, words, strict=False)]
            return header, headings, i
        names = {known[0] for known in map(identify, cells) if known}
        if len(names) >= 3 and (not comment or (header_is_comment and names & {"t", "duration"})):
            header, header_is_comment, title = line, comment, ""
        elif cells and not comment:
            title = line
    raise UserError(
        f"{path}: no rows of numbers" + (f" in its first {_MAX_PREAMBLE:,} lines." if lines[_MAX_PREAMBLE:] else ".")
    )
