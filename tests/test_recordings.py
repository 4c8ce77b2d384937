import math

import pytest

import evalkit
from evalkit.errors import EvalkitError
from evalkit.suite import limits
from evalkit.suite.folder import load_suite
from evalkit.suite.recordings import read_recording

OUTPUT = """
output.category = { labels = ["bug", "1"] }
output.tags = { multiple = true, labels = ["a", "b"], required = false }
output.quote = { type = "quote" }
output.confidence = { type = "confidence", required = false }
"""


@pytest.fixture
def read(tmp_path):
    def read(suffix, content, cases='{"id": "007", "text": "a", "expected": "bug"}'):
        (tmp_path / "suite.toml").write_text(OUTPUT)
        (tmp_path / "cases.jsonl").write_text(cases)
        (tmp_path / f"r.{suffix}").write_bytes(content.encode())
        return read_recording(load_suite(tmp_path), f"r.{suffix}")

    return read


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("csv", 'id,category,tags,quote,confidence\n007,1,"[""a""]",,0.85'),
        (
            "csv",
            "\ufeffAnswers\r\n\r\nID;Category;Tags;Quote;Confidence;Error;Note\r\n 007;1;a;;0,85;FALSE;x\r\n",
        ),
        ("tsv", "id\tcategory\ttags\tquote\tconfidence\toutput\n007\t1\ta\t\t85%\t"),
        (
            "jsonl",
            '{"id": "007", "category": 1, "tags": ["a"], "quote": null, "confidence": 0.85, "error": null}',
        ),
        (
            "json",
            '[{"id": "007", "output": {"category": "1", "tags": ["a"], "quote": null, "confidence": 0.85}}]',
        ),
    ],
)
def test_every_format_gives_the_same_output(read, suffix, content):
    output = {"category": "1", "tags": ["a"], "quote": None, "confidence": 0.85}
    assert read(suffix, content) == {"007": [(output, None)]}


def test_trial_only_orders_the_rows(read):
    rows = read("csv", "id,trial,output,error\n007,10,last,\n007,0,,timed out\n007,9,{broken,")
    assert rows["007"] == [(None, "timed out"), ("{broken", None), ("last", None)]


def test_bad_answers_are_kept_as_they_were_given(read):
    rows = read("csv", "id,category,confidence\n1,,\n2,BUG ,high")
    assert [found[0].output for found in rows.values()] == [
        {"category": ""},
        {"category": "BUG ", "confidence": "high"},
    ]
    rows = read("jsonl", '{"id": 1, "output": NaN}\n{"id": 2, "output": null}\n{"id": 3, "error": "down"}')
    assert math.isnan(rows["1"][0].output)
    assert (rows["2"], rows["3"]) == ([(None, None)], [(None, "down")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ticket,category\n1,bug", "needs id"),
        ("id,predicted,confidence,error\n1,bug,1,", '"predicted".*output fields'),
        ("id,category\n1,bug\n,bug", "row 3: the id is blank"),
        ("id,trial,category\n1,first,bug", "not a number"),
        ("id,trial,category\n1,nan,bug", "not a number"),
        ("id,category,Category\n1,bug,1", "could each be meant"),
        ("id,category\n", "no rows"),
    ],
)
def test_a_refusal_names_its_cause(read, content, message):
    with pytest.raises(EvalkitError, match=message):
        read("csv", content)


def test_cases_without_ids_cannot_have_a_recording(read):
    with pytest.raises(EvalkitError, match="misalign"):
        read("csv", "id,category\n1,bug", cases='{"text": "a", "expected": "bug"}')


def test_a_recording_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "TRIALS_PER_RUN", 100)
    with pytest.raises(EvalkitError, match="limit of 100 trials"):
        read("csv", "id,category\n" + "1,bug\n" * 200)


def test_answers_to_rows_that_wait_for_a_label_are_not_surplus(tmp_path):
    (tmp_path / "suite.toml").write_text('[output.label]\n[candidates.production]\nrecorded = "production.csv"\n')
    (tmp_path / "cases.jsonl").write_text('{"id": "a", "ticket": "Hello", "label": "x"}\n')
    (tmp_path / "unlabelled.jsonl").write_text('{"id": "b", "input": "Hi"}\n')
    (tmp_path / "production.csv").write_text("id,label\na,x\nb,x\nc,x\n")
    (warning,) = evalkit.run(tmp_path, out=tmp_path / "run", quiet=True).summary()["warnings"]
    assert "1 surplus row" in warning and "(ids c)" in warning


def test_a_recording_with_fewer_rows_than_k_says_which_k_fits(tmp_path):
    (tmp_path / "suite.toml").write_text('[output.label]\n[candidates.production]\nrecorded = "production.csv"\n')
    (tmp_path / "cases.jsonl").write_text('{"id": "a", "ticket": "Hello", "label": "x"}\n')
    (tmp_path / "production.csv").write_text("id,label\na,x\n")
    (warning,) = evalkit.run(tmp_path, trials=3, out=tmp_path / "run", quiet=True).summary()["warnings"]
    assert "at most 1 row a case" in warning and "-k 1" in warning


def test_scoring_again_keeps_a_recordings_warning_and_drops_one_about_a_rule_that_was_corrected(tmp_path):
    suite = '[output.label]\n[candidates.production]\nrecorded = "production.csv"\n'
    gate = '[gates.all]\nmetric = "passed"\nat_least = 1.0\nwhere = { id = "%s" }\n'
    (tmp_path / "suite.toml").write_text(suite + gate % "z")
    (tmp_path / "cases.jsonl").write_text('{"id": "a", "ticket": "Hello", "label": "x"}\n')
    (tmp_path / "production.csv").write_text("id,label\na,x\nc,x\n")
    first = evalkit.run(tmp_path, out=tmp_path / "first", quiet=True)
    empty, surplus = first.summary()["warnings"]
    assert "selects no case" in empty and "1 surplus row" in surplus
    (tmp_path / "suite.toml").write_text(suite + gate % "a")
    assert first.score(out=tmp_path / "second").summary()["warnings"] == [surplus]


@pytest.mark.parametrize("null", ["NULL", "None", "NaN", "<NA>"])
def test_a_null_in_the_error_column_is_no_error(read, null):
    first, second = read("csv", f"id,category,quote,error\n007,bug,a,{null}\n007,,,none left")["007"]
    assert (first.error, first.output["category"], second.error) == (None, "bug", "none left")
