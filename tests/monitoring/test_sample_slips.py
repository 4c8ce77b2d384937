"""A sample's estimate survives an analyst's ordinary day: slips in a spreadsheet, a changed log, a changed `n`."""

import html
import re
import shutil
import stat

import numpy as np
import pandas as pd
import pytest
import small_suites

import evalkit
from evalkit import EvalkitError, monitor

pytestmark = pytest.mark.thorough


def make_log(size=400, first=1, accuracy=0.75, seed=0):
    """With the column `truth`, which `Week` takes out."""
    random = np.random.default_rng(seed)
    ids = np.arange(first, first + size)
    truth = random.choice(["a", "b"], size)
    confidence = random.beta(4 * accuracy, 4 * (1 - accuracy), size).round(3)
    predicted = np.where(random.random(size) < confidence, truth, np.where(truth == "a", "b", "a"))
    tickets = [f"about w{id}" for id in ids]
    columns = {"id": ids.astype(str), "ticket": tickets, "predicted": predicted, "confidence": confidence}
    return pd.DataFrame(columns | {"truth": truth})


class Week:
    """A log and its sample of 100, with the steps of the notebook."""

    def __init__(self, folder, name="week-2", **options):
        log = make_log(**options)
        self.truth = dict(zip(log["id"], log.pop("truth"), strict=True))
        self.log = log
        self.path = folder / "samples" / f"{name}.csv"
        monitor.draw_once(log, self.path, 100)

    def sheet(self, labels=None):
        sheet = pd.read_csv(self.path, dtype=str)
        return sheet.assign(label=sheet["id"].map(self.truth)[:labels])

    def save(self, sheet):
        sheet.to_csv(self.path, index=False)

    def page(self, log=None, n=100, suite=None, **options):
        log = self.log if log is None else log
        monitor.draw_once(log, self.path, n)
        view = monitor.summary(log, monitor.read_sample(self.path), self.path, suite, **options)
        return view.data.split("</style>")[-1]

    def said(self, *arguments, **options):
        return html.unescape(re.sub("<[^>]+>", " ", self.page(*arguments, **options)))

    def estimate(self, **options):
        labelled = monitor.read_sample(self.path, **options)
        return evalkit.estimate(labelled, predicted="predicted", expected="label").iloc[0].to_dict()


@pytest.fixture(params=["with a copy", "as a release left it"])
def any_week(request, tmp_path):
    week = Week(tmp_path)
    week.save(week.sheet())
    week.intact = week.estimate()
    if request.param == "as a release left it":
        shutil.rmtree(week.path.parent / "drawn")
    return week


@pytest.fixture
def week(tmp_path):
    return Week(tmp_path)


def is_miss(sheet):
    return sheet["label"] != sheet["predicted"]


HARMLESS = {
    "misses pasted twice": lambda sheet: pd.concat([sheet, sheet[is_miss(sheet)]]),
    "pasted twice, once unlabelled": lambda sheet: pd.concat([sheet.assign(label=None), sheet]),
    "answers overwritten": lambda sheet: sheet.assign(predicted=sheet["label"]),
    "sizes filled down": lambda sheet: sheet.assign(stratum_size=range(40, 140)),
    "sorted, with a column of notes": lambda sheet: sheet.sort_values("label").assign(note="seen"),
    "headers retyped": lambda sheet: sheet.rename(columns=str.title),
    "labels padded": lambda sheet: sheet.assign(label=" " + sheet["label"] + "\0"),
    "ids as decimals": lambda sheet: sheet.assign(id=sheet["id"] + ".0"),
}


@pytest.mark.parametrize("slip", HARMLESS)
def test_a_slip_gives_the_intact_estimate(any_week, slip):
    any_week.save(HARMLESS[slip](any_week.sheet()))
    assert "caution" not in any_week.page()
    assert any_week.estimate() == pytest.approx(any_week.intact)
    assert monitor.trend(any_week.path.parent)["value"].tolist() == pytest.approx([any_week.intact["value"]])


