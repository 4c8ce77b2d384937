"""Small suites, and real processes that run them."""

import json
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import tomlkit

SCRIPTS = Path(sysconfig.get_path("scripts"))
DEADLINE = 120  # against hangs only


def write_suite(folder, candidate, *, code=None, cases=3, wrap=str, **settings):
    """One candidate, "mine". Case N's ticket is "tN", and "billing" is always right."""
    folder.mkdir(exist_ok=True)
    rows = [{"id": str(n), "input": wrap(f"t{n}"), "expected": "billing"} for n in range(1, cases + 1)]
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    config = {"output": {"label": {"labels": ["billing", "bug"]}}, "candidates": {"mine": candidate}}
    (folder / "suite.toml").write_text(tomlkit.dumps(config | settings))
    if code:
        (folder / "mine.py").write_text(dedent(code))
    return folder


def lines(out):
    path = out / "trials.jsonl"
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def kinds(out):
    """How each case's last line ended."""
    return {line["id"]: line.get("kind", "ok") for line in lines(out) if not line.get("unfinished")}


def summary(out):
    return json.loads((out / "summary.json").read_text())


def totals(out):
    """What does not depend on timing."""
    mine = summary(out)["candidates"]["mine"]
    return {key: mine[key] for key in ("metrics", "slices", "labels", "failures", "attempts", "cost_usd")}


@contextmanager
def background(*command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def start_run(suite, out, *flags, **options):
    return background(SCRIPTS / "evalkit", "run", suite, "--out", out, "--no-report", *flags, **options)


def finish(process, patience=DEADLINE):
    stdout, stderr = process.communicate(timeout=patience)
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_command(suite, out, *flags, code=0, patience=DEADLINE, **options):
    with start_run(suite, out, *flags, **options) as process:
        result = finish(process, patience)
    assert result.returncode == code, result.stderr
    return result


def wait_until(condition, seconds=DEADLINE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def closed_port():
    """Held, so that nothing else can listen on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
