"""A matplotlib figure as SVG that takes its colours from the page, so that it follows the reader's dark mode."""

import re
import warnings
from io import StringIO
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the process that writes a page draws nothing, and is spared matplotlib's import
    from matplotlib.figure import Figure

SOFT = "#59636e"  # for what explains a chart
LINE = "#dde2e8"  # for grids and tracks
# The variable of style.css that stands in for each of a chart's neutral colours.
_VARIABLES = {"#ffffff": "--paper", "#000000": "--ink", SOFT: "--soft", LINE: "--line"}
# A notebook shows SVG as an image, which sees nothing of its page but the colour scheme.
_OWN_THEME = (
    "<style>@media screen and (prefers-color-scheme: dark) { svg.chart "
    "{ --paper: #111; --ink: #e6e9ed; --soft: #a3adb8; --line: #3d444d; } }</style>"
)
_FIGURE = '<g id="figure_1">'  # matplotlib's outermost group
_STYLE = re.compile(r'<\w+ [^<>]*style="[^"]*"')
_COLOUR = re.compile(r"(fill|stroke): (#[0-9a-f]{6})")
_WIDTH = re.compile(r'<svg [^>]*?width="([\d.]+)pt"')


def as_svg(figure: "Figure") -> str | None:
    """The figure as an image of its own, or None if it is empty."""
    from matplotlib import rc_context

    if not figure.axes:
        return None
    image = StringIO()
    # Text stays text, so it can be searched, and the browser's fonts cover every script.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(image, format="svg", bbox_inches="tight")
    return _themed(image.getvalue()).replace("</svg>", f"{_OWN_THEME}</svg>")


def inline_svg(image: str) -> str:
    """An SVG file as a part of a page, where its text can be searched and read aloud."""
    element = "<svg" + image.partition("<svg")[2]
    element = re.sub("<metadata>.*?</metadata>", "", element, count=1, flags=re.DOTALL)
    return _themed(element).replace(_OWN_THEME, "")


def _themed(image: str) -> str:
    """Black, white and our greys become variables. An image that is not fresh from matplotlib stays as it is."""
    width = _WIDTH.search(image)
    if not width or _FIGURE not in image:
        return image

    def variable(found: re.Match[str]) -> str:
        part, colour = found.groups()
        return f"{part}: var({_VARIABLES[colour]}, {colour})" if colour in _VARIABLES else found[0]

    image = _STYLE.sub(lambda element: _COLOUR.sub(variable, element[0]), image)
    # matplotlib names no fill for what is black.
    image = image.replace(_FIGURE, '<g style="fill: var(--ink, #000000)">', 1)
    # From its width in points, style.css keeps a chart's text large enough to read.
    return image.replace("<svg ", f'<svg class="chart" style="--points: {width[1]}" ', 1)
