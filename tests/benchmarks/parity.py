"""Runs a release beside the working tree, and prints every difference that a user could see. Not a test.

    python tests/benchmarks/parity.py dbd49ce
    python tests/benchmarks/parity.py dbd49ce triage routing --no-pages --cache FOLDER

A *subject* is something to compare the two on:

- each suite that the release shipped, and each in the folder that EVALKIT_PUBLIC_DATA names;
- `stored`, the runs in tests/stored, which have errors, fees, reused trials, baselines and held-out cases;
- `monitor` and `batch`, the two notebooks that are about more than one run.

For each subject, each side gets a process of its own and a fresh copy of the same files. It uses only public names and
the command, and makes a *record*: named pieces of text, such as a command's output, a file, a frame or a page's words.
The two records are then compared line by line. The exit code is 1 if they differ.

Little is masked. Once a run has ended, the times in its folder are replaced by fixed ones, so that even latencies can
be compared. What remains is the clock, the progress bar's speed, the timings in a run's first summary.json and
junit.xml, the temporary folder's name and evalkit's version. Numbers are compared to 12 decimals. Of a page only the
text counts, which includes a chart's labels but not its marks.
"""

import argparse
import difflib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zlib
from datetime import UTC, datetime
from html.parser import HTMLParser
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

SCRIPT = Path(__file__).resolve()
WORKING_TREE = SCRIPT.parents[2]

RUN_FRAMES = [
    "confusions",
    "costs",
    "failures",
    "gates",
    "guarantee",
    "labels",
    "metrics",
    "reliability",
    "robustness",
    "suspect_labels",
    "thresholds",
    "usage",
    "weak_slices",
]
STORED_RUNS = ["format-1/run", "format-1-0.2/run", "format-1-0.2/first-edit-3", "format-1-0.2/stress"]
STRESSED_CASES = 300  # a stress run makes up to eight calls for each
FIXED_START = "2020-01-01T09:00:00+00:00"
LIBRARIES = ["matplotlib", "numpy", "pandas", "scikit-learn", "scipy"]  # an upgrade may change a cached record


# Turning what evalkit gives into lines of text


class PageText(HTMLParser):
    """Collects a page's words, with a line for each paragraph, table row and chart label."""

    BLOCK = re.compile(r"br|d[dt]|div|h\d|li|option|p|pre|summary|text|title|tr")

    def __init__(self):
        super().__init__()
        self.pieces = []
        self.in_cell = False

    def handle_starttag(self, tag, attrs):
        if tag in ("td", "th"):
            self.pieces.append(" | ")
            self.in_cell = True
        elif self.BLOCK.fullmatch(tag):
            self.separate()

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.in_cell = False
        elif self.BLOCK.fullmatch(tag):
            self.separate()

    def separate(self):
        self.pieces.append(" " if self.in_cell else "\n")

    def handle_data(self, data):
        is_code = self.cdata_elem in ("script", "style")
        if not is_code:
            self.pieces.append(data.replace("\n", " "))


def page_text(path):
    parser = PageText()
    parser.feed(Path(path).read_text(encoding="utf-8"))
    lines = [" ".join(line.split()) for line in "".join(parser.pieces).splitlines()]
    return "\n".join(line for line in lines if line)


def frame_text(frame):
    """A line for each column with its type, then one for each row with its index."""
    columns = [f"column {name}: {dtype}" for name, dtype in frame.dtypes.items()]
    rows = frame.reset_index(names="(index)").to_json(
        orient="records", lines=True, double_precision=12, date_format="iso", force_ascii=False, default_handler=str
    )
    return "\n".join([*columns, rows])


def without_timings(summary):
    """The text of a summary.json or a junit.xml, less how long the calls took."""
    return re.sub(r'("p(?:50|90|95|99)": | time=")[\d.e-]+', r"\1<seconds>", summary)


