"""A long table of cases that can be searched, sorted and linked to, within a size that opens quickly."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from markupsafe import Markup

from evalkit.report.markup import breakable, labelled, tag

_MOST_ROWS = 2000
_MOST_BYTES = 4_000_000


def _intact(cell: Markup) -> str:
    """pandas would print a line break as \\n, and itables fills its template by searching for dt_args."""
    return str(cell).replace("\n", "&#10;").replace("\t", "&#9;").replace("dt_args", "dt&#95;args")


def searchable(header: Sequence[str], rows: Iterable[Sequence[Any]], elsewhere: str, page: int = 25) -> Markup:
    """The first cell of a row holds its case's link. `elsewhere` says where rows that do not fit are."""
    import pandas as pd
    from itables import JavascriptFunction, options, to_html_datatable
    from itables.javascript import generate_init_offline_itables_html

    kept, room, first = [], _MOST_BYTES, list(islice(rows, _MOST_ROWS + 1))
    for row in first[:_MOST_ROWS]:
        cells = [_intact(labelled(*pair)) for pair in zip(header, row, strict=True)]
        if (size := len(json.dumps(cells))) <= room:
            kept.append(cells)
            room -= size * (2 if len(kept) <= page else 1)  # the first page is repeated for readers without scripts
    table = to_html_datatable(
        pd.DataFrame(kept, columns=[str(breakable(title)) for title in header], dtype=object),
        connected=False,
        allow_html=True,
        maxBytes=0,
        maxColumns=0,
        showIndex=False,
        display_logo_when_loading=False,
        classes="stack wide",
        style="width:100%",
        order=[],
        autoWidth=False,
        pageLength=page,
        columnDefs=[{"targets": "_all", "type": "html"}],
        layout={"topStart": "search", "topEnd": None, "bottomStart": "info", "bottomEnd": "paging"},
        text_in_header_can_be_selected=False,
        # itables cannot pass a function to initComplete.
        drawCallback=JavascriptFunction(Path(__file__).with_name("rows.js").read_text(encoding="utf-8")),
    )
    notice = tag("p.only", tag("span"), tag("a", "Show all", href="#all"), hidden="")
    cut = tag("div.banner.caution", f"This page has room for {len(kept):,} rows. All are in {elsewhere}.")
    library = Markup(generate_init_offline_itables_html(options.dt_bundle))
    return tag("div.rows.scroll", library, cut if len(kept) < len(first) else None, notice, Markup(table))
