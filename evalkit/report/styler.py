"""The Styler that `evalkit.style` returns. pandas' own loads matplotlib and Jinja, so this is imported late."""

from typing import Any

from markupsafe import Markup
from pandas.io.formats.style import Styler

from evalkit.report.markup import tag, view


class Table(Styler):
    """Brings its own look, and keeps MathJax from reading `$5 and $10` as maths."""

    def to_html(self, buf: Any = None, **options: Any) -> Any:  # type: ignore[override]
        if buf is not None:
            return super().to_html(buf, **options)
        return view(tag("div.scroll", Markup(super().to_html(**options)))).data

    def format(self, *arguments: Any, escape: str | None = "html", **options: Any) -> Any:  # type: ignore[override]
        """A format of the user's own resets the other columns too, which must stay escaped."""
        return super().format(*arguments, escape=escape, **options)
