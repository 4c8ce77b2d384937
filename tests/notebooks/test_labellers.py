"""labellers.ipynb, on small tables whose figures are published or can be worked out by hand."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from notebook_cells import methods, page_under_papermill, run_cells, words
from scipy import stats

import evalkit

pytestmark = pytest.mark.thorough

METHOD = methods("labellers")
# Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability": four observers, twelve units, nominal alpha 0.743.
PUBLISHED = {"A": "123321412...", "B": "1233224125.3", "C": ".3332342251.", "D": "12332441251."}
SMALL = {"p": "aaaab.", "q": "aabb..", "r": "ab.c.."}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def votes_of(columns):
    """A letter is a label, and a dot a gap."""
    return pd.DataFrame({name: [None if vote == "." else vote for vote in own] for name, own in columns.items()})


def table_of(columns):
    votes = votes_of(columns)
    return votes.assign(id=[f"{n:03}" for n in votes.index], text=[f"ticket {n}" for n in votes.index])


def in_rows(table):
    return table.melt(["id", "text"], var_name="who", value_name="queue")


def studied(table, file="labels.csv", **parameters):
    if table is not None:
        table.to_csv(file, index=False)
    return run_cells("labellers", file=file, **parameters)


def written(file="labels-cases.csv"):
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def test_krippendorffs_worked_example():
    found = studied(table_of(PUBLISHED), labels=list(PUBLISHED))
    assert round(found.alpha, 3) == 0.743 and found.shared.to_numpy().sum() == 40
    assert found.said.startswith("Not yet sure") and "the same on 8 of the 11 tickets" in found.said
    assert (
        found.alpha_low < 0.5 and "Labelled only once, so unchecked and with a blank agreement: 1 ticket" in found.said
    )


def test_rows_in_any_order_give_what_columns_give():
    columns = studied(table_of(PUBLISHED), labels="A,B,C,D")
    before = written()
    rows = studied(in_rows(table_of(PUBLISHED)).dropna().sample(frac=1, random_state=0), label="queue", labeller="who")
    assert (rows.alpha, rows.alpha_low, rows.alpha_high) == (columns.alpha, columns.alpha_low, columns.alpha_high)
    assert written().sort_values("id").to_numpy().tolist() == before.to_numpy().tolist()


def test_without_ids_rows_are_matched_by_their_text_and_columns_are_not():
    table = table_of(PUBLISHED)
    assert round(studied(in_rows(table).drop(columns="id"), label="queue", labeller="who").alpha, 3) == 0.743
    assert round(studied(table.drop(columns="id").assign(text="hello"), labels=list(PUBLISHED)).alpha, 3) == 0.743
    assert written()["id"].nunique() == 12


def test_the_cases_have_the_majority_and_a_tie_is_blank():
    found = studied(table_of(SMALL), labels=list(SMALL))
    assert list(written()) == ["id", "input", "label", "agreement"]
    assert written().drop(columns="input").to_numpy().tolist() == [
        ["000", "a", "1.0"],
        ["001", "a", "0.667"],
        ["002", "", "0.5"],
        ["003", "", "0.333"],
        ["004", "b", ""],
        ["005", "", ""],
    ]
    assert written("labels-cases-disputed.csv")["id"].tolist() == ["003", "002", "001"]
    assert "tells “a” from “b”. Labellers split between them on 3 of the 3" in found.said
    assert "blank in 2, until you settle the tie" in found.said and "Labelled by nobody" in found.said
    # The seven votes for "a" have these shares of their colleagues behind them.
    assert found.by_label.loc["a", "share"] == pytest.approx((1 + 1 + 1 + 0.5 + 0.5 + 0 + 0) / 7)


def test_the_cases_are_a_suites_file():
    studied(table_of({"p": "aab", "q": "aab"}), labels=["p", "q"], out="suite/cases.csv")
    Path("suite/suite.toml").write_text('cases = "cases.csv"\n[output.label]\n', encoding="utf-8")
    assert [case.expected["label"] for case in evalkit.load_suite("suite").cases] == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("agreed", "disputed", "verdict"),
    [
        (100, 0, "Yes"),
        (3, 0, "Not yet sure: agreement looks good"),
        (20, 20, "No: "),
        (430, 70, "Only for rough conclusions"),
    ],
)
def test_the_verdict_goes_by_the_interval(agreed, disputed, verdict):
    columns = {"p": "ab" * (agreed + disputed), "q": "ab" * agreed + "ba" * disputed}
    assert studied(table_of(columns), labels=["p", "q"]).said.startswith(verdict)


def test_one_label_alone_shows_no_agreement():
    assert studied(table_of({"p": "aaa", "q": "aaa"}), labels=["p", "q"]).said.startswith(
        "Agreement cannot be measured"
    )


def test_each_labeller_is_left_out_in_turn_and_ties_stay_in():
    scores = METHOD.left_out_scores(votes_of(SMALL), pd.Series(["a", "b", "a", None, "a", "a"]))
    by_ticket = scores.groupby("id")[["colleague", "model"]].mean()
    assert by_ticket["colleague"].tolist() == pytest.approx([1, 1 / 3, 0, 0])
    assert by_ticket["model"].tolist() == pytest.approx([1, 1 / 3, 1 / 2, 0])
    assert METHOD.model_minus_colleague(scores)[0] == pytest.approx(1 / 8)


@pytest.mark.parametrize(
    ("size", "strays", "standing"),
    [
        (600, 0.15, "is as good as a colleague"),
        (600, 0, "is better than a colleague"),
        (600, 0.4, "is worse than a colleague"),
        (20, 0.15, "may or may not be"),
    ],
)
def test_a_model_is_as_good_as_a_colleague_if_it_strays_as_often(size, strays, standing):
    random = np.random.default_rng(0)
    truth = random.choice(list("abcd"), size)
    chances = {"p": 0.15, "q": 0.15, "r": 0.15, "model": strays}
    guesses = {name: random.choice(list("abcd"), size) for name in chances}
    columns = {name: np.where(random.random(size) < chance, guesses[name], truth) for name, chance in chances.items()}
    assert f"“model” {standing}" in studied(table_of(columns), labels=["p", "q", "r"], predicted="model").said


def test_a_model_without_answers_is_wrong():
    found = studied(table_of({"p": "abab", "q": "abab", "m": "...."}), labels=["p", "q"], predicted="m")
    assert found.gap == -1 and "no answer for 4 shared tickets" in found.said


def test_the_tickets_for_an_interval_are_the_fewest_that_give_it():
    for accuracy, points in [(0.5, 5), (0.9, 3), (0.99, 1)]:
        size = METHOD.for_interval(accuracy, points)
        halves = [1.96 * np.sqrt(accuracy * (1 - accuracy) * n + 0.9604) / (n + 3.8416) for n in (size, size - 1)]
        assert halves[0] <= points / 100 < halves[1]
    assert METHOD.for_interval(0.5, 5) == 381


@pytest.mark.parametrize("points", [10, 3])
def test_the_tickets_for_a_fall_show_it_four_times_in_five(points):
    random, fall = np.random.default_rng(0), points / 100
    size = METHOD.for_paired_fall(points)
    broken, fixed, _ = random.multinomial(size, [fall + 0.025, 0.025, 0.95 - fall], 20_000).T
    assert np.mean(broken - fixed > 1.96 * np.sqrt(broken + fixed)) == pytest.approx(0.8, abs=0.04)
    size = METHOD.for_unpaired_fall(0.9, points)
    before, after = (random.binomial(size, rate, 20_000) / size for rate in (0.9, 0.9 - fall))
    error = np.sqrt((before * (1 - before) + after * (1 - after)) / size)
    assert np.mean(before - after > 1.96 * error) == pytest.approx(0.8, abs=0.02)


def test_the_answers_for_a_precision_prove_it():
    assert [METHOD.for_precision(target, 0) for target in (0.9, 0.95, 0.99)] == [29, 59, 299]
    size = METHOD.for_precision(0.95, 0.025)
    wrong = np.random.default_rng(0).binomial(size, 0.025, 20_000)
    assert 0.8 < np.mean(stats.binom.cdf(wrong, size, 0.05) <= 0.05) < 0.9


def settle(found, label):
    """As a spreadsheet would save it."""
    queue = written(found.disputed_file)
    queue.loc[queue["id"] == "002", "label"] = label
    queue.to_csv(found.disputed_file, index=False, sep=";")


def test_a_settled_label_reaches_the_cases_and_outlives_every_rerun():
    found = studied(table_of(SMALL), labels=list(SMALL))
    assert found.shown[[hasattr(item, "rows") for item in found.shown].index(True)].rows["votes"][2] == "a: p, q; b: r"
    settle(found, "B")
    for parameters in ({"times": 2}, {"after": found, "labels": ["p", "q"]}):
        again = studied(None, **{"labels": list(SMALL)} | parameters)
        assert written()["label"][2] == "b" and "you settled stands in 1." in again.said
    gone = studied(table_of(SMALL).assign(text="another ticket"), labels=list(SMALL))
    assert written()["label"][2] == "" and "settled for “002” is kept but not used" in gone.said
    studied(table_of(SMALL), labels=list(SMALL))
    assert written()["label"][2] == "b"


def test_a_mistyped_decision_is_not_used():
    settle(studied(table_of(SMALL), labels=list(SMALL)), "bb")
    assert "kept but not used" in studied(None, labels=list(SMALL)).said and written()["label"][2] == ""


def test_no_file_but_its_own_is_overwritten():
    studied(table_of(SMALL), labels=list(SMALL))
    Path("labels-cases.csv").write_text("my corrections", encoding="utf-8")
    for out in ("labels-cases.csv", "labels.csv"):
        before = Path(out).read_bytes()
        with pytest.raises(evalkit.EvalkitError, match="is left as it is"):
            studied(None, labels=list(SMALL), out=out)
        assert Path(out).read_bytes() == before


def test_cells_can_run_twice_and_all_again_with_another_parameter():
    given = {"labels": ["A", "B", "C"], "predicted": "D", "input": "text", "id": "id"}
    twice = studied(table_of(PUBLISHED), times=2, **given)
    assert twice.alpha == studied(None, **given).alpha and all(vars(twice)[name] == given[name] for name in given)
    again, fresh = studied(None, after=twice, labels=["A", "D"]), studied(None, labels=["A", "D"])
    assert (again.said, again.printed) == (fresh.said, fresh.printed) and again.alpha != twice.alpha


SAVED = {
    "excel.csv": lambda table, file: table.to_csv(file, index=False, sep=";", encoding="utf-8-sig"),
    "tabs.tsv": lambda table, file: table.to_csv(file, index=False, sep="\t"),
    "book.xlsx": lambda table, file: table.to_excel(file, index=False),
    "lines.jsonl": lambda table, file: table.to_json(file, orient="records", lines=True),
    "floats.csv": lambda table, file: table.astype({"A": float}).to_csv(file),
    "dashes.csv": lambda table, file: table.fillna(" - ").rename(columns=str.swapcase).to_csv(file, index=False),
}


@pytest.mark.parametrize("file", SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(file):
    SAVED[file](table_of(PUBLISHED), file)
    found = studied(None, file, labels=list(PUBLISHED), out="cases.csv")
    assert round(found.alpha, 3) == 0.743 and written("cases.csv").iloc[0].tolist() == ["000", "ticket 0", "1", "1.0"]


def test_letter_case_is_no_disagreement_and_doubtful_labels_are_named():
    table = table_of({"p": ["None", "bug", "bug", "N/A"], "q": ["None", " BUG", "bgu", "bug"]})
    found = studied(table, labels=["p", "q"])
    assert written()["label"].tolist() == ["None", "bug", "", ""]
    assert "“N/A” counts as a label" in found.said and "Only one labeller uses “N/A”, “bgu”" in found.said


def test_a_labeller_has_one_vote_on_a_ticket():
    rows = in_rows(table_of({"p": "ab", "q": "bb"}))
    found = studied(pd.concat([rows, rows.head(1).assign(who="P", queue="b")]), label="queue", labeller="who")
    assert written()["label"].tolist() == ["b", "b"] and "different labels 1 time" in found.said


@pytest.mark.parametrize(
    ("change", "parameters", "message"),
    [
        (None, {"labels": ["p", "z"]}, "`labels` has 'z', which is no column of labels.csv. Give one of 'p', 'q',"),
        (None, {"labels": "p"}, "Name two or more in `labels`"),
        (None, {"labels": ["p", "P"]}, "The column 'p' is named twice"),
        (None, {"predicted": "q"}, "The column 'q' is named twice"),
        (None, {"predicted": "model"}, "`predicted` has 'model'"),
        (None, {"input": "body"}, "`input` has 'body'"),
        (None, {"labels": None, "label": "p"}, "give both `label` and `labeller`"),
        (None, {"out": "cases.xlsx"}, "ends in .csv"),
        (lambda table: table.rename(columns={"text": "body"}), {}, "Name the ticket's text with `input`"),
        (lambda table: table.rename(columns={"r": "q"}), {}, "has the column 'q' twice"),
        (lambda table: table.assign(id="7"), {}, "labels.csv, row 3: an earlier row has its id"),
        (lambda table: table.assign(text=""), {}, "labels.csv, row 2: the ticket has no text"),
        (lambda table: table.assign(q=None), {}, "no ticket has labels from two labellers"),
        (lambda table: table.assign(p=None, q=None), {}, "no ticket has labels from two labellers"),
        (lambda table: table.head(0), {}, "a header and no rows"),
        (
            lambda table: in_rows(table).assign(id="7"),
            {"labels": None, "label": "queue", "labeller": "who"},
            "row 3: its `input` differs from an earlier row",
        ),
    ],
)
def test_a_wrong_column_is_named(change, parameters, message):
    with pytest.raises(evalkit.EvalkitError, match=re.escape(message)):
        studied((change or pd.DataFrame)(table_of(SMALL)), **{"labels": ["p", "q"]} | parameters)
    assert [path.name for path in Path().iterdir()] == ["labels.csv"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"", "is empty"),
        (b"text,p,q\ncaf\xe9,a,a\n", "Save it as CSV UTF-8"),
        (b'text,p,q\n"open,a,a\nnext,b,b\n', "cannot be read as a table"),
        (b"text,p,q\nHello, world,a,a\n", "row 2 has more cells than the header"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, message):
    if content is not None:
        Path("labels.csv").write_bytes(content)
    with pytest.raises(evalkit.EvalkitError, match=message):
        studied(None, labels=["p", "q"])


HOSTILE = "<img src=x onerror=alert(1)> $5 # $10"


def hostile_table():
    table = table_of({HOSTILE: [HOSTILE, "=b", "=b"], "q": ["=b", "=b", HOSTILE], "r": ["=b"] * 3})
    return table.assign(text=[f"=zebra {HOSTILE}\nsecond line", "@zebra", "-zebra"])


def test_text_stays_text_on_the_page_and_in_a_spreadsheet():
    found = studied(hostile_table(), labels=[HOSTILE, "q", "r"])
    assert "<img" not in found.markup and f"zebra {HOSTILE}" in found.said
    assert written().loc[0, ["input", "label"]].tolist() == [f" =zebra {HOSTILE}\nsecond line", " =b"]
    assert not written(found.disputed_file).stack().str.match("[=@+-]").any()


def test_the_page_can_leave_the_tickets_out():
    found = studied(hostile_table(), labels=[HOSTILE, "q", "r"], tickets="false")
    assert "zebra" not in found.markup + found.printed and not any(hasattr(item, "rows") for item in found.shown)


@pytest.mark.slow
def test_under_papermill_it_writes_an_offline_page_that_answers_first(tmp_path):
    hostile_table().to_csv("labels.csv", index=False)
    page = page_under_papermill("labellers", tmp_path, file="labels.csv", labels=f"{HOSTILE},q", predicted="r")
    assert re.search(r"Can the labels be trusted\? (No|Not yet sure):", words(page)[:100])
    assert "<svg" in page and "<img src=x" not in page and "def tally" not in page and len(written()) == 3
    assert not re.search(r"""(src|href)=["']?(https?:)?//""", page)
