"""The report: ready-made views, styled tables, and the page that a notebook becomes."""
