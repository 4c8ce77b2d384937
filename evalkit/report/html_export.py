"""A notebook that has run, as one offline page: whatever its cells show, without the code.

Each `##` heading starts a section. A section's first finding moves directly under its heading. If the heading's cell
is tagged `folded`, those two are all that shows until the reader clicks.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalkit.core.store.files import write_atomically
from evalkit.formatting import printable
from evalkit.report.chart_images import inline_svg
from evalkit.report.links import link_cases, link_files
from evalkit.report.markup import STYLE, view

_KINDS = ("text/html", "image/svg+xml", "image/png", "image/jpeg", "text/markdown", "text/plain")  # best first
_LEFT_OUT = {"not-in-report", "papermill-error-cell-tag"}
# What a cell shows by accident, such as <Axes: > or the Text that set_title returns.
_MERE_REPR = re.compile(r"\[?<.*>\]?|Text\(.*\)", re.DOTALL)
_PILCROW = re.compile('<a class="anchor-link".*?</a>')
_EMPTY_TABLE = re.compile(r"<tbody>\s*</tbody>\s*</table>(\s*</div>)*\s*$")
_FINDING = re.compile(r'<p class="finding">.*?</p>', re.DOTALL)
_EMPTY_VIEW = view().data.replace(STYLE, "")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*[@-~]")


@dataclass
class _Section:
    """A heading and what follows it. The page's first section has no heading."""

    heading: str = ""  # in Markdown
    folded: bool = False
    has_code: bool = False
    has_output: bool = False
    finding: str = ""  # in HTML
    parts: list[tuple[str, Any]] = field(default_factory=list)  # a media type or "error", and the content

    def add_text(self, markdown: str) -> None:
        if markdown.strip():
            self.parts.append(("text/markdown", markdown))

    def add_outputs(self, outputs: list[Any]) -> None:
        self.has_code = True
        # Jupyter shows a cell's figures after its value, though they were drawn before it.
        for output in sorted(filter(_shows, outputs), key=lambda output: output.output_type == "execute_result"):
            self.has_output = True
            kind, content = _content(output)
            if kind == "error":
                self.folded = False
            if kind == "text/html":
                content = self._without_finding(content.replace(STYLE, ""))
            if content != _EMPTY_VIEW:
                self.parts.append((kind, content))

    def _without_finding(self, html: str) -> str:
        """Take the section's first finding out of an output."""
        found = _FINDING.search(html)
        if not found or self.finding or not self.heading:
            return html
        self.finding = found[0]
        return html.replace(found[0], "", 1)


def export(notebook: Any, path: Path, title: str | None = None) -> Path:
    """Write the page, and return its path. Without a title, the notebook's first heading is the page's."""
    from jinja2 import Environment, FileSystemLoader
    from nbconvert.filters.markdown import markdown2html

    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    templates.filters["markdown"] = lambda text: _PILCROW.sub("", markdown2html(text))
    templates.filters["inline_svg"] = inline_svg
    opening, *sections = _sections(notebook.cells)
    # A section whose code shows nothing is absent, with its heading and its words.
    sections = [section for section in sections if section.has_output or not section.has_code]
    page = templates.get_template("page.html.j2").render(
        title=printable(title or _first_heading(notebook.cells) or path.stem),
        style=STYLE,
        opening=opening,
        sections=sections,
    )
    page = link_files(link_cases(page), path.parent)
    write_atomically(path, [page.encode(errors="replace")])
    return path


def _first_heading(cells: list[Any]) -> str | None:
    for cell in cells:
        if cell.cell_type == "markdown" and cell.source.startswith("# "):
            return str(cell.source.splitlines()[0].removeprefix("# "))
    return None


def _sections(cells: list[Any]) -> list[_Section]:
    sections = [_Section()]
    for cell in cells:
        tags = set(cell.metadata.get("tags", []))
        if tags & _LEFT_OUT:
            # An error is never left out: the page would pass for whole.
            errors = [output for output in cell.get("outputs", []) if output.output_type == "error"]
            if errors:
                sections[-1].add_outputs(errors)
        elif cell.cell_type == "code":
            sections[-1].add_outputs(cell.outputs)
        elif cell.cell_type == "markdown":
            for heading, text in _split_at_headings(cell.source):
                if heading:
                    sections.append(_Section(heading, folded="folded" in tags))
                sections[-1].add_text(text)
    return sections


def _split_at_headings(markdown: str) -> Iterator[tuple[str, str]]:
    """Each `##` heading in a cell, or "" for what precedes the first, and the text under it."""
    # In a block of code, a line that starts with ## is no heading.
    parts = [markdown] if "```" in markdown else re.split(r"\n(?=## )", markdown)
    for part in parts:
        if part.startswith("## "):
            heading, _, text = part.removeprefix("## ").partition("\n")
            yield heading, text
        else:
            yield "", part


def _content(output: Any) -> tuple[str, Any]:
    """The kind of an output that a page shows best, and that content. The kind is "" if it can show none."""
    if output.output_type == "error":
        return "error", _TERMINAL_COLOUR.sub("", f"{output.ename}: {output.evalue}")
    if output.output_type == "stream":
        return "text/plain", _TERMINAL_COLOUR.sub("", output.text)
    kind = next((kind for kind in _KINDS if kind in output.data), "")
    if kind == "text/plain":
        return kind, _TERMINAL_COLOUR.sub("", output.data[kind])
    return kind, output.data.get(kind)


def _shows(output: Any) -> bool:
    """Whether an output says anything to a reader. Warnings, widgets and empty tables do not."""
    kind, content = _content(output)
    if output.output_type == "stream":
        return bool(output.name == "stdout" and content.strip())
    if kind == "text/plain":
        is_widget = "application/vnd.jupyter.widget-view+json" in output.data
        return not is_widget and not _MERE_REPR.fullmatch(content)
    if kind == "text/html":
        return content.count("<table") > 1 or not _EMPTY_TABLE.search(content)
    return bool(kind)
