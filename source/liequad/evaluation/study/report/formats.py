"""The report in HTML, LaTeX and Markdown. In each, users' names stay text."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from liequad.evaluation.study.report.tables import Printed, Text

_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_MATHS = (
    r"α\alpha β\beta γ\gamma δ\delta ε\varepsilon ζ\zeta η\eta θ\theta κ\kappa λ\lambda μ\mu ν\nu ξ\xi π\pi ρ\rho "
    r"σ\sigma τ\tau φ\varphi χ\chi ψ\psi ω\omega Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Π\Pi Σ\Sigma Φ\Phi Ψ\Psi Ω\Omega "
    r"−- << >> || ≤\leq ≥\geq ≈\approx ∞\infty"
)
"""Characters that pdfLaTeX has only in maths, each followed by its source."""
_TEX = str.maketrans(
    {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", '"': r'\texttt{"}'}
    | {char: rf"\{char}" for char in "{}$&#%_"}
    | {each[0]: rf"\ensuremath{{{each[1:]}}}" for each in _MATHS.split()}
)


@dataclass(frozen=True)
class Picture:
    title: str
    note: str
    width: int
    """In CSS pixels."""
    base64: str
    """Of a PNG."""


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[Printed]
    description: str = ""
    pictures: list[Picture] = field(default_factory=list)
    commands: dict[str, str] = field(default_factory=dict)
    """By the cell's name."""


def html(**content: Any) -> str:
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return templates.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(content)


def _tex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(_TEX))
    # The braces keep a leading [ or * from becoming an argument of the command before.
    return "{" + escaped + "}"


def latex_table(printed: Printed) -> str:
    """A `table` that needs the packages booktabs and graphicx."""
    stubs, lines = len(printed.stubs), []
    for level in printed.headings[:-1]:
        cells, rules, first = [""] * stubs, "", stubs + 1
        for text, span in level:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{_tex(text)}")
            rules += rf"\cmidrule(lr){{{first}-{first + span - 1}}}"
            first += span
        lines.append(rf"{' & '.join(cells)} \\ {rules}")
    lines.append(" & ".join(map(_tex, [*printed.stubs, *(path[-1] for path in printed.columns)])) + r" \\ \midrule")
    for starts_group, labels, entries in printed.body:
        cells = [*map(_tex, labels), *(r"\textbf" * (style == "best") + _tex(text) for text, style in entries)]
        lines.append(r"\midrule " * starts_group + " & ".join(cells) + r" \\")
    caption = _tex(f"{printed.title.rstrip('.')}. {printed.note}" if printed.title else printed.note)
    opening = [r"\begin{table}", r"\centering", rf"\caption{caption}", _SHRINK_TO_FIT]
    opening += [rf"\begin{{tabular}}{{{'l' * stubs}{'r' * len(printed.columns)}}}", r"\toprule"]
    return "\n".join([*opening, *lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])


def _md(text: str) -> str:
    # A bracket makes a link only with a parenthesis straight after its partner.
    return re.sub(r"([\\`*_<>|&$~#]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))


def _markdown_table(printed: Printed) -> str:
    def line(labels: list[str], entries: list[Text]) -> str:
        cells = [*map(_md, labels), *(f"**{_md(text)}**" if style == "best" else _md(text) for text, style in entries)]
        return f"| {' | '.join(cells)} |"

    head = line(printed.stubs, [Text(", ".join(path)) for path in printed.columns])
    rule = "|---" * len(printed.stubs) + "|--:" * len(printed.columns) + "|"
    rows = [line(labels, entries) for _, labels, entries in printed.body]
    return "\n".join([f"### {_md(printed.title)}", "", _md(printed.note), "", head, rule, *rows, ""])


def markdown(sections: list[Section]) -> str:
    """The tables alone."""
    blocks = []
    for section in sections:
        blocks += [f"## {_md(section.title)}\n"] * bool(section.title) + list(map(_markdown_table, section.tables))
    return "\n".join(blocks)
