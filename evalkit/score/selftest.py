"""The scorer proves itself on the suite's own contract before any call is paid for."""

from typing import Any

from evalkit.errors import EvalkitError, quoted
from evalkit.load.case import Case
from evalkit.load.config import Config
from evalkit.score.checks import Scorer


def prove_scorer(config: Config) -> None:
    # The user's own rules may rightly refuse a made-up answer.
    contract = config.model_copy(update={"never": {}, "checks": {}})
    fields = {name: field for name, field in config.fields("label").items() if field.allowed}
    ticket = "A made-up ticket."
    right: dict[str, Any] = {n: [f.allowed[0]] if f.multiple else f.allowed[0] for n, f in fields.items()}
    scorer = Scorer(contract, [Case("self-test", ticket, dict(right))])
    first = config.abstain_field
    abstains = first is not None and right[first] == config.output[first].abstention
    for kind, value in {"quote": None if abstains else ticket, "text": "Why.", "confidence": 1}.items():
        right |= dict.fromkeys(config.fields(kind), value)
    for name, field in config.fields("label").items():
        if field.required and name not in fields:
            raise EvalkitError(f"suite.toml, [output.{name}]: no reference uses this field. List its `labels`.")

    proofs: list[tuple[str, Any, str | None]] = [
        ("a right answer", right, None),
        ("no output", None, "shape"),
    ]
    for name, field in fields.items():
        other = field.allowed[1] if len(field.allowed) > 1 else f"not {field.allowed[0]}"
        proofs.append(("a wrong label", right | {name: [other] if field.multiple else other}, "label_match"))
    proofs += [("an invented quote", right | {name: "Never said."}, "evidence") for name in scorer.quotes]
    if config.extra_fields == "forbid":
        proofs.append(("an extra field", right | {"+".join([*config.output, "extra"]): 1}, "shape"))

    for what, output, failing in proofs:
        score = scorer.score(0, output)
        checks = dict(zip(contract.check_names, score.checks, strict=True))
        if score.passed != (failing is None) or (failing and checks[failing] is not False):
            raise EvalkitError(
                f"The scorer failed its self-test: {what}, {quoted(output)}, was scored {checks}. "
                "No score would be trustworthy, so nothing was called. Reinstall evalkit, or report this."
            )
