"""How run, score and report end: what they print, what they write and their exit code."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from evalkit import formatting
from evalkit.analyse.evaluation import Evaluation
from evalkit.analyse.summary import summarise
from evalkit.commands import console
from evalkit.errors import EvalkitError
from evalkit.store.files import as_json
from evalkit.suite.config import Config
from evalkit.summary.terminal import result_table


@dataclass
class Ending:
    """Each field is named like its flag."""

    json: bool = False
    no_report: bool = False
    no_tickets: bool = False
    gate: bool = False
    require_perfect: bool = False

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(f"--{name.replace('_', '-')}" for name, given in asdict(self).items() if given)

    def refuse_empty_gate(self, config: Config, candidates: Iterable[str]) -> None:
        """Call before anything is spent or written."""
        if self.gate and not config.gates:
            raise EvalkitError(
                "--gate has nothing to decide: the suite has no gates. Add a [gates.NAME] to suite.toml."
            )
        if self.gate and all(name in config.candidates and not config.candidates[name].gate for name in candidates):
            raise EvalkitError("--gate has nothing to decide: every candidate has gate = false. Run one that has not.")

    def conclude(self, run: Evaluation) -> None:
        summary, tell = summarise(run), formatting.say if self.json else console.emit
        tell(result_table(summary))
        if self.json:
            console.emit(as_json(summary))
        if self.no_report:
            tell(f"\nRun: {shown(run.folder)}")
        else:
            from evalkit.report.reporting import write_report

            tell(f"\nReport: {shown(write_report(run, tickets=not self.no_tickets))}")
        self.refuse_empty_gate(run.config, run.candidates)  # a stored candidate may have left the suite
        deciding = [summary["candidates"][name] for name in run.gated or run.candidates]
        if self.gate and any(result["verdict"] != "pass" for result in deciding):
            raise SystemExit(1)
        if self.require_perfect and any(result["metrics"]["passed"]["value"] < 1 for result in deciding):
            raise SystemExit(1)


def shown(path: Path) -> str:
    path = path.resolve()
    return formatting.printable(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
