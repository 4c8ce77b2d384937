"""The trials that did not pass: which are worst, and why so many have no well-formed output."""

from collections import Counter
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalkit.analysis.usage import counted
from evalkit.core.load.config import Config
from evalkit.core.metrics import abstained
from evalkit.core.score.checks import Scorer
from evalkit.core.score.intervals import Numbers
from evalkit.core.score.output_reader import Reader
from evalkit.core.score.rates import by_candidate
from evalkit.errors import not_one_of, quoted
from evalkit.formatting import clip, listing, one_line, plural

_MANY = 0.25  # the share of a candidate's trials from which their faults get a sentence
_OWN_FAILURES = {
    "cut_off": "the answer was cut off. Raise the limit on tokens in `params`.",
    "refused": "the model refused to answer. Read its words in run.failures().",
    "empty": "the answer was empty. Check the prompt, and the limit on tokens in `params`.",
    "no_logprobs": "the reply had no log-probabilities, so there is no confidence. "
    "Use another model or server, or remove `logprobs`.",
    "logprobs_mismatch": "the tokens in the log-probabilities do not end with the reply, so there is no confidence. "
    "Check how the server lists tokens, or remove `logprobs`.",
    "logprobs_incomplete": "the server left parts of the label's characters out of the log-probabilities, as llama.cpp "
    "does, so there is no confidence. Use ASCII labels, or another server.",
}


class _Harm(IntEnum):
    """What a failed trial does to its ticket, from least to most."""

    HAND_OFF = auto()  # a person gets it
    ERROR = auto()
    OTHER_CHECK = auto()  # such as a malformed output or an invented quote
    WRONG_LABEL = auto()  # it is misrouted, and nobody notices
    FORBIDDEN = auto()  # it breaks a `never` rule


class _Fault(NamedTuple):
    """Why one trial has no well-formed output."""

    kind: str  # one of those that `_advice` words
    about: str  # the field at fault, or for an error its kind
    example: Any = None


def worst_first(trials: pd.DataFrame, gates: pd.DataFrame) -> pd.DataFrame:
    """Return each candidate's failed trials, the worst first.

    Critical cases lead. Then the order is by harm, by confidence, by how many gates the case blocks, and by how
    often it fails. A case's trials stay together, where the worst of them belongs.
    """
    frames = [trials.iloc[:0]]
    for name, own in by_candidate(trials).items():
        failed = own[~own["passed"]]
        gates_blocked = gates.loc[gates["candidate"] == name, "blocking"].explode().value_counts()
        harm = _harm(failed)
        # The surer a wrong answer, the worse: no threshold will catch it. That says nothing of a hand-off.
        confidence = np.where(harm > _Harm.ERROR, failed.get("confidence", 0), 0)
        badness = pd.DataFrame(
            {
                "critical": failed["critical"],
                "harm": harm,
                "confidence": np.nan_to_num(confidence, nan=1.0),
                "gates_blocked": failed["id"].map(gates_blocked).fillna(0),
                "failed_trials": failed["id"].map(failed["id"].value_counts()),
            }
        )
        ranked = failed.loc[badness.sort_values(list(badness.columns), ascending=False, kind="stable").index]
        place_of_case, _ = pd.factorize(ranked["id"])
        frames.append(ranked.iloc[np.argsort(place_of_case, kind="stable")])
    return pd.concat(frames, ignore_index=True)


def _harm(failed: pd.DataFrame) -> Numbers:
    def breaks(check: str) -> Numbers:
        return ~failed[f"check_{check}"].to_numpy(bool, na_value=True)

    never_rules = [column.removeprefix("applies_") for column in failed.columns if column.startswith("applies_")]
    harm = np.full(len(failed), _Harm.OTHER_CHECK)
    harm[~breaks("shape") & breaks("label_match")] = _Harm.WRONG_LABEL
    harm[~failed["completed"].to_numpy()] = _Harm.ERROR
    harm[abstained(failed)] = _Harm.HAND_OFF
    for rule in never_rules:
        harm[breaks(rule)] = _Harm.FORBIDDEN
    return harm


def _is_misshapen(trials: pd.DataFrame) -> Numbers:
    return ~trials["check_shape"].to_numpy(bool, na_value=True)


def bad_outputs(trials: pd.DataFrame, config: Config) -> dict[str, Any]:
    """Return one candidate's own failures by kind, as against errors in what it runs on.

    `lenient_would_read` is how many of its unreadable outputs `parse = "lenient"` could read.
    """
    kinds = trials["kind"].to_numpy(object)
    readable = trials["readable"].to_numpy()
    has_kind = pd.notna(kinds)
    is_bad = trials["completed"].to_numpy() & (has_kind | _is_misshapen(trials))
    shape_faults = np.where(readable[is_bad], "wrong_shape", "bad_json")
    faults = np.where(has_kind[is_bad], kinds[is_bad], shape_faults)
    lenient = Reader(config, lenient=True)
    unreadable = trials["output"].to_numpy()[is_bad & ~readable]
    return {
        "bad_outputs": counted(faults.tolist()),
        "lenient_would_read": len([output for output in unreadable if lenient.read(output) is not None]),
    }


