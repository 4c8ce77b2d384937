"""The threshold with a promise, and whether a confidence can be believed."""

import numpy as np
import pandas as pd
import pytest
from confident_runs import ERROR, confident_run
from scipy.stats import binom
from small_suites import mine

import evalkit
from evalkit.analysis.guarantee import guarantee_sentence, proven_threshold
from evalkit.analysis.reliability import calibration_sentence


def promise(run, *precision):
    return run.guarantee(*precision).iloc[0]


@pytest.mark.parametrize(("cases", "proven"), [(58, False), (59, True)])
def test_fifty_nine_right_answers_prove_95_percent(tmp_path, cases, proven):
    # 0.95 ** 58 is above 0.05, and 0.95 ** 59 below.
    row = promise(confident_run(tmp_path, [("a", 0.8)] * cases))
    assert pd.notna(row["threshold"]) == proven
    assert pd.isna(row["cases_needed"]) if proven else row["cases_needed"] == 59


def test_the_threshold_stops_above_the_wrong_answers_and_is_put_in_words(tmp_path):
    run = confident_run(tmp_path, [("a", 0.9137264)] * 150 + [("b", 0.3)] * 40 + [("none", 0.99)] * 10)
    row = promise(run)
    assert row[["threshold", "coverage", "precision", "answered", "trials"]].tolist() == [0.91, 0.75, 1, 150, 200]
    assert guarantee_sentence(row) == (
        "At a confidence of 0.91 or more it can route 75% of tickets, "
        "and with 95% confidence at most 5% of those go wrong."
    )


def test_five_of_five_prove_nothing_and_more_cases_might(tmp_path):
    answers = [("a", 0.99)] * 5 + [("b", 0.5)] * 15
    run = confident_run(tmp_path / "few", answers)
    row = promise(run)
    assert run.thresholds(precision=0.95)["chosen"].any() and pd.isna(row["threshold"])
    assert "no threshold can be proven" in guarantee_sentence(row) and "About 320 cases" in guarantee_sentence(row)
    assert promise(confident_run(tmp_path / "enough", answers * (row["cases_needed"] // 20)))["threshold"] == 0.99


def test_no_number_of_cases_proves_what_is_false(tmp_path):
    run = confident_run(tmp_path, [("a", 0.9)] * 90 + [("b", 0.9)] * 10)
    for target in (0.95, 1):
        assert promise(run, target)[["threshold", "cases_needed"]].isna().all()
    assert "unlikely to change" in guarantee_sentence(promise(run))
    assert promise(run, 0)["coverage"] == 1
    with pytest.raises(evalkit.EvalkitError, match=r"Write 90% as 0\.9"):
        run.guarantee(95)


def test_repeated_trials_are_no_further_evidence(tmp_path):
    assert pd.isna(promise(confident_run(tmp_path, [("a", 0.9)] * 30, trials=3))["threshold"])


@pytest.mark.parametrize("bad", [ERROR, "not JSON", ("a", 7)])
def test_errors_and_unreadable_outputs_never_help(tmp_path, bad):
    row = promise(confident_run(tmp_path, [("a", 0.9)] * 100 + [bad] * 10))
    assert pd.isna(row["threshold"])
    assert ("10 errors" in guarantee_sentence(row)) == (bad is ERROR)


def test_the_promise_is_for_the_candidate_before_abstain_below_and_holds_once_applied(tmp_path):
    random = np.random.default_rng(0)
    answers = [("a" if random.random() < sure**0.3 else "b", sure) for sure in random.random(400).tolist()]
    row = promise(confident_run(tmp_path / "before", answers, abstain_below=0.99), 0.85)
    assert 0.3 < row["coverage"] < 1 and len(str(row["threshold"])) <= 5
    applied = confident_run(tmp_path / "after", answers, abstain_below=float(row["threshold"])).trials
    routed = applied.query("output_label != 'none'")
    assert (len(routed), routed["passed"].sum()) == (row["answered"], row["answered_right"])
    assert binom.cdf(len(routed) - routed["passed"].sum(), len(routed), 0.15) <= 0.05


def test_confidences_that_differ_only_in_late_digits_keep_them():
    confidence = np.r_[np.full(100, 0.99999), np.full(50, 0.99998)]
    assert proven_threshold(confidence, confidence > 0.999985, 0.95) == 0.99999


def test_a_precision_gate_sets_the_target(tmp_path):
    gates = {
        "all": {"metric": "precision", "at_least": 0.8},
        "some": {"metric": "precision", "at_least": 0.99, "where": {"id": "1"}},
    }
    run = confident_run(tmp_path, [("a", 0.9)] * 20, gates=gates)
    assert promise(run)[["target", "threshold"]].tolist() == [0.8, 0.9]
    assert pd.isna(promise(run, 0.95)["threshold"])


@pytest.mark.thorough
@pytest.mark.parametrize("cases", [100, 1000])
def test_a_confidence_that_says_nothing_seldom_gets_a_false_promise(cases):
    random = np.random.default_rng(0)
    found = [proven_threshold(random.random(cases), random.random(cases) < 0.949, 0.95) for _ in range(1000)]
    assert np.mean([threshold is not None for threshold in found]) <= 0.05


def test_reliability_by_hand(tmp_path):
    answers = [("a", 0.9), ("a", 1), ("a", 0.95), ("b", 0.95), ("a", 0.3), ("none", 0.1), ERROR, "not JSON"]
    run = confident_run(tmp_path, answers, abstain_below=0.5)
    assert run.reliability()[["band", "confidence", "count", "of"]].to_numpy().tolist() == [
        ["0.3–0.4", 0.3, 1, 1],
        ["0.9–1", pytest.approx(0.95), 3, 4],
    ]
    found = mine(run)["confidence"]
    assert found["calibration_error"] == pytest.approx((0.7 + 4 * 0.2) / 5)
    assert (
        calibration_sentence(found)
        == "It says 82% on average and is right 80% of the time, which agrees within chance."
    )


@pytest.mark.parametrize(("sure", "words"), [(0.5, "better than it says"), (0.99, "surer than it should be")])
def test_a_gap_beyond_chance_is_named(tmp_path, sure, words):
    run = confident_run(tmp_path, [("a", sure)] * 40 + [("b", sure)] * 10)
    assert words in calibration_sentence(mine(run)["confidence"])


def test_without_a_confidence_there_is_nothing_to_say(tmp_path):
    plain = confident_run(tmp_path / "plain", ["a"], output={"label": {"labels": ["a", "b"]}})
    for run in (plain, confident_run(tmp_path / "down", [ERROR])):
        assert run.guarantee().empty and "threshold" in run.guarantee()
        assert run.reliability().empty and "band" in run.reliability()
        assert mine(run)["confidence"] is None