def test_ids_and_labels_are_all_that_the_file_needs(week):
    week.save(week.sheet())
    intact = week.estimate()
    week.save(week.sheet()[["label", "id"]])
    assert week.estimate() == intact


def test_deleted_rows_are_refused_by_id(any_week):
    sheet = any_week.sheet()
    missed = sheet["id"][is_miss(sheet)]
    any_week.save(sheet[~is_miss(sheet)])
    with pytest.raises(EvalkitError, match=rf"has lost {len(missed)} rows \(id \d+, .*put them back"):
        any_week.page()
    any_week.save(sheet[1:])
    with pytest.raises(EvalkitError, match=rf"has lost 1 row \(id {sheet['id'][0]}\)"):
        any_week.page()


REFUSED = {
    "rows 2 and 102: the ticket .* has two labels": lambda sheet: pd.concat([sheet, sheet[:1].assign(label="c")]),
    "row 102: the id is not one that was drawn": lambda sheet: pd.concat([sheet, sheet[:1].assign(id="999")]),
    "the ticket belongs to another id": lambda sheet: sheet.assign(id=sorted(sheet["id"])),
    'two columns named "label"': lambda sheet: sheet.assign(Label="a"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_slip_that_leaves_a_label_in_doubt_is_refused_by_row(week, message):
    week.save(REFUSED[message](week.sheet()))
    before = week.path.read_bytes()
    with pytest.raises(EvalkitError, match=message):
        week.page()
    assert week.path.read_bytes() == before


def test_skipped_tickets_are_pointed_out_with_what_they_could_mean(week):
    sheet = week.sheet()
    week.save(sheet)
    truth = week.estimate()["value"]
    sheet.loc[99, "label"] = sheet["predicted"][99]
    week.save(sheet.assign(label=sheet["label"].mask(is_miss(sheet))))
    said = re.search(r"skip (\d+) tickets .* its accuracy is about (\d+)%", week.said())
    assert int(said[1]) == is_miss(sheet).sum() and int(said[2]) == pytest.approx(100 * truth, abs=2)


def test_a_log_that_gained_rows_keeps_its_sample_with_a_note(any_week):
    grown = pd.concat([any_week.log, make_log(50, first=1000).drop(columns="truth")])
    assert "drawn when the log had 400 tickets, and stands for those. The log now has 450" in any_week.said(grown)
    assert any_week.estimate(log=grown) == pytest.approx(any_week.intact)


def test_a_log_that_lost_one_drawn_ticket_keeps_its_sample_with_a_note(any_week):
    id = any_week.sheet()["id"][0]
    assert f"no longer has 1 of the sample's tickets (id {id})" in any_week.said(any_week.log.query("id != @id"))


def test_a_log_with_many_tickets_replaced_is_refused(any_week):
    replaced = pd.concat([any_week.log[:240], make_log(160, first=1000).drop(columns="truth")])
    with pytest.raises(EvalkitError, match=r"another log: this one lacks \d+ of its 100 tickets"):
        any_week.page(replaced)


def test_the_answers_follow_the_log(any_week):
    corrected = any_week.log.assign(predicted=any_week.log["id"].map(any_week.truth), channel="web")
    assert "about 100%" in any_week.said(corrected)
    assert set(monitor.read_sample(any_week.path)["channel"]) == {"web"}


def test_a_ticket_that_the_log_has_twice_may_be_drawn_twice(tmp_path):
    log = pd.DataFrame({"id": ["x", "x", "x", "y"], "ticket": ["hi", "hi", "bye", "so"], "predicted": list("abaa")})
    path = tmp_path / "sample.csv"
    monitor.draw_once(log, path, 4)
    sheet = pd.read_csv(path).assign(label="a").sort_values("ticket")
    pd.concat([sheet, sheet]).to_csv(path, index=False)
    labelled = monitor.read_sample(path, log=log)
    assert sorted(labelled["ticket"] + labelled["predicted"]) == ["byea", "hia", "hib", "soa"]
    sheet.drop_duplicates("ticket").to_csv(path, index=False)
    with pytest.raises(EvalkitError, match="has lost 1 row"):
        monitor.read_sample(path)


def test_of_a_repeated_ticket_the_drawn_answer_counts(week):
    log = week.log.assign(id="same", ticket="hello")
    week.path.unlink()
    monitor.draw_once(log, week.path, 100)
    week.save(week.sheet().assign(label="a"))
    drawn = week.estimate()
    assert f"about {drawn['value']:.0%} (" in week.said(log)
    assert week.estimate(log=log) == drawn


def test_a_read_only_sample_is_read_and_its_folder_left_alone(any_week):
    folder = any_week.path.parent
    before = sorted(folder.rglob("*"))
    for path in (any_week.path, folder):
        path.chmod(stat.S_IRUSR | stat.S_IXUSR)
    try:
        assert "accuracy is about" in any_week.said(n=200)
        assert any_week.estimate(log=any_week.log) == pytest.approx(any_week.intact)
        assert sorted(folder.rglob("*")) == before
    finally:
        folder.chmod(stat.S_IRWXU)


@pytest.mark.parametrize("suffix", [".csv.gz", ".parquet", ".xlsx"])
def test_a_labelled_sample_may_be_kept_in_another_format(week, suffix):
    sheet = week.sheet().astype({"id": int, "confidence": float})
    week.save(sheet)
    intact = week.estimate()
    other = week.path.with_suffix(suffix)
    if suffix == ".parquet":
        pytest.importorskip("pyarrow")
    writers = {".csv.gz": sheet.to_csv, ".parquet": sheet.to_parquet, ".xlsx": sheet.to_excel}
    writers[suffix](other, index=False)
    week.path.unlink()
    with pytest.raises(EvalkitError, match="would not count"):
        week.page()
    week.path = other
    assert "accuracy is about" in week.said(n=200) and week.estimate() == intact
    assert monitor.trend(other.parent)["sample"].tolist() == ["week-2"]


# The first labels, and more of them


@pytest.mark.parametrize(("labels", "said"), [(0, "Label 10 more"), (7, "Label 3 more"), (10, "accuracy is about")])
def test_ten_labels_give_an_estimate_and_fewer_a_count(week, labels, said):
    week.save(week.sheet(labels))
    assert said in week.said() and "caution" not in week.page()


def test_a_larger_n_adds_rows_and_keeps_the_labels(any_week, capsys):
    any_week.save(any_week.sheet().rename(columns={"label": "Label"}))
    before = any_week.path.read_bytes()
    assert "100 of the sample's 250 tickets" in any_week.said(n=250)
    assert "Added 150 tickets" in capsys.readouterr().err
    assert any_week.path.read_bytes().startswith(before) and any_week.estimate() == pytest.approx(any_week.intact)

    grown = monitor.read_sample(any_week.path)
    at_once = evalkit.sample(any_week.log, 250, confidence="confidence")
    assert grown["id"].is_unique
    assert grown["stratum"].value_counts().to_dict() == at_once["stratum"].value_counts().to_dict()
    any_week.page(n=250)
    assert not capsys.readouterr().err
    any_week.page(n=50)
    assert "keeps its 250 tickets, though n is 50" in capsys.readouterr().err


def test_a_sample_that_nobody_touched_follows_n(week, capsys):
    assert "0 of the sample's 30 tickets" in week.said(n=30)
    assert "drawn anew" in capsys.readouterr().err


# The banner


@pytest.mark.parametrize(
    ("accuracy", "tone", "said"),
    [(0.97, "fail", "fell from"), (0.75, "none", "no clear change from"), (0.4, "pass", "rose from")],
)
def test_the_banner_compares_with_the_sample_before(tmp_path, accuracy, tone, said):
    weeks = [Week(tmp_path, "week-9", accuracy=accuracy), Week(tmp_path, "week-10"), Week(tmp_path, "week-11")]
    for week in weeks:
        week.save(week.sheet())
    assert re.search(rf'class="banner {tone}">[^<]*{said} \d+% in week-9', weeks[1].page())


def test_without_an_earlier_sample_the_banner_compares_with_the_suite(week):
    week.save(week.sheet())
    tested = pd.DataFrame({"candidate": ["mine"], "value": [0.95], "low": [0.92], "high": [0.97]})
    assert re.search(r'class="banner fail">[^<]*, clearly below the suite', week.page(tested=tested))


def test_the_banner_names_which_of_several_candidates_it_compares_with(week):
    week.save(week.sheet())
    tested = pd.DataFrame({"candidate": ["a", "b"], "value": [0.99, 0.95], "low": [0.97, 0.92], "high": [1, 0.97]})
    assert "95% for b, the weakest of its 2 candidates." in week.page(tested=tested)


def test_a_damaged_earlier_sample_does_not_hide_this_ones_estimate(tmp_path, week):
    week.save(week.sheet())
    earlier = Week(tmp_path, "week-1")
    earlier.save(earlier.sheet()[1:])
    assert re.search("(?s)accuracy is about .* could not be compared .*week-1.csv has lost 1 row", week.said())


# The suite


def test_a_label_corrected_after_add_misses_is_pointed_out_and_then_corrected(week, tmp_path):
    suite = evalkit.load_suite(small_suites.write(tmp_path / "suite", 3))
    sheet = week.sheet()
    week.save(sheet)
    added = monitor.add_misses(monitor.read_sample(week.path), suite, why="Missed.")
    row = added.index[0]
    right = sheet.loc[row - 2, "predicted"]
    sheet.loc[row - 2, "label"] = right  # so it is no miss any more
    week.save(sheet)
    assert f"another label for 1 ticket of the sample (row {row} is case {added['id'][row]})" in week.said(suite=suite)

    again = monitor.add_misses(monitor.read_sample(week.path), suite, why="Missed.")
    assert again["outcome"].value_counts().to_dict() == {
        "already in the suite": len(added) - 1,
        "corrected in the suite": 1,
    }
    references = {case.id: case.expected["label"] for case in evalkit.load_suite(suite.folder).cases}
    assert references[added["id"][row]] == right
    assert "another label" not in week.said(suite=suite)


def test_a_merge_applies_to_the_log_and_to_every_sample(week, tmp_path):
    week.save(week.sheet())
    output = {"label": {"labels": ["a", "c"], "aliases": {"b": "a"}}}
    suite = evalkit.load_suite(small_suites.write(tmp_path / "suite", 3, output=output))
    week.log.to_csv(tmp_path / "log.csv.gz", index=False)
    log = monitor.read_log(tmp_path / "log.csv.gz", predicted="predicted", input="ticket", suite=suite)
    assert set(log["predicted"]) == {"a"}
    assert "about 100%" in week.said(log, suite=suite) and "mistyped" not in week.said(log, suite=suite)
    assert monitor.trend(week.path.parent, suite=suite)["value"].tolist() == pytest.approx([1])
    assert monitor.add_misses(monitor.read_sample(week.path), suite, why="Missed.").empty


def test_the_suites_accuracy_follows_its_cases_and_its_candidate(tmp_path):
    def accuracy():
        run = monitor.run_once(evalkit.load_suite(folder), tmp_path / "run")
        return run.name, *monitor.suite_accuracy(run)[["count", "of"]].iloc[0]

    def write(cases, answer):
        small_suites.write(folder, cases, candidates={"mine": {"python": "watched:classify"}})
        (folder / "watched.py").write_text(f"def classify(ticket):\n    return {answer!r}\n", encoding="utf-8")

    folder = tmp_path / "suite"
    cases = [{"id": str(number), "input": f"Ticket {number}", "expected": "a"} for number in range(3)]
    write(cases, "a")
    assert accuracy() == accuracy() == ("run", 3, 3)
    write([*cases, {"id": "new", "input": "Another", "expected": "b"}], "a")
    assert accuracy() == accuracy() == ("run-2", 3, 4)
    write([*cases, {"id": "new", "input": "Another", "expected": "b"}], {"label": "b"})
    assert accuracy() == ("run-3", 1, 4)