def commonest_faults(trials: pd.DataFrame, config: Config, tickets: bool) -> list[str]:
    """Return a sentence for each candidate that often raises or fails `shape`. With `tickets` it quotes an example."""
    sentences = []
    for name, own in by_candidate(trials).items():
        raised = ~own["completed"].to_numpy() & (own["kind"].to_numpy(object) != "not_made")
        misshapen = _is_misshapen(own)
        count = int((raised | misshapen).sum())
        if count < _MANY * len(own):
            continue
        if tickets:
            cause = _commonest_cause(_faults(own[raised], own[misshapen], config), config)
        else:
            cause = "The cause is left out, since it may quote a ticket."
        how_many = f"{count:,} of {plural(len(own), 'trial')}"
        sentences.append(one_line(f"{name}: {how_many} gave no well-formed output. {cause}"))
    return sentences


def _faults(raised: pd.DataFrame, misshapen: pd.DataFrame, config: Config) -> list[_Fault]:
    scorer = Scorer(config, [])
    faults = [_Fault("error", str(kind), error) for kind, error in raised[["kind", "error"]].to_numpy()]
    faults += [_shape_fault(scorer, kind, output) for kind, output in misshapen[["kind", "output"]].to_numpy()]
    return faults


def _shape_fault(scorer: Scorer, kind: Any, output: Any) -> _Fault:
    if kind in _OWN_FAILURES:
        return _Fault(kind, "")
    values = scorer.reader.read(output)
    if values is None:
        lenient = Reader(scorer.config, lenient=True)
        if lenient.read(output) is not None:
            return _Fault("wrapped", "", output)
        # Where a label alone would do, what is no object was meant for one.
        if lenient.bare_field:
            return _invalid(lenient.bare_field, output, scorer.config)
        return _Fault("no_object", "", output)
    fault = scorer.shape_fault(values)
    if fault is None:
        return _Fault("not_storable", "", output)
    if fault.kind == "invalid":
        return _invalid(fault.field, values[fault.field], scorer.config)
    return _Fault(fault.kind, fault.field, output)


def _invalid(field: str, value: Any, config: Config) -> _Fault:
    needs_list = config.output[field].multiple and not isinstance(value, list)
    return _Fault("not_a_list" if needs_list else "invalid", field, value)


def _commonest_cause(faults: list[_Fault], config: Config) -> str:
    """Word the commonest kind of fault, with its commonest example."""
    ((cause, times),) = Counter((fault.kind, fault.about) for fault in faults).most_common(1)
    alike = [fault for fault in faults if (fault.kind, fault.about) == cause]
    examples = Counter(repr(fault.example) for fault in alike)  # an example need not be hashable
    typical = max(alike, key=lambda fault: examples[repr(fault.example)])
    share = "In each" if times == len(faults) else f"In {times:,}"
    if typical.kind == "invalid" and config.output[typical.about].type == "label":
        return f"{share}, {_stray_labels_advice(typical.about, [fault.example for fault in alike], config)}"
    return f"{share}, {_advice(typical, config)}"


def _advice(fault: _Fault, config: Config) -> str:
    """Return what went wrong and how to mend it."""
    example = quoted(fault.example)
    match fault.kind:
        case "error":
            in_recording = fault.about in ("missing", "recorded")
            remedy = "Record an answer for each trial." if in_recording else "Mend that, and run again."
            return f"there was an error, such as: {clip(fault.example, 300).rstrip('.')}. {remedy}"
        case "missing":
            remedy = f"Return it, or set required = false under [output.{fault.about}]."
            return f"the output lacks {fault.about}, as in {example}. {remedy}"
        case "extra":
            remedy = 'Leave it out, or set extra_fields = "allow".'
            return f"the output has the unknown field {quoted(fault.about)}. {remedy}"
        case "not_storable":
            return f"the output holds more than JSON can, as in {example}. Return text, numbers, lists and dicts."
        case "wrapped":
            return f'the answer is wrapped in other text, as in {example}. Set parse = "lenient".'
        case "no_object":
            return f"the output is no JSON object, as in {example}. Return one with {', '.join(config.output)}."
        case "not_a_list":
            return f"{fault.about} is not a list, as in {example}. Return a list of labels."
        case "invalid":
            wanted = "a number from 0 to 1" if config.output[fault.about].type == "confidence" else "text"
            return f"{fault.about} is not {wanted}, as in {example}. Return {wanted}."
    return _OWN_FAILURES[fault.kind]


def _stray_labels_advice(name: str, values: list[Any], config: Config) -> str:
    """Name the answers that are no label of the field, the commonest first."""
    field = config.output[name]
    strays: Counter[str] = Counter()
    for value in values:
        stray = next((label for label in value if label not in field.allowed), value) if field.multiple else value
        strays[stray if isinstance(stray, str) else quoted(stray)] += 1
    remedy = f"Return one of those, or list it in `labels` or `aliases` under [output.{name}]."
    if len(strays) == 1:
        return f"{not_one_of(name, next(iter(strays)), field.allowed)} {remedy}"
    found = listing((f"{quoted(stray)} ({count:,})" for stray, count in strays.most_common()), most=5)
    return f"{name} is not one of {listing(field.allowed)}. It is {found}. {remedy}"
