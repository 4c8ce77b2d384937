"""What holds for any output and any set of results. Seeded, so that a failure repeats."""

import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from evalkit.analysis import labels
from evalkit.analysis.differences import difference
from evalkit.core.classify.storable import plain
from evalkit.core.load.case import Case
from evalkit.core.load.config import Config
from evalkit.core.metrics import Tries
from evalkit.core.score.checks import Scorer
from evalkit.core.score.intervals import paired, pass_j, rate
from evalkit.core.score.judges import corrected

pytestmark = pytest.mark.thorough

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

TICKET = "I was charged twice."
FIELDS = {
    "label": {"labels": ["a", "b"], "abstain": "none"},
    "tags": {"labels": ["a", "b"], "multiple": True, "required": False},
    "evidence": {"type": "quote"},
    "why": {"type": "text", "required": False},
    "sure": {"type": "confidence", "required": False},
}
WORDS = st.sampled_from(["a", "b", "none", "charged", "", " "])
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(list(FIELDS)), inner, max_size=3),
    max_leaves=5,
)
ANSWERS = st.fixed_dictionaries(
    {"label": WORDS, "evidence": WORDS | st.none()},
    optional={"tags": st.lists(WORDS, max_size=2), "why": WORDS, "sure": st.floats(0, 1)},
)
OBJECTS = ANSWERS | st.dictionaries(st.sampled_from([*FIELDS, "extra"]), VALUES)
MARKS = ["```", "json", "\n", "<think>", "</think>", "{", "}", "[", '"label"', ":", '"a"', "\ud800", "\x00"]
OUTPUTS = OBJECTS | VALUES | OBJECTS.map(json.dumps) | st.lists(st.sampled_from(MARKS)).map("".join) | st.binary()


def checks(output, parse="strict", abstain_below=None):
    config = Config.model_validate({"output": FIELDS, "parse": parse, "never": {"no_b": {"output": {"label": "b"}}}})
    stored, whole = plain(output)
    scorer = Scorer(config, [Case("1", TICKET, {"label": "a"})], abstain_below)
    score = scorer.score(0, json.loads(json.dumps(stored, allow_nan=False)), whole=whole).score
    return dict(zip(config.check_names, score.checks, strict=True)) | {"passed": score.passed}


@settings(seeded, max_examples=400)
@given(OUTPUTS, st.sampled_from(["strict", "lenient"]), st.sampled_from([None, 0.5]))
def test_no_output_crashes_the_scorer_and_passing_takes_every_check(output, parse, abstain_below):
    found = checks(output, parse, abstain_below)
    assert found.pop("passed") == all(holds is True for holds in found.values())
    assert {type(found[name]) for name in ("shape", "evidence", "label_match")} == {bool}


@seeded
@given(OBJECTS, VALUES)
def test_an_extra_field_moves_only_shape(output, value):
    assert checks(output | {"surplus": value}) == checks(output) | {"shape": False, "passed": False}


@seeded
@given(ANSWERS, VALUES)
def test_the_quote_does_not_move_the_checks_of_the_label(output, quote):
    before, after = checks(output), checks(output | {"evidence": quote})
    assert after["label_match"] == before["label_match"] == (output["label"] == "a")
    assert after["no_b"] == before["no_b"]


@seeded
@given(ANSWERS)
def test_a_wrong_label_moves_neither_shape_nor_evidence(output):
    right, wrong = checks(output | {"label": "a"}), checks(output | {"label": "b"})
    assert wrong == right | {"label_match": False, "no_b": False, "passed": False}


@seeded
@given(ANSWERS)
def test_an_object_its_text_and_its_fenced_text_score_alike(output):
    text = json.dumps(output)
    assert checks(output) == checks(text) == checks(text, "lenient") == checks(f"```json\n{text}\n```", "lenient")


K = 4
PASSES = st.lists(st.integers(0, K), min_size=1, max_size=40).map(np.array)
RATES = {
    "passed": lambda passes: rate(passes, np.full(len(passes), K)),
    **{
        f"{s}{j}": lambda passes, s=s, j=j: pass_j(passes, K, Tries(j, s == "^")) for s in "@^" for j in range(1, K + 1)
    },
}


def test_every_rate_of_no_cases_is_null():
    for metric in RATES.values():
        assert metric(np.empty(0, int)) == {"count": 0, "of": 0, "value": None, "low": None, "high": None}
    assert agreement([]) == {"of": 0, "weighted_f1": None, "macro_f1": None, "mcc": None, "kappa": None}


