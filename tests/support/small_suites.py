"""Suites of a few lines, whose candidates give scripted answers."""

import json
import subprocess
import sysconfig
from collections import Counter
from copy import copy
from itertools import count
from pathlib import Path
from textwrap import dedent

import tomlkit

import evalkit
from evalkit.core.store.baseline import baseline_text

SCRIPTS = Path(sysconfig.get_path("scripts"))
DEADLINE = 120  # against hangs only
LABEL = {"label": {"labels": ["a", "b"]}}
CRASH = RuntimeError("crashed")


def numbered(n, **extra):
    """Cases 1 to n. "a" is always right."""
    return [{"id": str(i), "input": f"ticket {i}", "expected": "a", **extra} for i in range(1, n + 1)]


def write(folder, cases, code=None, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    cases = numbered(cases) if isinstance(cases, int) else cases
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases), encoding="utf-8")
    (folder / "suite.toml").write_text(tomlkit.dumps({"output": LABEL} | settings), encoding="utf-8")
    for module, source in (code or {}).items():
        (folder / f"{module}.py").write_text(dedent(source), encoding="utf-8")
    return folder


def write_suite(folder, candidate, *, code=None, cases=3, wrap=str, **settings):
    """One candidate, "mine". Case N's ticket is "tN", and "billing" is always right."""
    rows = [{"id": str(n), "input": wrap(f"t{n}"), "expected": "billing"} for n in range(1, cases + 1)]
    config = {"output": {"label": {"labels": ["billing", "bug"]}}, "candidates": {"mine": candidate}}
    return write(folder, rows, code and {"mine": code}, **config | settings)


def scripted(answers=None, otherwise="a"):
    """Answers by the ticket's last word. A tuple has an answer for each call, and an exception is raised."""
    script, calls = {str(key): value for key, value in (answers or {}).items()}, Counter()

    def candidate(ticket):
        answer = script.get(ticket.split()[-1], otherwise)
        if isinstance(answer, tuple):
            answer = answer[calls[ticket] % len(answer)]
        calls[ticket] += 1
        if isinstance(answer, Exception):
            raise copy(answer)  # a shared exception would gather the tracebacks of every test
        return answer

    return candidate


def wrong_on(*ids):
    return dict.fromkeys(ids, "b")


def unused(suite):
    return next(out for n in count(1) if not (out := suite.parent / f"run-{n}").exists())


def run(suite, answers=None, otherwise="a", **options):
    defaults = {"candidates": {"mine": scripted(answers, otherwise)}, "out": unused(suite), "quiet": True}
    return evalkit.run(suite, **defaults | options)


def mine(run, name="mine"):
    return run.summary()["candidates"][name]


def ratio(metric):
    return metric["count"], metric["of"]


def save_baseline(run, name="mine"):
    path = run.folder.with_name(f"{run.folder.name}-baseline.json")
    path.write_text(baseline_text(run._stored.as_baseline(name)), encoding="utf-8")
    return path


def command(*words, code=0, **options):
    words = [SCRIPTS / "evalkit", *map(str, words)]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=DEADLINE, check=False, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