def to_twelve_decimals(text):
    """The last digits of a sum depend on the order in which it was added up."""
    return re.sub(r"(?<![\w.])\d+\.\d{13,}(?!\w)", lambda number: repr(round(float(number[0]), 12)), text)


def without_progress(output):
    """Keeps the last state of each progress bar, less its speed. How often a bar is drawn depends on the machine."""
    lines = [line.rstrip() for line in output.splitlines() if line]  # a redrawn bar is padded with spaces
    kept = []
    for line in lines:
        is_unfinished_bar = re.search(r" \d\d?%\|", line)
        timeless = re.sub(r"\[[\d:]+<[\d:?]+, [^,\]]+", "[<speed>", line)
        is_redrawn_bar = timeless != line and timeless in kept
        if not is_unfinished_bar and not is_redrawn_bar:
            kept.append(timeless)
    return "\n".join(kept)


def without_the_clock(text):
    """Masks times of this year, as in 2026-01-31 09:00 or 20260131T090000Z. Fixed times are of another year."""
    year = datetime.now(UTC).year
    text = re.sub(rf"{year}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?", "<time>", text)
    return re.sub(rf"{year}\d{{4}}T\d{{6}}Z(-\d+)?", "<time>", text)


def fix_times(run_folder):
    """Gives a finished run a fixed start, and each call a duration that depends only on which trial it was."""
    manifest_file = run_folder / "run.json"
    manifest = json.loads(manifest_file.read_text(encoding="utf-8"))
    manifest["provenance"]["started"] = FIXED_START
    manifest_file.write_text(json.dumps(manifest), encoding="utf-8")

    trials_file = run_folder / "trials.jsonl"
    trials = [json.loads(line) for line in trials_file.read_bytes().splitlines()]
    for trial in trials:
        name = f"{trial['candidate']} {trial['id']} {trial['trial']}"
        for attempt in trial.get("attempts", []):
            if "seconds" in attempt:
                attempt["seconds"] = zlib.crc32(name.encode()) % 2000 / 1000
    trials_file.write_text("".join(json.dumps(trial) + "\n" for trial in trials), encoding="utf-8")


# One side's process. Its working folder is empty but for `inputs`, the copy of the subject's files.


class Recorder:
    """Uses the evalkit of one tree as a user would, and keeps what it gives in `texts`."""

    def __init__(self, tree):
        import evalkit

        if not Path(evalkit.__file__).is_relative_to(tree):
            sys.exit(f"Python imported {evalkit.__file__}, which is not in {tree}.")
        self.evalkit = evalkit
        self.tree = tree
        self.texts = {}

    def keep(self, name, text):
        text = text.replace(str(Path.cwd()), "<folder>")
        text = text.replace(f"evalkit {self.evalkit.__version__}", "evalkit <version>")
        self.texts[name] = to_twelve_decimals(without_the_clock(text))

    def take(self):
        """The texts that were kept since the last call."""
        texts = self.texts
        self.texts = {}
        return texts

    def call(self, name, function, *arguments, **options):
        """Keeps the frame or summary that the function returns, or else its refusal."""
        try:
            result = function(*arguments, **options)
        except self.evalkit.EvalkitError as error:
            self.keep(name, f"Refused: {error}")
            return
        if isinstance(result, dict):
            self.keep(name, json.dumps(result, indent=1, ensure_ascii=False))
        else:
            self.keep(name, frame_text(result))

    def command(self, *words):
        """Keeps the exit code and both outputs of the evalkit command."""
        words = [str(word) for word in words]
        done = subprocess.run([sys.executable, "-m", "evalkit", *words], capture_output=True, encoding="utf-8")
        if "Traceback (most recent call last)" in done.stderr:
            sys.exit(done.stderr)  # or two sides that crash alike would pass
        name = " ".join(["evalkit", *words])
        messages = without_progress(done.stderr)
        self.keep(name, f"exit code {done.returncode}\n{done.stdout}\nstandard error:\n{messages}")

    def notebook(self, name, **parameters):
        """Runs the tree's own notebook of that name, and saves it in the working folder."""
        source = self.tree / "notebooks" / name
        command = [sys.executable, "-m", "papermill", source, name, "--parameters_yaml", json.dumps(parameters)]
        subprocess.run(command, check=True)

    def files(self, folder, *patterns):
        for pattern in patterns:
            for path in sorted(folder.glob(pattern)):
                self.keep(path.as_posix(), path.read_text(encoding="utf-8"))

    def page(self, path, variant=""):
        self.keep(f"{Path(path).as_posix()} {variant}".strip(), page_text(path))


