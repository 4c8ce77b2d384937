"""Agreement between references and labels. An error or an unreadable label is a class of its own."""

import math
from collections import Counter
from typing import Any

from evalkit.scoring.checks import Label
from evalkit.scoring.intervals import Numbers
from evalkit.scoring.scores import Scores

Pairs = Counter[tuple[Label, Label]]


def references(scores: Scores, field: str) -> list[Label]:
    """Each case's one reference, or None where it has none or accepts several."""
    multiple = field in scores.scorer.multiple
    given = (case.expected.get(field) for case in scores.scorer.cases)
    return [(tuple(r) if multiple else None) if isinstance(r, list) else r for r in given]


def label_pairs(scores: Scores, field: str, cases: Numbers) -> Pairs:
    """How many trials had each (reference, label)."""
    every, pairs = references(scores, field), Pairs()
    chosen = [every[i] for i in cases.tolist()]
    for labels in scores.labels[field][cases].T:
        pairs.update(zip(chosen, labels.tolist(), strict=True))
    return Counter({pair: count for pair, count in pairs.items() if pair[0] is not None})


def agreement(pairs: Pairs) -> dict[str, Any]:
    """As scikit-learn computes them, which takes a second to import."""
    true: Counter[Label] = Counter()
    given: Counter[Label] = Counter()
    for (reference, label), count in pairs.items():
        true[reference] += count
        given[label] += count
    if not (n := true.total()):
        return {"of": 0, **dict.fromkeys(("weighted_f1", "macro_f1", "mcc", "kappa"))}
    f1 = {label: 2 * pairs[label, label] / (true[label] + given[label]) for label in true | given}
    chance = sum(true[label] * given[label] for label in true)
    excess = sum(pairs[label, label] for label in true) * n - chance
    spread = math.prod(n * n - sum(count**2 for count in side.values()) for side in (true, given))
    return {
        "of": n,
        "weighted_f1": math.fsum(f1[label] * count for label, count in true.items()) / n,
        "macro_f1": math.fsum(f1.values()) / len(f1),
        "mcc": excess / math.sqrt(spread) if spread else 0.0,
        "kappa": excess / (n * n - chance) if n * n != chance else None,
    }
