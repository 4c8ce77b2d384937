"""The first screen: the verdict, what blocks it, and the candidates side by side."""

from typing import Any

from markupsafe import Markup

from evalkit import formatting
from evalkit.analyse.summary import Summary
from evalkit.analyse.tables import worst_first
from evalkit.gates.verdicts import PLAIN_REASONS
from evalkit.report import charts
from evalkit.report.markup import View, case_links, figure, fold, joined, mark, said, table, tag, view
from evalkit.report.parts import Page, case_name, heading, metric, reference
from evalkit.results import Run
from evalkit.scoring.scores import NO
from evalkit.summary import sentences

_MOST_BLOCKERS = 5


def verdict(run: Run, *, tickets: bool = True) -> View:
    """What was tested, the verdict, each gate, the tickets that block it and the change since the baseline."""
    page = Page(run)
    config, summary = page.config, page.summary
    about = [
        formatting.plural(len(page.run.cases), "case"),
        f"{formatting.plural(page.run.k, 'trial')} each",
        {"people": "labelled by people", "model": "model-labelled", None: "labeller not stated"}[config.labelled_by],
        summary["started"][:16].replace("T", " ") + " UTC",
    ]
    parts: list[Any] = [
        tag("h1", config.name),
        tag("p.note", summary["note"]) if summary["note"] else None,
        tag("p.soft", " · ".join(about)),
    ]
    cautions = [tag("div.banner.caution", caution) for caution in sentences.cautions(summary)]
    banners = sentences.verdicts(summary)
    if not config.gates:
        return view(
            parts,
            tag("div.banner", banners[0][1]),
            cautions,
            [_baseline(page, name) for name in page.results],
            _causes(page, page.ranked[0]),
        )
    names = sorted(page.results, key=lambda name: not page.results[name]["gate"])
    shown = [(name, *banner) for name, banner in zip(names, banners, strict=True)]
    parts += [
        tag(f"div.banner.{result}{'' if n in (page.run.gated or names) else '.minor'}", words)
        for n, result, words in shown
    ]
    parts += [cautions, [_baseline(page, name) for name in names]]
    for name in names:
        details = _gates(page, name), _causes(page, name), _blockers(page, name, tickets)
        opened = name in (page.run.gated or names)[:3]
        parts.append(fold(["The gates for ", page.who(name)], details, opened=opened))
    return view(parts)


def _gates(page: Page, name: str) -> Markup:
    def why(gate: Summary) -> Any:
        held_out = f"{gate['blocking_held_out']:,} held out" if gate["blocking_held_out"] else ""
        blockers = [case_links(gate["blocking"], 3), " and " * bool(gate["blocking"] and held_out), held_out]
        plain = gate["reason"] in PLAIN_REASONS.values()
        return [None if plain else tag("div", gate["reason"][0].upper() + gate["reason"][1:] + "."), blockers]

    gates = sorted(page.results[name]["gates"].items(), key=lambda pair: pair[1]["result"] == "pass")
    rows = [
        [tag("b", title), mark(gate["result"]), gate["rule"], figure(sentences.figure(gate)), why(gate)]
        for title, gate in gates
    ]
    width = 5 if any(joined(row[4]) for row in rows) else 4
    used = " ".join(gate.metric for gate in page.config.gates.values())
    key = "A figure reads count/total · rate (95% interval)."
    if "pass@" in used or "pass^" in used:
        key += " pass@k counts the cases that are right at least once in k tries; pass^k, those right every time."
    return joined(
        [
            table(["Gate", "Result", "Wanted", "Found", "What blocks it"][:width], [r[:width] for r in rows]),
            tag("small", key),
        ]
    )


def _causes(page: Page, name: str) -> Markup | None:
    """Each failed trial under the first thing that went wrong with it."""
    scores = page.run.scores[name]
    faults = {"never made": ~scores.made, "with an error": ~scores.completed, "unreadable": ~scores.readable}
    words = {
        "shape": "with an invalid field or label",
        "label_match": "with a wrong label",
        "evidence": "without a true quote",
    }
    for check in dict.fromkeys(["shape", "label_match", *scores.checks]):
        faults[words.get(check, f"failing {check}")] = scores.checks[check] == NO
    faults["with a check that gave no answer"] = ~scores.passed
    left, causes = ~scores.passed, []
    for cause, found in faults.items():
        if count := int((left & found).sum()):
            causes.append(f"{count:,} {cause}" if count < (~scores.passed).sum() or count == 1 else f"all {cause}")
        left = left & ~found
    failed = formatting.plural(int((~scores.passed).sum()), "trial")
    return tag("p", page.who(name), f" did not pass {failed}: {', '.join(causes)}.") if causes else None


