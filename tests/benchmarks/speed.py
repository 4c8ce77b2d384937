"""Times whole evalkit processes against pydantic-evals and against a model's own pace. Not a test.

    python -m venv /tmp/peer && /tmp/peer/bin/pip install pydantic-evals
    python tests/benchmarks/speed.py --peer /tmp/peer/bin/python [--release PYTHON] [PART]...

With --release, an earlier evalkit does each job too, in turns with this one.
Needs Linux, and Chromium for the part that opens a report.
"""

import argparse
import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
PYTHONS = {"today": sys.executable}  # of each side that is timed; --release adds one
SUITE = '[output.label]\nlabels = ["billing", "technical"]\n[candidates.c]\n'
OPENINGS = {"billing": ["I was charged for", "Please refund"], "technical": ["There is an error in", "I cannot open"]}

# Only the analysis is timed, in a process of its own, since a run keeps what it has worked out.
ANALYSIS = """
import functools, sys, time, evalkit
name, suite, folder = sys.argv[1:]
run = evalkit.load_run(folder)
run.summary()
job = functools.partial(evalkit.audit, suite) if name == "audit" else getattr(run, name)
start = time.perf_counter()
job()
print(time.perf_counter() - start)
"""
PIPELINE = """
import sys, time, evalkit, pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
train, test = (pd.read_csv(f"{sys.argv[1]}/banking77/{part}.csv") for part in ("train", "test"))
model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10))
model.fit(train["text"], train["category"])
start = time.perf_counter()
evalkit.evaluate(test, input="text", expected="category", candidates=model, quiet=True)
print(time.perf_counter() - start)
"""


class Measured(NamedTuple):
    seconds: float
    mebibytes: float = 0  # not measured for a job within a process

    def __str__(self):
        memory = f", {self.mebibytes:,.0f} MiB" if self.mebibytes else ""
        return f"{self.seconds:.2f} s{memory}"


def measure(*arguments):
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, arguments)), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(log.read())
    return Measured(seconds, usage.ru_maxrss / 1024)


def self_timed(side, script, *arguments):
    """Run a script that prints the seconds of its job last."""
    printed = subprocess.check_output([PYTHONS[side], "-c", script, *map(str, arguments)], text=True)
    return Measured(float(printed.split()[-1]))


def medians(times, *measures):
    """Taken in turns, so that a slow spell of the machine falls on all alike."""
    rounds = [[take() for take in measures] for _ in range(times)]
    return [Measured(*map(statistics.median, zip(*taken, strict=True))) for taken in zip(*rounds, strict=True)]


def side_by_side(times, *jobs):
    """For each job, the medians of `job(side)` by the name of each side. All jobs and sides take turns."""
    taken = iter(medians(times, *(partial(job, side) for job in jobs for side in PYTHONS)))
    return [{side: next(taken) for side in PYTHONS} for _ in jobs]


def oldest_side():
    return list(PYTHONS)[-1]


def suite(name, cases, candidate='python = "candidates:keyword"'):
    """Tickets of 12 to 30 words. The keyword classifier gets a quarter of them wrong."""
    folder, chance = Path(name), random.Random(0)
    folder.mkdir()
    (folder / "suite.toml").write_text(SUITE + candidate)
    shutil.copy(HERE / "candidates.py", folder)
    words = ["".join(chance.choices("abcdefghilmnoprstu", k=chance.randint(2, 9))) for _ in range(5000)]
    with (folder / "cases.jsonl").open("w") as file:
        for n in range(cases):
            label = chance.choice(list(OPENINGS))
            ticket = " ".join([chance.choice(OPENINGS[label]), *chance.choices(words, k=chance.randint(10, 26))])
            print(json.dumps({"id": f"t{n}", "ticket": ticket, "label": label, "group": f"g{n % 8}"}), file=file)
    return folder


def evalkit(side, *arguments, out="out", trials=None):
    shutil.rmtree(out, ignore_errors=True)
    measured = measure(PYTHONS[side], "-m", "evalkit", *arguments, "--out", out)
    for result in json.loads(Path(out, "summary.json").read_text())["candidates"].values():
        if trials and result["metrics"]["completed"]["count"] != trials:
            sys.exit(f"Only {result['metrics']['completed']['count']} of {trials} trials completed.")
    return measured


def command(*arguments, **options):
    return lambda side: evalkit(side, *arguments, **options)


def peer(options):
    for cases, k, times in ((10, 1, 7), (10_000, 3, 5)):
        folder = suite(f"peer-{cases}", cases)
        run = command("run", folder, "-k", k, "--no-report", trials=cases * k)
        run_peer = partial(measure, options.peer, HERE / "peer.py", folder / "cases.jsonl", k)
        theirs, *ours = medians(times, run_peer, *(partial(run, side) for side in PYTHONS))
        print(f"{cases:,} × {k}, pydantic-evals: {theirs}")
        for side, taken in zip(PYTHONS, ours, strict=True):
            print(f"{cases:,} × {k}, {side}: {taken}, {theirs.seconds / taken.seconds:.2f} times as fast")


