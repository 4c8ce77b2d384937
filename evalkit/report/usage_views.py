"""Errors, time and cost."""

from collections.abc import Callable, Mapping
from typing import Any

from evalkit import formatting
from evalkit.analyse.summary import Summary
from evalkit.report.markup import View, figure, tag, view
from evalkit.report.parts import CUT_SHORT, Page, heading
from evalkit.results import Run

_KINDS = CUT_SHORT | {
    "bad_json": "bad JSON",
    "wrong_shape": "JSON with an invalid field or label",
    "missing": "no recorded row",
}


def _kinds(key: str) -> Callable[[Summary], Any]:
    def cell(result: Summary) -> Any:
        counts = sorted(result[key].items(), key=lambda pair: -pair[1])
        return [tag("div", f"{n:,} × {_KINDS.get(kind, kind.replace('_', ' '))}") for kind, n in counts] or "none"

    return cell


def errors(run: Run) -> View | None:
    """A candidate's own failures, apart from those of what it runs on."""
    page = Page(run)
    if not any(r["errors"] or r["bad_outputs"] or r["failed_attempts"] for r in page.results.values()):
        return None
    columns = {
        heading("Its own bad outputs", "trials that completed"): _kinds("bad_outputs"),
        heading("Errors in code or infrastructure", "trials with no output"): _kinds("errors"),
    }
    if any(result["retries"] for result in page.results.values()):
        columns[heading("Failed attempts", "including those that a retry made good")] = _kinds("failed_attempts")
    lenient = [
        tag("p", f'With parse = "lenient", {formatting.plural(count, "more output")} of {name} would have been read.')
        for name, result in page.results.items()
        if (count := result["lenient_would_read"])
    ]
    unread = any({"bad_json", "cut_off"} & result["bad_outputs"].keys() for result in page.results.values())
    if unread and not lenient and page.config.parse == "strict":
        lenient = [tag("p", 'With parse = "lenient", no more outputs would have been read.')]
    return view(page.table(columns), lenient)


def usage_columns(results: list[Summary]) -> Mapping[str, Callable[[Summary], Any]]:
    """Those that are known for any of the results."""

    def cost(key: str) -> Callable[[Summary], Any]:
        return lambda result: formatting.dollars(result[key]) + " (estimate)" * result["cost_estimated"]

    def latency(result: Summary) -> Any:
        return figure(" / ".join(formatting.duration(result["seconds"][p]) for p in ("p50", "p95", "p99")))

    def tokens(result: Summary) -> Any:
        counts = result["input_tokens"], result["output_tokens"]
        return figure(" / ".join("unknown" if count is None else f"{count:,}" for count in counts))

    columns: list[tuple[str, Callable[[Summary], Any], Callable[[Summary], Any]]] = [
        ("Model", lambda r: r["model"], lambda r: r["model"] or "none"),
        ("Calls", lambda r: r["seconds"]["p50"] is not None, lambda r: f"{r['attempts']:,}"),
        ("Retries", lambda r: r["retries"] or r["model"], lambda r: f"{r['retries']:,}"),
        ("Latency: median / p95 / p99", lambda r: r["seconds"]["p50"] is not None, latency),
        ("Waiting, apart", lambda r: r["seconds_waited"], lambda r: formatting.duration(r["seconds_waited"])),
        ("Tokens in / out", lambda r: r["input_tokens"] or r["output_tokens"], tokens),
        ("Cost", lambda r: r["cost_usd"] is not None or r["seconds"]["p50"] is not None, cost("cost_usd")),
        ("Per 1,000 tickets", lambda r: r["cost_usd"] is not None, cost("cost_usd_per_1000")),
    ]
    return {title: cell for title, is_known, cell in columns if any(map(is_known, results))}


def time_and_cost(run: Run) -> View | None:
    page = Page(run)
    columns = usage_columns(list(page.results.values()))
    judging = [
        f"Judge {judge} on {name}: {formatting.plural(found['attempts'], 'call')}, cost {formatting.dollars(found['cost_usd'])}. "
        for name, result in page.results.items()
        for judge, found in result["judges"].items()
        if found["model"]
    ]
    return view(page.table(columns) if columns else None, tag("small", judging)) if columns or judging else None