def record_new_run(recorder, folder):
    """The files that the command left. Then the run's times are fixed, for all that follows."""
    for path in (folder / "summary.json", folder / "junit.xml"):
        recorder.keep(path.as_posix(), without_timings(path.read_text(encoding="utf-8")))
    recorder.files(folder, "summary.md", "calibration.json")
    fix_times(folder)


def record_frames(recorder, folder):
    run = recorder.evalkit.load_run(folder)
    name = folder.as_posix()
    recorder.keep(f"{name} print()", str(run))
    recorder.keep(f"{name} .trials", frame_text(run.trials))
    for method in ["summary", *RUN_FRAMES]:
        recorder.call(f"{name} .{method}()", getattr(run, method))
    for column in ("group", "critical", "held_out"):
        recorder.call(f"{name} .metrics(by={column})", run.metrics, by=column)
    recorder.call(f"{name} .costs(10, 2)", run.costs, wrong=10, handoff=2)
    recorder.call(f"{name} .guarantee(0.8)", run.guarantee, precision=0.8)
    return run


def record_comparison(recorder, name, comparison):
    recorder.keep(f"{name} print()", str(comparison))
    for method in ("summary", "changes", "differences"):
        recorder.call(f"{name} .{method}()", getattr(comparison, method))


def record_sampling(recorder, run):
    """Takes the first candidate's trials for a production log, and its references for the labels."""
    evalkit = recorder.evalkit
    log = run.trials[run.trials["candidate"] == run.candidates[0]]
    field = log.filter(regex="^expected_").columns[0].removeprefix("expected_")
    predicted = f"predicted_{field}"
    expected = f"expected_{field}"
    confidence = None
    if "confidence" in log and log["confidence"].notna().all():
        confidence = "confidence"

    half = len(log) // 2
    drawn = evalkit.sample(log, half, confidence=confidence)
    recorder.keep("sample()", frame_text(drawn))
    recorder.call("estimate()", evalkit.estimate, drawn, predicted=predicted, expected=expected)
    recorder.call("estimate(by)", evalkit.estimate, drawn, predicted=predicted, expected=expected, by=expected)
    recorder.call("drift()", evalkit.drift, log[:half], log[half:], input="ticket", columns=[predicted])


def record_report(recorder, folder):
    recorder.command("report", folder)
    recorder.page(folder / "report.html")
    recorder.files(folder, "summary.json", "summary.md", "junit.xml", "tables/*.csv")


