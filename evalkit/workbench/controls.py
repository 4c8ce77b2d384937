"""The small widgets that the workbench is made of."""

from collections.abc import Iterable, Mapping
from typing import Any

import ipywidgets as w

from evalkit.formatting import clip, one_line
from evalkit.report.markup import tag
from evalkit.suite.case import Expected
from evalkit.suite.config import Config
from evalkit.workbench.filters import spoken

STYLE = """<style>
.ek-bench { background: #fff; color: #1c2229; padding: 6px; --jp-widgets-label-color: #59636e; }
.ek-bench .widget-html-content { line-height: 1.45; min-width: 0; }
.ek-bench .widget-tab-contents { background: #fff; color: inherit; }
.ek-bench .ek-field { flex-direction: column; height: auto; align-items: stretch; }
.ek-bench .ek-field > label { width: auto; text-align: left; margin: 0; }
.ek-bench .ek-field > select, .ek-bench .ek-field > input, .ek-bench .ek-field > textarea {
  flex: none; width: 100%; min-height: 28px; }
.ek-bench option { padding: 3px 6px; overflow: hidden; text-overflow: ellipsis; }
.ek-bench .ek h3 { margin-top: .2em; }
.ek-bench .ek .ticket { background: #f4f6f8; border-radius: 4px; padding: .6em .8em; max-height: 20em; }
.ek-bench .ek mark { background: #ffe69a; color: inherit; }
.ek-bench .ek .candidates { display: grid; grid-template-columns: repeat(auto-fit, minmax(11.5em, 1fr)); gap: 0 1em; }
.ek-bench .ek table.trials { width: 100%; table-layout: fixed; }
.ek-bench .ek table.trials > tbody > tr > td { padding-right: 0; }
.ek-bench .ek table.trials .mark, .ek-bench .ek table.trials .who { white-space: normal; }
.ek-bench .ek table.trials details { margin: 0; }
.ek-bench .ek small.error { color: var(--fail); }
</style>"""


def html(*parts: Any) -> str:
    return str(tag("div.ek", *parts))


def field(kind: Any, title: str, width: int = 170, **options: Any) -> Any:
    """A control with its title above it."""
    layout = w.Layout(flex=f"1 1 {width}px", width="auto", min_width="0")
    return kind(description=one_line(title), layout=layout, **options).add_class("ek-field")


def row(*children: Any, align: str = "flex-end") -> Any:
    return w.HBox(children, layout=w.Layout(flex_flow="row wrap", align_items=align, margin="2px 0"))


def column(*children: Any, flex: str) -> Any:
    return w.VBox(children, layout=w.Layout(flex=flex, min_width="0", margin="0 8px 0 0"))


def offer(control: Any, options: Iterable[tuple[str, Any]]) -> None:
    """New options, with the same one chosen if it is still there."""
    was, pairs = control.value, [(clip(one_line(label), 110), value) for label, value in options]
    with control.hold_sync():
        control.options = pairs
        values = [value for _, value in pairs]
        control.index = values.index(was) if was in values else 0 if values else None


class References:
    """A control for each label field."""

    def __init__(self, config: Config, title: str = "{}") -> None:
        self.fields = config.fields("label")
        self.controls = {
            name: field(w.SelectMultiple if output.multiple else w.Dropdown, title.format(name))
            for name, output in self.fields.items()
        }
        self.show({})

    def show(self, expected: Expected) -> None:
        self.shown = expected
        for name, control in self.controls.items():
            reference = expected.get(name)
            labels: list[tuple[str, Any]] = [(one_line(label), label) for label in self.fields[name].allowed]
            if self.fields[name].multiple:
                control.options, control.value = labels, tuple(reference or ())
            else:
                either = [(spoken(reference, " or "), reference)] if isinstance(reference, list) else []
                control.options, control.value = [("–", ""), *either, *labels], reference or ""

    @property
    def changes(self) -> Mapping[str, Any]:
        chosen = {n: list(c.value) if self.fields[n].multiple else c.value or None for n, c in self.controls.items()}
        return {name: value for name, value in chosen.items() if (value or None) != (self.shown.get(name) or None)}
