"""The Styler that `evalkit.style` returns. pandas' own loads matplotlib and Jinja, so this is imported late."""

from typing import Any

import pandas as pd
from markupsafe import Markup
from pandas.io.formats.style import Styler

from evalkit.report.markup import tag, view


class Table(Styler):
    """Brings its own look, and keeps MathJax from reading `$5 and $10` as maths."""

    data: pd.DataFrame

    def to_html(self, buf: Any = None, **options: Any) -> Any:
        if buf is not None:
            return super().to_html(buf, **options)
        return view(tag("div.scroll", Markup(super().to_html(**options)))).data

    def format(self, formatter: Any = None, subset: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """pandas would reset the columns that a format does not name, and leave their text unescaped."""
        if subset is None and isinstance(formatter, dict):
            subset = [column for column in formatter if column in self.data]
        elif subset is None:
            subset = list(self.data.select_dtypes("number"))
        options.setdefault("escape", "html")
        return super().format(formatter, subset, **options)
