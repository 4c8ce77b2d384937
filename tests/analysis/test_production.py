"""`sample`, `estimate` and `drift`. tests/benchmarks/production.py measures them on real tickets."""

import io

import numpy as np
import pandas as pd
import pytest
import small_suites
from scipy.stats import binomtest, fisher_exact

import evalkit
from evalkit import EvalkitError, drift, estimate, sample

COLUMNS = {"predicted": "answer", "expected": "label"}
FIGURES = ["value", "low", "high", "worth"]


def make_log(n, seed=0):
    """Of a classifier that is right as often as it says."""
    rng = np.random.default_rng(seed)
    sure, label = rng.beta(2.5, 0.4, n), rng.choice(["bug", "billing"], n)
    text = [" ".join(f"w{i}" for i in row) for row in rng.integers(200, size=(n, 8))]
    answer = np.where(rng.random(n) < sure, label, "other")
    channel = rng.choice(["chat", "mail", "web"], n)
    return pd.DataFrame({"text": text, "label": label, "answer": answer, "sure": sure, "channel": channel})


LOG = make_log(5000)
DRAWN = sample(LOG, 300, confidence="sure")


def accuracy(labelled):
    return estimate(labelled, **COLUMNS).iloc[0]


def strata(*parts):
    """Each part is a stratum's size, then its right and its wrong labels."""
    rows = [(h, size, "a", x) for h, (size, right, wrong) in enumerate(parts) for x in "a" * right + "b" * wrong]
    return pd.DataFrame(rows, columns=["stratum", "stratum_size", "answer", "label"])