def record_suite(recorder, name, with_pages):
    evalkit = recorder.evalkit
    suite = Path("inputs", name)
    folder = Path("outputs", name, "run")
    stress_folder = Path("stress")
    # One call at a time, since a candidate may count its calls.
    options = ["--concurrency", 1, "--no-report"]
    baseline = suite / "baseline.json"
    baseline_option = ["--baseline", baseline] if baseline.exists() else []

    recorder.command("run", suite, "--out", folder, "--require-perfect", *options, *baseline_option)
    record_new_run(recorder, folder)
    run = record_frames(recorder, folder)
    record_sampling(recorder, run)
    recorder.call("history()", evalkit.history)
    recorder.call("re-scored .summary()", run.score(out="rescored").summary)
    recorder.call("audit()", evalkit.audit, suite)

    first = run.candidates[0]
    last = run.candidates[-1]
    can_compare = first != last
    if can_compare:
        comparison = evalkit.compare(run, candidate_a=first, candidate_b=last)
        record_comparison(recorder, "comparison", comparison)

    recorder.command("stress", suite, "--out", stress_folder, "--limit", STRESSED_CASES, "--max-drop", 0.05, *options)
    was_stressed = (stress_folder / "run.json").exists()  # a suite of recordings is refused
    if was_stressed:
        record_new_run(recorder, stress_folder)
        record_frames(recorder, stress_folder)

    record = {"figures": recorder.take()}
    if not with_pages:
        return record

    record_report(recorder, folder)
    if was_stressed:
        record_report(recorder, stress_folder)
    if can_compare:
        recorder.command("compare", folder, "-a", first, "-b", last, "--out", "comparison")
        recorder.page("comparison/compare.html")
    is_judge = (folder / "calibration.json").exists()
    if is_judge:
        recorder.notebook("judge.ipynb", run=str(folder))
        recorder.command("html", "judge.ipynb")
        recorder.page("judge.html")
    record["pages"] = recorder.take()
    return record


def record_stored(recorder, with_pages):
    """Also the commands and options that need not be repeated for every suite."""
    evalkit = recorder.evalkit
    folders = [Path("inputs", name) for name in STORED_RUNS]
    sample = Path("inputs", "format-1-0.2")
    suite = sample / "suite"
    run = sample / "run"

    for folder in folders:
        record_frames(recorder, folder)
    record_comparison(recorder, "comparison", evalkit.compare(run))
    against_baseline = evalkit.compare(suite / "baseline.json", run, candidate_b="chat")
    record_comparison(recorder, "comparison with a baseline", against_baseline)
    recorder.command("audit", suite)
    recorder.command("baseline", run, "-c", "rules")
    recorder.command("compare", run, "--json", "--no-report")
    recorder.command("run", suite, "-c", "chat", "--dry-run")
    recorder.command("score", run, "--out", "rescored", "--gate", "--reveal", "--no-report")
    recorder.files(Path("rescored"), "summary.json", "summary.md", "junit.xml")

    record = {"figures": recorder.take()}
    if not with_pages:
        return record

    record_report(recorder, folders[0])
    record_report(recorder, run)
    recorder.command("report", run, "--no-tickets", "--reveal")
    recorder.page(run / "report.html", "without tickets")
    record["pages"] = recorder.take()
    return record


def record_monitor(recorder, with_pages):
    evalkit = recorder.evalkit
    log = "inputs/production/week-3.csv"
    earlier = "inputs/production/week-2.csv"
    layout = {"predicted": "predicted", "confidence": "confidence", "keep": ["channel"]}

    before = evalkit.monitor.read_log(earlier, **layout)
    after = evalkit.monitor.read_log(log, **layout)
    labelled = evalkit.monitor.read_sample("inputs/production/samples/week-3.csv")
    recorder.keep("read_log()", frame_text(after))
    recorder.call("drift()", evalkit.drift, before, after, input="ticket", columns=["predicted", "confidence"])
    recorder.call("sample()", evalkit.sample, after, 100, confidence="confidence")
    recorder.call("estimate()", evalkit.estimate, labelled, predicted="predicted", expected="label")
    recorder.call("misses()", evalkit.monitor.misses, labelled)
    recorder.call("trend()", evalkit.monitor.trend, "inputs/production/samples")

    record = {"figures": recorder.take()}
    if not with_pages:
        return record

    recorder.notebook("monitor.ipynb", log=log, earlier=earlier, suite="inputs/triage", html="monitor.html", **layout)
    recorder.page("monitor.html")
    record["pages"] = recorder.take()
    return record