@seeded
@given(PASSES, st.randoms())
def test_every_rate_lies_in_its_interval_whatever_the_order_of_the_cases(passes, random):
    shuffled = np.array(random.sample(passes.tolist(), len(passes)))
    for metric in RATES.values():
        found = metric(passes)
        assert 0 <= found["low"] <= found["value"] <= found["high"] <= 1
        assert found["value"] == approx(found["count"] / found["of"])
        assert metric(shuffled) == approx(found)


@seeded
@given(PASSES)
def test_more_tries_help_can_and_hurt_always(passes):
    order = ["^4", "^3", "^2", "^1", "passed", "@1", "@2", "@3", "@4"]
    values = [RATES[name](passes)["value"] for name in order]
    assert values == sorted(values)
    assert (values[0], values[-1]) == (np.mean(passes == K), np.mean(passes > 0))


@seeded
@given(PASSES)
def test_the_interval_of_the_failures_mirrors_that_of_the_passes(passes):
    passed, failed = RATES["passed"](passes), RATES["passed"](K - passes)
    assert (passed["low"], passed["high"]) == approx((1 - failed["high"], 1 - failed["low"]))


@seeded
@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_one_trial_a_case_gives_the_wilson_interval_of_statsmodels(passes):
    from statsmodels.stats.proportion import proportion_confint

    found = rate(np.array(passes, int), np.ones(len(passes), int))
    assert (found["low"], found["high"]) == approx(proportion_confint(sum(passes), len(passes), method="wilson"))


@seeded
@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 30))
def test_one_trial_a_case_gives_the_interval_of_bonett_and_price(fixed, broken, same):
    n = fixed + broken + same + 2
    up, down = (fixed + 1) / n, (broken + 1) / n
    half = 1.959964 * math.sqrt((up + down - (up - down) ** 2) / n)
    found = paired(np.repeat([1, -1, 0], [fixed, broken, same]))
    assert (found["low"], found["high"]) == approx((max(up - down - half, -1), min(up - down + half, 1)), abs=1e-6)


@seeded
@given(st.lists(st.tuples(st.integers(0, K), st.integers(0, K)), min_size=1, max_size=40))
def test_swapping_the_candidates_mirrors_the_comparison(pairs):
    a, b = np.array(pairs).T / K
    there, back = difference(a, b), difference(b, a)
    assert there["low"] <= there["difference"] <= there["high"]
    assert (there["difference"], there["low"]) == approx((-back["difference"], -back["high"]))
    assert there["verdict"] == {"better": "worse", "worse": "better"}.get(back["verdict"], back["verdict"])


def agreement(pairs):
    frame = pd.DataFrame(pairs, columns=["expected", "predicted"]).fillna(labels.ERROR)
    return labels.agreement(frame.assign(single=True))


LABELLED = st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from([*"abce", None])), min_size=1, max_size=40)


@seeded
@given(LABELLED)
def test_label_agreement_is_that_of_scikit_learn(pairs):
    from sklearn import metrics

    true, said = [pair[0] for pair in pairs], [pair[1] or "error" for pair in pairs]
    with warnings.catch_warnings(action="ignore"):
        kappa = metrics.cohen_kappa_score(true, said)
        wanted = {
            "of": len(pairs),
            "weighted_f1": metrics.f1_score(true, said, average="weighted"),
            "macro_f1": metrics.f1_score(true, said, average="macro"),
            "mcc": metrics.matthews_corrcoef(true, said),
            "kappa": None if math.isnan(kappa) else kappa,
        }
    assert agreement(pairs) == approx(wanted)


@seeded
@given(LABELLED, st.permutations("abcde"))
def test_label_agreement_ignores_names_and_order(pairs, names):
    rename = dict(zip("abcde", names, strict=True)).get
    assert agreement([(rename(a), rename(b)) for a, b in pairs[::-1]]) == approx(agreement(pairs))


@seeded
@given(PASSES, PASSES, PASSES)
def test_the_corrected_rate_is_rogan_and_gladen_inside_its_interval(judged, good, bad):
    rates = [RATES["passed"](passes) for passes in (judged, good, bad)]
    p, sensitivity, specificity = (metric["value"] for metric in rates)
    found = corrected(*rates)
    if sensitivity + specificity <= 1 + 1e-9:
        assert found is None
    else:
        assert found["value"] == approx(np.clip((p + specificity - 1) / (sensitivity + specificity - 1), 0, 1))
        assert 0 <= found["low"] <= found["value"] <= found["high"] <= 1
