"""A run's folder: making one, locking it and reading it back. Reading runs no user code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from os.path import relpath
from pathlib import Path
from re import sub
from sys import intern

import msgspec
from filelock import FileLock, Timeout

from evalkit.errors import EvalkitError, quoted
from evalkit.store.files import as_line, read_lines, read_versioned, write_atomically, write_json, writing
from evalkit.store.manifest import Manifest
from evalkit.store.trial import Trial
from evalkit.suite.case import Case
from evalkit.suite.config import Config
from evalkit.suite.folder import PathArg
from evalkit.suite.validation import checked

STORED = ("run.json", "cases.jsonl", "trials.jsonl", "checks.jsonl", "verdicts.jsonl")
DERIVED = ("summary.json", "summary.md", "junit.xml", "calibration.json", "report.ipynb", "report.html")


class Checked(msgspec.Struct, omit_defaults=True, gc=False):
    """A line of checks.jsonl."""

    candidate: str
    id: str
    trial: int
    checks: dict[str, bool | None]
    errors: dict[str, str] = {}


@dataclass
class Trials:
    """One candidate's trials, or one judge's verdicts on them. Case i's stand at i * k to i * k + k - 1."""

    at: list[Trial | None]
    retried: set[int] = field(default_factory=set)  # had an error, and was called again

    def add(self, position: int, trial: Trial) -> None:
        if earlier := self.at[position]:
            attempts = earlier.attempts + trial.attempts
            if trial.unfinished:
                trial = earlier
            elif not earlier.unfinished and earlier.error is not None:
                self.retried.add(position)
            trial.attempts = attempts
        self.at[position] = trial


def is_made(trial: Trial | None) -> bool:
    return trial is not None and not trial.unfinished


def is_completed(trial: Trial | None) -> bool:
    return trial is not None and not trial.unfinished and trial.error is None


class Stored:
    """The facts of one run. Its long files are read when first needed."""

    def __init__(self, folder: PathArg, cases: list[Case] | None = None) -> None:
        self.folder = Path(folder).resolve()
        if not (self.folder / "run.json").is_file():
            raise EvalkitError(f"{folder} holds no run.json. Name a run's folder, such as outputs/SUITE/TIME.")
        self.manifest = read_versioned(self.folder / "run.json", Manifest, "Restore the file, or run again.")
        self.config: Config = checked(self.manifest.suite, "run.json")
        self.k = self.config.trials
        self.cases = cases or list(read_lines(self.folder / "cases.jsonl", Case))
        if len(self.cases) != self.manifest.run_cases:
            raise EvalkitError(
                f"{self.folder / 'cases.jsonl'} has {len(self.cases):,} of the run's "
                f"{self.manifest.run_cases:,} cases. Copy the whole folder again."
            )

    @property
    def suite_folder(self) -> Path:
        """Where the suite is now. The copy of a run belongs to the copy of its suite."""
        relative = self.manifest.folder_from_run
        if relative and (self.folder / relative / "suite.toml").is_file():
            return (self.folder / relative).resolve()
        return Path(self.manifest.folder)

    @cached_property
    def index(self) -> dict[str, int]:
        return {case.id: i for i, case in enumerate(self.cases)}

    def position(self, line: Trial | Checked) -> int:
        if line.id not in self.index or line.candidate not in self.manifest.sources or not 0 < line.trial <= self.k:
            raise EvalkitError(
                f"{self.folder}: trial {line.trial} of {quoted(line.candidate)} on {quoted(line.id)} is "
                "stored, but is not part of this run. Remove that line."
            )
        return self.index[line.id] * self.k + line.trial - 1

    def _no_trials(self) -> dict[str, Trials]:
        return {name: Trials([None] * (len(self.cases) * self.k)) for name in self.manifest.sources}

    @cached_property
    def recorded(self) -> dict[str, Trials]:
        found, sources = self._no_trials(), self.manifest.sources
        for number, trial in enumerate(read_lines(self.folder / "trials.jsonl", Trial)):
            position = self.position(trial)
            trial.unfinished |= number < sources[trial.candidate].since
            trial.candidate, trial.id = intern(trial.candidate), self.cases[position // self.k].id  # one copy of each
            found[trial.candidate].add(position, trial)
        return found

    @cached_property
    def verdicts(self) -> dict[str, dict[str, Trials]]:
        """By judge, then by the candidate that was graded."""
        found = {judge: self._no_trials() for judge in self.manifest.judges}
        for number, trial in enumerate(read_lines(self.folder / "verdicts.jsonl", Trial)):
            if (judge := trial.judge or "") in found and (source := self.manifest.judges[judge].source):
                position = self.position(trial)
                trial.unfinished |= number < source.since
                found[judge][trial.candidate].add(position, trial)
        return found

    @cached_property
    def checked(self) -> dict[str, dict[int, Checked]]:
        found: dict[str, dict[int, Checked]] = {name: {} for name in self.manifest.sources}
        path = self.folder / "checks.jsonl"
        if self.config.checks and not path.exists() and any(any(t.at) for t in self.recorded.values()):
            raise EvalkitError(f"{path} is missing, so no trial could pass. Copy the whole folder again.")
        for line in read_lines(path, Checked):
            position = self.position(line)
            found[line.candidate][position] = line
        return found


def new_folder(out: PathArg | None, suite: str, outputs: Path = Path("outputs")) -> Path:
    if out is not None:
        if Path(out).is_file():
            raise EvalkitError(f"{out} is a file. Give --out a folder.")
        with writing(Path(out)):
            Path(out).mkdir(parents=True, exist_ok=True)
        return Path(out)
    parent = outputs / (sub(r"[^\w.-]+", "-", suite).strip(".-")[:80] or "suite")
    time = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            folder = parent / (time if number == 1 else f"{time}-{number}")
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", timeout=0)
    with writing(folder):
        try:
            lock.acquire()
        except Timeout:
            raise EvalkitError(f"Another process is using {folder}. Wait for it, or use another --out.") from None
    try:
        yield
    finally:
        lock.release()


def refuse_overwriting(folder: Path) -> None:
    if (folder / "run.json").exists():
        raise EvalkitError(f"{folder} already holds a run. Use another --out, or continue it with --resume.")
    for name in (*STORED, *DERIVED):
        if (folder / name).exists():
            raise EvalkitError(f"{folder} already holds {name}, which a run would replace. Use another --out.")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with suppress(ValueError):  # on another drive
        manifest.folder_from_run = Path(relpath(manifest.folder, folder)).as_posix()
    write_json(folder / "run.json", manifest)


def start_run(folder: Path, manifest: Manifest, cases: list[Case], **lines: Iterable[object]) -> None:
    """Call while locked. run.json comes last, so a folder that has it is whole."""
    refuse_overwriting(folder)
    try:
        for name, rows in {"cases": cases, "trials": [], **lines}.items():
            write_atomically(folder / f"{name}.jsonl", map(as_line, rows))
        write_manifest(folder, manifest)
    except BaseException:
        for name in STORED:
            (folder / name).unlink(missing_ok=True)
        raise
