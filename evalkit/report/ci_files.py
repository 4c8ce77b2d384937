"""junit.xml and summary.md, for a CI system's own pages."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from evalkit.core.load.case import Case
from evalkit.core.load.values import as_list
from evalkit.core.score.outcomes import Outcome, Outcomes
from evalkit.core.score.tallies import per_case
from evalkit.core.stored_run import StoredRun
from evalkit.formatting import listing, one_line, plural
from evalkit.report import sentences, terminal
from evalkit.report.summary import Summary

# What Markdown, or a forge on top of it, would take for formatting, a link or a mention.
_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|&$~#!@]|:(?=//))")
_MOST_CASES = 1000


@dataclass
class _Test:
    name: str
    passed: bool
    message: str
    seconds: float


def markdown(summary: Summary, outcomes: Outcomes, run: StoredRun) -> str:
    """The verdicts, the table and the findings, for a job's summary or a comment on a pull request."""
    blocks = [f"### {_escaped(terminal.heading(summary))}"]
    if summary["note"]:
        blocks.append(_escaped(f"Note: {summary['note']}"))
    blocks += [f"**{_escaped(headline)}**" for _, headline in sentences.verdicts(summary)]
    blocks.append(_table(terminal.result_rows(summary)))
    findings = terminal.findings(summary, outcomes)
    if findings:
        blocks.append("\n".join(f"- {_escaped(finding)}" for finding in findings))
    breakdown = _what_broke(summary, run)
    if breakdown:
        blocks.append(_table(breakdown))
    return "\n\n".join(blocks) + "\n"


def _what_broke(summary: Summary, run: StoredRun) -> list[list[str]]:
    """A table of the cases that got worse or that fail a gate, counted by reference and by group. Empty if none."""
    lists = {}
    for name, result in summary["candidates"].items():
        if name in run.baselines and result["against_baseline"]:
            lists[f"{name}: worse than in the baseline"] = _worse_ids(run, name, result["against_baseline"])
        for title, gate in result["gates"].items():
            if gate["result"] == "fail" and result["gate"]:
                lists[f"{name}: blocking the gate {title}"] = gate["blocking"]
    lists = {title: ids for title, ids in lists.items() if ids}
    if not lists:
        return []
    cases = {case.id: case for case in run.cases}
    rows = [["what broke", "cases", "by reference", "by group"]]
    for title, ids in lists.items():
        own = [cases[id] for id in ids if id in cases]
        references = (reference for case in own for reference in _references(case))
        groups = (case.group for case in own if case.group)
        rows.append([title, f"{len(own):,}", _commonest(references), _commonest(groups)])
    return rows


def _worse_ids(run: StoredRun, candidate: str, change: Summary) -> list[str]:
    """The broken cases, and those that shifted down. Like all lists in a summary, these name no held-out case."""
    before, now = run.baselines[candidate]
    fallen = [id for id in change["shifted"] if now.cases[id].passes / now.k < before.cases[id].passes / before.k]
    return [*change["broken"], *fallen]


def _references(case: Case) -> list[str]:
    return [" or ".join(as_list(reference)) for reference in case.expected.values() if reference]


def _commonest(values: Iterable[str]) -> str:
    return listing(f"{value} ({count:,})" for value, count in Counter(values).most_common()) or "–"


def _table(rows: list[list[str]]) -> str:
    header, *body = rows
    lines = [" | ".join(map(_escaped, cells)) for cells in (header, ["---"] * len(header), *body)]
    return "\n".join(f"| {line} |" for line in lines)


def _escaped(words: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", one_line(words))


def junit(summary: Summary, outcomes: Outcomes, run: StoredRun) -> bytes:
    """A test suite for each candidate, with a test for each gate. Without gates, it has a test for each case.

    A `time` is the seconds that the calls took, added up. The gates share their candidate's time equally.
    """
    suite_name = summary["suite"]["name"]
    root = Element("testsuites", name=one_line(suite_name), time=_time(run.all_trials["seconds"].sum()))
    for name, trials in run.trials_of.items():
        result = summary["candidates"][name]
        seconds = trials["seconds"].sum()
        tests = _gate_tests(result, outcomes[name], seconds) or _case_tests(summary, name, run.shown_of(name), seconds)
        root.append(_test_suite(one_line(f"{suite_name}.{name}"), tests, decides=result["gate"]))
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml


def _test_suite(name: str, tests: list[_Test], *, decides: bool) -> Element:
    """A candidate that does not decide the release must not turn the job red, so its failures count as skipped."""
    not_passed = str(sum(not test.passed for test in tests))
    suite = Element("testsuite", name=name, errors="0", tests=str(len(tests)), failures="0", skipped="0")
    suite.set("failures" if decides else "skipped", not_passed)
    suite.set("time", _time(sum(test.seconds for test in tests)))
    for test in tests:
        case = SubElement(suite, "testcase", classname=name, name=one_line(test.name), time=_time(test.seconds))
        if not test.passed:
            message = one_line(test.message if decides else f"For comparison only. {test.message}")
            outcome = SubElement(case, "failure" if decides else "skipped", message=message)
            outcome.text = message  # GitLab shows only the text
    return suite


def _time(seconds: float) -> str:
    return f"{max(seconds, 0):.3f}"


def _gate_tests(result: Summary, outcomes: dict[str, Outcome], seconds: float) -> list[_Test]:
    tests = []
    for name, gate in result["gates"].items():
        found = f"wanted {gate['rule']}, found {sentences.figure(gate)}"
        message = f"{gate['result']}: {found}; {outcomes[name].explanation}. {sentences.blockers(gate)}"
        tests.append(_Test(name, gate["result"] == "pass", message, seconds / len(result["gates"])))
    return tests


def _case_tests(summary: Summary, candidate: str, shown: pd.DataFrame, all_seconds: float) -> list[_Test]:
    """If not all cases fit, those that fail are listed. The rest, and the held-out ones, make one more test."""
    k = summary["k"]
    ids = shown["id"].iloc[::k].to_numpy()
    passes = per_case(shown, shown["passed"])
    seconds = shown["seconds"].fillna(0).to_numpy(float).reshape(-1, k).sum(axis=1)
    failing_first = (passes == k).argsort(kind="stable")
    listed = sorted(failing_first[:_MOST_CASES].tolist())
    tests = [_trials_test(ids[case], passes[case], k, seconds[case]) for case in listed]
    other_cases = summary["suite"]["cases"] - len(listed)
    if other_cases:
        other_passes = summary["candidates"][candidate]["metrics"]["passed"]["count"] - passes[listed].sum()
        other_seconds = all_seconds - seconds[listed].sum()
        tests.append(_trials_test(plural(other_cases, "other case"), other_passes, other_cases * k, other_seconds))
    return tests


def _trials_test(name: str, passes: float, trials: int, seconds: float) -> _Test:
    return _Test(name, passes == trials, f"{passes}/{trials} trials passed", seconds)