@pytest.mark.parametrize(("rows", "n"), [(1, 1), (25, 19), (25, 25), (130, 129), (5000, 45), (5000, 300), (5000, 4500)])
def test_a_sample_is_exactly_n_rows_that_stand_for_the_whole_log(rows, n):
    log = LOG[:rows].set_axis(["same"] * rows)
    drawn = sample(log, n, confidence="sure")
    found = drawn.groupby("stratum")["stratum_size"].agg(["size", "first"])
    assert len(drawn) == drawn["text"].nunique() == n and set(drawn["text"]) <= set(log["text"])
    assert list(drawn) == [*LOG, "stratum", "stratum_size"] and "stratum" not in log
    assert found["first"].sum() == rows and len(found) == min(max(n // 10, 1), 10)
    assert found["size"].min() >= min(n, 2)


def test_labels_go_where_neyman_sends_them():
    log = pd.DataFrame({"sure": [0.5] * 100 + [0.9] * 100})
    # The spreads are 0.5 and 0.3, so the unsure half gets 0.7 × 5/8 + 0.3 × 1/2 of 29 labels.
    assert sample(log, 29, confidence="sure")["sure"].value_counts().to_dict() == {0.5: 17, 0.9: 12}


def test_the_seed_decides_the_sample_and_its_order_says_nothing():
    assert sample(LOG, 300, confidence="sure").equals(DRAWN)
    assert len(sample(LOG, 300, confidence="sure", seed=1).index.intersection(DRAWN.index)) < 60
    assert abs(np.corrcoef(DRAWN["sure"], np.arange(300))[0, 1]) < 0.15


def test_ties_are_broken_at_random():
    drawn = sample(LOG.assign(sure=1), 300, confidence="sure")
    assert drawn.reset_index().groupby("stratum")["index"].mean().between(1500, 3500).all()


@pytest.mark.parametrize("written", [str, lambda x: f"{x * 100:.0f} %", lambda x: str(x).replace(".", ",")])
def test_a_confidence_may_be_text(written):
    log = LOG.assign(sure=LOG["sure"].round(2))
    drawn = sample(log.assign(sure=log["sure"].map(written)), 100, confidence="sure")
    assert drawn.index.equals(sample(log, 100, confidence="sure").index)


def test_a_row_without_a_valid_confidence_is_among_the_least_sure():
    log = pd.DataFrame({"sure": [None, "", "error", 7, *np.linspace(0.1, 1, 96)]})
    assert set(sample(log, 100, confidence="sure").loc[[0, 1, 2, 3], "stratum"]) == {"01 of 10"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sample(LOG, 5001), "n is 5001, and the log has 5,000 rows"),
        (lambda: sample(LOG, 0), "n is 0"),
        (lambda: sample(LOG, 0.1), "whole number"),
        (lambda: sample("log.csv", 5), "`log` is a str"),
        (lambda: sample(DRAWN, 5), "has a column .stratum"),
        (lambda: sample(LOG, 5, confidence="Sur"), 'Did you mean "sure"'),
        (lambda: sample(LOG.assign(sure=LOG["sure"] * 100), 5, confidence="sure"), "not confidences from 0 to 1"),
        (lambda: sample(LOG.assign(sure=np.log(LOG["sure"])), 5, confidence="sure"), "not confidences from 0 to 1"),
        (lambda: sample(LOG, 5, confidence="channel"), "not confidences"),
        (lambda: sample(LOG.assign(sure=None), 5, confidence="sure"), "there is no confidence"),
        (lambda: accuracy(LOG), 'no column "stratum"'),
        (lambda: accuracy(DRAWN.drop(columns="label")), '`expected`: the column "label"'),
        (lambda: accuracy(pd.concat([DRAWN, DRAWN["label"]], axis=1)), '2 columns named "label"'),
        (lambda: accuracy(pd.concat([DRAWN, LOG[:1]])), "Row 0 has stratum null"),
        (lambda: accuracy(pd.concat([DRAWN, sample(LOG[:900], 300, confidence="sure")])), "several samples"),
        (lambda: accuracy(pd.concat([DRAWN, DRAWN[:1].assign(stratum="Total")])), 'has stratum "Total"'),
        (lambda: estimate(DRAWN, predicted="label", expected="label"), "is both"),
        (lambda: estimate(DRAWN, **COLUMNS, by="chanel"), '`by`.*Did you mean "channel"'),
        (lambda: drift(LOG, LOG.drop(columns="sure"), input="text", columns=["sure"]), '`after`: the column "sure"'),
        (lambda: drift(LOG, LOG, input="body"), '`before`: the column "body"'),
        (lambda: drift(LOG[:0], LOG, input="text"), "`before` has no tickets"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(EvalkitError, match=message):
        call()


def test_an_estimate_worked_by_hand():
    found = accuracy(strata((100, 5, 5), (300, 9, 1)))
    low, high = 5.5 / 11, 9.5 / 11
    centre, variance = low / 4 + high * 3 / 4, (low * (1 - low) / 16 + high * (1 - high) * 9 / 16) / 10
    assert (found["count"], found["of"], found["value"]) == pytest.approx((16, 20, 0.8))
    assert found["worth"] == pytest.approx(centre * (1 - centre) / variance)


@pytest.mark.parametrize("right", [0, 8, 10])
def test_one_stratum_gives_wilsons_interval_in_a_subset_too(right):
    labelled = strata((1000, right, 10 - right))
    labelled = pd.concat([labelled, labelled[:5].assign(answer="unsure")])
    found = estimate(labelled, **COLUMNS, abstain="Unsure").set_index("metric")
    for metric, count, of in (("accuracy", right, 15), ("precision", right, 10), ("coverage", 10, 15)):
        wilson = binomtest(count, of).proportion_ci(method="wilson")
        assert found.loc[metric].tolist() == pytest.approx([count, of, count / of, *wilson, of])


def test_a_rate_in_a_subset_is_a_ratio_of_weighted_sums():
    labelled = strata((100, 2, 2), (300, 2, 0)).assign(channel=["chat", "mail", "Chat ", "mail", "chat", None])
    found = estimate(labelled, **COLUMNS, by="channel")
    assert found["value"].tolist() == pytest.approx([(25 + 150) / (50 + 150), 0.5, 1])
    assert found["channel"].fillna("blank").tolist() == ["chat", "mail", "blank"]


def test_by_takes_several_columns_and_keeps_their_types():
    labelled = DRAWN.assign(short=DRAWN["sure"] > 0.5, label=DRAWN["label"].where(np.arange(300) < 200))
    found = estimate(labelled, **COLUMNS, by=["label", "short"])
    assert set(zip(found["label"], found["short"], strict=True)) == {
        (x, y) for x in LOG["label"] for y in (True, False)
    }
    assert found["of"].sum() == 200


@pytest.mark.thorough
def test_intervals_cover_the_logs_rates_and_the_plain_accuracy_does_not():
    log = LOG.assign(answer=LOG["answer"].where(LOG["sure"] > 0.6, "unsure"))
    right, answered = log["answer"] == log["label"], log["answer"] != "unsure"
    truth, covered, plain = np.array([right.mean(), right[answered].mean(), answered.mean()]), [], []
    for seed in range(200):
        drawn = sample(log, 300, confidence="sure", seed=seed)
        found = estimate(drawn, **COLUMNS, abstain="unsure")
        covered.append((found["low"] <= truth) & (truth <= found["high"]))
        plain.append((drawn["answer"] == drawn["label"]).mean())
    assert np.mean(covered, axis=0).min() >= 0.92
    assert np.mean(plain) < truth[0] - 0.05 and found["worth"][0] > 1.3 * 300


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, "", "  "])
def test_a_blank_label_is_left_out_and_a_blank_answer_is_wrong(blank):
    first, drawn = np.arange(300) < 150, DRAWN.astype({"label": object, "answer": object})
    drawn.loc[~first, "label"] = blank
    assert accuracy(drawn).equals(accuracy(DRAWN[:150]))
    drawn["answer"] = blank
    assert estimate(drawn, **COLUMNS, abstain="unsure")["value"].tolist() == [0, 0, 1]


def test_a_stratum_without_labels_leaves_the_estimate_unknown_even_if_its_rows_are_dropped():
    labelled = DRAWN.assign(label=DRAWN["label"].where(DRAWN["stratum"] != "10 of 10"))
    for frame in (labelled, labelled.dropna(), labelled.assign(label=None), labelled[:0]):
        assert accuracy(frame)[FIGURES].isna().all()


def test_a_sample_survives_a_spreadsheet():
    typed = DRAWN.assign(label=" " + DRAWN["label"].str.upper() + "\xa0").sort_values("text")
    saved = typed.to_csv(sep=";", decimal=",", index=False)
    for dtype in (None, str, "category"):
        back = pd.read_csv(io.StringIO(saved), sep=";", dtype=dtype)
        assert accuracy(back)[FIGURES].tolist() == pytest.approx(accuracy(DRAWN)[FIGURES].tolist())


@pytest.mark.parametrize(
    ("answer", "label", "right"),
    [
        (0, 0.0, True),
        (np.int64(3), "3", True),
        (False, "FALSE", True),
        ("a", ["A", "b"], True),
        (["b", "a"], '["a", "b"]', True),
        (["a"], ["a", "b"], False),
        (["a"], "a", True),
        ("made up", "a", False),
    ],
)
def test_labels_match_whatever_their_type(answer, label, right):
    labelled = pd.DataFrame([{"answer": answer, "label": label, "stratum": 1, "stratum_size": 9}])
    assert accuracy(labelled)[["of", "value"]].tolist() == [1, right]


def test_a_new_topic_is_one_row_with_its_shares_and_examples():
    after = make_log(2000, seed=1)
    after.loc[:39, "text"] = "passkey refused " + after["text"].str.split(n=4).str[-1]
    (found,) = drift(LOG, after, input="text", columns=["answer", "sure", "channel"]).itertuples()
    assert (found.slice, found.same_cases) == ('word "passkey"', ['word "refused"'])
    assert (found.before, found.after, found.before_count, found.after_count) == (0, 0.02, 0, 40)
    assert len(set(found.examples)) == 5 and all("passkey" in text for text in found.examples)
    (back,) = drift(after, LOG, input="text").itertuples()
    assert (back.slice, back.before, back.after) == (found.slice, 0.02, 0) and "passkey" in back.examples[0]


def test_a_large_new_topic_does_not_make_every_old_one_drift():
    after = pd.concat([make_log(1000, seed=1), make_log(1000, seed=2).assign(answer="outage")])
    assert drift(LOG, after, input="text", columns="answer")["slice"].tolist() == ["answer=outage"]


@pytest.mark.parametrize(
    ("changed", "name"),
    [
        (lambda log: log.assign(sure=log["sure"] ** 3), "sure "),
        (lambda log: log.assign(answer=log["answer"].mask(log.index < 50)), "answer is blank"),
        (lambda log: log.assign(channel=log["channel"].mask(log.index < 50, "phone")), "channel=phone"),
        (lambda log: log.assign(text=log["text"].mask(log.index < 500, log["text"] + "!" * 9)), "length >"),
    ],
)
def test_drift_in_a_column_or_in_length(changed, name):
    found = drift(LOG, changed(make_log(2000, seed=1)), input="text", columns=["answer", "sure", "channel"])
    assert found["slice"][0].startswith(name) and len(found["slice"][0]) < 25


def channels(chat, mail):
    return pd.DataFrame({"text": "same", "channel": ["chat"] * chat + ["mail"] * mail})


def test_drift_has_fishers_two_sided_p_and_ignores_a_small_change():
    found = drift(channels(10, 90), channels(30, 70), input="text", columns=["channel"])
    assert found["q_value"].tolist() == pytest.approx([fisher_exact([[10, 90], [30, 70]]).pvalue])
    assert drift(channels(5000, 5000), channels(5900, 4100), input="text", columns=["channel"]).empty
    assert len(drift(channels(5000, 5000), channels(6100, 3900), input="text", columns=["channel"])) == 1


@pytest.mark.thorough
def test_two_draws_of_one_log_show_no_drift():
    halves = (LOG.sample(1000, random_state=seed) for seed in range(20))
    found = [drift(log[::2], log[1::2], input=["text"], columns=["answer", "sure"]) for log in halves]
    assert sum(frame.empty for frame in found) >= 18
    assert list(found[0])[:5] == ["kind", "slice", "before", "after", "q_value"]


def test_any_type_of_column_can_be_searched():
    odd = {
        "day": pd.date_range("2026-01-01", periods=60),
        "tags": [["a", "b"], [], None] * 20,
        "seats": pd.array([*range(59), None], "Int64"),
        "vip": pd.array([True, False, None] * 20),
        "raw": [{"a": 1}, np.inf, "x"] * 20,
    }
    log = pd.DataFrame({"subject": [None, "?", 7] * 20, "body": np.nan, **odd})
    assert drift(log, log, input=["subject", "body"], columns=list(odd)).empty


def test_a_suite_is_compared_without_its_held_out_cases(tmp_path):
    cases = [{"id": i, "input": "hello", "expected": "a", "channel": "mail"} for i in range(40)]
    cases += [{"id": f"h{i}", "input": "secret", "expected": "a", "held_out": True} for i in range(40)]
    suite = evalkit.load_suite(small_suites.write(tmp_path, cases))
    log = pd.DataFrame({"subject": "hello", "body": None, "Channel": ["mail", "chat"] * 20, "label": "a"})
    for before in (suite, tmp_path):
        found = drift(before, log, input=["subject", "body"], columns=["Channel", "label"])
        assert found["slice"].str.startswith("Channel=").tolist() == [True] and "secret" not in found.to_csv()
    with pytest.raises(EvalkitError, match='have no "sure"'):
        drift(suite, LOG, input="text", columns=["sure"])


def test_examples_are_not_one_ticket_over_and_over():
    new = [f"Alert {i}: the sync job has stopped" for i in range(30)] + ["my phone will not sync"]
    found = drift(LOG[:300], pd.concat([LOG[300:600], pd.DataFrame({"text": new})]), input="text")
    assert [text[:5] for text in found["examples"][0]] == ["Alert", "my ph"]


def test_a_number_that_pandas_wrote_as_a_float_is_the_label_that_was_typed():
    labelled = strata((100, 4, 0)).assign(answer=["1.0", "2.0", "TRUE", "1.5"], label=["1", " 2", "true", "1"])
    assert accuracy(labelled)["value"] == 0.75


def test_an_abstain_label_that_nothing_has_is_pointed_out(capsys):
    estimate(DRAWN, **COLUMNS, abstain="other")
    assert capsys.readouterr().err == ""
    estimate(DRAWN, **COLUMNS, abstain="othr")
    assert 'Did you mean "other"?' in capsys.readouterr().err


def test_a_scale_that_only_partly_exceeds_one_is_refused_and_so_is_a_negative_seed():
    with pytest.raises(EvalkitError, match="not confidences from 0 to 1"):
        sample(LOG.assign(sure=np.linspace(0, 1.4, len(LOG))), 100, confidence="sure")
    with pytest.raises(EvalkitError, match="seed is -1"):
        sample(LOG, 100, seed=-1)


def test_names_replaced_on_one_side_only_are_no_drift():
    names = [f"Zq{i:04}" for i in range(600)]
    before = LOG[:600].assign(text=LOG["text"][:600] + " " + names)
    assert drift(before, LOG[:600].assign(text=LOG["text"][:600] + " [NAME]"), input="text").empty


def test_any_first_rows_are_a_sample_and_ten_give_an_estimate():
    mix = DRAWN["stratum"].value_counts()
    assert DRAWN["stratum"][:10].nunique() == 10 and not DRAWN["stratum"][:10].is_monotonic_increasing
    for rows in (30, 100, 200):
        assert (DRAWN["stratum"][:rows].value_counts() - mix * rows / len(DRAWN)).abs().max() < 2
    first = accuracy(DRAWN[:10])
    assert first["of"] == 10 and first["high"] - first["low"] > 0.25


@pytest.mark.parametrize("right", range(11))
def test_one_label_in_each_stratum_is_worth_no_more_than_a_random_one(right):
    found = accuracy(strata(*[(100, 1, 0)] * right, *[(100, 0, 1)] * (10 - right)))
    assert (found["value"], found["worth"]) == pytest.approx((right / 10, 10))


def test_answers_and_labels_that_share_nothing_are_pointed_out(capsys):
    drawn = sample(pd.DataFrame({"answer": [True, False], "label": [1, 0]}), 2).sort_index()
    assert accuracy(drawn)["value"] == 0
    assert 'such as true, and the labels in "label", such as 1, share no label' in capsys.readouterr().err
    assert accuracy(drawn.assign(answer=[0, 1]))["value"] == 0
    assert not capsys.readouterr().err


def test_spaces_and_lists_count_as_they_do_in_evaluate(tmp_path):
    frame = pd.DataFrame({"text": list("wxyz"), "answer": ["a ", "b", "a", "b"], "label": ["a ", "b", "a", "a"]})
    for labels in (frame["label"], ["a", " b", "['a', 'b']", "a "]):
        labelled = frame.assign(label=labels)
        run = evalkit.evaluate(labelled, input="text", expected="label", predicted="answer", out=tmp_path / labels[1])
        assert accuracy(sample(labelled, 4))["value"] == run.trials["passed"].mean() == 0.75


def test_a_confidence_within_rounding_error_of_one_is_one():
    log = LOG[:40].assign(sure=[1.00001, 0.5] * 20)
    assert sample(log, 20, confidence="sure").index.equals(sample(log.round(3), 20, confidence="sure").index)


def test_numpys_values_are_taken_and_a_column_in_place_of_its_name_is_refused():
    coded = DRAWN.assign(answer=DRAWN["answer"].map(len), label=DRAWN["label"].map(len))
    found = estimate(coded, **COLUMNS, abstain=np.int64(5), by=np.array(["channel"]))
    pd.testing.assert_frame_equal(found, estimate(DRAWN, **COLUMNS, abstain="other", by="channel"))
    with pytest.raises(EvalkitError, match="`confidence` is a Series"):
        sample(LOG, 10, confidence=LOG["sure"])
    with pytest.raises(EvalkitError, match="`abstain` is a ndarray"):
        estimate(DRAWN, **COLUMNS, abstain=np.array(["other", "bug"]))


@pytest.mark.filterwarnings("error")
def test_a_header_of_two_levels_gives_the_same_estimate():
    log = pd.concat({"week": LOG}, axis="columns")
    drawn = sample(log, 300, confidence=("week", "sure"))
    found = estimate(drawn, predicted=("week", "answer"), expected=("week", "label"))
    pd.testing.assert_frame_equal(found, estimate(DRAWN, **COLUMNS))