def calls(options):
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        serve = [sys.executable, HERE / "slow_model.py", str(listener.fileno())]
        server = subprocess.Popen(serve, pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        folder = suite("calls", 3000, f'api = "openai"\nmodel = "m"\nbase_url = "{address}"\nconcurrency = 64')
        try:
            (sides,) = side_by_side(5, command("run", folder, "--no-report", trials=3000))
        finally:
            server.kill()
    for side, taken in sides.items():
        print(f"3,000 calls, 64 at once, {side}: {taken}, {taken.seconds / 9.4:.3f} times the ideal 9.4 s")


def scale(options):
    def run(cases, side):
        stored = f"ran-{cases}-{side}"
        return evalkit(side, "run", folders[cases], "--no-report", out=stored, trials=cases)

    def score(cases, side):
        return evalkit(side, "score", f"ran-{cases}-{side}", "--no-report", trials=cases)

    folders = {cases: suite(f"scale-{cases}", cases) for cases in (100_000, 1_000_000)}
    for job in (run, score):
        small, large = side_by_side(3, *(partial(job, cases) for cases in folders))
        for side in large:
            growth = large[side].seconds / small[side].seconds
            print(
                f"{job.__name__}, 1,000,000 cases, {side}: {large[side]}, {growth:.1f} times {small[side]} for a tenth"
            )


def report(options):
    def run_large(side):
        return evalkit(side, "run", folder, out=f"report-{side}", trials=100_000)

    # The oldest copy of the ten cases' suite, since a release does not know later keys.
    where = "import evalkit.show; print(evalkit.show.example('tickets'))"
    tickets = subprocess.check_output([PYTHONS[oldest_side()], "-c", where], text=True).strip()
    (small,) = side_by_side(5, command("run", tickets))
    for side, taken in small.items():
        print(f"cases/tickets with its report, {side}: {taken}")
    folder = suite("report", 100_000)
    (large,) = side_by_side(3, run_large)
    pages = {side: Path(f"report-{side}/report.html").resolve() for side in PYTHONS}
    (opening,) = side_by_side(7, lambda side: open_page(pages[side]))
    for side, page in pages.items():
        megabytes = page.stat().st_size / 1e6
        print(f"100,000 cases with the report, {side}: {large[side]}; {megabytes:.1f} MB, opens in {opening[side]}")


def open_page(page):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("tr[data-case]")
        return Measured(time.perf_counter() - start)


def analyses(options):
    def analyse(name, folder, side):
        return self_timed(side, ANALYSIS, name, folder, f"{folder}-run")

    folders = [suite(f"analyses-{n}", n, 'python = "candidates:confident"') for n in (10_000, 100_000)]
    for folder in folders:
        with (folder / "suite.toml").open("a") as file:
            file.write('\n[output.confidence]\ntype = "confidence"')
        # The oldest evalkit makes the run, so that each can open it.
        evalkit(oldest_side(), "run", folder, "--no-report", out=f"{folder}-run")
    for name in ("audit", "weak_slices", "suspect_labels", "thresholds"):
        small, large = side_by_side(3, *(partial(analyse, name, folder) for folder in folders))
        for side in large:
            growth = large[side].seconds / small[side].seconds
            print(f"{name}, 100,000 cases, {side}: {large[side]}, {growth:.1f} times {small[side]} for a tenth")


def dataframe(options):
    (sides,) = side_by_side(3, lambda side: self_timed(side, PIPELINE, options.data))
    for side, taken in sides.items():
        print(f"A pipeline on BANKING77 through evaluate, {side}: {taken}")


def processes(options):
    folders = [suite(kind, 400, f'python = "candidates:busy"\nexecutor = "{kind}"') for kind in ("thread", "process")]
    thread, process = side_by_side(3, *(command("run", one, "--no-report", trials=400) for one in folders))
    for side in thread:
        ratio = thread[side].seconds / process[side].seconds
        print(f"CPU-bound, {side}: {process[side]} in processes, {thread[side]} in a thread: {ratio:.2f} times")
    # The same calls without evalkit: two virtual cores do not always give twice the speed.
    pool = (
        f"import multiprocessing, sys; sys.path.insert(0, {str(folders[0])!r}); import candidates\n"
        "multiprocessing.Pool(2).map(candidates.busy, ['a ticket'] * 400, 1)"
    )
    (bare,) = medians(3, partial(measure, sys.executable, "-c", pool))
    print(f"CPU-bound, in a bare pool of two processes: {bare}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, calls, scale, report, analyses, dataframe, processes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--peer", type=os.path.abspath, default=sys.executable, help="a Python with pydantic-evals")
    parser.add_argument("--release", type=os.path.abspath, help="a Python with an earlier evalkit, to time beside")
    data = os.environ.get("EVALKIT_PUBLIC_DATA", ".")
    parser.add_argument("--data", type=lambda path: Path(path).resolve(), default=data, help="the public data sets")
    options, HERE = parser.parse_args(), HERE.resolve()
    if options.release:
        PYTHONS["release"] = options.release
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in options.parts or parts:
            parts[name](options)