def _blockers(page: Page, name: str, tickets: bool) -> Markup | None:
    run = page.run
    blocking = {i for outcome in run.outcomes[name].values() for i in outcome.blocking.tolist()}
    cases = [i for i in worst_first(run, name).tolist() if i in blocking]
    if not cases:
        return None
    multiple = run.scores[name].scorer.multiple
    rows = [
        [
            case_name(run.cases[i]),
            *[said(run.cases[i].ticket, most=400)] * tickets,
            reference(run.cases[i], multiple),
            page.answers(name, i, failed_only=True),
        ]
        for i in cases[:_MOST_BLOCKERS]
    ]
    title = (
        "The tickets that block it"
        if len(rows) == len(cases)
        else f"The worst {len(rows)} of {len(cases):,} blocking tickets"
    )
    return joined([tag("h3", title), table(["Case", *["Ticket"] * tickets, "Reference", "Answer"], rows, "stack.wide")])


def _baseline(page: Page, name: str) -> Markup | None:
    if not (change := page.results[name]["against_baseline"]):
        return None
    ids, hidden = change["broken"], change["counts"]["broken"] - len(change["broken"])
    broken = [" Broken: ", case_links(ids), f", and {hidden:,} held out" * bool(hidden), "."] if ids else None
    words = [page.who(name), f" against the baseline ({change['a']}): {sentences.since_baseline(change)}.", broken]
    return tag("p", words)


def _scoreboard(page: Page) -> Markup:
    k = page.run.k
    columns: dict[Any, Any] = {heading("Passed", "of all trials, errors included"): metric("passed")}
    if page.summary["suite"]["held_out"]:
        for title, flag in (("Passed, open cases", "false"), ("Passed, held out", "true")):
            columns[title] = lambda result, flag=flag: result["slices"][f"held_out={flag}"]["passed"]
    columns[heading("Completed", "gave an output")] = metric("completed")
    if k > 1:
        columns[heading(f"Can: pass@{k}", "cases right at least once")] = metric(f"pass@{k}")
        columns[heading(f"Always: pass^{k}", "cases right every time")] = metric(f"pass^{k}")
    return page.table(columns)


def side_by_side(run: Run) -> View:
    """The candidates' pass rates, and each against the first."""
    page = Page(run)
    changes = [change for result in page.results.values() if (change := result["against_first"])]
    key = tag("small", "In brackets, and shaded, is the 95% interval: what another sample of such cases could give.")
    if not changes:
        return view(_scoreboard(page), key)
    first = changes[0]["a"]
    better, worse = ([c["b"] for c in changes if c["verdict"] == kind] for kind in ("better", "worse"))
    found = [
        f"{formatting.listing(names)} {'does' if len(names) == 1 else 'do'} {kind} than {first}"
        for names, kind in ((better, "better"), (worse, "worse"))
        if names
    ]
    rows = {name: [charts.dot(page.passed(name), name)] for name in page.results}
    widened = f" Intervals are widened for {len(changes)} comparisons." if len(changes) > 1 else ""
    return view(
        _scoreboard(page),
        key,
        charts.intervals(
            "; ".join(found) or f"No candidate clearly differs from {first}", rows, page.colours, "trials passed"
        ),
        tag("h3", f"Against {first}, case by case"),
        [tag("p", page.who(change["b"]), f": {sentences.comparison(change)}.") for change in changes],
        tag("small", f"Fixed: never passed, now always does. Broken: the reverse. Shifted: any other change.{widened}"),
    )


def in_brief(run: Run) -> View:
    page = Page(run)
    return view(
        [tag(f"div.banner.minor.{result}", tag("b", words)) for result, words in sentences.verdicts(page.summary)],
        _scoreboard(page),
        [tag("div.banner.caution", caution) for caution in sentences.cautions(page.summary)],
    )