def record_batch(recorder, with_pages):
    record = {"figures": {}}
    if not with_pages:
        return record

    recorder.notebook("batch.ipynb", suites=["inputs/tickets"], trial_counts=[1, 3])
    text = page_text("outputs/index.html")
    chart_tick = r"^\d\d [A-Z][a-z]{2}\n\d\d:\d\d$"  # such as 31 Jan, above 09:00
    recorder.keep("outputs/index.html", re.sub(chart_tick, "<time>", text, flags=re.MULTILINE))
    record["pages"] = recorder.take()
    return record


def record_here(tree, subject, with_pages):
    """Writes the subject's record to record.json. It has `figures`, and `pages` if those are wanted."""
    recorder = Recorder(Path(tree))
    if subject == "stored":
        record = record_stored(recorder, with_pages)
    elif subject == "monitor":
        record = record_monitor(recorder, with_pages)
    elif subject == "batch":
        record = record_batch(recorder, with_pages)
    else:
        record = record_suite(recorder, subject, with_pages)
    Path("record.json").write_text(json.dumps(record), encoding="utf-8")


# The main process, which never imports evalkit


class SideFailed(Exception):
    """A side's process crashed. The message is the end of its output."""


def git(*words):
    done = subprocess.run(["git", *words], cwd=WORKING_TREE, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.strip()


def unpack(commit, folder):
    archive = folder / "release.tar"
    git("archive", "--output", archive, commit)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)


def find_subjects(release):
    """For each subject, the folders that its `inputs` holds. Both sides get the release's suites."""
    shipped = sorted(path for path in (release / "cases").iterdir() if path.is_dir())
    # A suite gets the others beside it, since it may name one as its judge.
    subjects = {folder.name: shipped for folder in shipped if (folder / "suite.toml").exists()}
    stored = WORKING_TREE / "tests" / "stored"
    subjects["stored"] = [stored / "format-1", stored / "format-1-0.2"]
    subjects["monitor"] = shipped
    subjects["batch"] = shipped
    if public_data := os.environ.get("EVALKIT_PUBLIC_DATA"):
        for file in sorted(Path(public_data).glob("*/suite.toml")):
            subjects[file.parent.name] = [file.parent]
    else:
        print("The public suites are left out, since EVALKIT_PUBLIC_DATA is not set.")
    return subjects


def record_side(tree, subject, inputs, with_pages):
    """The record that the evalkit in `tree` gives."""
    with TemporaryDirectory(prefix="evalkit-parity-") as folder:
        for source in inputs:
            shutil.copytree(source, Path(folder, "inputs", source.name), ignore=shutil.ignore_patterns("__pycache__"))
        program = f"import parity; parity.record_here({str(tree)!r}, {subject!r}, {with_pages})"
        environment = os.environ | {"PYTHONPATH": f"{tree}{os.pathsep}{SCRIPT.parent}"}
        done = subprocess.run(
            [sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, encoding="utf-8"
        )
        if done.returncode:
            last_lines = done.stderr.splitlines()[-30:]
            raise SideFailed("\n".join([f"The evalkit in {tree} crashed:", *last_lines]))
        return json.loads(Path(folder, "record.json").read_text(encoding="utf-8"))


def cache_name(commit, subject, inputs):
    """A file name that changes with the release, this script, the libraries and the subject's files."""
    digest = hashlib.sha256(SCRIPT.read_bytes())
    digest.update(sys.version.encode())
    for library in LIBRARIES:
        digest.update(version(library).encode())
    for folder in inputs:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.read_bytes())
    return f"{commit[:7]}-{subject}-{digest.hexdigest()[:12]}.json"


def record_release(release, subject, inputs, with_pages, cache_file):
    """Like `record_side`, but reads the cache file if it has all that is wanted, and otherwise writes it."""
    if cache_file.exists():
        record = json.loads(cache_file.read_text(encoding="utf-8"))
        if "pages" in record or not with_pages:
            return record
    record = record_side(release, subject, inputs, with_pages)
    cache_file.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, since another process may be reading the cache.
    with NamedTemporaryFile("w", encoding="utf-8", dir=cache_file.parent, delete=False) as draft:
        json.dump(record, draft)
    Path(draft.name).replace(cache_file)
    return record


