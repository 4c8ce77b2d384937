"""All of one candidate's scores, as arrays with a row for each case and a column for each trial."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit.scoring.checks import Score, Scorer
from evalkit.store.calibration import verdict_field
from evalkit.store.folder import Checked, Trials, is_completed, is_made
from evalkit.store.trial import Trial
from evalkit.suite.config import Config
from evalkit.suite.values import as_list

Flags = NDArray[np.bool_]
States = NDArray[np.int8]
NO, YES, UNKNOWN = 0, 1, -1


@dataclass
class Scores:
    scorer: Scorer
    made: Flags
    completed: Flags
    retried: Flags
    readable: Flags
    passed: Flags
    abstained: States
    checks: dict[str, States]
    labels: dict[str, NDArray[np.object_]]
    verdicts: dict[str, States]
    # These have one value for each case.
    applies: dict[str, Flags]
    must_abstain: Flags
    may_abstain: Flags


def score_trial(scorer: Scorer, index: int, trial: Trial, checked: Checked | None) -> Score:
    own = checked.checks if checked else {}
    return scorer.score(index, trial.output, whole=trial.kind != "not_storable", own=own)


def score_trials(scorer: Scorer, trials: Trials, checked: dict[int, Checked]) -> Scores:
    config, cases = scorer.config, scorer.cases
    k, names = config.trials, config.check_names
    # Scores take few distinct values, so each trial needs only the number of its own.
    kinds = {Score(False, (None,) * len(names), (None,) * len(scorer.labels), None, False): 0}
    numbers = [
        kinds.setdefault(score_trial(scorer, at // k, trial, checked.get(at)), len(kinds))
        if trial and is_completed(trial)
        else 0
        for at, trial in enumerate(trials.at)
    ]
    kind = np.array(numbers).reshape(-1, k)

    def spread(values: list[Any], dtype: Any = np.int8) -> Any:
        known = values if dtype is object else [UNKNOWN if value is None else value for value in values]
        return np.fromiter(known, dtype)[kind]

    retried = np.zeros(kind.size, bool)
    retried[list(trials.retried)] = True
    field = config.output.get(config.abstain_field or "")
    references = [case.expected.get(scorer.abstain_field or "") for case in cases]
    return Scores(
        scorer,
        made=np.fromiter(map(is_made, trials.at), bool).reshape(-1, k),
        completed=kind > 0,
        retried=retried.reshape(-1, k),
        readable=spread([score.readable for score in kinds], bool),
        passed=spread([score.passed for score in kinds], bool),
        abstained=spread([score.abstained for score in kinds]),
        checks={name: spread([score.checks[i] for score in kinds]) for i, name in enumerate(names)},
        labels={name: spread([score.labels[i] for score in kinds], object) for i, name in enumerate(scorer.labels)},
        verdicts={},
        applies={name: np.array(scorer.applies.get(name, np.ones(len(cases))), bool) for name in names},
        must_abstain=np.array([bool(field and r == field.abstention) for r in references]),
        may_abstain=np.array([bool(field and field.abstain in as_list(r)) for r in references]),
    )


def read_verdict(judge: Scorer, trial: Trial | None) -> str | None:
    if not trial or not is_completed(trial):
        return None
    verdict = (judge.read(trial.output) or {}).get(verdict_field(judge.config) or "")
    return verdict if verdict in ("pass", "fail") else None


def read_verdicts(judge: Config, verdicts: Trials, completed: Flags) -> States:
    """An unreadable or missing verdict is unknown. A trial with no output has nothing to pass."""
    (candidate,) = judge.candidates.values()
    scorer, state = Scorer(judge, [], candidate.abstain_below), {"pass": YES, "fail": NO, None: UNKNOWN}
    states = np.array([state[read_verdict(scorer, trial)] for trial in verdicts.at], np.int8).reshape(completed.shape)
    states[~completed] = NO
    return states
