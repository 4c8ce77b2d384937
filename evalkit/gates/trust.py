"""Whether a judge's verdicts may decide a gate."""

from evalkit.store.calibration import JudgeCalibration
from evalkit.store.manifest import JudgeUsed, implementation_sha256
from evalkit.suite.config import Config


def calibration_of(judge: JudgeUsed, suite: Config) -> JudgeCalibration | None:
    """Of this exact judge, under whatever name."""
    if not judge.source or not judge.calibration:
        return None
    (candidate,) = suite.candidates.values()
    digest = implementation_sha256(judge.source, candidate)
    return next((c for c in judge.calibration.judges.values() if c.implementation_sha256 == digest), None)


def distrust(judge: JudgeUsed, suite: Config) -> str | None:
    """Why not, if not."""
    found, file = calibration_of(judge, suite), judge.calibration
    if not judge.source:
        return "the judge was named after the run, and has graded nothing; --resume calls it"
    if not file:
        return f"the judge's suite, {suite.name}, has no calibration.json"
    if not found:
        return f"{suite.name}'s calibration.json is not of this exact judge; calibrate it again"
    if (file.cases_sha256, file.rules_sha256) != (judge.cases_sha256, judge.rules_sha256):
        return f"the cases or rules of {suite.name} changed after its calibration; calibrate it again"
    if not found.gates:
        return f"the judge's suite, {suite.name}, has no gate for the judge to meet"
    if missed := [name for name, result in found.gates.items() if result != "pass"]:
        return f"the judge does not meet its own suite's gates ({', '.join(missed)})"
    if {file.labelled_by, suite.labelled_by} != {"people"}:
        return "the judge was not calibrated on references labelled by people"
    return None