def shared_length(old_line, new_line):
    """How many characters the two lines start with alike."""
    for position, (old, new) in enumerate(zip(old_line, new_line, strict=False)):
        if old != new:
            return position
    return min(len(old_line), len(new_line))


def excerpt(line, start, width=160):
    """The part of a long line around the character at `start`."""
    begin = max(0, start - width // 2)
    end = begin + width
    before = "…" if begin > 0 else ""
    after = "…" if end < len(line) else ""
    return before + line[begin:end] + after


def differing_lines(old_text, new_text):
    """Lines that start with - are the release's, and those with + the working tree's."""
    old = old_text.split("\n")
    new = new_text.split("\n")
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            continue
        removed = old[old_start:old_end]
        added = new[new_start:new_end]
        if len(removed) == len(added):
            for old_line, new_line in zip(removed, added, strict=True):
                start = shared_length(old_line, new_line)
                yield f"- {excerpt(old_line, start)}"
                yield f"+ {excerpt(new_line, start)}"
        else:
            yield from (f"- {excerpt(line, 0)}" for line in removed)
            yield from (f"+ {excerpt(line, 0)}" for line in added)


def print_differences(old_texts, new_texts, most):
    """Returns how many of the texts differ."""
    count = 0
    for name in old_texts | new_texts:
        old = old_texts.get(name, "(absent)")
        new = new_texts.get(name, "(absent)")
        if old == new:
            continue
        count += 1
        lines = list(differing_lines(old, new))
        print(f"  {name}")
        for line in lines[:most]:
            print(f"    {line}")
        if len(lines) > most:
            print(f"    and {len(lines) - most:,} more lines")
    return count


def compare_records(old, new, most):
    """Prints the differences and their count, and returns whether there were none."""
    compared = 0
    differing = 0
    for part in new:  # a cached record may have pages though none were asked for
        compared += len(old[part] | new[part])
        differing += print_differences(old[part], new[part], most)
    print(f"  {differing} of {compared} texts differ")
    return differing == 0


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", help="a git revision, dbd49ce or later")
    parser.add_argument("subjects", nargs="*", help="suites' folder names, stored, monitor or batch; default: all")
    parser.add_argument("--no-pages", action="store_true", help="skip the HTML pages, which take most of the time")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep the release's records here, and reuse them")
    parser.add_argument("--most", type=int, default=6, metavar="N", help="lines to show of each text that differs")
    return parser.parse_intermixed_args()


def main():
    arguments = parse_arguments()
    with_pages = not arguments.no_pages
    commit = git("rev-parse", "--verify", f"{arguments.release}^{{commit}}")
    failed = []
    with TemporaryDirectory(prefix="evalkit-release-") as folder:
        release = Path(folder).resolve()
        unpack(commit, release)
        cache = arguments.cache or release / "records"
        subjects = find_subjects(release)
        for name in arguments.subjects:
            if name not in subjects:
                sys.exit(f"There is no subject {name}. Choose from {', '.join(subjects)}.")

        for name in arguments.subjects or subjects:
            print(name, flush=True)
            inputs = subjects[name]
            try:
                old = record_release(release, name, inputs, with_pages, cache / cache_name(commit, name, inputs))
                new = record_side(WORKING_TREE, name, inputs, with_pages)
            except SideFailed as error:
                print(error)
                failed.append(name)
                continue
            if not compare_records(old, new, arguments.most):
                failed.append(name)

    times = os.times()
    print(f"CPU time: {times.user + times.system + times.children_user + times.children_system:.0f} s")
    if failed:
        sys.exit(f"Not the same as {arguments.release}: {', '.join(failed)}")
    print(f"No difference from {arguments.release}.")


if __name__ == "__main__":
    main()
