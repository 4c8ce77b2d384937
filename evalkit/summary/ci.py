"""junit.xml and summary.md, for a CI system's own pages."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalkit import formatting
from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.summary import Summary
from evalkit.summary import sentences, terminal

_MOST_CASES = 1000
Test = tuple[str, str | None, str]  # its name, "failure" or "skipped" unless it passed, and why


def markdown(summary: Summary) -> str:
    def escaped(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~#!@]|:(?=//))", r"\\\1", formatting.one_line(words))

    header, *rows = terminal.result_rows(summary)
    table = [f"| {' | '.join(map(escaped, row))} |" for row in (header, ["---"] * len(header), *rows)]
    parts = [
        f"### {escaped(terminal.heading(summary))}",
        escaped(f"Note: {summary['note']}") if summary["note"] else "",
        *(f"**{escaped(sentence)}**" for _, sentence in sentences.verdicts(summary)),
        "\n".join(table),
        "\n".join(f"- {escaped(line)}" for line in terminal.findings(summary)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def junit(run: Evaluation, summary: Summary) -> bytes:
    """A test for each gate; where there are none, for each case."""
    root = Element("testsuites", name=formatting.one_line(run.config.name))
    for name, result in summary["candidates"].items():
        tests = _gate_tests(result) or _case_tests(run, name)
        if not result["gate"]:
            tests = [(title, bad and "skipped", f"For comparison only. {why}") for title, bad, why in tests]
        outcomes, place = [bad for _, bad, _ in tests], formatting.one_line(f"{run.config.name}.{name}")
        counts = {
            "tests": len(tests),
            "failures": outcomes.count("failure"),
            "skipped": outcomes.count("skipped"),
        }
        suite = SubElement(root, "testsuite", {"name": place, "errors": "0"} | {k: str(n) for k, n in counts.items()})
        for title, bad, why in tests:
            case = SubElement(suite, "testcase", classname=place, name=formatting.one_line(title))
            if bad:
                SubElement(case, bad, message=formatting.one_line(why))
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml


def _gate_tests(result: Summary) -> list[Test]:
    return [
        (
            title,
            None if gate["result"] == "pass" else "failure",
            f"{gate['result']}: wanted {gate['rule']}, found {sentences.figure(gate)}; {gate['reason']}. "
            + sentences.blockers(gate),
        )
        for title, gate in result["gates"].items()
    ]


def _case_tests(run: Evaluation, name: str) -> list[Test]:
    passes = run.rates[name].passes
    listed = run.shown[(passes[run.shown] == run.k).argsort(kind="stable")[:_MOST_CASES]].tolist()
    parts = [(run.cases[i].id, int(passes[i]), run.k) for i in sorted(listed)]
    if rest := len(run.cases) - len(listed):
        parts.append((formatting.plural(rest, "other case"), int(passes.sum() - passes[listed].sum()), rest * run.k))
    return [(title, None if count == of else "failure", f"{count}/{of} trials passed") for title, count, of in parts]
