"""Times whole evalkit processes against pydantic-evals and against a model's own pace. Not a test.

    python -m venv /tmp/peer && /tmp/peer/bin/pip install pydantic-evals
    python tests/benchmarks/speed.py --peer /tmp/peer/bin/python [--release PYTHON] [PART]...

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
SUITE = '[output.label]\nlabels = ["billing", "technical"]\n[candidates.c]\n'
OPENINGS = {"billing": ["I was charged for", "Please refund"], "technical": ["There is an error in", "I cannot open"]}


class Measured(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def measure(*command):
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(log.read())
    return Measured(seconds, usage.ru_maxrss / 1024)


def medians(times, *measures):
    """Taken in turns, so that a slow spell of the machine falls on all alike."""
    rounds = [[take() for take in measures] for _ in range(times)]
    return [Measured(*map(statistics.median, zip(*taken, strict=True))) for taken in zip(*rounds, strict=True)]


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


def evalkit(*arguments, out="out", trials=None, python=sys.executable):
    shutil.rmtree(out, ignore_errors=True)
    measured = measure(python, "-m", "evalkit", *arguments, "--out", out)
    for result in json.loads(Path(out, "summary.json").read_text())["candidates"].values():
        if trials and result["metrics"]["completed"]["count"] != trials:
            sys.exit(f"Only {result['metrics']['completed']['count']} of {trials} trials completed.")
    return measured


def peer(options):
    for cases, k, times in ((10, 1, 7), (10_000, 3, 3)):
        folder = suite(f"peer-{cases}", cases)
        run = partial(evalkit, "run", folder, "-k", k, "--no-report", trials=cases * k)
        runs = [partial(run, python=python) for python in (sys.executable, options.release) if python]
        theirs, ours, *release = medians(
            times, partial(measure, options.peer, HERE / "peer.py", folder / "cases.jsonl", k), *runs
        )
        ratio = ours.seconds / theirs.seconds
        print(f"{cases:,} × {k}: {ours} against {theirs}: {ratio:.2f} of its time, {1 / ratio:.1f} times as fast")
        for released in release:
            print(f"  the release: {released}, {theirs.seconds / released.seconds:.1f} times as fast")


def calls(options):
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        command = [sys.executable, HERE / "slow_model.py", str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        folder = suite("calls", 3000, f'api = "openai"\nmodel = "m"\nbase_url = "{address}"\nconcurrency = 64')
        try:
            (ours,) = medians(3, lambda: evalkit("run", folder, "--no-report", trials=3000))
        finally:
            server.kill()
    print(f"3,000 calls, 64 at once: {ours}: {ours.seconds / 9.4:.2f} times the ideal 9.4 s")


def scale(options):
    folders = {cases: suite(f"scale-{cases}", cases) for cases in (100_000, 1_000_000)}
    jobs = {
        "run": [partial(evalkit, "run", folders[n], "--no-report", out=f"ran-{n}", trials=n) for n in folders],
        "score": [partial(evalkit, "score", f"ran-{n}", "--no-report", trials=n) for n in folders],
    }
    for name, sizes in jobs.items():
        small, large = medians(3, *sizes)
        print(
            f"{name}, 1,000,000 cases: {large} against {small} for 100,000: {large.seconds / small.seconds:.1f} times"
        )


def report(options):
    from playwright.sync_api import sync_playwright

    # The oldest copy of the ten cases' suite, since a release does not know later keys.
    pythons = [python for python in (sys.executable, options.release) if python]
    where = "import evalkit.show; print(evalkit.show.example('tickets'))"
    tickets = subprocess.check_output([pythons[-1], "-c", where], text=True).strip()
    small = medians(5, *(partial(evalkit, "run", tickets, python=python) for python in pythons))
    print(f"cases/tickets with its report: {'; the release: '.join(map(str, small))}")
    large, page = evalkit("run", suite("report", 100_000), trials=100_000), Path("out/report.html").resolve()
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("tr[data-case]")
        opening = time.perf_counter() - start
    print(f"100,000 cases with the report: {large}; {page.stat().st_size / 1e6:.1f} MB, opens in {opening:.2f} s")


def analyses(options):
    import evalkit as package

    def timed(name, folder):
        run = package.load_run(folder / "run")  # anew, since a run keeps what it has worked out
        run.summary()
        job = partial(package.audit, folder) if name == "audit" else getattr(run, name)
        start = time.perf_counter()
        job()
        return Measured(time.perf_counter() - start, 0)

    folders = [suite(f"analyses-{n}", n, 'python = "candidates:confident"') for n in (10_000, 100_000)]
    for folder in folders:
        with (folder / "suite.toml").open("a") as file:
            file.write('\n[output.confidence]\ntype = "confidence"')
        package.run(folder, out=folder / "run", quiet=True)
    for name in ("audit", "weak_slices", "suspect_labels", "thresholds"):
        small, large = medians(5, *(partial(timed, name, folder) for folder in folders))
        print(f"{name}, 100,000 cases: {large.seconds:.1f} s, {large.seconds / small.seconds:.1f} times that of 10,000")


def dataframe(options):
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    import evalkit as package

    train, test = (pd.read_csv(options.data / "banking77" / f"{part}.csv") for part in ("train", "test"))
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10))
    model.fit(train["text"], train["category"])
    start = time.perf_counter()
    run = package.evaluate(test, input="text", expected="category", candidates=model, quiet=True)
    print(f"A pipeline on BANKING77 through evaluate: {time.perf_counter() - start:.1f} s\n{run}")


def processes(options):
    folders = [suite(kind, 400, f'python = "candidates:busy"\nexecutor = "{kind}"') for kind in ("thread", "process")]
    # The same calls without evalkit: two virtual cores do not always give twice the speed.
    pool = (
        f"import multiprocessing, sys; sys.path.insert(0, {str(folders[0])!r}); import candidates\n"
        "multiprocessing.Pool(2).map(candidates.busy, ['a ticket'] * 400, 1)"
    )
    runs = (partial(evalkit, "run", folder, "--no-report", trials=400) for folder in folders)
    thread, process, bare = medians(3, *runs, partial(measure, sys.executable, "-c", pool))
    ratio = thread.seconds / process.seconds
    print(f"CPU-bound: {process.seconds:.1f} s in processes, {thread.seconds:.1f} s in a thread: {ratio:.2f} times")
    print(f"CPU-bound, in a bare pool of two processes: {bare.seconds:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, calls, scale, report, analyses, dataframe, processes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--peer", type=os.path.abspath, default=sys.executable, help="a Python with pydantic-evals")
    parser.add_argument("--release", type=os.path.abspath, help="a Python with an earlier evalkit, to time beside")
    data = os.environ.get("EVALKIT_PUBLIC_DATA", ".")
    parser.add_argument("--data", type=lambda path: Path(path).resolve(), default=data, help="the public data sets")
    options, HERE = parser.parse_args(), HERE.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in options.parts or parts:
            parts[name](options)
